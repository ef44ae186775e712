"""A running cluster for each contender, on loopback and with telemetry off."""

import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dku_ray_ml.launch.embedded import has_started, head_options, quiet_environment, start_command
from dku_ray_ml.launch.processes import free_ports, service

from .environments import python_for

_DASK = """
import sys, time
from dask.distributed import LocalCluster
if __name__ == "__main__":
    on_loopback = {"host": "127.0.0.1", "scheduler_port": int(sys.argv[1]), "dashboard_address": None}
    cluster = LocalCluster(n_workers=int(sys.argv[2]), threads_per_worker=1, memory_limit=0, **on_loopback)
    print("Ready", flush=True)
    time.sleep(86400)
"""


@dataclass(frozen=True)
class Running:
    contender: str
    address: str
    environment: dict[str, str]
    pids: list[int]
    folder: Path


@contextmanager
def cluster_for(contender: str, workers: int = 2) -> Iterator[Running]:
    python, (port, dashboard_port) = python_for(contender), free_ports(2)
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder, log = Path(name), Path(name, "start.log")
        environment = quiet_environment(folder, python) | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "PYTHONPATH": str(Path(__file__).with_name("contenders")),
            "WORKERS": str(workers),
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every job would compile its modules again
        if contender in ("plain", "lightgbm"):
            yield Running(contender, "", environment, [], folder)
            return
        cpus = workers + 2 * (contender == "ray_train")  # Ray Data needs logical CPUs beside the workers'
        command = start_command(*head_options(folder, port, dashboard_port), f"--num-cpus={cpus}", python=python)
        if contender == "dask":
            command = [python, "-c", _DASK, str(port), str(workers)]
        with service(command, environment, log, lambda: has_started(log) or b"Ready" in log.read_bytes()) as guard:
            time.sleep(4)  # until it is idle
            address = f"http://127.0.0.1:{dashboard_port}" if contender in ("ours", "ludwig") else f"127.0.0.1:{port}"
            yield Running(contender, address, environment, [guard.pid], folder)
