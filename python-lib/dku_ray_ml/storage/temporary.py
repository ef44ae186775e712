"""Where a process may keep large temporary files, and how much it may write there."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

# Kubernetes evicts pods once less than a tenth of a node's disk is free.
_RESERVE_SHARE, _RESERVE_BYTES = 0.15, 1 << 30
_MOUNTS = Path("/proc/self/mountinfo")


def temporary_folder() -> str:
    """Many systems keep /tmp in memory, and have /var/tmp for large files."""
    folder = tempfile.gettempdir()
    return "/var/tmp" if folder == "/tmp" and is_in_memory(folder) and os.access("/var/tmp", os.W_OK) else folder


def room_in(folder: str) -> int:
    usage = shutil.disk_usage(folder)
    reserve = max(int(_RESERVE_SHARE * usage.total), _RESERVE_BYTES)
    return 0 if is_in_memory(folder) else max(usage.free - reserve, 0)


def is_nearly_full(folder: str) -> bool:
    """Others have eaten into the reserve."""
    return shutil.disk_usage(folder).free < _RESERVE_BYTES // 2


@cache
def is_in_memory(folder: str) -> bool:
    device, mounts = os.stat(folder).st_dev, _MOUNTS.read_bytes().splitlines() if _MOUNTS.exists() else []
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    return any(line.split()[2] == number and b" - tmpfs " in line for line in mounts)
