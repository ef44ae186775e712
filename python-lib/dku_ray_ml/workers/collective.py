"""A worker's part in XGBoost's all-reduce."""

from contextlib import suppress
from typing import TypeVar

import numpy as np
from xgboost import collective
from xgboost.tracker import RabitTracker

from ..columns.arrays import Vector

Value = TypeVar("Value")
Tracker = dict[str, str | int]  # how to reach the rendezvous


class Collective:
    def __init__(self, address: str) -> None:
        self._address, self.rank, self.size = address, 0, 1
        self._is_joined = False
        self._trackers: list[RabitTracker] = []  # never freed: that can block on one whose workers died

    def open_tracker(self, size: int) -> Tracker:
        """Start the rendezvous here and not on the head node, which then needs no open port."""
        self._trackers.append(RabitTracker(n_workers=size, host_ip=self._address, sortby="task"))
        self._trackers[-1].start()
        return dict(self._trackers[-1].worker_args())

    def join(self, tracker: Tracker, rank: int, size: int, timeout: float) -> None:
        self.leave()
        self.rank, self.size = rank, size
        if size > 1:
            self._is_joined = True
            # Not collective.init: only the context finds NCCL, which GPUs need.
            collective.CommunicatorContext(
                **tracker, dmlc_task_id=f"{rank:06d}", dmlc_timeout=int(timeout), dmlc_retry=1
            ).__enter__()

    def leave(self) -> None:
        if self._is_joined:
            self._is_joined = False
            with suppress(Exception):  # it fails once a peer is dead, but still closes its sockets
                collective.finalize()

    def total(self, values: Vector) -> Vector:
        values = np.array(values, np.float64)
        return collective.allreduce(values, collective.Op.SUM).reshape(values.shape) if self.size > 1 else values

    def broadcast(self, value: Value, source: int) -> Value:
        shared: Value = collective.broadcast(value, source)
        return shared
