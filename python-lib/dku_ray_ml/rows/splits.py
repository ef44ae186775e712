"""The only place that divides an XGBoost model's rows.

A row's side follows from the row alone, so not from which worker holds it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector, flat, mix, to_numpy
from ..columns.values import Label
from .batches import KEY, LABEL, QUERY, ROW, TIME, query_starts
from .keys import SplitKeys

TRAIN, VALIDATION, UNUSED = 0, 1, 2
FOLDS = 10  # for what is learned from the labels before the trees are, such as target encodings

# Returns the time at which the latest share of the rows begins; None if they all have one time.
FindStart = Callable[[float], float | None]


@dataclass(frozen=True)
class Division:
    """One step that sets validation rows aside: by table, by time, by a hash of the key, or by time and key.

    By time and key, the validation rows are the late rows of some groups, the training rows are the early rows of
    the other groups, and the rest are unused. With no field set, it sets nothing aside.
    """

    is_dataset: bool = False  # it takes the rows of the validation dataset
    period: tuple[float, float] | None = None  # it takes these times. Later rows are unused
    seed: int = 0
    edges: tuple[float, ...] = ()  # start, end, start, end…: it takes the rows whose `positions` are in these ranges
    classes: tuple[Label, ...] = ()  # set: it is stratified
    rare_classes: tuple[Label, ...] = ()  # it takes no row of these

    def sides(self, batch: pa.Table, table: str) -> Vector:
        sides: Vector = np.full(len(batch), self.is_dataset and table == "validation", np.int8)
        if self.edges:
            sides = (np.searchsorted(self.edges, self.positions(batch), "right") % 2).astype(np.int8)
        if self.period:
            by_time = np.searchsorted(self.period, np.nan_to_num(row_times(batch), nan=-np.inf), "right")
            sides = np.where(sides == by_time, by_time, UNUSED) if self.edges else by_time
        if self.rare_classes:
            is_rare = to_numpy(pc.is_in(batch[LABEL], pa.array(self.rare_classes, batch[LABEL].type)))
            sides = np.where(_per_query(np.logical_and, is_rare, batch), TRAIN, sides)
        return sides

    def positions(self, batch: pa.Table) -> Vector:
        """A random number from 0 to 1 for each key. If stratified, the number of the row's class is added."""
        hashes = _per_query(np.minimum, mix(to_numpy(batch[KEY]) ^ mix(np.array([self.seed]))), batch)
        positions: Vector = (hashes >> np.uint64(22)) / 2**42  # 42 bits, so that adding the class loses none
        if self.classes:
            labels = flat(batch[LABEL])
            positions += to_numpy(pc.index_in(labels, pa.array(self.classes).cast(labels.type)))
        return positions


@dataclass(frozen=True)
class Split:
    """Training and validation rows. Each division cuts the training rows that the one before it left.

    The hold-out, folds, early stopping, calibration, the search and target encodings all come from one such object,
    so they all go by the same keys. With no division, every row is a training row.
    """

    keys: SplitKeys
    seed: int
    divisions: tuple[Division, ...] = ()

    @property
    def is_by_time(self) -> bool:
        return bool(self.keys.time_column)

    @property
    def is_by_group(self) -> bool:
        return bool(self.keys.group_column or self.keys.copied_columns)

    def sides(self, batch: pa.Table, table: str) -> Vector:
        """`TRAIN`, `VALIDATION` or `UNUSED`, for each row of a batch of the table "train" or "validation"."""
        sides = np.zeros(len(batch), np.int8)
        for division in self.divisions:
            sides = np.where(sides == TRAIN, division.sides(batch, table), UNUSED)
        return sides

    def reads(self, table: str, side: int) -> bool:
        """False if no row of that table can be on that side."""
        if not (self.divisions and self.divisions[0].is_dataset):
            return True
        return (table == "validation") == (side == VALIDATION and len(self.divisions) == 1)

    def divided(self, division: Division) -> "Split":
        """Validates on some of this split's training rows, and leaves its validation rows unused."""
        return replace(self, divisions=(*self.divisions, division))

    def without_validation(self) -> "Split":
        return self.divided(Division())

    def on_all_rows(self) -> "Split":
        return replace(self, divisions=())

    @property
    def next_seed(self) -> int:
        """For a further division. With an earlier one's seed, it would pick the rows that are gone already."""
        return self.seed + (len(self.divisions) << 32)

    def with_inner_validation(self, share: float, find_start: FindStart, attempt: int = 0) -> "Split | None":
        """With about that share of the training rows for validation. None if there are no latest rows to take."""
        seed = self.next_seed + (attempt << 40)
        if not self.is_by_time:
            return self.divided(Division(seed=seed, edges=(0, share)))
        if self.is_by_group:
            share = math.sqrt(share)  # of the times and of the groups, which leaves the most rows to train on
        if (start := find_start(share)) is None:
            return None
        return self.divided(Division(period=(start, math.inf), seed=seed, edges=(0, share) if self.is_by_group else ()))

    def encoding_folds(self, sample: pa.Table) -> "Folds":
        """Those of the training rows, given a sample of them. Keeping a group whole comes before following time."""
        seed = self.seed + (1 << 48)
        if self.is_by_group or not self.is_by_time:
            return Folds(seed)
        times = row_times(sample)
        known = times[~np.isnan(times)]
        starts = np.quantile(known, np.arange(1, FOLDS) / FOLDS, method="higher") if len(known) else np.empty(0)
        return Folds(seed, tuple(np.unique(starts).tolist()))

    def search_splits(self, sample: pa.Table, find_start: FindStart) -> list[tuple[Vector, Vector]]:
        """Masks of a sample's training and validation rows: each fifth in turn or, by time, only the latest."""
        if not self.is_by_time:
            fifths = self.encoding_folds(sample).of(sample) // 2
            return [(fifths != fifth, fifths == fifth) for fifth in range(FOLDS // 2)]
        if not (latest := self.with_inner_validation(0.2, find_start)):
            return []
        sides = latest.divisions[-1].sides(sample, "train")
        return [(sides == TRAIN, sides == VALIDATION)]


@dataclass(frozen=True)
class Folds:
    """`FOLDS` parts of the training rows: by key, or by time, where a fold learns only from the earlier ones."""

    seed: int
    starts: tuple[float, ...] | None = None  # the times at which the second and later folds start

    def of(self, batch: pa.Table) -> Vector:
        if self.starts is None:
            return (Division(seed=self.seed).positions(batch) * FOLDS).astype(np.int64)
        return np.searchsorted(self.starts, np.nan_to_num(row_times(batch), nan=-np.inf), "right")

    @property
    def training_folds(self) -> Matrix:
        """For each fold, and last for new rows: a mask of the folds that its transforms are fitted on."""
        fold, other = np.indices((FOLDS + 1, FOLDS))
        allowed: Matrix = other != fold if self.starts is None else other < fold
        return allowed


def random_blocks(batch: pa.Table, seed: int, count: int, early_stopping_share: float) -> tuple[Vector, Vector]:
    """Each row's block, from 0 to `count` - 1, and a mask of the early-stopping rows. A query stays in one block."""
    places = to_numpy(batch[QUERY if QUERY in batch.column_names else ROW])
    hashes = mix(places.astype(np.uint64) + mix(np.array([seed])))
    return (mix(hashes) % np.uint64(count)).astype(np.int8), hashes < early_stopping_share * 2.0**64


def row_times(batch: pa.Table) -> Vector:
    return _per_query(np.fmax, to_numpy(batch[TIME]), batch)


def _per_query(combine: np.ufunc, values: Vector, batch: pa.Table) -> Vector:
    """A query stays whole, so all its rows get one value."""
    if QUERY not in batch.column_names:
        return values
    starts = query_starts(batch)
    return np.repeat(combine.reduceat(values, starts), np.diff([*starts, len(batch)]))
