"""Test error on real tables, over that of CatBoost at its defaults."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq

from dku_ray_ml import load_model, runs

from .clusters import Running, cluster_for
from .environments import python_for
from .public_tables import Table, fetched, indexed

_PEERS = {"CatBoost": "catboost", "LightGBM": "lightgbm", "plain XGBoost": "xgboost"}
_CONTENDERS = Path(__file__).parent / "contenders"
_AUTOGLUON_PRESETS = {"standard": "medium_quality", "best": "best_quality"}  # the first is its default
# With no hold-out we learn from the same rows as the peers. The test rows are random, and not later ones.
EFFORTS = {
    "standard": ["--effort=standard", "--validation-fraction=0", "--split=random"],
    "best": ["--effort=best", "--validation-fraction=0", "--split=random"],
    "defaults": [],
}


@dataclass(frozen=True)
class Score:
    error: float  # log loss or RMSE
    seconds: float  # of CPU
    elapsed: float = 0
    reported: float = 0  # the same error on our own hold-out


def accuracy(splits: int, folder: Path | None = None, efforts: Sequence[str] = tuple(EFFORTS)) -> Iterator[str]:
    """A folder's tables come with their split. The fetched ones are split so many times."""
    groups = {f"In {folder.name}": list(indexed(folder))} if folder else {}
    groups |= {f"Fetched, split {split}": list(fetched(split)) for split in range(splits)}
    for title, tables in groups.items():
        yield from _rows(title, tables, _scores(tables, efforts))


def unseen(splits: int) -> Iterator[str]:
    """The tables that no rule was chosen by. AutoGluon has both cores, for as long as each of our runs took."""
    for split in range(splits):
        tables = list(fetched(split, unseen=True))
        scores, python = _scores(tables, tuple(_AUTOGLUON_PRESETS)), python_for("autogluon")
        for effort, preset in _AUTOGLUON_PRESETS.items():
            scores[f"AutoGluon, in the time of {effort}"] = [
                _run_peer([python, f"{_CONTENDERS}/with_autogluon.py", _as_json(table), preset, str(ours.elapsed)])
                for table, ours in zip(tables, scores[effort], strict=True)
            ]
        yield from _rows(f"Unseen, split {split}", tables, scores)


def _scores(tables: list[Table], efforts: Sequence[str]) -> dict[str, list[Score]]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {label: pool.map(partial(of_peer, python_for(name), name), tables) for label, name in _PEERS.items()}
    scores = {label: list(found) for label, found in started.items()}
    with cluster_for("ours") as cluster:
        return scores | {effort: [of_ours(cluster, effort, table) for table in tables] for effort in efforts}


def of_peer(python: str, name: str, table: Table, *left_out: str) -> Score:
    command = [python, f"{_CONTENDERS}/at_defaults.py", name, _as_json(table), *left_out]
    return _run_peer(command, OMP_NUM_THREADS="1")


def _run_peer(command: list[str], **environment: str) -> Score:
    score = Score(**json.loads(subprocess.check_output(command, env=os.environ | environment).splitlines()[-1]))
    print(f"  {Path(command[1]).stem}: {score}", file=sys.stderr)
    return score


def _as_json(table: Table) -> str:
    return json.dumps(asdict(table), default=str)


def of_ours(cluster: Running, effort: str, table: Table) -> Score:
    """Unlike a peer, it is not told which whole numbers are codes. The CPU time includes the client and all of Ray."""
    output = tempfile.mkdtemp(dir=cluster.folder)
    command = [sys.executable, "-m", "dku_ray_ml.cli", "train", f"{table.folder}/train.parquet", output]
    command += [f"--target={table.target}", f"--address={cluster.address}", *EFFORTS[effort]]
    busy, started = _busy_seconds(), time.monotonic()
    if (done := subprocess.run(command, env=cluster.environment, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"{effort} failed on {table.name}:\n{done.stderr[-3000:]}")
    seconds, elapsed = _busy_seconds() - busy, time.monotonic() - started
    metrics = runs(output)[0]["metrics"]
    score = Score(
        error_on_test(output, table), seconds, elapsed, metrics["rmse" if table.task == "regression" else "logloss"]
    )
    print(f"  {table.name}, {effort}: {score}", file=sys.stderr)
    return score


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def error_on_test(folder: str, table: Table) -> float:
    model, test = load_model(folder), pq.read_table(table.folder / "test.parquet")
    predicted, target = model.predict(test.to_pandas()), model.encoding.target
    actual = target.encode(test[table.target])
    if not target.classes:
        return float(np.sqrt(np.mean((predicted["prediction"].to_numpy() - actual) ** 2)))
    probabilities = predicted[[f"proba_{name}" for name in target.class_names]].to_numpy()
    return float(-np.log(probabilities[np.arange(len(actual)), actual.astype(int)].clip(1e-15)).mean())


def _rows(title: str, tables: list[Table], scores: dict[str, list[Score]]) -> Iterator[str]:
    def row(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    theirs = scores["CatBoost"]
    ratios = [[one.error / their.error for one, their in zip(found, theirs, strict=True)] for found in scores.values()]
    yield f"\n{row(title, *scores)}\n{'|---' * (len(scores) + 1)}|"
    for number, table in enumerate(tables):
        yield row(table.name, *(f"{found[number]:.3f}" for found in ratios))
    yield row("geometric mean", *(f"{statistics.geometric_mean(found):.3f}" for found in ratios))
    yield row("CPU seconds, in all", *(f"{sum(one.seconds for one in found):.0f}" for found in scores.values()))
    longest = (max(one.elapsed or one.seconds for one in found) for found in scores.values())
    yield row("longest run (s)", *(f"{seconds:.0f}" for seconds in longest))
