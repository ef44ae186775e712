"""Counts of what the rows hold, in bounded memory, which add up across workers."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, flat, to_numpy
from ..columns.ranks import LARGE, large_values
from ..columns.spelling import from_compact
from ..columns.values import Label, as_numbers, milliseconds
from ..rows.batches import GIVEN_WEIGHT, QUERY, WEIGHT, labels_of, query_starts
from ..rows.sampling import place_hashes
from .sketch import BottomK, count_values, storable_edges, thin

MAX_CLASSES = 1000
_MIN_MEAN_WEIGHT = 0.1
_TALLY_BYTES = 32 << 20
_LARGE_POINTS, _ROWS_PER_EDGE = 1024, 8  # an edge for each row would give every value away, but for its last digits
_LARGE_SAMPLE = 16 * _LARGE_POINTS


@dataclass
class Tally:
    """How often each string occurs. Past `room` distinct ones, only the commonest are kept."""

    room: int
    parts: list[pa.Table] = field(default_factory=list)
    is_truncated: bool = False

    def add(self, parts: Iterable[pa.Table]) -> None:
        self.parts += parts
        if (
            sum(map(len, self.parts)) > 2 * self.room
            or sum(p.nbytes for p in self.parts) > 2 * self._bytes
            or len(self.parts) > 64
        ):
            self.counts()

    def counts(self) -> pa.Table:
        """Columns `value` and `count`, commonest first."""
        if not self.parts:
            return pa.table({"value": pa.array([], pa.string()), "count": pa.array([], pa.int64())})
        sums = pa.concat_tables(self.parts).group_by("value", use_threads=False).aggregate([("count", "sum")])
        counts = pa.table({"value": sums["value"], "count": sums["count_sum"]})
        order = pc.sort_indices(counts, [("count", "descending"), ("value", "ascending")])
        room = min(self.room, len(counts) * self._bytes // max(counts.nbytes, 1))
        self.is_truncated |= len(counts) > room
        self.parts = [counts.take(order[:room])]
        return self.parts[0]

    @property
    def _bytes(self) -> int:
        return max(_TALLY_BYTES, 64 * self.room)


@dataclass
class ColumnProfile:
    tally: Tally
    missing: int = 0
    infinite: int = 0
    text_bytes: int = 0
    low: float = math.inf
    high: float = -math.inf
    may_be_compact: bool = True  # every value, held out or not, is 0 or a date such as 20240131
    large: BottomK | None = None  # a sample of the large numbers, or of the instants

    def check_compact(self, column: pa.Array) -> None:
        if self.may_be_compact and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            numbers = as_numbers(column, "")
            self.may_be_compact = not any(
                from_compact(part[np.abs(part) > 0]).null_count for part in (numbers[:16], numbers)
            )

    def observe(self, column: pa.Array, hashes: Vector) -> None:
        """`hashes` has one for each row."""
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            numbers = values = as_numbers(column, "")
            is_finite = np.abs(values) <= np.finfo(np.float32).max
            if not is_finite.all():
                self.infinite += int((~is_finite & ~np.isnan(values)).sum())
                values = values[is_finite]
            self.missing += len(column) - len(values)
            if len(values):
                self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
            if max(-self.low, self.high) >= LARGE and numbers.dtype != np.float32:
                is_large, large = large_values(column, numbers)
                self._add_large(BottomK(_LARGE_SAMPLE, hashes[is_large], large))
            return
        if pa.types.is_timestamp(column.type):
            instants = milliseconds(column.drop_null(), "")
            self._add_large(BottomK(_LARGE_SAMPLE, hashes[to_numpy(column.is_valid())], instants))
        self.missing += column.null_count
        if pa.types.is_dictionary(column.type):
            counts = np.bincount(to_numpy(column.indices.drop_null()), minlength=len(column.dictionary))
            self.text_bytes += int((to_numpy(pc.binary_length(column.dictionary)) * counts).sum())
            self.tally.add([pa.table({"value": column.dictionary, "count": counts}).filter(counts > 0)])

    def merge(self, other: "ColumnProfile") -> None:
        self.tally.add(other.tally.parts)
        self.tally.is_truncated |= other.tally.is_truncated
        self.missing += other.missing
        self.infinite += other.infinite
        self.text_bytes += other.text_bytes
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.may_be_compact &= other.may_be_compact
        if other.large:
            self._add_large(other.large)

    def large_points(self) -> tuple[Vector, Vector]:
        """Rising values that are spread evenly over the rows that have large ones, and bin edges that may be stored."""
        if not self.large:
            return np.empty(0), np.empty(0)
        summary = thin(count_values(self.large.values), _LARGE_POINTS)
        return summary[0], storable_edges(summary, _LARGE_POINTS, _ROWS_PER_EDGE)

    def _add_large(self, sample: BottomK) -> None:
        if len(sample.values):
            self.large = self.large.merged(sample) if self.large else sample.cut()


@dataclass
class LabelProfile:
    rows: int = 0
    weight: float = 0.0
    given_weight: float = 0.0  # without what an exposure adds
    counts: Counter[Label] = field(default_factory=Counter)  # counting stops past MAX_CLASSES
    low: float = math.inf
    high: float = -math.inf
    mean: float = 0.0  # of labels that are numbers
    variance: float = 0.0
    queries: int = 0

    @property
    def weight_scale(self) -> float:
        """XGBoost's regularisation is in units of weight, so tiny weights are multiplied by this to allow any split."""
        mean = self.given_weight / self.rows
        return 1.0 if mean >= _MIN_MEAN_WEIGHT else 1 / mean

    @property
    def weight_unit(self) -> float:
        """The mean of the weights that XGBoost is given."""
        return self.weight / (self.rows if self.weight_scale == 1 else self.given_weight)

    def observe(self, batch: pa.Table, target: str = "") -> None:
        """`target` names one of a Ludwig model's."""
        labels = flat(labels_of(batch, target))
        sums = {n: to_numpy(batch[n]).sum(dtype=np.float64) for n in (WEIGHT, GIVEN_WEIGHT) if n in batch.column_names}
        self.weight += (weight := float(sums.get(WEIGHT, len(batch))))
        self.given_weight += float(sums.get(GIVEN_WEIGHT, weight))
        if len(batch) and not pa.types.is_string(labels.type):
            numbers = to_numpy(labels).astype(np.float64)
            self.low, self.high = min(self.low, float(numbers.min())), max(self.high, float(numbers.max()))
            self._add_moments(len(numbers), float(numbers.mean()), float(numbers.var()))
        self.rows += len(batch)
        if QUERY in batch.column_names:
            self.queries += len(query_starts(batch))
        if len(self.counts) <= MAX_CLASSES:
            values, counts = pc.value_counts(labels)[: MAX_CLASSES + 1].flatten()
            self.counts.update(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))

    def _add_moments(self, rows: int, mean: float, variance: float) -> None:
        """By Chan's method, since a sum of squares loses the variance of a target around 1e9."""
        share, distance = rows / (self.rows + rows or 1), mean - self.mean
        self.variance = (1 - share) * (self.variance + share * distance**2) + share * variance
        self.mean += share * distance

    def merge(self, other: "LabelProfile") -> None:
        self._add_moments(other.rows, other.mean, other.variance)
        self.rows += other.rows
        self.weight += other.weight
        self.given_weight += other.given_weight
        self.queries += other.queries
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        if len(self.counts) <= MAX_CLASSES:
            self.counts.update(other.counts)


@dataclass
class Profile:
    columns: dict[str, ColumnProfile]  # of the training rows
    train: LabelProfile = field(default_factory=LabelProfile)
    validation: LabelProfile = field(default_factory=LabelProfile)
    unlabelled: int = 0
    unparsed: Counter[str] = field(default_factory=Counter)
    fewest_rows: int = 0  # training rows of the worker that has the fewest
    fewest_queries: int = 0

    @classmethod
    def of(cls, parts: Iterable[tuple[bool, pa.Table]], inputs: Iterable[str], max_categories: int) -> "Profile":
        """Profile batches, each marked as held out or not."""
        profile = cls({name: ColumnProfile(Tally(max(4 * max_categories, 200_000))) for name in inputs})
        for is_held_out, batch in parts:
            (profile.validation if is_held_out else profile.train).observe(batch)
            hashes = place_hashes(batch)
            for name, column in profile.columns.items():
                values = flat(batch[name])
                column.check_compact(values)
                if not is_held_out:
                    column.observe(values, hashes)
        profile.fewest_rows, profile.fewest_queries = profile.train.rows, profile.train.queries
        return profile

    def merge(self, other: "Profile") -> "Profile":
        for name, column in self.columns.items():
            column.merge(other.columns[name])
        self.train.merge(other.train)
        self.validation.merge(other.validation)
        self.unlabelled += other.unlabelled
        self.unparsed.update(other.unparsed)
        self.fewest_rows = min(self.fewest_rows, other.fewest_rows)
        self.fewest_queries = min(self.fewest_queries, other.fewest_queries)
        return self
