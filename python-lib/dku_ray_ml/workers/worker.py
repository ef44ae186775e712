"""What every step is given on a worker: its tables, its peers, and what earlier steps left there."""

from collections.abc import Callable
from typing import Any, TypeVar

import pyarrow as pa

from ..spec.locations import Source
from ..spec.settings import JobSettings, TrainSettings
from ..storage.backends import open_store
from ..storage.credentials import Keyring
from ..table.sources.base import TableSource, open_table
from .collective import Collective, Tracker
from .gpu import check_gpu
from .memory import release_memory

State = TypeVar("State")


class Worker:
    def __init__(
        self,
        sources: dict[str, Source],
        settings: JobSettings,
        threads: int,
        *,
        keyring: Keyring,
        address: str,
        heartbeat: Callable[[], None],
    ) -> None:
        """`heartbeat` tells the driver that the worker is getting on."""
        if settings.gpus and isinstance(settings, TrainSettings):
            check_gpu()
        pa.set_cpu_count(threads)
        self.threads, self.keyring, self.heartbeat, self.peers = threads, keyring, heartbeat, Collective(address)
        self.address = address
        self.tables: dict[str, TableSource] = {
            name: open_table(open_store(name, source.location, keyring), source, settings, heartbeat)
            for name, source in sources.items()
        }
        self._states: dict[type, Any] = {}
        self.samples: dict[str, Any] = {}  # by token. Unlike the states, they stay when the rows are shared anew

    def keep(self, state: object) -> None:
        """For later steps, which ask for it by its class."""
        self._states[type(state)] = state

    def find(self, kind: type[State]) -> State | None:
        """The state of that class, or of a subclass."""
        return next((state for state in self._states.values() if isinstance(state, kind)), None)

    def get(self, kind: type[State]) -> State:
        state = self.find(kind)
        assert state is not None, kind
        return state

    def forget(self, kind: type | None = None) -> None:
        """One state, or all."""
        self._states = {own: state for own, state in self._states.items() if kind and own is not kind}
        release_memory()

    def open_tracker(self, size: int) -> Tracker:
        return self.peers.open_tracker(size)

    def join_collective(self, rank: int, size: int, tracker: Tracker, seconds: float) -> None:
        self.peers.join(tracker, rank, size, seconds)

    def leave_collective(self) -> None:
        self.peers.leave()
