"""Finding the column that says when each row's event happened."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, flat, to_numpy
from ...columns.names import mentions_a_time, names_a_start, names_a_time, names_an_attribute, names_an_event
from ...columns.values import DAY_MS, as_numbers
from ..batches import ROW
from ..keys import TimeFormat, as_times
from .values import ranks_of

_MIN_FILLED = 0.75  # every event has a date, give or take some gaps
_MIN_READABLE = 0.9
_MIN_DATES = 3  # one to hold out, and two to choose settings by
_SORTED = 0.9  # the rank correlation of a date with the order of the rows
_PLACEHOLDERS_FROM = (2090 - 1970) * 365 * DAY_MS  # such as 2099-12-31, for "still valid"
_MAX_SPAN_DAYS = 20 * 365  # birth dates cover more, and few tables of events do
# Events go on until the table is saved, while birth dates thin out. This is the most of the dates' span that the last
# twentieth of the rows may cover.
_MAX_TAIL = 0.15


class EventDate(NamedTuple):
    column: str
    format: TimeFormat


def date_columns(sample: pa.Table, names: Iterable[str]) -> dict[str, TimeFormat]:
    """Those of the columns that hold times, each with the way in which it is written."""
    return {name: format for name in names if (format := _time_format(sample, name))}


def find_event_date(sample: pa.Table, dates: dict[str, TimeFormat]) -> EventDate | None:
    """Of several, one that the table is sorted by comes first, then one that is named so, then the latest."""
    scores = {}
    for name, format in dates.items():
        times = as_times(sample[name], name, format)
        known = times[~np.isnan(times)]
        if len(known) < _MIN_FILLED * len(times) or len(np.unique(known)) < _MIN_DATES or names_an_attribute(name):
            continue
        is_sorted, is_named = _is_sorted_by(sample, times), names_an_event(name)
        if format != "number" and np.quantile(known, 0.95) > _PLACEHOLDERS_FROM:  # they would be the whole hold-out
            continue
        if is_sorted or is_named or (not names_a_start(name) and _are_spread_like_events(known)):
            scores[EventDate(name, format)] = not names_a_start(name), is_sorted, is_named, np.median(known)
    return max(scores, key=scores.__getitem__, default=None)


def _time_format(sample: pa.Table, name: str) -> TimeFormat | None:
    column = flat(sample[name])
    if pa.types.is_timestamp(column.type):
        return "date"
    formats: tuple[TimeFormat, ...] = ("digits", "text") if pa.types.is_string(column.type) else ("digits",)
    some = column.slice(0, 200).drop_null()
    for format in formats if len(some) else ():
        if np.isfinite(as_times(some, name, format)).mean() >= _MIN_READABLE:
            return format
    if pa.types.is_string(column.type) or not mentions_a_time(name):
        return None
    numbers = as_numbers(column, name)
    if not len(known := numbers[~np.isnan(numbers)]):
        return None
    if 3e8 < known.min() <= known.max() < 4e9:  # the years 1980 to 2096
        return "seconds"
    if 3e11 < known.min() <= known.max() < 4e12:
        return "milliseconds"
    is_months = 197001 <= known.min() <= known.max() <= 209912 and np.isin(known % 100, range(1, 13)).all()
    return "number" if is_months or (names_a_time(name) and _is_sorted_by(sample, numbers)) else None


def _is_sorted_by(sample: pa.Table, times: Vector) -> bool:
    """Oldest first or newest first."""
    is_known = ~np.isnan(times)
    of_times, of_rows = (ranks_of(pa.array(one[is_known])) for one in (times, to_numpy(sample[ROW])))
    return bool(of_times.any() and abs(np.corrcoef(of_times, of_rows)[0, 1]) > _SORTED)


def _are_spread_like_events(times: Vector) -> bool:
    early, late, last = np.quantile(times, [0.05, 0.95, 0.995])
    return bool(last - early < _MAX_SPAN_DAYS * DAY_MS and last - late <= _MAX_TAIL * (last - early))
