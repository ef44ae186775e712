"""Dealing the training rows into blocks, so that a round of boosting can read one block and not every row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...columns.arrays import Vector, mix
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
    mean_weight: float = 1.0
    watched_share: float = 0.0  # of the rows, which are in no block and tell a steered fit how it fares

    def deal(self, actual: Labels, identities: Vector) -> Vector:
        """Each row's block, from its place in the table or its query, so the same whichever worker holds it."""
        drawn = mix(identities.astype(np.uint64) + mix(np.array([self.seed])))
        numbers: Vector = (mix(drawn) % np.uint64(self.count)).astype(np.int8)
        if not len(actual.query_starts):
            if self.count > 1:
                numbers[self._pull(actual) > self.count] = EVERY
            numbers[drawn < self.watched_share * 2.0**64] = WATCHED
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
            pull = ((actual.values - self.mean) / (math.sqrt(self.variance) or 1)) ** 2
        heaviness: Vector = pull if actual.weights is None else np.maximum(pull, actual.weights / self.mean_weight)
        return heaviness


ONE_BLOCK = Blocks()
