"""Ours and its peers on one table."""

import json
import statistics
import sys
from collections.abc import Generator, Sequence
from pathlib import Path

from .chart import draw
from .clusters import cluster_for
from .environments import WORK
from .runs import Outcome, run
from .s3 import on_s3

GB = 2**30
# By label: whose cluster, and what its command is given.
CONTENDERS = {
    "ray-ml quick": ("ours", "--effort=quick"),
    "ray-ml manual": ("ours", "--learning-rate=0.3"),
    "ray-ml manual, one worker of 2 CPUs": ("ours", "--learning-rate=0.3", "--workers=1", "--cpus-per-worker=2"),
    "plain XGBoost": ("plain",),
    "xgboost.dask": ("dask",),
    "xgboost_ray": ("xgboost_ray",),
    "Ray Train": ("ray_train",),
    "LightGBM": ("lightgbm",),
}
_OURS = ("ray-ml quick", "ray-ml manual")
_curves = {}


def contest(
    title: str, table: Path, repeats: int, labels: Sequence[str] = tuple(CONTENDERS)
) -> Generator[str, None, dict[str, list[Outcome]]]:
    outcomes: dict[str, list[Outcome]] = {label: [] for label in labels}
    with on_s3(table) as s3:
        for _ in range(repeats):  # in turns, so that a slow spell of the machine hits all alike
            for label in labels:
                name, *flags = CONTENDERS[label]
                with cluster_for(name) as cluster:
                    outcomes[label].append(last := run(cluster, table, *flags, s3=s3))
                phases = json.dumps(last.metrics["seconds"]) if last.metrics else ""
                print(f"  {label}: {last.seconds:.1f} s, {last.logloss:.6f} {phases}", file=sys.stderr)
    yield "| | reads | time (s) | quick / this | manual / this | peak memory (GB) | log loss |\n" + "|---" * 7 + "|"
    for label, runs in outcomes.items():
        ratios = " | ".join(f"{median(outcomes[ours], 'seconds') / median(runs, 'seconds'):.2f}" for ours in _OURS)
        yield (
            f"| {label} | {'S3' if label.startswith('ray-ml') else 'disk'} | {spread(runs, 'seconds')} | {ratios} | "
            f"{spread(runs, 'memory', GB, 2)} | {median(runs, 'logloss'):.5g} |"
        )
    if "LightGBM" in labels:
        theirs, quick = outcomes["LightGBM"][-1], outcomes["ray-ml quick"][-1]
        reached = next((at for at, loss in quick.curve if loss <= theirs.logloss), None)
        when = f"after {reached:.0f} s" if reached else "never"
        yield (
            f"\nIn the last turn, LightGBM's defaults ended after {theirs.seconds:.0f} s. Quick's trees had their loss "
            f"{when}, and its model was stored after {quick.seconds:.0f} s."
        )
        _curves[title] = {label: runs[-1].curve for label, runs in outcomes.items()}
        draw(_curves, WORK / "benchmark.png")
    return outcomes


def median(runs: Sequence[Outcome], figure: str) -> float:
    return float(statistics.median(getattr(one, figure) for one in runs))


def spread(runs: Sequence[Outcome], figure: str, unit: float = 1, digits: int = 1) -> str:
    low, high = (f"{end(getattr(one, figure) for one in runs) / unit:.{digits}f}" for end in (min, max))
    return f"{median(runs, figure) / unit:.{digits}f}" + (f" ({low} to {high})" if len(runs) > 1 else "")
