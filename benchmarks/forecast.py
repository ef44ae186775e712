"""Our forecast beside mlforecast: accuracy on real series, and time and memory on many generated ones."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from .clusters import Running, cluster_for
from .environments import WORK, python_for
from .runs import Meter

Table = dict[str, Any]  # an entry of index.json
_GENERATED = {"target": "units", "date": "day", "series": ["item"], "known": ["price"], "horizon": 28, "season": 7}
_GENERATED |= {"frequency": "D"}
_PERIODS, _BACKTESTS = 1000, 3


def forecast_accuracy(_: int, folders: list[Path]) -> Iterator[str]:
    """A folder has history.parquet and future.parquet for each table. Its index may hold other peers' errors."""
    if not folders:
        yield "Give folders with --series."
        return
    yield "| table | MASE / mlforecast | MASE / best | RMSSE / mlforecast | RMSSE / best | in the 80% range | bias |"
    yield "|---" * 7 + "|"
    rows = []
    with cluster_for("ours") as cluster:
        for folder in folders:
            for name, table in json.loads((folder / "index.json").read_text()).items():
                place = folder / name
                theirs = _errors(place, table, _run(cluster, _of_mlforecast(place, table, 0))[0])
                median, mean = (
                    _errors(place, table, _run(cluster, _of_ours(cluster, place, table, f"--point={point}"))[0])
                    for point in ("median", "mean")
                )
                ratios = []
                for ours, metric, listed in ((median, "mase", "error"), (mean, "rmsse", "rmsse")):
                    best = min(theirs[metric], *table.get(listed, {}).values(), theirs[f"naive {metric}"])
                    ratios += [ours[metric] / theirs[metric], ours[metric] / best]
                rows.append(ratios)
                cells = " | ".join(f"{ratio:.2f}" for ratio in ratios)
                yield f"| {name} | {cells} | {median['within']:.0%}, {mean['within']:.0%} | {mean['bias']:+.0%} |"
    yield "| geometric mean | " + " | ".join(f"{geometric_mean(one):.3f}" for one in zip(*rows, strict=True)) + " | | |"


def forecast_scale(_: int) -> Iterator[str]:
    yield "| series | | time (s) | peak memory (GB) | RMSSE |\n" + "|---" * 5 + "|"
    for count in (1000, 10_000):
        place = _generated(count)
        with cluster_for("ours") as cluster:
            commands = {
                "ray-ml": _of_ours(cluster, place, _GENERATED),
                "mlforecast": _of_mlforecast(place, _GENERATED, _BACKTESTS),
                "ray-ml, 12 times the horizon": _of_ours(cluster, place, _GENERATED | {"known": [], "horizon": 336}),
            }
            for label, command in commands.items():
                output, seconds, memory = _run(cluster, command)
                error = "" if "horizon" in label else f"{_errors(place, _GENERATED, output)['rmsse']:.3f}"
                yield f"| {count:,} | {label} | {seconds:.0f} | {memory / 2**30:.2f} | {error} |"


def _of_ours(cluster: Running, place: Path, table: Table, *flags: str) -> list[str]:
    command = [python_for("ours"), "-m", "dku_ray_ml.cli", "forecast", f"{place}/history.parquet", "OUTPUT", *flags]
    command += [f"--target={table['target']}", f"--time-column={table['date']}", f"--horizon={table['horizon']}"]
    command += [f"--future={place}/future.parquet"] if table["known"] else []
    return [*command, f"--address={cluster.address}", "--series", *table["series"]]


def _of_mlforecast(place: Path, table: Table, backtests: int) -> list[str]:
    script = Path(__file__).parent / "contenders/with_mlforecast.py"
    return [python_for("mlforecast"), str(script), str(place), json.dumps(table), "OUTPUT/forecast", str(backtests)]


def _run(cluster: Running, command: list[str]) -> tuple[Path, float, int]:
    """The forecast, the seconds, and the peak memory of the client and the cluster, over the idle cluster's."""
    output = Path(tempfile.mkdtemp(dir=cluster.folder))
    words = [word.replace("OUTPUT", str(output)) if word.startswith("OUTPUT") else word for word in command]
    meter, started, log = Meter(cluster.pids), time.monotonic(), output.with_suffix(".log")
    with log.open("w") as sink, subprocess.Popen(words, stdout=sink, stderr=sink, env=cluster.environment) as client:
        while client.poll() is None:
            meter.sample(client.pid)
            time.sleep(0.1)
    if client.returncode:
        raise RuntimeError(log.read_text()[-3000:])
    return output / "forecast", time.monotonic() - started, meter.peaks.memory


def _errors(place: Path, table: Table, forecast: Path) -> dict[str, float]:
    """Means over the series, each scaled by the seasonal naive forecast's error on its history."""
    keys, date, target, season = table["series"], table["date"], table["target"], table["season"]
    history, future, predicted = (
        (frame := pd.read_parquet(path)).assign(**{date: pd.to_datetime(frame[date]).astype("datetime64[ms]")})
        for path in (place / "history.parquet", place / "future.parquet", forecast)
    )
    future = future.merge(predicted, "left", [*keys, date])
    past, actual, ours = (
        frame.pivot(index=keys, columns=date, values=column).to_numpy(float)
        for frame, column in ((history, target), (future, target), (future, "prediction"))
    )
    changes = past[:, season:] - past[:, :-season]
    varies, naive = changes.any(axis=1), past[:, -season:][:, np.arange(actual.shape[1]) % season]
    found = {"bias": ours.sum() / actual.sum() - 1}
    for prefix, errors in (("", (ours - actual)[varies]), ("naive ", (naive - actual)[varies])):
        found[f"{prefix}mase"] = np.mean(np.abs(errors).mean(axis=1) / np.abs(changes[varies]).mean(axis=1))
        found[f"{prefix}rmsse"] = np.mean(np.sqrt((errors**2).mean(axis=1) / (changes[varies] ** 2).mean(axis=1)))
    if "prediction_low" in future:
        found["within"] = future[target].between(future["prediction_low"], future["prediction_high"]).mean()
    return found


def _generated(count: int) -> Path:
    """Daily counts with a weekly and a yearly season, a drifting level, and discounts that raise them."""
    place, horizon = WORK / f"series-{count}", _GENERATED["horizon"]
    if not (place / "future.parquet").exists():
        random, days = np.random.default_rng(0), np.arange(_PERIODS + horizon)
        shape = (count, len(days))
        price = np.where(random.random(shape) < 0.1, 0.8, 1.0)
        log_rate = random.normal(2, 1, (count, 1)) + np.cumsum(random.normal(0, 0.01, shape), axis=1)
        log_rate += random.normal(0, 0.2, (count, 7))[:, days % 7] + 0.3 * np.sin(days * 2 * np.pi / 365.25)
        frame = pd.DataFrame(
            {
                "item": np.repeat(np.arange(count), len(days)),
                "day": np.tile(pd.date_range("2022-01-01", periods=len(days)), count),
                "units": random.poisson(np.exp(log_rate) / price**2).ravel().astype(float),
                "price": (price * random.uniform(1, 20, (count, 1))).ravel(),
            }
        )
        place.mkdir(parents=True, exist_ok=True)
        is_past = np.tile(days < _PERIODS, count)
        frame[is_past].to_parquet(place / "history.parquet", index=False)
        frame[~is_past].to_parquet(place / "future.parquet", index=False)
    return place
