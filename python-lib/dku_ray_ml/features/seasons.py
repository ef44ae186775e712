"""What the mean outcomes of months, a year apart, say about seasons."""

from typing import NamedTuple

import numpy as np

from ..columns.arrays import Matrix, Vector

YEAR_DAYS = 365.25
_MIN_DAYS = 330
_MAX_YEARLY_CHANGE = 2.5  # times the variance of the months' means. Independent means give about 2
_RECENT_MONTHS = 3
_STEP_CHANGE = 25  # times the median squared change over a year


class Seasons(NamedTuple):
    are_possible: bool = False  # false with under a year of days, or if trees would take a trend for seasons
    explain_the_level: bool = False  # months differ more from each other than from those of a year before
    hide_a_step: bool = False  # the latest month differs from a year before far more than months usually do


def find_seasons(days: Vector, outcomes: Matrix) -> Seasons:
    """The days must be sorted, and the outcomes standardised."""
    if np.ptp(days) < _MIN_DAYS:
        return Seasons()
    months = ((days[-1] - days) // (YEAR_DAYS / 12)).astype(np.int64)  # 0 is the latest
    counts = np.bincount(months)
    means = np.column_stack([np.bincount(months, column) for column in outcomes.T]) / np.maximum(counts, 1)[:, None]
    lag = min(12, len(counts) - 1)
    if not (weights := np.minimum(counts[lag:], counts[:-lag])).any():
        return Seasons()
    changes = ((means[lag:] - means[:-lag]) ** 2).mean(axis=1)
    usual_change, latest_year = np.average(changes, weights=weights), _variance(means[:12], counts[:12])
    are_possible = usual_change < _MAX_YEARLY_CHANGE * _variance(means, counts) + 0.05
    recent = changes[:_RECENT_MONTHS][weights[:_RECENT_MONTHS] > 0]
    noise = np.count_nonzero(counts[:12]) / counts[:12].sum()  # the variance of a month's mean, if no month differed
    explain_the_level = len(recent) and latest_year > max(3 * noise, usual_change, recent.max())
    hide_a_step = weights[0] and changes[0] > _STEP_CHANGE * np.median(changes[weights > 0])
    return Seasons(bool(are_possible), bool(are_possible and explain_the_level and not hide_a_step), bool(hide_a_step))


def _variance(means: Matrix, counts: Vector) -> float:
    return float(np.average(((means - np.average(means, 0, counts)) ** 2).mean(axis=1), weights=counts))
