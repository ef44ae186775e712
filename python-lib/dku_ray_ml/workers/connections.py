"""The TCP connections between workers: whether they can be made, and ending those to a peer that vanished."""

import os
import socket
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

Endpoint = tuple[str, int]

_CONNECT_SECONDS = 10


def listen(address: str) -> socket.socket:
    """On a port that the system picks, as XGBoost does. The system completes connections; none is ever read."""
    return socket.create_server(
        (address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET, backlog=4096
    )


def unreachable(endpoints: Sequence[Endpoint]) -> list[tuple[Endpoint, str]]:
    """Those that cannot be connected to, each with the cause."""

    def cause(endpoint: Endpoint) -> str:
        try:
            socket.create_connection(endpoint, _CONNECT_SECONDS).close()
        except OSError as error:
            return error.strerror or str(error)
        return ""

    with ThreadPoolExecutor(64) as threads:
        return [(one, found) for one, found in zip(endpoints, threads.map(cause, endpoints), strict=True) if found]


def native_sockets() -> set[int]:
    """By inode."""
    return {inode for inode, _ in _native_sockets()}


def shut_down_all_but(spared: set[int]) -> None:
    """Wakes a thread that waits on one of them, or for one to connect."""
    for inode, one in _native_sockets():
        with suppress(OSError):
            is_listening = one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            if inode not in spared and one.family != socket.AF_UNIX and not is_listening:
                one.shutdown(socket.SHUT_RDWR)


def _native_sockets() -> Iterator[tuple[int, socket.socket]]:
    """XGBoost's sockets are inheritable, which tells them from Python's and from those of Ray's gRPC."""
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # closed since it was listed
            status = os.fstat(number)
            if stat.S_ISSOCK(status.st_mode) and os.get_inheritable(number):
                with socket.socket(fileno=os.dup(number)) as copy:
                    yield status.st_ino, copy
