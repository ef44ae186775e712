"""Services on this machine that end with the process that started them."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import RayMlError

# Runs a command, and ends its process group once stdin closes, as it does even if our process is killed.
_GUARD = """
import os, signal, subprocess, sys, threading
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
def end(*_): child.wait(); os.killpg(0, signal.SIGKILL)
threading.Thread(target=end, daemon=True).start()
sys.stdin.read()
os.killpg(0, signal.SIGKILL)
"""


def free_ports(count: int) -> list[int]:
    """Ports left in TIME_WAIT, so that the system hands them to nobody for a minute. A server can still bind them."""
    ports = []
    for _ in range(count):
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
            server.accept()[0].close()  # the side that closes first goes into TIME_WAIT
            ports.append(server.getsockname()[1])
    return ports


@contextmanager
def service(
    command: Sequence[str], environment: Mapping[str, str], log: Path, is_ready: Callable[[], bool]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` in a process group of its own, from when it is ready until the block ends."""
    with log.open("wb") as output:
        guard = subprocess.Popen(
            [sys.executable, "-S", "-c", _GUARD, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            cwd=log.parent,
            start_new_session=True,
        )
    with guard:
        deadline = time.monotonic() + 120
        while not is_ready():
            if guard.poll() is not None or time.monotonic() > deadline:
                raise RayMlError(f"A local service did not start: {log.read_text(errors='replace')[-1500:].strip()}")
            time.sleep(0.1)
        yield guard


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
