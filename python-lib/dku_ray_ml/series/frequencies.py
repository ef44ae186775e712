"""Finding the calendar that fits a history's distinct times."""

from typing import get_args

import numpy as np

from ..columns.arrays import Vector
from ..columns.names import words_of
from ..columns.values import DAY_MS
from ..spec.forecast import ForecastSettings, Frequency
from .calendars import (
    HOUR_MS,
    NO_PERIOD,
    WEEK_MS,
    Calendar,
    FixedCalendar,
    MonthCalendar,
    NumberCalendar,
    days_of_month,
    months_of,
    weekdays,
)

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_LENGTHS = {"hour": HOUR_MS, "day": DAY_MS, "business_day": DAY_MS, "week": WEEK_MS}
_REGULAR_SHARE = 0.9  # of the distances between times. If so many fit the usual one, the others are mistakes
_OPEN_SHARE = 0.1  # of the busiest weekday's times. One stray Saturday does not make Saturdays periods
_FILLED_SHARE = 0.8  # of the open days or hours, that must have rows before the others count as closed


def find_calendar(times: Vector, is_number: bool, settings: ForecastSettings) -> Calendar:
    """`times` are at least two, and rise. Those that do not fit the calendar get `NO_PERIOD` from it."""
    frequency = settings.frequency
    if is_number:
        named = [word for word in words_of(settings.time_column) if word in get_args(Frequency)]
        step = _step(times)
        return NumberCalendar(step, _anchor(times, step), frequency if frequency != "auto" else "".join(named[-1:]))
    if frequency in _MONTHS:
        return _in_months(times, _MONTHS[frequency])
    if frequency in _LENGTHS:
        step, anchor = _LENGTHS[frequency], _anchor(times, _LENGTHS[frequency])
        is_open = weekdays(anchor + DAY_MS * np.arange(7)) < 5
        return FixedCalendar(
            step, anchor, tuple(np.flatnonzero(is_open).tolist()) if frequency == "business_day" else ()
        )
    if _is_monthly(times):
        return _in_months(times, int(np.gcd.reduce(np.diff(months_of(times)))))
    step = _step(times)
    anchor = _anchor(times, step)
    return FixedCalendar(step, anchor, _open_slots(times, step, anchor), is_strict=True)


def _commonest(values: Vector) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _step(times: Vector) -> int:
    distances = np.diff(times)
    usual = _commonest(distances)
    return usual if np.mean(distances % usual == 0) >= _REGULAR_SHARE else int(np.gcd.reduce(distances))


def _anchor(times: Vector, step: int) -> int:
    """The latest time that has the commonest `time % step`."""
    return int(times[times % step == _commonest(times % step)][-1])


def _is_monthly(times: Vector) -> bool:
    """At most one time a month, on about the same day. Four weeks are no month."""
    days = days_of_month(times)
    is_on_one_day = np.ptp(days) <= 6 or days.min() >= 24
    is_in_weeks = (np.diff(times) % (4 * WEEK_MS) == 0).all() and np.ptp(days) > 0 and not _are_month_ends(times).all()
    return bool((np.diff(months_of(times)) > 0).all() and is_on_one_day and not is_in_weeks)


def _are_month_ends(times: Vector) -> Vector:
    are_ends: Vector = days_of_month(times + DAY_MS) == 1
    return are_ends


def _in_months(times: Vector, step: int) -> MonthCalendar:
    days = days_of_month(times)
    day = 31 if _are_month_ends(times).mean() > 0.5 else _commonest(days)
    is_business = bool((weekdays(times) < 5).all() and np.ptp(days) and not _are_month_ends(times).all())
    return MonthCalendar(step, _anchor(months_of(times), step), day, _commonest(times % DAY_MS), is_business)


def _open_slots(times: Vector, step: int, anchor: int) -> tuple[int, ...]:
    """The steps of a week that have rows, if whole weekdays or whole hours of the day never have any."""
    span = times[-1] - times[0]
    if DAY_MS % step or step < 60_000 or span < 3 * DAY_MS:
        return ()
    week = anchor + step * np.arange(WEEK_MS // step)
    is_open = np.isin(week % DAY_MS, times % DAY_MS)
    if span > WEEK_MS:
        counts = np.bincount(weekdays(times), minlength=7)
        is_open &= (counts > _OPEN_SHARE * counts.max())[weekdays(week)]
    slots = tuple(np.flatnonzero(is_open).tolist())
    periods = FixedCalendar(step, anchor, slots).periods(times)
    periods = periods[periods != NO_PERIOD]
    return slots if not is_open.all() and len(periods) >= _FILLED_SHARE * (np.ptp(periods) + 1) else ()
