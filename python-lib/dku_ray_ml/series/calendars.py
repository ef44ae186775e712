"""Numbering the periods of a history. Times here are what a clock on the wall shows, in milliseconds since 1970."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Vector
from ..columns.values import DAY_MS

HOUR_MS, WEEK_MS = 3_600_000, 7 * DAY_MS
NO_PERIOD = np.iinfo(np.int64).min
_UNITS = {"week": WEEK_MS, "day": DAY_MS, "hour": HOUR_MS, "minute": 60_000, "second": 1000, "millisecond": 1}


class Calendar(ABC):
    @property
    @abstractmethod
    def frequency(self) -> str:
        """In words, such as "week" or "15 minutes"."""

    @property
    @abstractmethod
    def season(self) -> int:
        """Periods in the shortest season."""

    @property
    def long_season(self) -> int:
        """Periods in a second, longer season; 0 if there is none."""
        return 0

    @property
    def periods_per_week(self) -> int:
        """0 if a period is longer, or has no known length."""
        return 0

    @abstractmethod
    def periods(self, times: Vector) -> Vector:
        """Rising whole numbers, or `NO_PERIOD`."""

    @abstractmethod
    def times(self, periods: Vector) -> Vector:
        """The time that stands for each period."""

    def parts(self, periods: Vector, has_a_year: bool) -> dict[str, Vector]:
        """Calendar features. Without a year of history, a place in the year would only stand for the date."""
        return {}


@dataclass(frozen=True)
class NumberCalendar(Calendar):
    """The time column counts the periods, and gives no dates."""

    step: int
    anchor: int  # one of its values
    unit: str  # such as "week", where the settings or the column's name say so

    @property
    def frequency(self) -> str:
        return _counted(self.step, self.unit or "period")

    @property
    def season(self) -> int:
        seasons = {"hour": 24, "day": 7, "business_day": 5, "week": 52, "month": 12, "quarter": 4}
        return max(seasons.get(self.unit, 1) // self.step, 1)

    def periods(self, times: Vector) -> Vector:
        return np.where((times - self.anchor) % self.step == 0, (times - self.anchor) // self.step, NO_PERIOD)

    def times(self, periods: Vector) -> Vector:
        return np.asarray(self.anchor + periods * self.step)


@dataclass(frozen=True)
class FixedCalendar(Calendar):
    """Periods of one length: weeks, days, or parts of a day."""

    step: int  # in milliseconds
    anchor: int  # the time of one of the periods
    # Set: only these steps of each week are periods, as with business days or opening hours. 0 is the anchor's.
    slots: tuple[int, ...] = ()
    is_strict: bool = False  # a time between those of two periods belongs to neither

    @property
    def frequency(self) -> str:
        unit = next(unit for unit, length in _UNITS.items() if self.step % length == 0)
        return ("business " if self.slots and unit == "day" else "") + _counted(self.step // _UNITS[unit], unit)

    @property
    def periods_per_week(self) -> int:
        return len(self.slots) or (WEEK_MS // self.step if DAY_MS % self.step == 0 else 0)

    @property
    def season(self) -> int:
        if self.step < DAY_MS and self.periods_per_week:
            return len({slot % (DAY_MS // self.step) for slot in self.slots}) or DAY_MS // self.step
        return self.periods_per_week or (max(52 * WEEK_MS // self.step, 1) if self.step % WEEK_MS == 0 else 1)

    @property
    def long_season(self) -> int:
        return self.periods_per_week * (52 if self.step == DAY_MS else 1)

    def periods(self, times: Vector) -> Vector:
        # An hour or a day starts on the dot. A date belongs to the nearest week, as a holiday may have moved it.
        lead = (
            self.anchor % self.step if self.step <= DAY_MS else self.anchor % DAY_MS + self.step // 2 // DAY_MS * DAY_MS
        )
        steps = (times - self.anchor + lead) // self.step
        is_period = (times - self.anchor) % self.step == 0 if self.is_strict else np.ones(len(times), bool)
        if self.slots:
            weeks, slots = np.divmod(steps, WEEK_MS // self.step)
            steps = weeks * len(self.slots) + np.searchsorted(self.slots, slots)
            is_period &= np.isin(slots, self.slots)
        return np.where(is_period, steps, NO_PERIOD)

    def times(self, periods: Vector) -> Vector:
        if self.slots:
            weeks, places = np.divmod(periods, len(self.slots))
            periods = weeks * (WEEK_MS // self.step) + np.array(self.slots)[places]
        return np.asarray(self.anchor + periods * self.step)

    def parts(self, periods: Vector, has_a_year: bool) -> dict[str, Vector]:
        times = self.times(periods)
        days = dates_of(times)
        if self.step < DAY_MS:
            return {"time of day": times % DAY_MS / HOUR_MS, "weekday": weekdays(times)}
        day_of_year = (days - days.astype("datetime64[Y]")).astype(np.int64)
        if self.step > DAY_MS:
            return {"week of year": day_of_year // 7} if has_a_year else {}
        of_year = {"day of year": day_of_year} if has_a_year else {}
        return {"weekday": weekdays(times), "day of month": days_of_month(times), **of_year}


@dataclass(frozen=True)
class MonthCalendar(Calendar):
    """Months, quarters and years."""

    step: int  # in months
    anchor: int  # the month of one of the periods, counted from January 1970
    day: int  # of the month. 31 is its last day, whatever its length
    time_of_day: int
    is_business: bool  # a day on a weekend moves to a weekday of the same month

    @property
    def frequency(self) -> str:
        return (
            _counted(self.step // 12, "year")
            if self.step % 12 == 0
            else {3: "quarter"}.get(self.step, _counted(self.step, "month"))
        )

    @property
    def season(self) -> int:
        return 12 // self.step if 12 % self.step == 0 else 1

    def periods(self, times: Vector) -> Vector:
        return np.asarray(months_of(times) // self.step - self.anchor // self.step)

    def times(self, periods: Vector) -> Vector:
        months = (self.anchor + periods * self.step).astype("datetime64[M]")
        days = np.minimum(months.astype("datetime64[D]") + (self.day - 1), (months + 1).astype("datetime64[D]") - 1)
        days = np.busday_offset(days, 0, "modifiedfollowing") if self.is_business else days
        times: Vector = days.astype(np.int64) * DAY_MS + self.time_of_day
        return times

    def parts(self, periods: Vector, has_a_year: bool) -> dict[str, Vector]:
        return {"month": months_of(self.times(periods)) % 12} if has_a_year and self.season > 1 else {}


def dates_of(times: Vector) -> Vector:
    return (times // DAY_MS).astype("datetime64[D]")


def months_of(times: Vector) -> Vector:
    """Counted from January 1970."""
    return dates_of(times).astype("datetime64[M]").astype(np.int64)


def days_of_month(times: Vector) -> Vector:
    days: Vector = (dates_of(times) - dates_of(times).astype("datetime64[M]")).astype(np.int64) + 1
    return days


def weekdays(times: Vector) -> Vector:
    """0 for Monday. 1970 began on a Thursday."""
    return np.asarray((times // DAY_MS + 3) % 7)


def _counted(count: int, unit: str) -> str:
    return unit.replace("_", " ") if count == 1 else f"{count} {unit}s"
