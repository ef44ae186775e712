"""Which rows are held out. That follows from each row alone, so not from how the rows are shared."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, mix, to_numpy
from ..predict.encoding import Label
from .rows import KEY, LABEL, QUERY, TIME, query_starts


@dataclass(frozen=True)
class Split:
    fraction: float = 0.0
    seed: int = 0
    from_time: float | None = None  # set: rows from then on are held out, and no others
    spared: tuple[Label, ...] = ()  # classes too rare to hold out
    uses_all: bool = False  # the validation set is trained on too

    def held_out(self, batch: pa.Table) -> Vector:
        if self.from_time is not None:
            held = row_times(batch) >= self.from_time
        elif self.fraction:
            held = mix(to_numpy(batch[KEY]) ^ mix(np.array([self.seed]))) < np.uint64(self.fraction * 2**64)
        else:
            return np.zeros(len(batch), bool)
        if self.spared:
            held &= ~to_numpy(pc.is_in(batch[LABEL], pa.array(self.spared, batch[LABEL].type)))
        if QUERY in batch.column_names:
            starts = query_starts(batch)
            held = np.repeat(np.logical_or.reduceat(held, starts), np.diff([*starts, len(batch)]))
        return held


def row_times(batch: pa.Table) -> Vector:
    """A query stays whole, so all its rows count as late as its latest."""
    times = to_numpy(batch[TIME])
    if QUERY not in batch.column_names:
        return times
    starts = query_starts(batch)
    return np.repeat(np.fmax.reduceat(times, starts), np.diff([*starts, len(batch)]))


def time_cutoff(count_from: Callable[[float], int], fraction: float) -> float | None:
    """The time from which on lies the share of rows nearest to `fraction`; None if all times are equal."""

    def time(order: int) -> float:  # bisecting the bits of a float ends within 64 steps
        return math.copysign(float(np.int64(abs(order)).view(np.float64)), order)

    total = count_from(-math.inf)
    high = int(np.float64(math.inf).view(np.int64))
    low = -high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if count_from(time(middle)) >= max(fraction * total, 1) else (low, middle)
    counts = {cutoff: count for cutoff in (time(low), time(high)) if 0 < (count := count_from(cutoff)) < total}
    return min(counts, key=lambda cutoff: abs(counts[cutoff] - fraction * total), default=None)
