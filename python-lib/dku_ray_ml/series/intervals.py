"""The range around a forecast, from the sizes of the backtests' errors (split conformal prediction).

An error's size is measured in its series' spread. Sizes are counted in bins, which add up over the workers.
"""

from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Matrix, Vector

_BIN_WIDTH, _BINS = 0.025, 800
_LOG_EDGES = _BIN_WIDTH * (np.arange(_BINS) - _BINS // 2)  # each bin's upper edge: sizes from 0.00005 to 20,000
_MAX_GROUPS = 24  # of steps, so that the counts stay small for any horizon
_MIN_GROWTH, _MAX_GROWTH = 0.05, 1.0


def step_groups(horizon: int) -> Vector:
    """The last step of each group."""
    return np.unique(np.ceil(np.linspace(0, horizon, _MAX_GROUPS + 1)[1:]).astype(np.int64))


def count_sizes(sizes: Vector, steps: Vector, groups: Vector) -> Matrix:
    """A row for each group of steps, and a column for each bin."""
    bins = np.searchsorted(np.exp(_LOG_EDGES), sizes).clip(max=_BINS - 1)
    places = np.searchsorted(groups, steps) * _BINS + bins
    return np.bincount(places, minlength=len(groups) * _BINS).reshape(len(groups), _BINS)


@dataclass(frozen=True)
class Interval:
    """The range reaches `first * step ** growth` spreads to each side. With two parameters, few errors suffice."""

    first: float
    growth: float

    def widths(self, steps: Vector) -> Vector:
        return self.first * steps.astype(np.float64) ** self.growth

    def count_within(self, counts: Matrix, groups: Vector) -> int:
        """How many of the counted errors the range holds."""
        limits = np.log(self.widths(_middles(groups))) + _BIN_WIDTH / 2
        return int(counts[limits[:, None] >= _LOG_EDGES].sum())


def fit_interval(counts: Matrix, groups: Vector, coverage: float) -> Interval | None:
    """None if no error was counted."""
    if not counts.any():
        return None
    totals, log_steps = counts.sum(axis=1), np.log(_middles(groups))
    quantiles = np.array([_quantile(_LOG_EDGES, own, coverage) for own in counts])
    is_informative = (totals > 0) & (quantiles > _LOG_EDGES[0])
    slope = 0.5  # that of a random walk, where only one step was measured
    if is_informative.sum() > 1:
        slope = np.polyfit(log_steps[is_informative], quantiles[is_informative], 1, w=totals[is_informative] ** 0.5)[0]
    growth = float(np.clip(slope, _MIN_GROWTH, _MAX_GROWTH))
    at_first_step = (_LOG_EDGES - growth * log_steps[:, None]).ravel()
    order = np.argsort(at_first_step)
    return Interval(float(np.exp(_quantile(at_first_step[order], counts.ravel()[order], coverage))), growth)


def _middles(groups: Vector) -> Vector:
    middles: Vector = (groups + np.concatenate([[0], groups[:-1]]) + 1) / 2
    return middles


def _quantile(rising: Vector, counts: Vector, share: float) -> float:
    """With the conformal correction for few values."""
    total = counts.sum()
    return float(rising[np.searchsorted(np.cumsum(counts), min(np.ceil(share * (total + 1)), total))])
