"""One timed run of one contender."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow.parquet as pq
import xgboost
from sklearn.metrics import log_loss

from dku_ray_ml.model.runs import Run, open_run
from dku_ray_ml.storage.local import LocalStore

from .clusters import Running
from .environments import python_for

_WORKER = re.compile(r"ray::(WorkerActor|_RemoteRayXGBoostActor)")
_SAMPLE_SECONDS = 1.0
# A process that plans the work, and those that boost.
_DRIVER = re.compile(r"-m dku_ray_ml.jobs$|ray::TrainController")
_BOOSTER = re.compile(r"ray::(WorkerActor|RayTrainWorker)|multiprocessing.spawn")


@dataclass
class Outcome:
    seconds: float = 0
    memory: int = 0  # peak PSS of the cluster and the client, over the idle cluster's
    worker_memory: int = 0  # the largest worker's peak
    cpu: dict[int, tuple[str, float]] = field(default_factory=dict)  # by process: its role, and its CPU seconds
    sent_per_round: float = 0  # bytes between all processes
    logloss: float = 0
    curve: list[tuple[float, float]] = field(default_factory=list)  # seconds, and the loss of the trees by then
    model: str = ""
    metrics: dict[str, Any] = field(default_factory=dict)

    @property
    def driver_cpu(self) -> float:
        return sum(seconds for role, seconds in self.cpu.values() if role == "driver")

    @property
    def busiest_worker_cpu(self) -> float:
        return max(seconds for role, seconds in self.cpu.values() if role == "worker")


def run(
    cluster: Running,
    table: Path,
    *flags: str,
    s3: dict[str, str] | None = None,
    kills_a_worker: bool = False,
    scores_with: str = "",
    is_measured: bool = True,
    reads_cpu: bool = False,
) -> Outcome:
    """From starting the client to a stored model. Ours reads `s3` if given, and can also score the table instead."""
    output, python = Path(tempfile.mkdtemp(dir=cluster.folder)), python_for(cluster.contender)
    log, model, environment = output / "log", f"{output}/model", cluster.environment
    if is_ours := cluster.contender == "ours":
        # The flags can undo these. The test rows are random ones, and not later ones.
        action = ["train", "--target=y", "--validation-fraction=0", "--split=random", "--effort=manual"]
        action = ["score", scores_with] if scores_with else action
        resources = ["--workers=2", "--cpus-per-worker=1", f"--address={cluster.address}"]
        data, environment = ("s3://tables/train", environment | s3) if s3 else (f"{table}/train", environment)
        command = [python, "-m", "dku_ray_ml.cli", *action, data, model, *resources, *flags]
    else:
        script = f"{'with_' * (cluster.contender != 'plain')}{cluster.contender}.py"
        command = [
            python,
            f"{Path(__file__).parent}/contenders/{script}",
            table,
            f"{model}.ubj",
            cluster.address,
            *flags,
        ]
    traffic: dict[int, int] = {}  # by the rounds that had ended
    meter, started, times = Meter(cluster.pids), time.time(), {}
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, env=environment) as client:
        while client.poll() is None and (is_ours or "Stored" not in log.read_text()):
            meter.sample(client.pid)
            if reads_cpu:
                meter.read_cpu(client.pid, is_driver=not is_ours)
                traffic.setdefault(max(times, default=0), psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
            times = _rounds_ended(log, Path(f"{model}.ubj.times")) | times
            if kills_a_worker and max(times, default=0) >= 50:
                next(process for process in _family(cluster.pids) if _WORKER.match(_command(process))).kill()
                kills_a_worker = False
            time.sleep(0.1)
        outcome = replace(meter.peaks, seconds=time.time() - started, model=model)
    if client.returncode or kills_a_worker:
        raise RuntimeError(f"{cluster.contender} failed:\n{log.read_text()[-3000:]}")
    if reads_cpu:
        boosting = sorted(done for done in traffic if 0 < done < max(traffic))
        outcome.sent_per_round = (traffic[boosting[-1]] - traffic[boosting[0]]) / (boosting[-1] - boosting[0])
    if scores_with:
        return outcome
    if is_ours:
        stored = open_run(LocalStore(model))
        outcome.metrics = stored.metrics
        if not is_measured:
            return outcome
        losses = _losses(stored, table)
    else:
        losses = {int(at): loss for at, loss in json.loads(re.findall("Losses (.*)", log.read_text())[-1]).items()}
    seconds = np.interp(list(losses), *zip(*sorted(times.items()), strict=True)) - started if times else []
    outcome.logloss = losses[max(losses)]
    outcome.curve = [*zip(seconds, losses.values(), strict=False), (outcome.seconds, outcome.logloss)]
    return outcome


def command(cluster: Running, name: str, *places: str, flags: Iterable[str] = ()) -> float:
    """The seconds that one of our commands takes on 2 workers, with a new folder as its output."""
    resources = ["--workers=2", "--cpus-per-worker=1", f"--address={cluster.address}"]
    words = [name, *places, tempfile.mkdtemp(dir=cluster.folder), *resources, *flags]
    started = time.monotonic()
    subprocess.run(
        [python_for("ours"), "-m", "dku_ray_ml.cli", *words], env=cluster.environment, check=True, capture_output=True
    )
    return time.monotonic() - started


def _rounds_ended(log: Path, noted: Path) -> dict[int, float]:
    """When, for a peer. For ours, only which of them its log has told of by now."""
    if noted.exists():
        return {int(done): float(at) for done, at in re.findall(r"(\d+) (\S+)\n", noted.read_text())}
    return dict.fromkeys(map(int, re.findall(r"Round (\d+) of", log.read_text())[-1:]), time.time())


def _losses(stored: Run, table: Path) -> dict[int, float]:
    test, model, rounds = pq.read_table(table / "test.parquet"), stored.model, stored.metrics["rounds"]
    actual = model.encoding.target.encode(test["y"].cast("int64"))
    types = {"feature_types": model.encoding.feature_types, "enable_categorical": True}
    rows = xgboost.DMatrix(model.encoding.matrix(test), **types)
    return {
        end: log_loss(actual, model.booster.predict(rows, iteration_range=(0, end)).astype(np.float64))
        for end in (*range(4, rounds, 4), rounds)
    }


class Meter:
    """PSS is costly to read, so it is read only when the resident size, which is not, reaches a new height."""

    def __init__(self, roots: list[int]) -> None:
        self._roots, self.peaks = roots, Outcome()
        self._idle, self._idle_cpu, self._cpu_read = 0, {}, 0.0
        for process in _family(roots):
            with suppress(psutil.NoSuchProcess):  # the last job's may just be ending
                self._idle += process.memory_full_info().pss
                self._idle_cpu[process.pid] = sum(process.cpu_times()[:2])
        self._sampled, self._resident = 0.0, 0

    def read_cpu(self, client: int, is_driver: bool) -> None:
        """Of the drivers and the workers, since the run began. A peer's client is its driver."""
        if time.monotonic() - self._cpu_read < 0.3:
            return
        self._cpu_read = time.monotonic()
        for process in _family([*self._roots, client]):
            with suppress(psutil.Error):
                name, seconds = _command(process), sum(process.cpu_times()[:2]) - self._idle_cpu.get(process.pid, 0)
                if _BOOSTER.search(name):
                    self.peaks.cpu[process.pid] = "worker", seconds
                elif _DRIVER.search(name) or "LocalCluster" in name or (is_driver and process.pid == client):
                    self.peaks.cpu[process.pid] = "driver", seconds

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


def _family(roots: Iterable[int]) -> list[psutil.Process]:
    living = []
    for member in (member for root in map(psutil.Process, roots) for member in (root, *root.children(recursive=True))):
        with suppress(psutil.NoSuchProcess):
            living += [member] if member.status() != psutil.STATUS_ZOMBIE else []
    return living


def _command(process: psutil.Process) -> str:
    return " ".join(process.cmdline()).strip()
