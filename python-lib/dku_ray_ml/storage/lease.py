"""A lease: a small file that its holder rewrites every few seconds, so that others can tell when it has died."""

import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import JobError, NotFoundError, RayMlError
from .store import Folder, Store

LOCK_PREFIX = ".ray-ml-claim-"  # before the name of a writer
_RENEW_SECONDS = 5
_LOCK_EXPIRY_SECONDS = 30  # by the waiter's own clock, as it watches
_EXPIRY_SECONDS = 900  # by the time in the file, which another machine's clock wrote


class Lease:
    def __init__(self, folder: Folder, path: str) -> None:
        self._folder, self._path = folder, path

    def write(self) -> None:
        holder = {"machine": _machine(), "process": os.getpid(), "time": time.time()}
        self._folder.write(self._path, json.dumps(holder).encode())

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Keeps rewriting it meanwhile."""
        is_over = threading.Event()
        renewing = threading.Thread(target=self._renew_until, args=(is_over,), daemon=True)
        renewing.start()
        try:
            yield
        finally:
            is_over.set()
            renewing.join()

    def is_alive(self) -> bool:
        """Without waiting. A holder on this machine is looked up, and any other is believed for 15 minutes."""
        try:
            holder = json.loads(self._folder.read(self._path))
            if holder["machine"] and holder["machine"] == _machine():
                os.kill(holder["process"], 0)  # which sends nothing
        except (NotFoundError, ProcessLookupError, ValueError):
            return False
        except PermissionError:  # another user's process
            pass
        return bool(time.time() - holder["time"] < _EXPIRY_SECONDS)

    def _renew_until(self, is_over: threading.Event) -> None:
        while not is_over.wait(_RENEW_SECONDS):
            with suppress(RayMlError):
                self._folder.read(self._path)  # one that another has removed as expired must not come back
                self.write()


class WriteLock(Lease):
    """One writer at a time. Each writes its lease and then lists, so of two at once, at least one sees the other."""

    def __init__(self, store: Store, writer: str) -> None:
        super().__init__(store, LOCK_PREFIX + writer)
        self._store = store
        self.expired: list[str] = []  # the writers that died while they held it

    @contextmanager
    def held(self, wait_seconds: float, on_wait: Callable[[str], None] = lambda _: None) -> Iterator["WriteLock"]:
        """`on_wait` is told once of the writer that is in the way."""
        self._acquire(wait_seconds, on_wait)
        try:
            with self.renewed():
                yield self
        finally:
            with suppress(RayMlError):  # it expires by itself
                self._store.delete([self._path])

    def check(self) -> None:
        if self._path not in self._leases():
            raise JobError(f"Another job took over {self._store.url()} while this one stood still. Run again.")

    def _acquire(self, wait_seconds: float, on_wait: Callable[[str], None]) -> None:
        started, first_seen = time.monotonic(), dict[tuple[str, str], float]()
        while True:
            if not (others := self._leases()):
                self.write()
                if not (others := {path: tag for path, tag in self._leases().items() if path != self._path}):
                    return
                self._store.delete([self._path])
            now, writer = time.monotonic(), min(others).removeprefix(LOCK_PREFIX)
            if not first_seen:
                on_wait(writer)
            ages = {path: now - first_seen.setdefault((path, tag), now) for path, tag in others.items()}
            dead = [path for path, age in ages.items() if age > _LOCK_EXPIRY_SECONDS]
            self.expired += [path.removeprefix(LOCK_PREFIX) for path in dead]
            self._store.delete(dead)
            is_renewed = len(first_seen) > len(others) and not min(ages.values())
            if is_renewed and now - started > wait_seconds:
                raise JobError(f"Job {writer} still writes to {self._store.url()}. Stop it, or run later.")
            time.sleep(random.uniform(0.05, 0.5))

    def _leases(self) -> dict[str, str]:
        """Their ETags, by path."""
        return {entry.path: entry.etag for entry in self._store.entries() if entry.path.startswith(LOCK_PREFIX)}


def _machine() -> str:
    """The same wherever a process id means the same process; empty if that cannot be told."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return ""
