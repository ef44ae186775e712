"""Standardising numbers for a network, which, unlike a tree, follows any outlier."""

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS

# An outlier is 8 times as far from the median as three quarters of the values are. For normal data: 9 deviations.
_OUTLIER_FACTOR = 8
_MAX_DEVIATIONS = 5


def robust_mean_and_deviation(values: Vector) -> tuple[float, float]:
    """After clipping outliers. Both are 0 if nearly all values are equal, since there is then nothing to learn."""
    values = values[np.isfinite(values)].astype(np.float64)
    median = np.median(values) if len(values) else 0
    distances = np.abs(values - median)[values != median]
    if len(distances) < MIN_ROWS:
        return 0, 0
    limit = _OUTLIER_FACTOR * np.quantile(distances, 0.75)
    clipped = values.clip(median - limit, median + limit)
    return float(clipped.mean()), float(clipped.std())


def standardised(values: Matrix, mean: list[float], deviation: list[float]) -> Matrix:
    """Smoothly limited to a few deviations. Where the deviation is 0 the result is 0, as its weights are untrained."""
    scores = (values - np.array(mean)) / np.where(deviation, deviation, 1)
    return np.where(deviation, _MAX_DEVIATIONS * np.tanh(scores / _MAX_DEVIATIONS), 0)
