"""A worker's rows in batches, behind the methods that Ludwig's trainer calls on a dataset and on its batcher."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Vector, mix


@dataclass(frozen=True)
class Batches:
    records: Vector  # this worker's rows, as `Network.records` gives them. There is at least one
    heartbeat: Callable[[], None]

    @property
    def size(self) -> int:
        return len(self.records)

    @contextmanager
    def initialize_batcher(self, batch_size: int, **_: object) -> Iterator["Batcher"]:
        yield Batcher(self, batch_size)

    def batches_for_epoch(self, epoch: int, batch_size: int) -> tuple[list[Vector], Vector]:
        """The indexes of each batch's rows, and the weight of each batch's loss."""
        steps = math.ceil(self.size / batch_size)
        return np.array_split(np.arange(self.size), steps), np.ones(steps)


@dataclass(frozen=True)
class DistributedBatches(Batches):
    """Training rows. A row's batch follows from its position in the table, so it is the same on any number of workers.

    Each worker takes its own rows of a batch, and weighs its loss so that their mean is the loss of the whole batch.
    """

    hashes: Vector  # of the rows' positions
    seed: int
    workers: int
    total: Callable[[Vector], Vector]  # the sum over all workers

    def batches_for_epoch(self, epoch: int, batch_size: int) -> tuple[list[Vector], Vector]:
        steps = math.ceil(self.total(np.array([self.size]))[0] / batch_size)
        batch_indexes = (mix(self.hashes + mix(np.array([(self.seed << 32) + epoch]))) % np.uint64(steps)).astype(
            np.intp
        )
        own_sizes = np.bincount(batch_indexes, minlength=steps)
        batches = np.split(np.argsort(batch_indexes, kind="stable"), own_sizes.cumsum()[:-1])
        # A worker with no row of a batch must still take the step. It takes any row, with a weight of 0.
        filled = [rows if len(rows) else np.zeros(1, np.intp) for rows in batches]
        return filled, own_sizes * self.workers / np.maximum(self.total(own_sizes), 1)


class Batcher:
    def __init__(self, rows: Batches, batch_size: int) -> None:
        self._rows, self.weight = rows, 1.0  # the weight of the latest batch
        self.set_epoch(0, batch_size)

    def set_epoch(self, epoch: int, batch_size: int) -> None:
        self._batches, self._weights = self._rows.batches_for_epoch(epoch, batch_size)
        self.steps_per_epoch, self._step = len(self._batches), 0

    def last_batch(self) -> bool:
        return self._step == self.steps_per_epoch

    def next_batch(self) -> Vector:
        self._rows.heartbeat()
        batch, self.weight = self._rows.records[self._batches[self._step]], float(self._weights[self._step])
        self._step += 1
        return batch
