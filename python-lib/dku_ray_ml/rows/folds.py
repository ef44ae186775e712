"""Folds of the training rows, so that what is learned from some is only applied to the others."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector, mix, to_numpy
from .batches import KEY
from .splits import per_query, row_times

FOLDS = 10


@dataclass(frozen=True)
class Folds:
    """At random, keeping a group or a query whole; or by time, where a fold learns only from the earlier ones."""

    seed: int
    starts: tuple[float, ...] | None = None  # the times at which the second and later folds start

    def of(self, batch: pa.Table) -> Vector:
        if self.starts is not None:
            times = row_times(batch)
            return np.where(np.isnan(times), 0, np.searchsorted(self.starts, times, "right"))
        # Another stream than the hold-out's, which would leave some folds empty.
        hashes = mix(mix(to_numpy(batch[KEY])) ^ mix(np.array([self.seed + 2**32])))
        return (per_query(np.maximum, hashes, batch) % np.uint64(FOLDS)).astype(np.int64)

    @property
    def learned_from(self) -> Matrix:
        """For each fold, and last for new rows: which folds may teach it."""
        pupil, teacher = np.indices((FOLDS + 1, FOLDS))
        allowed: Matrix = teacher != pupil if self.starts is None else teacher < pupil
        return allowed

    def splits(self, folds: Vector) -> list[tuple[Vector, Vector]]:
        """Which rows to train on, and which to validate on: each fifth in turn, or only the latest."""
        if self.starts is None:
            return [(folds // 2 != fifth, folds // 2 == fifth) for fifth in range(FOLDS // 2)]
        latest = max(np.quantile(folds, 0.8, method="higher"), folds.min() + 1)
        return [(folds < latest, folds >= latest)]


def time_folds(seed: int, times: Vector) -> Folds:
    known = times[~np.isnan(times)]
    starts = np.quantile(known, np.arange(1, FOLDS) / FOLDS, method="higher") if len(known) else np.empty(0)
    return Folds(seed, tuple(np.unique(starts).tolist()))
