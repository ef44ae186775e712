"""What ordinary values of a model's column look like, and counts of the new values that do not."""

import math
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

Fault = Literal["missing", "odd"]  # "odd": far from the values of training, or an unseen category
FAULTS: tuple[Fault, ...] = get_args(Fault)
MAX_DISTINCT = 16  # no more distinct unusual values than this are collected


class Limits(NamedTuple):
    """Nearly all values other than 0 lie from `low` to `high`, and are no smaller in size than `smallest`."""

    low: float
    high: float
    smallest: float
    usual_share: float  # of the training values that lie outside all the same
    broken_share: float  # the share of values outside at which the column counts as broken
    min_distinct: int  # how many distinct values must lie outside, since a single one may be a new id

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
    missing_with: dict[str, list[str]] = field(default_factory=dict)  # by column, categories whose rows never had it
    # Of numbers and dates.
    limits: list[Limits] = field(default_factory=list)
    zero_share: float = 1.0  # of the values that are not missing. For a date, the share that are at midnight
    is_flag: bool = False  # it held only 0 and 1
    always_varies: bool = False  # hardly any two rows had the same value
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
    expected_missing: int = 0  # of those, in the rows that `missing_with` names
    zeros: int = 0
    low: float = math.inf
    high: float = -math.inf
    zone_changes: int = 0
    outside: Counter[int] = field(default_factory=Counter)  # by the index of the limits
    unseen: int = 0
    common: Counter[str] = field(default_factory=Counter)
    unusual_values: set[object] = field(default_factory=set)  # a few of those that are outside, or unseen

    def add(self, column: Transform, expected: Expected, raw: pa.ChunkedArray, values: Vector) -> None:
        """`values` are from `ColumnValues`. A column without unusual values costs only a few passes."""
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
            self.zeros += int(np.count_nonzero(present == (np.floor(present) if isinstance(column, Date) else 0)))
            self._add_numbers(expected, present)

    def merge(self, other: "Observed") -> None:
        self.rows += other.rows
        self.missing += other.missing
        self.expected_missing += other.expected_missing
        self.zeros += other.zeros
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.zone_changes += other.zone_changes
        self.outside += other.outside
        self.unseen += other.unseen
        self.common += other.common
        self.unusual_values |= other.unusual_values

    def _add_categories(self, column: Category, expected: Expected, raw: pa.ChunkedArray, codes: Vector) -> None:
        for name in expected.common:
            self.common[name] += int(np.count_nonzero(codes == column.apply_to_one(name)[0]))
        is_unseen = codes == len(column.vocabulary)
        self.unseen += int(np.count_nonzero(is_unseen))
        if len(self.unusual_values) < MAX_DISTINCT and is_unseen.any():
            self.unusual_values.update(pc.unique(decoded(raw.filter(is_unseen)))[:MAX_DISTINCT].to_pylist())

    def _add_numbers(self, expected: Expected, values: Vector) -> None:
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        odd = values[expected.limits[0].are_outside(values)]  # the first limits are the narrowest
        for index, limits in enumerate(expected.limits if len(odd) else []):
            self.outside[index] += int(np.count_nonzero(limits.are_outside(odd)))
        if len(odd) and len(self.unusual_values) < MAX_DISTINCT:
            self.unusual_values.update(np.unique(odd)[:MAX_DISTINCT].tolist())
