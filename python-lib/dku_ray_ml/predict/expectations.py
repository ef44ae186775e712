"""What ordinary values of a model's column look like, and counts of the new values that do not."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector
from ..columns.values import decoded
from .transforms.base import Transform, built
from .transforms.category import Category
from .transforms.date import Date

Fault = Literal["missing", "odd"]  # values that are gone, or that are far from those of training
FAULTS: tuple[Fault, ...] = get_args(Fault)
MAX_DISTINCT = 16  # odd values that are told apart


class Limits(NamedTuple):
    """Nearly all values other than 0 lie from `low` to `high`, and are no smaller in size than `smallest`."""

    low: float
    high: float
    smallest: float
    usual_share: float  # of the training values that lie outside all the same
    broken_share: float  # outside, from which the column counts as broken
    min_distinct: int  # values outside that it takes. One alone may be a new shop's number

    def are_outside(self, values: Vector) -> Vector:
        sizes = np.abs(values)
        is_outside: Vector = ((values < self.low) | (values > self.high) | (sizes < self.smallest)) & (sizes > 0)
        return is_outside


@dataclass
class Expected:
    """One entry of `expected` in `features.json`."""

    name: str
    harmful_faults: list[Fault]  # those that would raise the model's error much. It relies on a column that has any
    may_be_absent: bool = False  # some training files lacked it too
    # Of numbers and dates.
    limits: list[Limits] = field(default_factory=list)
    zero_share: float = 1.0  # of the values that are not missing
    # Of categories.
    unseen_share: float = 0.0  # that fresh rows may have with nothing amiss
    variety: float = 1.0  # how many equally common categories would be as varied
    common: dict[str, float] = field(default_factory=dict)  # the share of each common category

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Expected":
        expected: Expected = built(cls, stored | {"limits": [Limits(*one) for one in stored["limits"]]})
        return expected


@dataclass
class Observed:
    """Of one column. The counts add up across batches and workers."""

    rows: int = 0
    missing: int = 0
    zeros: int = 0
    zone_changes: int = 0
    outside: Counter[int] = field(default_factory=Counter)  # by the index of the limits
    unseen: int = 0
    common: Counter[str] = field(default_factory=Counter)
    odd_values: set[object] = field(default_factory=set)  # a few of those that are outside, or unseen

    def add(self, column: Transform, expected: Expected, raw: pa.ChunkedArray, values: Vector) -> None:
        """`values` are from `ColumnValues`. Only a column that has odd ones is gone through more than a few times."""
        is_missing = np.isnan(values)
        missing = int(np.count_nonzero(is_missing))
        self.rows += len(values)
        self.missing += missing
        if isinstance(column, Date):
            self.zone_changes += column.zone_changes(raw)
        if missing == len(values):
            return
        present = values[~is_missing] if missing else values
        if isinstance(column, Category):
            self._add_categories(column, expected, raw, values)
        elif expected.limits:
            self._add_numbers(expected, present)

    def merge(self, other: "Observed") -> None:
        self.rows += other.rows
        self.missing += other.missing
        self.zeros += other.zeros
        self.zone_changes += other.zone_changes
        self.outside += other.outside
        self.unseen += other.unseen
        self.common += other.common
        self.odd_values |= other.odd_values

    def _add_categories(self, column: Category, expected: Expected, raw: pa.ChunkedArray, codes: Vector) -> None:
        for name in expected.common:
            self.common[name] += int(np.count_nonzero(codes == column.apply_to_one(name)[0]))
        is_unseen = codes == len(column.vocabulary)
        self.unseen += int(np.count_nonzero(is_unseen))
        if len(self.odd_values) < MAX_DISTINCT and is_unseen.any():
            self.odd_values.update(pc.unique(decoded(raw.filter(is_unseen)))[:MAX_DISTINCT].to_pylist())

    def _add_numbers(self, expected: Expected, values: Vector) -> None:
        self.zeros += int(np.count_nonzero(values == 0))
        odd = values[expected.limits[0].are_outside(values)]  # the first limits are the narrowest
        for index, limits in enumerate(expected.limits if len(odd) else []):
            self.outside[index] += int(np.count_nonzero(limits.are_outside(odd)))
        if len(odd) and len(self.odd_values) < MAX_DISTINCT:
            self.odd_values.update(np.unique(odd)[:MAX_DISTINCT].tolist())
