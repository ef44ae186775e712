"""Cutting the training rows' times into periods, and choosing the recent one, the window, that later rows get."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import rounded_edges
from ..predict.encoding import Encoding
from ..predict.transforms.date import SEASON_PARTS, Date
from ..predict.transforms.periods import Periods
from .seasons import YEAR_DAYS, Seasons, find_seasons

_EARLY_PERIODS, _LATE_PERIODS = 48, 4  # before and after the window. In all, fewer than a `max_bin` of 64
# The last days stay out of the window, as it is too early to tell whether a change in them will last.
_LAST_DAYS, _MAX_LAST_SHARE = 7, 0.15
_LAST_SHARE = 0.03  # of the span, for a time that is not counted in days
# Shares of the span.
_WINDOWS = (0.03, 0.06, 0.12, 0.2, 0.3)
_TREND_WINDOW = 0.01
_ORIGINS, _HORIZON = np.linspace(0.3, 0.99, 70), 0.15
_TREND_PARTS, _MIN_TREND_FIT = 12, 0.85  # R² of a line through their means. A step gives up to 0.75
_MIN_CORRELATION = 0.95


def with_periods(encoding: Encoding, time_column: str, first_features: dict[str, Vector], outcomes: Matrix) -> Encoding:
    """Learns from a sample of the training rows: the first feature of the time and of each date, and the outcomes."""
    times = first_features[time_column]
    is_usable = _is_usual(times)
    if len(np.unique(times[is_usable])) < 3:
        return encoding
    dates = [column.name for column in encoding.inputs if isinstance(column, Date) and not column.edges]
    is_in_days = time_column in dates
    others = [name for name in dates if is_in_days and name != time_column]
    relative = [name for name in others if _move_together(first_features[name], times, is_usable)]
    order = np.argsort(times[is_usable], kind="stable")
    times, outcomes = times[is_usable][order], outcomes[is_usable][order]
    is_settled = times <= _settled_until(times, is_in_days)
    last, times, outcomes = times[-1], times[is_settled], outcomes[is_settled]
    has_trend = _has_trend(times, outcomes)
    seasons = find_seasons(times, outcomes) if is_in_days else Seasons()
    early = _early_ends(times, outcomes, has_trend, seasons)
    ends = np.union1d(early, np.linspace(times[-1], last, _LATE_PERIODS + 1))
    in_window = outcomes[np.searchsorted(ends, times) == len(early)]
    shift = float(np.abs(in_window.mean(axis=0)).max() - 2 / np.sqrt(len(in_window)))
    is_plain = (ends == np.floor(ends)) | ~np.isin(ends, first_features[time_column])  # a day, or no row's own time
    periods = Periods(time_column, rounded_edges(ends, is_plain).tolist(), len(early), has_trend, shift, relative)
    inputs = [
        replace(one, parts=[*one.parts, *SEASON_PARTS], has_seasons=seasons.are_possible)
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


def _settled_until(times: Vector, is_in_days: bool) -> float:
    """The latest time that the window may reach. The times must be sorted."""
    last, span = times[-1], np.ptp(times)
    gap = min(_LAST_DAYS, _MAX_LAST_SHARE * span) if is_in_days else _LAST_SHARE * span
    is_coarse = times[times < last][-1] < last - gap  # a whole month, say, is more than a spike
    return float(last if is_coarse else last - gap)


def _early_ends(times: Vector, outcomes: Matrix, has_trend: bool, seasons: Seasons) -> Vector:
    """The ends of the periods before the window, which itself ends at the last of these times."""
    first, end = times[0], times[-1]
    if seasons.explain_the_level and not has_trend:  # whole years, or the periods would take the seasons' part
        return np.arange(end - YEAR_DAYS, first, -YEAR_DAYS)[:_EARLY_PERIODS][::-1]
    window = _TREND_WINDOW if has_trend else _WINDOWS[0] if seasons.hide_a_step else _best_window(times, outcomes)
    start = end - window * (end - first)
    ends: Vector = np.unique(np.linspace(first, start, _EARLY_PERIODS))
    return ends[: np.searchsorted(ends, end)]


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
    return bool(np.ptp(means) and np.ptp(centres) and np.corrcoef(centres, means)[0, 1] ** 2 > _MIN_TREND_FIT)


def _move_together(dates: Vector, times: Vector, is_usable: Vector) -> bool:
    """As the day of delivery does with that of the order."""
    is_known = is_usable & _is_usual(dates)
    if is_known.sum() < 3 or not np.ptp(dates[is_known]) or not np.ptp(times[is_known]):
        return False
    return bool(np.corrcoef(dates[is_known], times[is_known])[0, 1] > _MIN_CORRELATION)
