"""One timed run of one contender."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from sklearn.metrics import log_loss

from dku_ray_ml.model.runs import open_run
from dku_ray_ml.storage.local import LocalStore

from .clusters import Running
from .environments import python_for

_SCRIPTS = {"plain": "plain", "dask": "with_dask", "xgboost_ray": "with_xgboost_ray", "ray_train": "with_ray_train"}
_WORKER = re.compile(r"ray::(WorkerActor|_RemoteRayXGBoostActor)")
_SAMPLE_SECONDS = 0.5


@dataclass
class Outcome:
    seconds: float = 0
    memory: int = 0  # peak PSS of the cluster and the client, over the idle cluster's
    driver_memory: int = 0
    worker_memory: int = 0  # the largest worker's peak
    logloss: float = 0
    model: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)


def run(cluster: Running, table: Path, *flags: str, kills_a_worker: bool = False, scores_with: str = "") -> Outcome:
    """From starting the client to a stored model. `flags` are for ours, which can also score the table instead."""
    output, python = Path(tempfile.mkdtemp(dir=cluster.folder)), python_for(cluster.contender)
    log, model = output / "log", f"{output}/model"
    if is_ours := cluster.contender == "ours":
        action = ["score", scores_with] if scores_with else ["train", "--target=y", "--validation-fraction=0"]
        resources = ["--workers=2", "--cpus-per-worker=1", f"--address={cluster.address}"]
        command = [python, "-m", "dku_ray_ml.cli", *action, f"{table}/train", model, *resources, *flags]
    else:
        command = [
            python,
            f"{Path(__file__).parent}/contenders/{_SCRIPTS[cluster.contender]}.py",
            str(table),
            f"{model}.ubj",
            cluster.address,
        ]
    meter, started = _Meter(cluster.pids), time.monotonic()
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, env=cluster.environment) as client:
        while client.poll() is None and (is_ours or "Stored" not in log.read_text()):
            meter.sample(client.pid)
            if kills_a_worker and (
                re.search(r"Round [5-9]\d ", log.read_text()) or Path(f"{model}.ubj.round-50").exists()
            ):
                next(process for process in _family(cluster.pids) if _WORKER.match(_command(process))).kill()
                kills_a_worker = False
            time.sleep(0.1)
        outcome = replace(meter.peaks, seconds=time.monotonic() - started, model=model)
    if client.returncode or kills_a_worker:
        raise RuntimeError(f"{cluster.contender} failed:\n{log.read_text()[-3000:]}")
    if not is_ours:
        outcome.logloss = float(re.findall(r"^logloss (\S+)", log.read_text(), re.MULTILINE)[-1])
    elif not scores_with:
        stored, test = open_run(LocalStore(model)), pd.read_parquet(table / "test.parquet")
        outcome.logloss, outcome.metrics = log_loss(test["y"], stored.model.predict(test)["proba_1"]), stored.metrics
    return outcome


class _Meter:
    """PSS is costly to read, so it is read only when the resident size, which is not, reaches a new height."""

    def __init__(self, roots: list[int]) -> None:
        self._roots, self.peaks = roots, Outcome()
        self._idle = 0
        for process in _family(roots):
            with suppress(psutil.NoSuchProcess):  # the last job's may just be ending
                self._idle += process.memory_full_info().pss
        self._sampled, self._resident = 0.0, 0

    def sample(self, client: int) -> None:
        if time.monotonic() - self._sampled < _SAMPLE_SECONDS:
            return
        self._sampled, peaks = time.monotonic(), self.peaks
        with suppress(psutil.Error):
            family = _family([*self._roots, client])
            if (resident := sum(process.memory_info().rss for process in family)) > 1.005 * self._resident:
                sizes = [(_command(process), process.memory_full_info().pss) for process in family]
                self._resident = resident
                peaks.memory = max(peaks.memory, sum(size for _, size in sizes) - self._idle)
                peaks.worker_memory = max([peaks.worker_memory, *(size for name, size in sizes if _WORKER.match(name))])
                peaks.driver_memory = max(
                    [peaks.driver_memory, *(size for name, size in sizes if name.endswith("-m dku_ray_ml.jobs"))]
                )


def _family(roots: Iterable[int]) -> list[psutil.Process]:
    living = []
    for member in (member for root in map(psutil.Process, roots) for member in (root, *root.children(recursive=True))):
        with suppress(psutil.NoSuchProcess):
            living += [member] if member.status() != psutil.STATUS_ZOMBIE else []
    return living


def _command(process: psutil.Process) -> str:
    return " ".join(process.cmdline()).strip()
