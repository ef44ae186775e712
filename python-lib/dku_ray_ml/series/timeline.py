"""From the values of a time column to periods, and back. A history's first period is period 0."""

import zoneinfo
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, to_numpy
from ..columns.spelling import zones_of
from ..columns.values import DAY_MS
from ..columns.zones import VARIOUS, in_utc, one_zone
from ..errors import DataError
from ..spec.forecast import ForecastSettings
from .calendars import HOUR_MS, NO_PERIOD, Calendar, FixedCalendar, months_of, weekdays
from .frequencies import find_calendar
from .time_formats import DATE_FORMATS, TimeFormat, as_digits, find_format, parse_times

MIN_PERIODS, MAX_PERIODS = 4, 500_000
_STRAY_SHARE = 0.01  # of the rows. So few, far from all the others, have a wrong date


@dataclass(frozen=True)
class Timeline:
    """Periods follow the clock on the wall, as people do. So a day has 24 hourly periods when clocks change too."""

    format: TimeFormat
    zone: str  # of that clock; empty if the times have none
    calendar: Calendar
    first: int  # the calendar's number for period 0
    last: int  # the history's last period
    last_time: int  # as an instant

    def periods_of(self, texts: pa.Array, zone: str, settings: ForecastSettings) -> Vector:
        """Of the distinct values of a table's time column, whose type has this `zone`. Negative: in no period."""
        format = find_format(texts, settings, self.format)
        if (format == "number") != (self.format == "number"):
            raise DataError(
                f"Column '{settings.time_column}' holds dates in one table, and period numbers in the other. Write "
                "them alike."
            )
        times = parse_times(texts, format).astype(np.int64)
        has_zone = bool(_zone_of(texts, zone, settings))
        periods = self.calendar.periods(_on_the_wall(times, self.zone) if has_zone else times)
        return np.where(periods == NO_PERIOD, -1, periods - self.first)

    def times(self, periods: Vector) -> Vector:
        """In local wall-clock milliseconds."""
        return self.calendar.times(periods + self.first)

    def describe(self, period: int) -> str:
        return _spelled(int(self.times(np.array([period]))[0]), self.format)

    def following(self, count: int) -> tuple[Vector, Vector]:
        """The periods after the history, and their instants. When the clocks change, an hour is left out or repeats."""
        calendar, ahead = self.calendar, np.arange(1, count + 1)
        if self.zone and isinstance(calendar, FixedCalendar) and calendar.step <= HOUR_MS and not calendar.slots:
            instants = self.last_time + calendar.step * ahead
            periods = calendar.periods(_on_the_wall(instants, self.zone)) - self.first
            return np.maximum(periods, self.last + 1), instants
        return self.last + ahead, _as_instants(self.times(self.last + ahead), self.zone)

    def may_repeat(self, periods: Vector) -> Vector:
        """A mask of the periods that come twice where clocks go back: early on a Sunday in autumn, north or south."""
        if not isinstance(self.calendar, FixedCalendar) or self.calendar.step > HOUR_MS:
            return np.zeros(len(periods), bool)
        times = self.times(periods)
        is_autumn = np.isin(months_of(times) % 12 + 1, (3, 4, 10, 11))
        mask: Vector = is_autumn & (weekdays(times) == 6) & (times % DAY_MS < 4 * HOUR_MS)
        return mask

    def column(self, instants: Vector, kind: pa.DataType) -> pa.Array:
        if self.format not in DATE_FORMATS:
            return pa.array(as_digits(instants, self.format)).cast(kind)
        return pa.array(instants, pa.timestamp("ms")).cast(kind)


def find_timeline(texts: pa.Array, rows: Vector, zone: str, settings: ForecastSettings) -> Timeline:
    """From the distinct values of the time column, the rows that each has, and the `zone` of the column's type."""
    format = find_format(texts, settings)
    instants = parse_times(texts, format).astype(np.int64)
    zone = _wall_clock_zone(np.unique(instants), _zone_of(texts, zone, settings))
    times = _on_the_wall(instants, zone)
    _check_long_enough(len(np.unique(times)), settings)
    calendar = find_calendar(np.unique(times), format == "number", settings)
    periods = calendar.periods(times)
    if (is_stray := periods == NO_PERIOD).any():
        raise DataError(
            f"Column '{settings.time_column}' has a period for each {calendar.frequency}, but "
            f"{_spelled(int(times[is_stray].min()), format)} is none of them. Correct that time, or set "
            f"{settings.title('frequency')}."
        )
    first = int(periods.min())
    timeline = Timeline(format, zone, calendar, first, int(periods.max()) - first, int(instants.max()))
    _check_no_stray_period(timeline, periods - first, rows, settings)
    _check_long_enough(timeline.last + 1, settings)
    if timeline.last >= MAX_PERIODS:
        raise DataError(
            f"The times in '{settings.time_column}' span {timeline.last + 1:,} periods of one {calendar.frequency}, "
            f"and the limit is {MAX_PERIODS:,}. Add the rows up by day or hour in a Group recipe, or keep fewer."
        )
    return timeline


def _check_long_enough(periods: int, settings: ForecastSettings) -> None:
    if periods < MIN_PERIODS:
        raise DataError(
            f"'{settings.target}' has values in only {periods} period(s) of '{settings.time_column}', and a forecast "
            f"needs {MIN_PERIODS}. Give a longer history."
        )


def _check_no_stray_period(timeline: Timeline, periods: Vector, rows: Vector, settings: ForecastSettings) -> None:
    """A placeholder such as 9999-12-31, or a mistyped year, would move the start of every forecast."""
    distinct = np.unique(periods)
    distances = np.diff(distinct)
    if not len(distances) or distances.max() <= max(10 * np.quantile(distances, 0.9, method="lower"), 10):
        return
    before, after = distinct[distances.argmax() :][:2].tolist()
    is_late = periods >= after
    for is_stray, period in ((is_late, after), (~is_late, before)):
        is_few = rows[is_stray].sum() <= max(_STRAY_SHARE * rows.sum(), 1) and len(np.unique(periods[is_stray])) <= 3
        if is_few and (period == after or after - before > timeline.last / 2):
            raise DataError(
                f"Column '{settings.time_column}' has {timeline.describe(period)} on {rows[is_stray].sum():,} row(s), "
                f"{after - before:,} periods away from all the others. Correct that time, or remove those rows."
            )


def _zone_of(texts: pa.Array, zone_of_type: str, settings: ForecastSettings) -> str:
    written = set(zones_of(texts).drop_null().unique().to_pylist())
    if "" in written and len(written) > 1:
        raise DataError(
            f"Column '{settings.time_column}' has times with a zone and times without. Write them all alike."
        )
    return zone_of_type or one_zone(written)


def _wall_clock_zone(instants: Vector, zone: str) -> str:
    """The zone in which the times are regular. DSS and Spark store local midnights in UTC, where they are not."""
    if zone in ("UTC", VARIOUS):
        is_daily = len(instants) > 1 and np.diff(instants).min() >= DAY_MS - HOUR_MS
        names = sorted(zoneinfo.available_timezones()) if is_daily and len(set(instants % DAY_MS)) == 2 else []
        regions = (name for name in names if "/" in name)
        return next((name for name in regions if not (_on_the_wall(instants, name) % DAY_MS).any()), "UTC")
    return "UTC" if zone and _is_regular(instants) and not _is_regular(_on_the_wall(instants, zone)) else zone


def _is_regular(times: Vector) -> bool:
    distances = np.diff(np.unique(times))
    return not len(distances) or not (distances % distances.min()).any()


def _on_the_wall(instants: Vector, zone: str) -> Vector:
    if zone in ("", "UTC") or zone[0] in "+-":
        offsets: Vector = instants - _as_instants(instants, zone)
        return np.asarray(instants + offsets)
    return to_numpy(pc.local_timestamp(pa.array(instants, pa.timestamp("ms", zone))).cast(pa.int64()))


def _as_instants(times: Vector, zone: str) -> Vector:
    return to_numpy(in_utc(pa.array(times, pa.timestamp("ms")), "", zone).cast(pa.int64()))


def _spelled(time: int, format: TimeFormat) -> str:
    if format not in DATE_FORMATS:
        return str(as_digits(np.array([time]), format)[0])
    return str(np.datetime64(time, "ms"))[:19].replace("T", " ").removesuffix(" 00:00:00")
