"""The only place that draws rows at random.

A row is drawn by a hash of its place in the table and the seed, so a sample is the same on any number of workers.
"""

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, mix, to_numpy
from .batches import ROW


def place_hashes(batch: pa.Table) -> Vector:
    """A hash for each row. Sorting a sample by it gives the same random order whichever workers held the rows."""
    return mix(to_numpy(batch[ROW]))


def is_sampled(hashes: Vector, rate: float | Vector, seed: int = 0) -> Vector:
    """A mask that is true for a share `rate` of the hashes. Each may have a rate of its own."""
    return mix(~hashes + np.uint64(seed)) <= rate * 2.0**64


def is_in_round(hashes: Vector, rate: float, seed: int, number: int) -> Vector:
    """As `is_sampled`, for 32-bit hashes and anew in each round. Multiply-add hashing is cheap enough for that."""
    factor, offset = mix(mix(np.array([seed, ~seed])) + np.uint64(number)).astype(np.uint32)
    is_drawn: Vector = hashes * (factor | np.uint32(1)) + offset < np.uint32(rate * 2**32)
    return is_drawn
