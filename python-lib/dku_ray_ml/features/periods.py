"""Cutting the training rows' times into periods, and choosing the recent one, the window, that later rows get."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..predict.encoding import Encoding
from ..predict.transforms.date import SEASON_PARTS, Date
from ..predict.transforms.periods import Periods

_EARLY_PERIODS, _LATE_PERIODS = 48, 4  # before and after the window. In all, fewer than a `max_bin` of 64
# The last days stay out of the window, as it is too early to tell whether a change in them will last.
_LAST_DAYS, _MAX_LAST_SHARE = 7, 0.15
_LAST_SHARE = 0.03  # of the span, for a time that is not counted in days
# Shares of the span.
_WINDOWS = (0.03, 0.06, 0.12, 0.2, 0.3)
_TREND_WINDOW = 0.01
_ORIGINS, _HORIZON = np.linspace(0.3, 0.99, 70), 0.15
_MIN_SEASON_DAYS = 330
_MAX_YEARLY_CHANGE = 2.5  # times the variance of the months' means. Independent means give about 2
_TREND_PARTS, _MIN_TREND_FIT = 12, 0.85  # R² of a line through their means. A step gives up to 0.75
_MIN_CORRELATION = 0.95


def with_periods(encoding: Encoding, time_column: str, first_features: dict[str, Vector], outcomes: Matrix) -> Encoding:
    """Learns from a sample of the training rows: the first feature of the time and of each date, and the outcomes."""
    times = first_features[time_column]
    is_usable = _is_usual(times)
    if len(np.unique(times[is_usable])) < 3:
        return encoding
    dates = [column.name for column in encoding.inputs if isinstance(column, Date) and not column.edges]
    others = [name for name in first_features if name in dates and name != time_column]
    relative = [name for name in others if _move_together(first_features[name], times, is_usable)]
    is_in_days = time_column in dates
    order = np.argsort(times[is_usable], kind="stable")
    times, outcomes = times[is_usable][order], outcomes[is_usable][order]
    has_trend = _has_trend(times, outcomes)
    ends, future = _period_ends(times, outcomes, is_in_days, has_trend)
    periods = Periods(time_column, ends, future, has_trend, relative if is_in_days else [])
    has_seasons = is_in_days and _may_have_seasons(times, outcomes)
    inputs = [
        replace(one, parts=[*one.parts, *SEASON_PARTS], has_seasons=has_seasons)
        if isinstance(one, Date) and one.name in periods.columns
        else one
        for one in encoding.inputs
    ]
    return replace(encoding, inputs=inputs, periods=periods)


def _is_usual(times: Vector) -> Vector:
    """False for a missing time, and for a placeholder such as 9999-12-31."""
    if np.isnan(times).all():
        return np.zeros(len(times), bool)
    low, high = np.nanquantile(times, [0.02, 0.98], method="nearest")
    is_usual: Vector = (times >= low - (high - low) / 2) & (times <= high + (high - low) / 2)
    return is_usual


def _period_ends(times: Vector, outcomes: Matrix, is_in_days: bool, has_trend: bool) -> tuple[list[float], int]:
    """The ends of all periods, and the number of the period that is the window. The times must be sorted."""
    first, last = times[0], times[-1]
    gap = min(_LAST_DAYS, _MAX_LAST_SHARE * (last - first)) if is_in_days else _LAST_SHARE * (last - first)
    is_coarse = times[times < last][-1] < last - gap  # a whole month, say, is more than a spike
    is_settled = times <= (last if is_coarse else last - gap)
    end = times[is_settled][-1]
    window = _TREND_WINDOW if has_trend else _best_window(times[is_settled], outcomes[is_settled])
    start = end - window * (end - first)
    ends = np.union1d(np.linspace(first, start, _EARLY_PERIODS), np.linspace(end, last, _LATE_PERIODS + 1))
    return ends.tolist(), int(np.searchsorted(ends, end))


def _best_window(times: Vector, outcomes: Matrix) -> float:
    """The length whose mean outcome has best foretold that of the time after it, from many origins in the past.

    A lasting step makes a short window win, and swings that come back make a long one win.
    """
    span, sums = np.ptp(times), np.vstack([0 * outcomes[:1], outcomes.cumsum(axis=0)])
    origins = np.unique(times[np.searchsorted(times, times[0] + _ORIGINS * span, "right") - 1])
    cuts, stops = (np.searchsorted(times, origins + ahead * span, "right") for ahead in (0, _HORIZON))
    origins, cuts, stops = (values[stops > cuts] for values in (origins, cuts, stops))
    if not len(origins):
        return _WINDOWS[0]
    following = (sums[stops] - sums[cuts]) / (stops - cuts)[:, None]

    def errors(window: float) -> Vector:
        starts = np.searchsorted(times, origins - window * span, "right")
        means = (sums[cuts] - sums[starts]) / (cuts - starts)[:, None]
        # Subtracting twice the sampling variance favours a short window where the mean does not move. That window
        # still follows changes that the mean does not show, such as in one shop.
        found: Vector = ((means - following) ** 2).mean(axis=1) - 2 / (cuts - starts)
        return found

    by_window = {window: errors(window) for window in _WINDOWS}
    best = min(by_window.values(), key=np.mean)
    # If the level keeps swinging, a longer window that does nearly as well is safer. A single change of level barely
    # moves the median error, so it gets no such allowance.
    enough = best.mean() + max(float(np.median(best)), 0)
    return max(window for window, found in by_window.items() if found.mean() <= enough)


def _has_trend(times: Vector, outcomes: Matrix) -> bool:
    """Whether the mean outcome follows a line more closely than one step could."""
    if len(times) < _TREND_PARTS or outcomes.shape[1] > 1:
        return False
    centres, means = ([part.mean() for part in np.array_split(one, _TREND_PARTS)] for one in (times, outcomes))
    return bool(np.ptp(means) and np.corrcoef(centres, means)[0, 1] ** 2 > _MIN_TREND_FIT)


def _move_together(dates: Vector, times: Vector, is_usable: Vector) -> bool:
    """As the day of delivery does with that of the order."""
    is_known = is_usable & _is_usual(dates)
    if is_known.sum() < 3 or not np.ptp(dates[is_known]) or not np.ptp(times[is_known]):
        return False
    return bool(np.corrcoef(dates[is_known], times[is_known])[0, 1] > _MIN_CORRELATION)


def _may_have_seasons(times: Vector, outcomes: Matrix) -> bool:
    """Not with under a year of days, nor if a year changes the level so much that trees would take a trend for them."""
    if np.ptp(times) < _MIN_SEASON_DAYS:
        return False
    months = ((times - times[0]) // (365.25 / 12)).astype(np.int64)
    counts = np.bincount(months)
    means = np.column_stack([np.bincount(months, column) for column in outcomes.T]) / np.maximum(counts, 1)[:, None]
    lag = min(12, len(counts) - 1)
    if not (weights := np.minimum(counts[lag:], counts[:-lag])).any():
        return False
    yearly_change = np.average(((means[lag:] - means[:-lag]) ** 2).mean(axis=1), weights=weights)
    spread = np.average((means**2).mean(axis=1), weights=counts)  # the outcomes average 0
    return bool(yearly_change < _MAX_YEARLY_CHANGE * spread + 0.05)
