"""The training rows in parts of like size, each of which is in turn the validation rows of a fold."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, flat, mix, to_numpy
from ..columns.values import Label
from .batches import KEY, LABEL
from .splits import TRAIN, UNUSED, VALIDATION, SplitRecord, per_query, row_times


@dataclass(frozen=True)
class Order:
    """Puts the rows in a line, whichever worker holds them: by time, or else at random, class after class."""

    seed: int
    is_by_time: bool = False
    classes: tuple[Label, ...] = ()

    def places(self, batch: pa.Table) -> Vector:
        if self.is_by_time:
            return np.nan_to_num(row_times(batch), nan=-np.inf, neginf=-np.inf)
        # Another stream than those of the hold-out and of the out-of-fold encodings.
        hashes = per_query(np.maximum, mix(mix(to_numpy(batch[KEY])) ^ mix(np.array([self.seed + 2**33]))), batch)
        places: Vector = (hashes >> np.uint64(22)) / 2**42  # which leaves a float room for the class
        if not self.classes:
            return places
        labels = flat(batch[LABEL])
        places += to_numpy(pc.index_in(labels, pa.array(self.classes).cast(labels.type)))
        return places


@dataclass(frozen=True)
class FoldSplit:
    """Validates on one part. By time it trains on the earlier parts, and otherwise on all the others."""

    order: Order
    starts: tuple[float, ...]  # of each stretch of the line but the first. The parts take the stretches in turn
    parts: int
    part: int

    def sides(self, batch: pa.Table, table: str) -> Vector:
        parts = np.searchsorted(self.starts, self.order.places(batch), "right") % self.parts
        later = UNUSED if self.order.is_by_time else TRAIN
        return np.select([parts < self.part, parts == self.part], [TRAIN, VALIDATION], later)

    def record(self) -> SplitRecord:
        return {"kind": "fold", "description": f"part {self.part + 1} of {self.parts}"}
