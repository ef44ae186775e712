"""Which of a sample's rows have the same value, and how alike such rows are in another column."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, flat, to_numpy

NO_VALUE = -1


def ranks_of(column: pa.Array) -> Vector:
    """0 for the lowest value, 1 for the next, and so on; `NO_VALUE` where there is none."""
    column = flat(column)
    if pa.types.is_floating(column.type):  # NumPy sorts numbers several times as fast
        numbers = to_numpy(column)
        return np.where(np.isnan(numbers), NO_VALUE, np.unique(numbers, return_inverse=True)[1])
    ranks = to_numpy(pc.rank(column, tiebreaker="dense")).astype(np.int64) - 1
    return np.where(to_numpy(pc.is_null(column, nan_is_null=True)), NO_VALUE, ranks)


def first_of_each(values: Vector) -> Vector:
    """The index of each distinct value's first row, in the rows' order."""
    return np.sort(np.unique(values, return_index=True)[1])


def rows_per_value(ranks: Vector, rate: float) -> Vector:
    """For each row that has a value, an estimate of the table's rows with that value. The sample is `rate` of them."""
    known = ranks[ranks != NO_VALUE]
    sizes: Vector = 1 + (np.bincount(known)[known] - 1) / rate
    return sizes


@dataclass(frozen=True)
class Pairs:
    """Pairs of a sample's rows, as two arrays of indexes."""

    firsts: Vector
    seconds: Vector

    def __len__(self) -> int:
        return len(self.firsts)

    @classmethod
    def at_random(cls, rows: int) -> "Pairs":
        """A sample is in random order."""
        return cls(np.arange(rows - 1), np.arange(1, rows))

    @classmethod
    def by_value(cls, ranks: Vector) -> tuple["Pairs", "Pairs"]:
        """Rows that have the same value, and rows whose values are next to each other."""
        order = np.argsort(ranks, kind="stable")[np.count_nonzero(ranks == NO_VALUE) :]
        firsts, seconds = order[:-1], order[1:]
        is_same = ranks[firsts] == ranks[seconds]
        return cls(firsts[is_same], seconds[is_same]), cls(firsts[~is_same], seconds[~is_same])

    def distances(self, values: Vector, is_ordered: bool = False) -> Vector:
        """The squared difference within each pair or, for values with no order, 1 where they differ."""
        differences = (values[self.firsts] - values[self.seconds]).astype(np.float64)
        return differences**2 if is_ordered else (differences != 0).astype(np.float64)


def agreement(distances: Vector, usual: Vector) -> float:
    """The intraclass correlation: 1 if the `distances` are all 0, and 0 unless they are clearly below the `usual`."""
    if not len(distances) or not usual.any():
        return 0
    standard_error = usual.std() * math.sqrt(1 / len(distances) + 1 / len(usual))
    is_clear = usual.mean() - distances.mean() > 3.5 * standard_error  # many columns are tested
    return float(1 - distances.mean() / usual.mean()) if is_clear else 0


def has_phrases(column: pa.Array) -> bool:
    """Text with more words than a person's name has, such as the title of a review."""
    return pa.types.is_string(column.type) and (pc.mean(pc.count_substring(column, " ")).as_py() or 0) >= 1.5
