"""Which rows are held out. That follows from each row alone, so not from how the rows are shared."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, mix, to_numpy
from ..columns.values import Label
from .batches import KEY, LABEL, QUERY, TIME, query_starts

TRAIN, VALIDATION, UNUSED = 0, 1, 2  # so a split with two sides may answer whether a row is held out

SplitRecord = TypedDict(
    "SplitRecord",
    {"kind": str, "description": str, "column": str, "from": str, "fraction": float, "seed": int},
    total=False,
)


class Split(Protocol):
    def sides(self, batch: pa.Table, table: str) -> Vector:
        """`TRAIN`, `VALIDATION` or `UNUSED`, for each row of a batch of the table "train" or "validation"."""

    def record(self) -> SplitRecord: ...


@dataclass(frozen=True)
class NoSplit:
    def sides(self, batch: pa.Table, table: str) -> Vector:
        return np.zeros(len(batch), bool)

    def record(self) -> SplitRecord:
        return {"kind": "none", "description": "none held out"}


@dataclass(frozen=True)
class GivenSplit:
    def sides(self, batch: pa.Table, table: str) -> Vector:
        return np.full(len(batch), table == "validation")

    def record(self) -> SplitRecord:
        return {"kind": "dataset", "description": "the validation dataset"}


@dataclass(frozen=True)
class RandomSplit:
    """By a hash of each row's key: its position, or its value of `column`."""

    fraction: float
    seed: int
    column: str = ""
    spared: tuple[Label, ...] = ()  # classes too rare to hold out

    def sides(self, batch: pa.Table, table: str) -> Vector:
        held: Vector = mix(to_numpy(batch[KEY]) ^ mix(np.array([self.seed]))) < np.uint64(self.fraction * 2**64)
        if self.spared:
            held &= ~to_numpy(pc.is_in(batch[LABEL], pa.array(self.spared, batch[LABEL].type)))
        return per_query(np.logical_or, held, batch)

    def record(self) -> SplitRecord:
        drawn: SplitRecord = {"fraction": self.fraction, "seed": self.seed}
        share = f"a random {self.fraction:.0%}"
        if not self.column:
            return {"kind": "random", **drawn, "description": share}
        return {
            "kind": "group",
            "column": self.column,
            **drawn,
            "description": f"{share} of the values of {self.column}",
        }


@dataclass(frozen=True)
class TimeSplit:
    column: str
    start: float  # rows from then on are held out
    is_dated: bool  # `start` is in milliseconds

    def sides(self, batch: pa.Table, table: str) -> Vector:
        return row_times(batch) >= self.start

    def record(self) -> SplitRecord:
        start = f"{self.start:.15g}"
        if self.is_dated and -6e13 < self.start < 2.5e14:
            start = (datetime(1970, 1, 1) + timedelta(milliseconds=self.start)).isoformat(" ").removesuffix(" 00:00:00")
        return {"kind": "time", "column": self.column, "from": start, "description": f"{self.column} from {start} on"}


@dataclass(frozen=True)
class InnerSplit:
    """Validates on some of another split's training rows, and leaves its validation rows alone."""

    outer: Split
    inner: Split

    def sides(self, batch: pa.Table, table: str) -> Vector:
        return np.where(self.outer.sides(batch, table) == TRAIN, self.inner.sides(batch, table), UNUSED)

    def record(self) -> SplitRecord:
        return self.inner.record()


@dataclass(frozen=True)
class WithoutFold:
    """Trains on a fold's training rows. It never sees the fold's validation rows, and the hold-out only if asked."""

    fold: InnerSplit
    keeps_hold_out: bool = False

    def sides(self, batch: pa.Table, table: str) -> Vector:
        sides = np.where(self.fold.sides(batch, table) == TRAIN, TRAIN, UNUSED)
        if self.keeps_hold_out:
            sides[self.fold.outer.sides(batch, table) == VALIDATION] = VALIDATION
        return sides

    def record(self) -> SplitRecord:
        return self.fold.record()


def row_times(batch: pa.Table) -> Vector:
    return per_query(np.fmax, to_numpy(batch[TIME]), batch)


def per_query(combine: np.ufunc, values: Vector, batch: pa.Table) -> Vector:
    """A query stays whole, so all its rows get one value."""
    if QUERY not in batch.column_names:
        return values
    starts = query_starts(batch)
    return np.repeat(combine.reduceat(values, starts), np.diff([*starts, len(batch)]))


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
