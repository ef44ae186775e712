"""The job that tries, on the cluster's nodes, all that a training needs of them."""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import ray
import xgboost
from packaging.version import Version

from ..channel.events import Event, emit
from ..checks.access import try_reading, try_writing
from ..cluster.driver import Driver
from ..cluster.packages import Packages, install_failure, is_in_added_environment
from ..errors import ClusterError, RayMlError, StorageError
from ..spec.checkup import Finding, failed, passed, skipped
from ..spec.jobs import DoctorJob
from ..storage.backends import open_store
from ..storage.credentials import FetchingKeyring
from ..workers.gpu import check_gpu
from ..workers.machines import machine_of
from ..workers.pool import WorkerPool
from ..workers.sizing import GB
from ..workers.worker import Worker

_PIP_SECONDS = 60


def run(job: DoctorJob, driver: Driver) -> Event:
    _tell(_versions(job, driver.packages))
    with driver.start_on_each_node(job) as pool:
        hosts = pool.with_recovery(lambda: {machine.address for machine in pool.all(machine_of)})
        _tell(passed("channel", "The driver and each worker opened a message that was sealed for it."))
        started = f"They started on {', '.join(sorted(hosts))}."
        if absent := pool.shape.workers - len(pool):
            remedy = "Look at the other nodes in Ray's dashboard, and at their way to the head."
            _tell(failed("workers", ClusterError(f"{started} {absent} did not start.", remedy)))
        else:
            _tell(passed("workers", started))
        _on_each(pool, "packages", partial(_try_installing, driver.packages))
        if job.data:
            _on_each(pool, "reading", partial(_try_reading, job))
        if job.folder:
            _on_each(pool, "writing", partial(_try_writing, job))
        _on_each(pool, "disk", _look_at_disk)
        _on_each(pool, "gpus", _try_gpu, "No node that is up has a free GPU.")
        _tell(_connections(pool, len(hosts)))
    return {}


def _tell(finding: Finding) -> None:
    emit({"event": "finding", "finding": finding})


def _versions(job: DoctorJob, packages: Packages) -> Finding:
    both = (
        f"Here: {job.submitter}. On the cluster: Python {platform.python_version()}, Ray {ray.__version__}, "
        f"XGBoost {xgboost.__version__}."
    )
    if (
        packages.newest_xgboost
        and Version(xgboost.__version__).release[:2] > Version(packages.newest_xgboost).release[:2]
    ):
        remedy = "The older XGBoost may be unable to read the cluster's models. Install the same one on both sides."
        return failed("versions", ClusterError(both, remedy))
    return passed("versions", both)


def _on_each(pool: WorkerPool, name: str, trial: Callable[[Worker], str], otherwise: str = "") -> None:
    """A trial says what it saw, or nothing on a worker that it does not apply to."""
    findings = pool.with_recovery(lambda: list(pool.all(_tried, name, trial)))
    seen = " ".join(dict.fromkeys(finding["detail"] for finding in findings if finding["detail"]))
    whole = passed(name, seen) if seen else skipped(name, otherwise)
    _tell(next((finding for finding in findings if finding["state"] == "failed"), whole))


def _tried(worker: Worker, name: str, trial: Callable[[Worker], str]) -> Finding:
    worker.keyring.patience_seconds = FetchingKeyring.patience_seconds  # somebody is waiting
    try:
        return passed(name, trial(worker))
    except RayMlError as error:
        return failed(name, error, worker.address)


def _try_installing(packages: Packages, _: Worker) -> str:
    if not packages.may_install:
        return "The nodes have all that a job needs, and the preset installs nothing."
    if is_in_added_environment():
        return "What was missing was installed."
    if not find_spec("virtualenv"):
        raise ClusterError("Ray cannot install packages, as virtualenv is missing.", "Install ray[default] there.")
    remedy = "Set the preset's Python packages to 'Install nothing'"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wanted.txt").write_text("\n".join([*packages.pip_lines, "pynacl"]))
        options = ["--no-deps", "--no-cache-dir", "--no-input", "--retries=1", "--timeout=10", "-r", "wanted.txt"]
        command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "download", *options]
        try:
            pip = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_PIP_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise install_failure(f"pip got no answer in {_PIP_SECONDS} s", remedy) from error
    if pip.returncode:
        raise install_failure(pip.stderr, remedy)
    return "The nodes have all that a job needs, and pip can fetch more."


def _try_reading(job: DoctorJob, worker: Worker) -> str:
    assert job.data
    try_reading(open_store("data", job.data.location, worker.keyring), job.data)
    return f"Each worker listed and read {job.data.location.url}."


def _try_writing(job: DoctorJob, worker: Worker) -> str:
    assert job.folder
    try_writing(open_store("folder", job.folder, worker.keyring))
    return f"Each worker wrote, read and deleted a file in {job.folder.url}."


def _look_at_disk(worker: Worker) -> str:
    machine = machine_of(worker)
    if not machine.disk_bytes:
        raise StorageError(
            f"{machine.folder} {'is kept in memory' if machine.is_in_memory else 'has no room to spare'}."
        )
    return f"{machine.address} can spare {machine.disk_bytes / GB:.1f} GB in {machine.folder}."


def _try_gpu(worker: Worker) -> str:
    if not ray.get_gpu_ids():
        return ""
    check_gpu()
    return f"XGBoost, built for CUDA {xgboost.build_info()['CUDA_VERSION'][0]}, trained on a GPU of {worker.address}."


def _connections(pool: WorkerPool, hosts: int) -> Finding:
    def attempt() -> float:
        pool.connect()
        return next(pool.collective(_count_workers))

    try:
        count = pool.with_recovery(attempt)
    except RayMlError as error:
        return failed("connections", error)
    caveat = " Only one node is up, so no firewall was crossed." if hosts == 1 else ""
    return passed("connections", f"{count:g} workers joined XGBoost's all-reduce.{caveat}")


def _count_workers(worker: Worker) -> float:
    count = float(worker.peers.total(np.ones(1))[0])
    worker.leave_collective()
    return count
