"""What a worker's rows are measured against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, to_numpy
from ..predict.encoding import Target
from ..rows.batches import DAY, EXPOSURE, KEY, QUERY, WEIGHT, labels_of, query_starts
from ..rows.sampling import place_hashes

_BY_ROW = ("values", "weights", "exposures", "keys", "days", "hashes")


@dataclass(frozen=True)
class Labels:
    values: Vector
    weights: Vector | None = None
    query_starts: Vector = field(default_factory=lambda: np.empty(0, np.int64))
    exposures: Vector | None = None  # set: the values are rates, weighted as XGBoost needs them
    keys: Vector | None = None  # alike for rows that are not independent
    days: Vector | None = None  # of rows that are split by time
    hashes: Vector | None = None  # of the rows' places, by which boosting subsamples them

    @classmethod
    def of(
        cls,
        batch: pa.Table,
        target: Target,
        dtype: type = np.float64,
        with_keys: bool = False,
        with_hashes: bool = False,
    ) -> "Labels":
        def copied(name: str) -> Vector | None:  # a view would hold on to the whole batch
            return to_numpy(batch[name]).copy() if name in batch.column_names else None

        starts = query_starts(batch) if QUERY in batch.column_names else np.empty(0, np.int64)
        values: Vector = target.encode(labels_of(batch, target.name)).astype(dtype)
        if target.classes:
            values[np.isnan(values)] = len(target.classes)  # a class that the model never saw
        keys, days = (copied(KEY), copied(DAY)) if with_keys else (None, None)
        hashes = place_hashes(batch).astype(np.uint32) if with_hashes else None
        return cls(values, copied(WEIGHT), starts, copied(EXPOSURE), keys, days, hashes)

    @classmethod
    def joined(cls, parts: Iterable["Labels"]) -> "Labels":
        filled: Sequence[Labels] = [part for part in parts if len(part.values)] or [cls(np.empty(0))]
        if len(filled) == 1:
            return filled[0]

        def column(name: str) -> Vector | None:
            if all(getattr(part, name) is None for part in filled):
                return None
            columns = ((getattr(part, name), part.values) for part in filled)
            return np.concatenate([np.ones_like(values) if own is None else own for own, values in columns])

        offsets = np.cumsum([0, *(len(part.values) for part in filled)])
        starts = np.concatenate([offset + part.query_starts for offset, part in zip(offsets, filled, strict=False)])
        values = np.concatenate([part.values for part in filled])
        return cls(values, column("weights"), starts, *map(column, ("exposures", "keys", "days", "hashes")))

    def take(self, rows: Vector) -> "Labels":
        """By a mask, which keeps queries whole, or for rows without queries by their indexes."""
        taken = {name: column[rows] for name in _BY_ROW if (column := getattr(self, name)) is not None}
        if len(self.query_starts):
            sizes = np.diff(self.query_starts, append=len(self.values))[rows[self.query_starts]]
            taken["query_starts"] = np.cumsum(sizes) - sizes
        return replace(self, **taken)

    def as_amounts(self, variance_power: float) -> "Labels":
        """Rates as the target and the weights that the table has."""
        assert self.exposures is not None
        assert self.weights is not None
        weights = self.weights / self.exposures ** (2 - variance_power)
        return replace(self, values=self.values * self.exposures, weights=weights, exposures=None)
