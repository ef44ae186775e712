"""Large numbers that differ little, which float32 would merge, as their ranks among those of training."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from .arrays import Vector, to_numpy
from .values import decoded, kind_of

LARGE = 65_536  # below it, float32 tells hundredths apart


def large_values(column: pa.Array, numbers: Vector) -> tuple[Vector, Vector]:
    """Which of the column's `numbers` are large, and those, as int64 if they are whole: float64 stops at 2^53."""
    sizes = np.abs(numbers)
    is_large = (sizes >= LARGE) & (sizes <= np.finfo(np.float32).max)
    if kind_of(column.type) != "time":
        with suppress(pa.ArrowException):
            return is_large, to_numpy(decoded(column).filter(is_large).cast(pa.int64()))
    return is_large, numbers[is_large].astype(np.float64)


def ranked(column: pa.Array, numbers: Vector, edges: Sequence[float]) -> Vector:
    """`numbers` in the same order, with the large ones a whole step apart where an edge lies between them."""
    is_large, values = large_values(column, numbers)
    ranks = np.searchsorted(edges, values, "right")
    result = numbers.astype(np.float64)
    result[is_large] = np.where(values > 0, LARGE + ranks, -LARGE - len(edges) + ranks)
    return result


def are_merged(encoded: Vector) -> bool:
    """Whether float32 would cost one of XGBoost's 256 bins, given distinct values spread evenly over the rows."""
    return bool(256 * (len(encoded) - len(np.unique(encoded.astype(np.float32)))) >= len(encoded) > 0)
