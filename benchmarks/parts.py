"""The benchmark's parts. Each yields lines of Markdown."""

import pickle
import statistics
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

from dku_ray_ml.spec.locations import Entry, Location, Source
from dku_ray_ml.spec.settings import JobSettings
from dku_ray_ml.storage.local import LocalStore
from dku_ray_ml.table.schema import reconcile
from dku_ray_ml.table.shares import divide
from dku_ray_ml.table.sources.folder import FolderSource
from dku_ray_ml.table.survey import Survey

from . import tables
from .chart import draw
from .clusters import cluster_for
from .environments import WORK
from .runs import Outcome, run

LABELS = {
    "ours": "ray-ml",
    "plain": "plain XGBoost",
    "dask": "xgboost.dask",
    "xgboost_ray": "xgboost_ray",
    "ray_train": "Ray Train",
}
ROWS = 5_000_000
GB = 2**30


def tall(repeats: int) -> Iterator[str]:
    outcomes = yield from _contest(tables.table("numeric", tables.numeric, ROWS), list(LABELS), repeats)
    medians = {
        LABELS[name]: (_median(runs, "seconds"), _median(runs, "memory") / GB) for name, runs in outcomes.items()
    }
    (WORK / "chart.svg").write_text(draw(medians))
    with cluster_for("ours") as cluster:
        tenth = [run(cluster, tables.table("numeric", tables.numeric, ROWS // 10)) for _ in range(repeats)]
    driver = [_median(runs, "driver_memory") / 2**20 for runs in (tenth, outcomes["ours"])]
    yield (
        f"\nTen times the rows take {_median(outcomes['ours'], 'seconds') / _median(tenth, 'seconds'):.1f} times as "
        f"long; the driver holds {driver[0]:.0f} MB, then {driver[1]:.0f} MB."
    )


def wide(repeats: int) -> Iterator[str]:
    yield from _contest(tables.table("mixed", tables.mixed, 200_000, 100_000), list(LABELS), repeats)


def rare(repeats: int) -> Iterator[str]:
    yield from _contest(tables.table("rare", tables.rare, 1_000_000, 2_000_000), ["ours", "plain"], repeats)


def small(repeats: int) -> Iterator[str]:
    with cluster_for("ours") as cluster:
        table = tables.table("numeric", tables.numeric, 10_000, 10_000)
        run(cluster, table)  # to warm it
        defaults = ("--workers=0", "--cpus-per-worker=0", "--validation-fraction=0.1")
        for label, flags in (("the default settings", defaults), ("2 workers", ())):
            runs = [run(cluster, table, *flags) for _ in range(repeats)]
            yield f"10,000 rows on a warm cluster, with {label}: {_spread(runs, 'seconds')} s."


def killed(repeats: int) -> Iterator[str]:
    table = tables.table("numeric", tables.numeric, ROWS // 5)
    for name in ("ours", "xgboost_ray"):
        with cluster_for(name) as cluster:
            calm, hit = ([run(cluster, table, kills_a_worker=kills) for _ in range(repeats)] for kills in (False, True))
        yield (
            f"{LABELS[name]}: {_spread(calm, 'seconds')} s undisturbed, {_spread(hit, 'seconds')} s with a worker "
            "killed at round 50."
        )


def tuning(_: int) -> Iterator[str]:
    table, held_out = tables.table("numeric", tables.numeric, ROWS // 10), "--validation-fraction=0.1"
    with cluster_for("ours") as cluster:
        search = run(cluster, table, held_out, "--trials=12")
        settings = [
            [f"--param={name}={value}" for name, value in trial["parameters"].items()]
            for trial in search.metrics["trials"]
        ]
        separate = [run(cluster, table, held_out, *flags) for flags in settings]
    total, best = sum(one.seconds for one in separate), min(one.logloss for one in separate)
    yield (
        f"12 trials: {search.seconds:.0f} s and log loss {search.logloss:.5f}. The same as 12 full runs: {total:.0f} "
        f"s and at best {best:.5f}."
    )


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
    part.__name__: part for part in (tall, wide, rare, small, killed, tuning, disk, scoring, planning)
}


def _contest(table: Path, contenders: Sequence[str], repeats: int) -> Generator[str, None, dict[str, list[Outcome]]]:
    outcomes: dict[str, list[Outcome]] = {name: [] for name in contenders}
    for _ in range(repeats):  # in turns, so that a slow spell of the machine hits all alike
        for name in contenders:
            with cluster_for(name) as cluster:
                outcomes[name].append(last := run(cluster, table))
            print(f"  {name}: {last.seconds:.1f} s, {last.memory / GB:.2f} GB, {last.logloss:.6f}", file=sys.stderr)
    yield "| | time (s) | ours / this | peak memory (GB) | ours / this | log loss |\n|---|---|---|---|---|---|"
    for name, runs in outcomes.items():
        time_ratio, memory_ratio = (
            _median(outcomes["ours"], figure) / _median(runs, figure) for figure in ("seconds", "memory")
        )
        yield (
            f"| {LABELS[name]} | {_spread(runs, 'seconds')} | {time_ratio:.2f} | {_spread(runs, 'memory', GB, 2)} | "
            f"{memory_ratio:.2f} | {_median(runs, 'logloss'):.5g} |"
        )
    return outcomes


def _median(runs: Sequence[Outcome], figure: str) -> float:
    return float(statistics.median(getattr(one, figure) for one in runs))


def _spread(runs: Sequence[Outcome], figure: str, unit: float = 1, digits: int = 1) -> str:
    low, high = (f"{end(getattr(one, figure) for one in runs) / unit:.{digits}f}" for end in (min, max))
    return f"{_median(runs, figure) / unit:.{digits}f}" + (f" ({low} to {high})" if len(runs) > 1 else "")
