"""One writer at a time in a folder, with no more than a listing that shows every finished write."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import JobError, StorageError
from .store import Store

PREFIX = ".ray-ml-claim-"
_BEAT_SECONDS, _LAPSE_SECONDS = 5, 30


class Claim:
    """Each writer puts its claim and then lists. Of two at once, at least one sees the other, and gives way."""

    def __init__(self, store: Store, writer: str) -> None:
        self._store, self._path = store, PREFIX + writer
        self.lapsed: list[str] = []  # writers that died while they held the folder

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator["Claim"]:
        self._take(wait_seconds)
        is_over = threading.Event()
        beating = threading.Thread(target=self._beat, args=(is_over,), daemon=True)
        beating.start()
        try:
            yield self
        finally:
            is_over.set()
            beating.join()
            with suppress(StorageError):  # it lapses by itself
                self._store.delete([self._path])

    def check(self) -> None:
        if self._path not in self._claims():
            raise JobError(f"Another job took over {self._store.url()} while this one stood still. Run again.")

    def _take(self, wait_seconds: float) -> None:
        started, first_seen = time.monotonic(), dict[tuple[str, str], float]()
        while True:
            if not (others := self._claims()):
                self._renew()
                if not (others := {path: tag for path, tag in self._claims().items() if path != self._path}):
                    return
                self._store.delete([self._path])
            now = time.monotonic()
            dead = [
                path for path, tag in others.items() if now - first_seen.setdefault((path, tag), now) > _LAPSE_SECONDS
            ]
            self.lapsed += [path.removeprefix(PREFIX) for path in dead]
            self._store.delete(dead)
            if now - started > wait_seconds + _LAPSE_SECONDS and not dead:
                raise JobError(f"Another job still writes to {self._store.url()}. Run again when it has ended.")
            time.sleep(random.uniform(0.05, 0.5))

    def _claims(self) -> dict[str, str]:
        return {entry.path: entry.etag for entry in self._store.entries() if entry.path.startswith(PREFIX)}

    def _renew(self) -> None:
        self._store.write(self._path, str(time.time()).encode())

    def _beat(self, is_over: threading.Event) -> None:
        while not is_over.wait(_BEAT_SECONDS):
            with suppress(StorageError):
                if self._path in self._claims():
                    self._renew()
