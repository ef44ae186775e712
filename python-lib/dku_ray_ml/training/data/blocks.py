"""Dividing the training rows into blocks, so that a round of boosting can read one block instead of every row."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector
from ...features.profile import Profile
from ...metrics.labels import Labels
from ...predict.encoding import Encoding
from ...rows.splits import random_blocks
from ...spec.settings import TrainSettings
from ..boosting.schedule import WINDOW
from ..parameters import fixed_by_user

EVERY_BLOCK, EARLY_STOPPING = -1, -2  # in place of a block's number
MANY_COLUMNS = 16  # with fewer, a round on all rows costs little more than applying its tree to the other blocks
_MIN_BLOCKS, _MAX_BLOCKS = 4, 8  # keeping the blocks' margins up to date costs more than two or three blocks save
_BLOCK_ROWS, _BLOCK_QUERIES = 500_000, 10_000  # fewer put more noise in the trees than further rounds make up for
_WORKER_ROWS, _WORKER_QUERIES = 1000, 50  # that each worker must hold of each block
ROWS_FOR_ALL_BLOCKS = _MAX_BLOCKS * _WORKER_ROWS


@dataclass(frozen=True)
class Blocks:
    """A row is in one block, at random. An influential row is in all of them, with a share of its weight in each."""

    count: int
    seed: int
    early_stopping_share: float  # of the rows, which are in no block
    class_shares: tuple[float, ...]
    mean: float  # of a numeric target
    variance: float
    mean_weight: float

    def assign(self, batch: pa.Table, actual: Labels) -> Vector:
        """Each row's block, `EVERY_BLOCK` or `EARLY_STOPPING`."""
        numbers, is_early_stopping = random_blocks(batch, self.seed, self.count, self.early_stopping_share)
        if not len(actual.query_starts):
            if self.count > 1:
                numbers[self._influence(actual) > self.count] = EVERY_BLOCK
            numbers[is_early_stopping] = EARLY_STOPPING
        return numbers

    def labels(self, actual: Labels, numbers: Vector, number: int) -> tuple[Vector, Labels]:
        """A mask of the rows of one block, or of the `EARLY_STOPPING` rows, and their labels and weights there."""
        is_in = (numbers == number) | ((numbers == EVERY_BLOCK) & (number != EARLY_STOPPING))
        taken = actual.take(is_in)
        if (is_shared := numbers[is_in] == EVERY_BLOCK).any():
            shares = np.where(is_shared, np.float32(1 / self.count), np.float32(1))
            taken = replace(taken, weights=shares if taken.weights is None else shares * taken.weights)
        return is_in, taken

    def _influence(self, actual: Labels) -> Vector:
        """How much each row moves the model, through a rare class, an extreme target or its weight. It averages 1."""
        if self.class_shares:
            by_class = 1 / len(self.class_shares) / np.array(self.class_shares, np.float32)
            by_label = by_class[actual.values.astype(np.int16)]
        else:
            by_label = ((actual.values - self.mean) / (math.sqrt(self.variance) or 1)) ** 2
        found: Vector = by_label if actual.weights is None else np.maximum(by_label, actual.weights / self.mean_weight)
        return found


def choose_block_count(settings: TrainSettings, profile: Profile, encoding: Encoding) -> int:
    limits = [_MAX_BLOCKS, profile.train.rows // _BLOCK_ROWS, _blocks_that_workers_fill(profile)]
    if encoding.target.task == "ranking":
        limits.append(profile.train.queries // _BLOCK_QUERIES)
    elif len(encoding.owners) < MANY_COLUMNS:
        return 1
    if "rounds" in fixed_by_user(settings):
        limits.append(settings.rounds // WINDOW // 2)  # so that every block is read twice
    return min(limits) if min(limits) >= _MIN_BLOCKS else 1


def blocks_of(profile: Profile, encoding: Encoding, count: int, early_stopping_share: float, seed: int) -> Blocks:
    train = profile.train
    count = max(min(count, _blocks_that_workers_fill(profile)), 1)  # the rows or the workers may have changed since
    class_shares = tuple(max(train.counts[label], 1) / train.rows for label in encoding.target.classes)
    return Blocks(count, seed, early_stopping_share, class_shares, train.mean, train.variance, train.weight_unit)


def _blocks_that_workers_fill(profile: Profile) -> int:
    by_rows = profile.fewest_rows // _WORKER_ROWS
    return min(by_rows, profile.fewest_queries // _WORKER_QUERIES) if profile.train.queries else by_rows
