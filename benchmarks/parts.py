"""The benchmark's parts. Each yields lines of Markdown."""

import pickle
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq

from dku_ray_ml import load_model
from dku_ray_ml.spec.locations import Entry, Location, Source
from dku_ray_ml.spec.settings import JobSettings
from dku_ray_ml.storage.local import LocalStore
from dku_ray_ml.table.schema import reconcile
from dku_ray_ml.table.shares import divide
from dku_ray_ml.table.sources.folder import FolderSource
from dku_ray_ml.table.survey import Survey

from . import tables
from .accuracy import error_on_test
from .clusters import cluster_for
from .contest import CONTENDERS, GB, contest, spread
from .public_tables import Table
from .runs import Outcome, command, run
from .s3 import on_s3

ROWS = 5_000_000
_SPEED_UP_HEADER = (
    "| | workers | driver (s) | busiest worker (s) | speed-up at most | loopback MB a round |\n" + "|---" * 6 + "|"
)
_SUBMIT = """
import sys, time
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient(sys.argv[1])
job = client.submit_job(entrypoint=f"python -c '{sys.argv[2]}'")
while not (status := client.get_job_status(job)).is_terminal():
    time.sleep(0.1)
sys.exit(status != "SUCCEEDED")
"""


def tall(repeats: int) -> Iterator[str]:
    yield from contest("5 million rows by 40", tables.table("numeric", tables.numeric, ROWS), repeats)


def tall_standard(repeats: int) -> Iterator[str]:
    table, runs = tables.table("numeric", tables.numeric, ROWS), {}
    with cluster_for("ours") as cluster, on_s3(table) as s3:
        for effort in ("manual", "standard"):
            runs[effort] = [run(cluster, table, f"--effort={effort}", s3=s3) for _ in range(repeats)]
            print(f"  {effort}: {runs[effort][-1].metrics['seconds']}", file=sys.stderr)
    for effort, found in runs.items():
        yield (
            f"{effort}: {spread(found, 'seconds')} s, {spread(found, 'memory', GB, 2)} GB, log loss "
            f"{spread(found, 'logloss', 1, 5)}."
        )


def wide(repeats: int) -> Iterator[str]:
    yield from contest("200,000 rows by 200", tables.table("mixed", tables.mixed, 200_000, 100_000), repeats)


def real(repeats: int) -> Iterator[str]:
    yield from contest("2.7 million flights", tables.flights(), repeats)


def budgets(_: int) -> Iterator[str]:
    """What more time buys under `best`, on a table that is sampled."""
    table, first_loss = tables.flights(), 0.0
    yield "| | time (s) | log loss / that of `standard` | models in the blend | fits on more rows |"
    yield "|---" * 5 + "|"
    with cluster_for("ours") as cluster:
        for minutes in (0, 4, 10):
            flags = ["--effort=best", f"--budget-minutes={minutes}"] if minutes else ["--effort=standard"]
            outcome = run(cluster, table, *flags, "--workers=1", "--cpus-per-worker=2", is_measured=False)
            loss = error_on_test(outcome.model, Table("flights", table, "y", "binary", [], []))
            search, first_loss = outcome.metrics["search"], first_loss or loss
            print(f"  {flags}: {loss} {outcome.metrics['seconds']} {search}", file=sys.stderr)
            checks = sum(one["label"].startswith("On more rows") for one in search["tried"])
            yield (
                f"| {f'`best`, {minutes} minutes' if minutes else '`standard`'} | {outcome.seconds:.0f} | "
                f"{loss / first_loss:.3f} | {len(search['members']) or 1} | {checks} |"
            )


def workers(repeats: int) -> Iterator[str]:
    """An upper bound on the speed-up with a machine for each worker.

    A run would take at least the CPU time of its driver plus that of its busiest worker.
    """
    table = tables.table("numeric", tables.numeric, 2_000_000)
    yield _SPEED_UP_HEADER
    yield from _speed_ups("ray-ml manual", table, (1, 2, 4, 8), max(repeats, 3))
    for label in ("xgboost.dask", "Ray Train"):
        yield from _speed_ups(label, table, (1, 2, 4, 8), repeats)


def workers_standard(repeats: int) -> Iterator[str]:
    """The same for the default effort, with its search."""
    yield _SPEED_UP_HEADER
    yield from _speed_ups("ray-ml standard", tables.table("numeric", tables.numeric, 2_000_000), (1, 8), repeats)


def workers_large(_: int) -> Iterator[str]:
    """The same bound on ten times the rows, where a worker's fixed costs matter less."""
    yield _SPEED_UP_HEADER
    yield from _speed_ups("ray-ml manual", tables.table("numeric", tables.numeric, 4 * ROWS), (1, 8), 1)


def _speed_ups(label: str, table: Path, counts: Sequence[int], repeats: int) -> Iterator[str]:
    """A row for each count of workers, from the run with the median CPU time."""
    name, *flags = (CONTENDERS | {"ray-ml standard": ("ours", "--effort=standard")})[label]
    outcomes: dict[int, list[Outcome]] = {count: [] for count in counts}
    with on_s3(table) as s3:
        for count in list(counts) * repeats:  # in turns, so that a slow spell of the machine hits all alike
            given = (*flags, f"--workers={count}") if name == "ours" else flags
            with cluster_for(name, count) as cluster:
                if name == "ours":  # a node compiles the job's code once
                    run(cluster, tables.table("numeric", tables.numeric, 10_000, 10_000), *given, "--rounds=1")
                outcomes[count].append(last := run(cluster, table, *given, s3=s3, reads_cpu=True))
            print(f"  {label}, {count}: {last.driver_cpu:.1f} + {last.busiest_worker_cpu:.1f} s", file=sys.stderr)
    medians = {count: sorted(runs, key=_least_seconds)[len(runs) // 2] for count, runs in outcomes.items()}
    for count, outcome in medians.items():
        yield (
            f"| {label} | {count} | {outcome.driver_cpu:.1f} | {outcome.busiest_worker_cpu:.1f} | "
            f"{_least_seconds(medians[1]) / _least_seconds(outcome):.1f} | {outcome.sent_per_round / 1e6:.1f} |"
        )


def _least_seconds(outcome: Outcome) -> float:
    return outcome.driver_cpu + outcome.busiest_worker_cpu


def csv(repeats: int) -> Iterator[str]:
    """What a run costs more from CSV than from Parquet, over the time that `pyarrow.csv` reads it in on one thread."""
    table, turns = tables.table("numeric", tables.numeric, ROWS // 10), []
    as_csv, flags = tables.as_one_csv(table), ("--rounds=1", "--workers=1")
    with cluster_for("ours") as cluster:
        run(cluster, table, *flags, is_measured=False)  # to warm it
        for _ in range(max(repeats, 3)):
            runs = [run(cluster, one, *flags, is_measured=False) for one in (as_csv, table)]
            started = time.monotonic()
            pyarrow.csv.read_csv(as_csv / "train/all.csv", pyarrow.csv.ReadOptions(use_threads=False))
            turns.append((runs[0].seconds - runs[1].seconds, time.monotonic() - started))
    extra, bare = map(statistics.median, zip(*turns, strict=True))
    yield f"500,000 rows by 40: {extra:.1f} s more than from Parquet, {extra / bare:.1f} times pyarrow.csv's time."


def small(repeats: int) -> Iterator[str]:
    table = tables.table("numeric", tables.numeric, 10_000, 10_000)
    defaults = ("--workers=0", "--cpus-per-worker=0", "--validation-fraction=0.1")
    with cluster_for("ours") as cluster, on_s3(table) as s3:

        def timed(*command: str) -> float:
            started = time.monotonic()
            subprocess.run([sys.executable, *command], env=cluster.environment, check=True, capture_output=True)
            return time.monotonic() - started

        submit = ("-m", "ray.scripts.scripts", "job", "submit", f"--address={cluster.address}", "--")
        run(cluster, table, s3=s3)  # to warm it
        cases = {
            "An empty job, by `ray job submit`": lambda: timed(*submit, "python", "-c", "pass"),
            "An empty job, by Ray's Python client": lambda: timed("-c", _SUBMIT, cluster.address, "pass"),
            "The same, connecting to Ray": lambda: timed("-c", _SUBMIT, cluster.address, "import ray; ray.init()"),
            "10,000 rows": lambda: run(cluster, table, *defaults, s3=s3).seconds,
            "10,000 rows, quick": lambda: run(cluster, table, *defaults, "--effort=quick", s3=s3).seconds,
            "10,000 rows on 2 workers": lambda: run(cluster, table, s3=s3).seconds,
        }
        turns = [[case() for case in cases.values()] for _ in range(max(repeats, 3))]
        for label, seconds in zip(cases, zip(*turns, strict=True), strict=True):
            yield f"{label}: {statistics.median(seconds):.1f} s."


def serving(_: int) -> Iterator[str]:
    with cluster_for("ours") as cluster:
        for name, make in (("numeric", tables.numeric), ("mixed", tables.mixed)):
            table = tables.table(name, make, 10_000, 10_000)
            model, rows = load_model(run(cluster, table).model), pq.read_table(table / "test.parquet")[:500]
            bare = _milliseconds(model.booster.inplace_predict, model.encoding.matrix(rows)[:, None].copy())
            ours = _milliseconds(model.predict_row, rows.to_pylist())
            yield f"{len(model.columns)} columns: predict_row {ours:.2f} ms, the bare booster {bare:.2f} ms."


def _milliseconds(call: Callable[[object], object], arguments: Iterable[object]) -> float:
    return 1000 * statistics.median(timeit.timeit(partial(call, one), number=1) for one in arguments)


def killed(repeats: int) -> Iterator[str]:
    table = tables.table("numeric", tables.numeric, ROWS // 5)
    for name in ("ours", "xgboost_ray"):
        with cluster_for(name) as cluster:
            calm, hit = ([run(cluster, table, kills_a_worker=kills) for _ in range(repeats)] for kills in (False, True))
        yield (
            f"{name}: {spread(calm, 'seconds')} s undisturbed, {spread(hit, 'seconds')} s with a worker "
            "killed at round 50."
        )


def validation(_: int) -> Iterator[str]:
    yield "| effort | rows | one run (s) | measuring, with 3 segments / one run | five folds / one run |"
    yield "|---" * 5 + "|"
    with cluster_for("ours") as cluster:
        for effort, rows in (("quick", ROWS // 5), ("manual", ROWS // 5), ("standard", 20_000)):
            table = tables.table("numeric", tables.numeric, rows)
            flags = (f"--effort={effort}", "--validation-fraction=0.1")
            segments = ("--segments", *pq.read_schema(table / "test.parquet").names[:3])
            with on_s3(table) as s3:
                one, folded = (
                    run(cluster, table, *flags, *more, s3=s3, is_measured=False) for more in (segments, ["--folds=5"])
                )
            print(f"  {effort}: {one.metrics['seconds']} {folded.metrics['seconds']}", file=sys.stderr)
            share = one.metrics["seconds"]["measuring"] / one.seconds
            yield f"| {effort} | {rows:,} | {one.seconds:.0f} | {share:.2f} | {folded.seconds / one.seconds:.1f} |"


def disk(_: int) -> Iterator[str]:
    rows, columns = 2_000_000, 200
    table, size = (
        tables.table("broad", lambda random, count: tables.numeric(random, count, columns), rows, 50_000),
        rows * columns * 4,
    )
    with cluster_for("ours") as cluster:
        outcome = run(
            cluster,
            table,
            "--workers=1",
            "--cpus-per-worker=2",
            "--rounds=5",
            f"--max-worker-memory-gb={size / 3 / GB}",
        )
    yield (
        f"{size / GB:.2f} GB of float32 on one worker allowed {size / 3 / GB:.2f} GB: its peak was "
        f"{outcome.worker_memory / GB:.2f} GB, in {outcome.seconds:.0f} s for 5 rounds."
    )


def scoring(_: int) -> Iterator[str]:
    # Both have row groups of the same size, which is what a worker holds at a time.
    small_table, large_table = (tables.table("numeric", tables.numeric, rows) for rows in (ROWS // 5, 2 * ROWS))
    with cluster_for("ours") as cluster:
        model = run(cluster, small_table, "--rounds=10").model
        for table in (small_table, large_table):
            outcome = run(cluster, table, scores_with=model)
            yield (
                f"Scoring {table.name}: {outcome.seconds:.0f} s, largest worker {outcome.worker_memory / 2**20:.0f} "
                f"MB, all {outcome.memory / 2**20:.0f} MB."
            )


def evaluating(repeats: int) -> Iterator[str]:
    table = tables.table("numeric", tables.numeric, ROWS // 5)
    with cluster_for("ours") as cluster:
        model, data = run(cluster, table, "--validation-fraction=0.1").model, str(table / "train")
        turns = [[command(cluster, name, model, data) for name in ("score", "evaluate")] for _ in range(repeats)]
    scored, evaluated = map(statistics.median, zip(*turns, strict=True))
    yield f"A million labelled rows: scoring {scored:.1f} s, evaluating {evaluated / scored:.2f} times that."


def formats(repeats: int) -> Iterator[str]:
    table = tables.table("numeric", tables.numeric, ROWS // 5)
    places = {"Parquet": table / "train", "Delta": tables.as_delta(table), "Iceberg": tables.as_iceberg(table)}
    flags = ("--target=y", "--effort=manual", "--rounds=10")
    with cluster_for("ours") as cluster:
        turns = [
            [command(cluster, "train", str(place), flags=flags) for place in places.values()] for _ in range(repeats)
        ]
    seconds = dict(zip(places, map(statistics.median, zip(*turns, strict=True)), strict=True))
    for name, taken in seconds.items():
        yield f"{name}: {taken:.1f} s for 10 rounds on a million rows, {taken / seconds['Parquet']:.2f} of Parquet's."


def planning(_: int) -> Iterator[str]:
    """The driver's own work for 100,000 files and 200 workers, each of which has surveyed 500."""
    folder = tables.table("numeric", tables.numeric, 10_000, 10_000) / "train"
    source, store = Source(location=Location(url=str(folder))), LocalStore(str(folder))
    table = FolderSource(store, source, JobSettings())
    reply = pickle.dumps(table.survey(table.parts([next(store.entries())] * 500)))
    files = [Entry(f"day={number // 100}/part-{number}.parquet", 10**7, "0" * 32) for number in range(100_000)]
    started, survey = time.monotonic(), Survey()
    for _ in range(200):
        survey.merge(pickle.loads(reply))
    reconcile(survey, files, source, JobSettings())
    sizes = [len(pickle.dumps(share)) for share in divide(table.parts(files), survey.rows, 200)]
    yield (
        f"Planning 100,000 files for 200 workers: {time.monotonic() - started:.1f} s, {max(sizes) / 1000:.0f} kB to "
        "each worker."
    )


PARTS: dict[str, Callable[[int], Iterator[str]]] = {
    part.__name__: part
    for part in (
        tall,
        tall_standard,
        wide,
        real,
        budgets,
        workers,
        workers_standard,
        workers_large,
        csv,
        small,
        serving,
        killed,
        validation,
        disk,
        scoring,
        evaluating,
        formats,
        planning,
    )
}
