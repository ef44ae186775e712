"""Whether the workers' matrices go into memory or onto disk, judged by what their machines really have."""

import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ...channel.events import say
from ...errors import ClusterError, StorageError
from ...storage.temporary import is_in_memory, room_in, temporary_folder
from ...workers.sizing import GB, JOBS_SHARE, PROCESS_BYTES
from ...workers.worker import Worker
from .loading import TrainingData
from .matrix_plan import Storage

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class _Machine(NamedTuple):
    address: str
    container_bytes: float
    folder: str
    disk_bytes: int
    is_in_memory: bool


def choose_storage(data: TrainingData) -> Storage:
    if data.settings.uses_xgboost_ray:
        return "unbinned"
    machines: list[_Machine] = data.ask(list, _machine)
    sharing, each = Counter(machine.address for machine in machines), data.pool.needed_bytes / len(data.pool)
    # KubeRay offers jobs a pod's whole limit, though Ray's own processes live in it too.
    in_container = min(JOBS_SHARE * machine.container_bytes / sharing[machine.address] for machine in machines)
    need, limit = PROCESS_BYTES + each, min(data.pool.shape.memory_limit, in_container)
    if need <= limit:
        return "memory"
    sizes = f"Each worker needs about {need / GB:.1f} GB and can have {limit / GB:.1f} GB"
    if data.settings.gpus:
        raise ClusterError(f"{sizes}, and GPUs cannot train from disk. Use more workers, or no GPUs.")
    for machine in machines:
        if (on_disk := each * sharing[machine.address]) > machine.disk_bytes:
            has = "is kept in memory" if machine.is_in_memory else f"can spare {machine.disk_bytes / GB:.2f} GB"
            raise StorageError(
                f"{sizes} of memory. Training from disk needs {on_disk / GB:.2f} GB in {machine.folder} on "
                f"{machine.address}, which {has}. Point that node's TMPDIR at a larger disk, or add nodes."
            )
    say(f"{sizes}, so the workers keep their rows on local disk (XGBoost's external memory). That is slower")
    return "disk"


def _machine(worker: Worker) -> _Machine:
    limits, folder = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()], temporary_folder()
    container = min((int(limit) for limit in limits if limit != "max"), default=math.inf)
    return _Machine(worker.address, container, folder, room_in(folder), is_in_memory(folder))
