"""Dealing the training rows into blocks, so that a round of boosting can read one block and not every row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...columns.arrays import Vector
from ...metrics.curves import ratio
from ...metrics.labels import Labels

EVERY, WATCHED = -1, -2  # in place of a block's number


@dataclass(frozen=True)
class Blocks:
    """A row is in one block, at random. One that counts for much is in all, with a share of its weight in each."""

    count: int = 1
    seed: int = 0
    class_shares: tuple[float, ...] = ()
    mean: float = 0.0  # of a target that is a number
    variance: float = 0.0
    watched_share: float = 0.0  # of the rows, which are in no block and tell a steered fit how it fares

    def deal(self, actual: Labels) -> Vector:
        """Each row's block. Every block gets as many rows, or as many whole queries."""
        random, rows = np.random.default_rng(self.seed), len(actual.values)
        is_ranking = len(actual.query_starts) > 0
        numbers = (np.arange(len(actual.query_starts) if is_ranking else rows) % self.count).astype(np.int8)
        random.shuffle(numbers)
        if is_ranking:
            return np.repeat(numbers, np.diff(actual.query_starts, append=rows))
        if self.count > 1:
            numbers[self._pull(actual) > self.count] = EVERY
        # By a stream of its own, so that the same rows are watched when the blocks are joined.
        numbers[np.random.default_rng([self.seed, 1]).choice(rows, int(rows * self.watched_share), False)] = WATCHED
        return numbers

    def labels(self, actual: Labels, numbers: Vector, number: int) -> tuple[Vector, Labels]:
        """Which rows are in one block, or are `WATCHED`, and their labels there."""
        is_in = (numbers == number) | ((numbers == EVERY) & (number != WATCHED))
        taken = actual.take(is_in)
        if (is_shared := numbers[is_in] == EVERY).any():
            shares = np.where(is_shared, np.float32(1 / self.count), np.float32(1))
            taken = replace(taken, weights=shares if taken.weights is None else shares * taken.weights)
        return is_in, taken

    def _pull(self, actual: Labels) -> Vector:
        """How much each row moves the model, for being of a rare class, far out or heavy. It averages 1."""
        if self.class_shares:
            pull = (1 / len(self.class_shares) / np.array(self.class_shares, np.float32))[
                actual.values.astype(np.int16)
            ]
        else:
            pull = ((actual.values - np.float32(self.mean)) / np.float32(math.sqrt(self.variance) or 1)) ** 2
        heaviness: Vector = (
            pull if actual.weights is None else np.maximum(pull, ratio(actual.weights, actual.weights.mean()))
        )
        return heaviness


ONE_BLOCK = Blocks()
