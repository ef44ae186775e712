"""One timed run of one contender."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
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
_WORKER = re.compile(r"ray::(Host|_RemoteRayXGBoostActor)")
_SAMPLE_SECONDS = 1


@dataclass
class Outcome:
    seconds: float = 0
    memory: int = 0  # peak PSS of the cluster and the client, over the idle cluster's
    driver_memory: int = 0
    worker_memory: int = 0  # the largest worker's peak
    logloss: float = 0
    metrics: dict[str, Any] = field(default_factory=dict)


def run(cluster: Running, table: Path, *flags: str, kills_a_worker: bool = False) -> Outcome:
    """From starting the client to a stored model. `flags` are for ours."""
    output, outcome = Path(tempfile.mkdtemp(dir=cluster.folder)), Outcome()
    log, model, python = output / "log", output / "model.ubj", python_for(cluster.contender)
    if is_ours := cluster.contender == "ours":
        settings = [
            "--target=y",
            "--workers=2",
            "--cpus-per-worker=1",
            "--validation-fraction=0",
            f"--address={cluster.address}",
            *flags,
        ]
        command = [python, "-m", "dku_ray_ml.cli", "train", f"{table}/train", f"{output}/model", *settings]
    else:
        command = [
            python,
            f"{Path(__file__).parent}/contenders/{_SCRIPTS[cluster.contender]}.py",
            str(table),
            str(model),
            cluster.address,
        ]
    idle = sum(memory for _, _, memory in _processes(cluster.pids))
    started = sampled = time.monotonic()
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, env=cluster.environment) as client:
        while client.poll() is None and (is_ours or "Stored" not in log.read_text()):
            if time.monotonic() - sampled > _SAMPLE_SECONDS:
                sampled, processes = time.monotonic(), _processes([*cluster.pids, client.pid])
                workers = [(process, memory) for process, name, memory in processes if _WORKER.match(name)]
                outcome.memory = max(outcome.memory, sum(memory for _, _, memory in processes) - idle)
                outcome.worker_memory = max([outcome.worker_memory, *(memory for _, memory in workers)])
                outcome.driver_memory = max(
                    [
                        outcome.driver_memory,
                        *(memory for _, name, memory in processes if name.endswith("-m dku_ray_ml.jobs")),
                    ]
                )
                if kills_a_worker and (
                    re.search(r"Round [5-9]\d ", log.read_text()) or Path(f"{model}.round-50").exists()
                ):
                    workers[-1][0].kill()
                    kills_a_worker = False
            time.sleep(0.05)
        outcome.seconds = time.monotonic() - started
    if client.returncode or kills_a_worker:
        raise RuntimeError(f"{cluster.contender} failed:\n{log.read_text()[-3000:]}")
    if is_ours:
        stored, test = open_run(LocalStore(f"{output}/model")), pd.read_parquet(table / "test.parquet")
        outcome.logloss, outcome.metrics = log_loss(test["y"], stored.model.predict(test)["proba_1"]), stored.metrics
    else:
        outcome.logloss = float(re.findall(r"^logloss (\S+)", log.read_text(), re.MULTILINE)[-1])
    return outcome


def _processes(roots: Iterable[int]) -> list[tuple[psutil.Process, str, int]]:
    """These and their descendants, each with its command and its PSS."""
    found = []
    for root in roots:
        with suppress(psutil.Error):
            for process in [psutil.Process(root), *psutil.Process(root).children(recursive=True)]:
                with suppress(psutil.Error):
                    found.append((process, " ".join(process.cmdline()).strip(), process.memory_full_info().pss))
    return found
