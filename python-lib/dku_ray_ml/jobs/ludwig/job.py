"""The job that runs Ludwig, and publishes what it leaves as a run."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import ray
from packaging.version import Version

from ...channel.events import Event
from ...cluster.driver import Driver
from ...cluster.packages import REQUIRED
from ...cluster.placement import wait_for_room
from ...cluster.script_packages import environment_for
from ...cluster.script_process import supervised
from ...errors import ClusterError, StorageError
from ...model.documents import RunRecord, to_json
from ...model.runs import LUDWIG, Run
from ...spec.jobs import LudwigJob
from ..provenance import provenance

# One release, as the script relies on how it behaves.
REQUIREMENTS = ["ludwig[distributed]==0.17.10", str(REQUIRED["pyarrow"])]
SCRIPT = Path(__file__).with_name("training.py")
_OLDEST_PYTHON, _OLDEST_RAY = (3, 12), Version("2.48")  # the first Ray that runs the Dask which Ludwig needs


def run(job: LudwigJob, driver: Driver) -> Event:
    check_versions(sys.version_info[:2], ray.__version__)
    settings, store = job.settings, driver.context.stores["output"]
    wait_for_room([{"CPU": settings.cpus_per_worker, "GPU": settings.gpus}, {"CPU": 1}], settings)
    decoder = [] if "chardet" in driver.packages.unneeded else [str(REQUIRED["chardet"])]
    environment = environment_for([*REQUIREMENTS, *decoder], driver.packages)
    try:
        with supervised(job, driver.session.keyring, environment, SCRIPT.parents[3], SCRIPT) as folder:
            left = folder / "run"
            files = {str(path.relative_to(left)): path.read_bytes() for path in left.rglob("*") if path.is_file()}
            driver.session.commit()
    finally:
        with suppress(StorageError):
            store.delete(store.paths(f"checkpoints/{job.id}"))
    metrics = json.loads(files["metrics.json"])
    record: RunRecord = {**provenance(job, store, metrics.pop("versions")), "library": LUDWIG}
    record["files"] = sorted(files)
    metrics["seconds"] = driver.context.timings()
    stored = Run(store, job.id)
    stored.store(files | {"metrics.json": to_json(metrics)}, record)
    stored.promote()
    return {"run": stored.id, "final": metrics["final"], "text": f"Stored the run in {stored.location}"}


def check_versions(python: tuple[int, int], ray_version: str) -> None:
    if python < _OLDEST_PYTHON or Version(ray_version) < _OLDEST_RAY:
        raise ClusterError(
            f"Ludwig needs Python {_OLDEST_PYTHON[0]}.{_OLDEST_PYTHON[1]} or later and Ray {_OLDEST_RAY} or later, but "
            f"the cluster has Python {python[0]}.{python[1]} and Ray {ray_version}. Choose a preset with a newer "
            "cluster."
        )
