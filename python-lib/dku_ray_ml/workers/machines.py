"""What a worker's machine really has, which Ray's resource counts do not tell."""

import math
from pathlib import Path
from typing import NamedTuple

from ..storage.temporary import is_in_memory, room_in, temporary_folder
from .worker import Worker

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class Machine(NamedTuple):
    address: str
    container_bytes: float
    folder: str  # for temporary files
    disk_bytes: int  # that may be written there
    is_in_memory: bool


def machine_of(worker: Worker) -> Machine:
    limits, folder = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()], temporary_folder()
    container = min((int(limit) for limit in limits if limit != "max"), default=math.inf)
    return Machine(worker.address, container, folder, room_in(folder), is_in_memory(folder))
