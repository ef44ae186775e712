"""A column as its instant and its parts of the calendar."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, flat, to_numpy
from ...columns.from_text import from_text
from ...columns.serial_dates import parse_serial_dates
from ...columns.spelling import from_compact, parse
from ...columns.values import DATED, DAY_MS, as_text, compact_digits, kind_of, milliseconds, tidy
from ...columns.zones import count_zone_changes, in_utc
from .base import Transform

DATE_PARTS = {
    "date": ("instant", "month", "day", "weekday"),
    "timestamp": ("instant", "month", "day", "weekday", "hour"),
}
_CALENDAR = {"month": pc.month, "day": pc.day, "weekday": pc.day_of_week, "hour": pc.hour}
# By the day of the year, so that December lies beside January; 0 stands for a missing date. The values are rounded,
# since the last digits of a sine differ between machines.
_ANGLES = 2 * np.pi * np.array([np.nan, *range(366)]) / 366
SEASON_PARTS = {"season sine": np.sin(_ANGLES).round(4), "season cosine": np.cos(_ANGLES).round(4)}
_PLAIN_TIME = re.compile(
    r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{3}|\.\d{6})?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_ORIGIN_DAYS = 18_262  # 2020-01-01: near most data, where float32 is finest


def as_days(instants: Vector) -> Vector:
    """Milliseconds as the model reads them."""
    return instants / DAY_MS - _ORIGIN_DAYS


def from_days(days: Vector) -> Vector:
    return (days.astype(np.float64) + _ORIGIN_DAYS) * DAY_MS


@dataclass
class Date(Transform):
    parts: list[str] = field(default_factory=list)
    zone: str | None = None  # of the training rows' times; empty if they had none, None if not recorded
    is_compact: bool = False  # dates come as numbers such as 20240131
    edges: list[float] = field(default_factory=list)  # set: instants become ranks among these
    has_seasons: bool = True  # false: the month and the season are 0, which keeps their places for a refit
    years: list[int] = field(default_factory=list)  # set: the first and last of training. Numbers may then be dates

    encoding = "date"

    @property
    def feature_types(self) -> list[str]:
        return ["q"] * len(self.parts)

    @cached_property
    def used_parts(self) -> list[str]:
        return [part for part in self.parts if self.has_seasons or part not in ("month", *SEASON_PARTS)]

    def apply(self, batch: pa.Table) -> list[Vector]:
        instants = self._instants(flat(batch[self.name]))
        return [
            self._part(instants, part) if part in self.used_parts else np.zeros(len(instants)) for part in self.parts
        ]

    def apply_to_one(self, value: object) -> list[float]:
        if value is None:
            return [math.nan if part in self.used_parts else 0 for part in self.parts]
        if not (time := self._plain_time(value)):
            return super().apply_to_one(value)
        instant = self._instant(np.array([(time - datetime(1970, 1, 1)) // timedelta(milliseconds=1)], np.float64))[0]
        found = {"instant": instant, "month": time.month, "day": time.day, "weekday": time.weekday(), "hour": time.hour}
        found |= {part: SEASON_PARTS[part][time.timetuple().tm_yday] for part in SEASON_PARTS if part in self.parts}
        return [found[part] if part in self.used_parts else 0 for part in self.parts]

    def is_ordinary(self, value: object) -> bool:
        """Whether one value is certainly read as meant."""
        return value is None or bool(self._plain_time(value))

    def _plain_time(self, value: object) -> datetime | None:
        """In UTC, if nothing about it has to be guessed."""
        if isinstance(value, str) and _PLAIN_TIME.fullmatch(value) and not self.is_compact:
            with suppress(ValueError):
                value = datetime.fromisoformat(value.replace("Z", "+00:00"))
        if type(value) is date:
            value = datetime(value.year, value.month, value.day)
        if not isinstance(value, datetime) or value != value or bool(value.tzinfo) != bool(self.zone):
            return None
        if not 1970 < value.year < 9999:  # a change of zone could leave the calendar
            return None
        time = value.astimezone(timezone.utc) if value.tzinfo else value
        return datetime(*time.timetuple()[:6], time.microsecond)

    def zone_changes(self, column: pa.Array) -> int:
        """How many of the times have a zone where training had none, or the other way round."""
        if self.zone is None or (self.is_compact and kind_of(column.type) not in DATED):
            return 0
        return count_zone_changes(self._as_dates(flat(column)), self.name, self.zone)

    def _instants(self, column: pa.Array) -> pa.Array:
        if not self.is_compact or kind_of(column.type) in DATED:
            return in_utc(self._as_dates(column), self.name, self.zone or "")
        instants = from_compact(compact_digits(column, self.name))
        if kind_of(column.type) != "text":
            return instants
        return pc.coalesce(instants, parse(tidy(as_text(column, self.name)), "iso").cast(instants.type, safe=False))

    def _as_dates(self, column: pa.Array) -> pa.Array:
        """Dates, or their ISO text."""
        column = parse_serial_dates(column, self.name, self.years) if self.years else column
        return from_text(column, self.name, self.style) if self.style and not self.is_compact else column

    def _part(self, instants: pa.Array, part: str) -> Vector:
        if part == "instant":
            return self._instant(milliseconds(instants, self.name))
        if part in SEASON_PARTS:
            values: Vector = SEASON_PARTS[part][to_numpy(pc.day_of_year(instants).fill_null(0))]
            return values
        return to_numpy(_CALENDAR[part](instants))

    def _instant(self, times: Vector) -> Vector:
        if self.edges:
            return np.where(np.isnan(times), np.nan, np.searchsorted(self.edges, times, "right"))
        return as_days(times)
