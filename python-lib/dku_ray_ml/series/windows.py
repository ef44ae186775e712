"""Lags and rolling means of a matrix with a row for each series and a column for each period."""

import numpy as np

from ..columns.arrays import Matrix, Vector

ALL = 10**9  # a window that reaches back to the start


class RollingMeans:
    """Running sums give the mean of any window in two look-ups. Missing values are skipped."""

    def __init__(self, values: Matrix) -> None:
        is_known, shape = ~np.isnan(values), (len(values), values.shape[1] + 1)
        self._counts, self._sums = np.zeros(shape, np.int32), np.zeros(shape)
        np.cumsum(is_known, axis=1, out=self._counts[:, 1:])
        np.cumsum(np.where(is_known, values, 0), axis=1, out=self._sums[:, 1:])

    def mean(self, series: Vector, ends: Vector, length: int, least: int = 1) -> Vector:
        """Of the `length` periods up to and including each end. NaN if fewer than `least` have a value."""
        starts = series * self._sums.shape[1]
        high, low = starts + np.maximum(ends + 1, 0), starts + np.maximum(ends + 1 - length, 0)
        counts = self._counts.take(high) - self._counts.take(low)
        sums = self._sums.take(high) - self._sums.take(low)
        return np.asarray(sums / np.where(counts >= least, counts, np.nan))

    def everywhere(self, length: int) -> Matrix:
        """`mean`, for every series and every end."""
        lows = np.maximum(np.arange(1, self._sums.shape[1]) - length, 0)
        counts = self._counts[:, 1:] - self._counts[:, lows]
        means: Matrix = (self._sums[:, 1:] - self._sums[:, lows]) / np.where(counts > 0, counts, np.nan)
        return means


def at(values: Matrix, series: Vector, periods: Vector) -> Vector:
    """NaN before the first period."""
    return np.where(periods >= 0, values[series, np.maximum(periods, 0)], np.nan)


def lagged(values: Matrix, lag: int) -> Matrix:
    """Each period has the value of `lag` periods before."""
    moved = np.full_like(values, np.nan)
    moved[:, lag:] = values[:, : max(values.shape[1] - lag, 0)]
    return moved


def first_known(*candidates: Vector) -> Vector:
    """For each place, the first candidate that is not NaN there."""
    found = candidates[0]
    for other in candidates[1:]:
        found = np.where(np.isnan(found), other, found)
    return found


def mean_of(vectors: list[Vector]) -> Vector:
    """Place by place, skipping NaN."""
    counts = (~np.isnan(vectors)).sum(axis=0)
    means: Vector = np.nansum(vectors, axis=0) / np.where(counts > 0, counts, np.nan)
    return means


def median_of(vectors: list[Vector]) -> Vector:
    """As `np.nanmedian`, which is many times slower."""
    ordered = np.sort(np.stack(vectors, axis=1), axis=1)
    counts, places = (~np.isnan(ordered)).sum(axis=1), np.arange(len(ordered))
    medians: Vector = (ordered[places, np.maximum(counts - 1, 0) // 2] + ordered[places, counts // 2]) / 2
    return medians
