"""The credentials of a script's processes, which each fetches from the job, sealed for a key of its own."""

import os
import threading
from functools import cache
from typing import Any

from ..channel.relay import ACTOR, FOLDER_VARIABLE, Relay
from ..channel.sealing import Recipient
from ..storage.credentials import Credentials, DeliveredKeyring, quieten_libraries

# The first may bring only what the job had by then. One that is new and is refused too was not the trouble.
_TRIES = 3


class RelayedKeyring:
    patience_seconds = DeliveredKeyring.patience_seconds

    def __init__(self, job: str) -> None:
        quieten_libraries()
        self._job, self._lock = job, threading.Lock()
        self._recipient = Recipient(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return keyring_of, (self._job,)

    def get(self, name: str) -> Credentials | None:
        self._fetch(name, after=0)
        return self._recipient.keyring.get(name)

    def renew(self, name: str, attempt: int) -> bool:
        if attempt > _TRIES or not (refused := self.get(name)):
            return False
        self._fetch(name, after=self._recipient.keyring.edition)
        return attempt == 1 or self.get(name) != refused

    def _fetch(self, name: str, after: int) -> None:
        """Unless another thread has got a later edition meanwhile."""
        with self._lock:
            if self._recipient.keyring.edition <= after:
                self._recipient.receive(self._ask(self._recipient.public_key, name, after))

    def _ask(self, *question: Any) -> bytes:
        if folder := os.environ.get(FOLDER_VARIABLE):
            return Relay(folder).ask(*question)
        import ray

        relay = ray.get_actor(ACTOR, namespace=self._job)  # an old Ray's method does not keep its actor's handle alive
        return bytes(ray.get(relay.ask.remote(*question)))


@cache
def keyring_of(job: str) -> RelayedKeyring:
    return RelayedKeyring(job)
