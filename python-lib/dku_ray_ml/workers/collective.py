"""A worker's part in XGBoost's all-reduce."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np
from xgboost import collective
from xgboost.tracker import RabitTracker

from ..columns.arrays import Vector
from .connections import Endpoint, listen, native_sockets, shut_down_all_but

Value = TypeVar("Value")
Tracker = dict[str, str | int]  # how to reach the rendezvous


class Collective:
    def __init__(self, address: str) -> None:
        self._address, self.rank, self.size = address, 0, 1
        self.is_joined = False
        self.on_leave: Callable[[], None] = lambda: None  # for another library's connections between the same workers
        self._other_sockets: set[int] = set()
        self._listener: socket.socket | None = None
        self._trackers: list[RabitTracker] = []  # never freed: that can block on one whose workers died

    def listen(self) -> Endpoint:
        """For peers to test their way here."""
        self._listener = listen(self._address)
        return self._address, self._listener.getsockname()[1]

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()

    def open_tracker(self, size: int) -> Tracker:
        """Start the rendezvous here and not on the head node, which then needs no open port."""
        self._trackers.append(RabitTracker(n_workers=size, host_ip=self._address, sortby="task"))
        self._trackers[-1].start()
        return dict(self._trackers[-1].worker_args())

    def join(self, tracker: Tracker, rank: int, size: int, timeout: float) -> None:
        self.leave()
        self.rank, self.size = rank, size
        if size > 1:
            self._other_sockets, self.is_joined = native_sockets(), True
            # Not collective.init: only the context finds NCCL, which GPUs need.
            collective.CommunicatorContext(
                **tracker, dmlc_task_id=f"{rank:06d}", dmlc_timeout=int(timeout), dmlc_retry=1
            ).__enter__()

    def leave(self) -> None:
        if self.is_joined:
            self.on_leave()
            with suppress(Exception):  # it fails once a peer is dead, but still closes its sockets
                collective.finalize()
            self.is_joined = False

    def hang_up(self) -> None:
        """From another thread. A host that lost its power or its network closes no socket, so we close ours."""
        if self.is_joined:
            shut_down_all_but(self._other_sockets)

    def total(self, values: Vector) -> Vector:
        values = np.array(values, np.float64)
        return collective.allreduce(values, collective.Op.SUM).reshape(values.shape) if self.size > 1 else values

    def gathered(self, value: Value) -> list[Value]:
        return [self.broadcast([value], rank)[0] for rank in range(self.size)] if self.size > 1 else [value]

    def broadcast(self, value: Value, source: int) -> Value:
        shared: Value = collective.broadcast(value, source)
        return shared
