"""Whether the workers' matrices go into memory or onto disk, judged by what their machines really have."""

from collections import Counter
from typing import NamedTuple

from ...channel.events import say
from ...errors import ClusterError, StorageError
from ...workers.machines import Machine, machine_of
from ...workers.sizing import GB, JOBS_SHARE, PROCESS_BYTES
from .loading import TrainingData
from .matrix_plan import Storage


class Room(NamedTuple):
    storage: Storage
    spare_bytes: float  # of each worker's memory


def find_room(data: TrainingData) -> Room:
    machines: list[Machine] = data.ask(list, machine_of)
    sharing, each = Counter(machine.address for machine in machines), data.pool.needed_bytes / len(data.pool)
    # KubeRay offers jobs a pod's whole limit, though Ray's own processes live in it too.
    in_container = min(JOBS_SHARE * machine.container_bytes / sharing[machine.address] for machine in machines)
    need, limit = PROCESS_BYTES + each, min(data.pool.shape.memory_limit, in_container)
    if data.settings.uses_xgboost_ray:
        return Room("unbinned", limit - need)
    if need <= limit:
        return Room("memory", limit - need)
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
    return Room("disk", 0)
