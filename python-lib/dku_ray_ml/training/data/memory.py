"""Whether the workers' matrices go into memory or onto disk, by what their machines really have."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ...channel.events import say
from ...errors import ClusterError, StorageError
from ...workers.machines import Machine, machine_of
from ...workers.sizing import GB, JOBS_SHARE, PROCESS_BYTES, bytes_per_value, training_bytes
from .loading import TrainingData
from .matrix_plan import MatrixPlan


def sized_for_workers(data: TrainingData, plan: MatrixPlan) -> MatrixPlan:
    """With the `storage` and `cached_nodes` that suit the present workers."""
    encoding, target = plan.encoding, plan.encoding.target
    outputs = len(target.classes) if target.task == "multiclass" else 1
    value_bytes = bytes_per_value(encoding, len(plan.reference))
    rows = plan.train_rows + plan.validation_rows
    data.pool.needed_bytes = training_bytes(rows, len(encoding.owners), outputs, value_bytes)
    machines: list[Machine] = data.ask(list, machine_of)
    sharing, each = Counter(machine.address for machine in machines), data.pool.needed_bytes / len(data.pool)
    # KubeRay offers jobs a pod's whole limit, though Ray's own processes live in it too.
    in_container = min(JOBS_SHARE * machine.container_bytes / sharing[machine.address] for machine in machines)
    need, limit = PROCESS_BYTES + each, min(data.pool.shape.memory_limit, in_container)
    # Left alone, XGBoost keeps a histogram for every node of a deep tree, whatever memory there is.
    histogram_bytes = 16 * (np.isfinite(plan.reference).sum() + sum(encoding.codes))
    plan = replace(plan, cached_nodes=max(int(min((limit - need) / 8, GB) / histogram_bytes), 64))
    if data.settings.uses_xgboost_ray or need <= limit:
        return replace(plan, storage="unbinned" if data.settings.uses_xgboost_ray else "memory")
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
    if plan.storage != "disk":
        say(f"{sizes}, so the workers keep their rows on local disk (XGBoost's external memory). That is slower")
    return replace(plan, storage="disk")
