"""Keeping the time column's period and its calendar out of each other's branches.

Together they name a few days of the past, and a later row would fall among those by chance.
"""

from ..predict.encoding import Encoding
from ..predict.transforms.date import SEASON_PARTS, Date

_CALENDAR_PARTS = ("month", "day", *SEASON_PARTS)  # a weekday or an hour comes round within any period


def with_calendar_apart(encoding: Encoding, groups: list[list[int]]) -> list[list[int]]:
    """Interaction constraints, by the matrix's columns. The user's `groups` are narrowed; none means no constraint."""
    if not (periods := encoding.periods):
        return groups
    time, calendar = encoding.places[periods.column], set()
    for first, column in zip(encoding.firsts, encoding.inputs, strict=True):
        if isinstance(column, Date) and column.name in periods.columns:
            calendar |= {first + number for number, part in enumerate(column.parts) if part in _CALENDAR_PARTS}
    if not calendar:
        return groups
    sources = encoding.sources
    with_time = [index for index, read in enumerate(sources) if time in read or calendar.isdisjoint(read)]
    with_calendar = [index for index, read in enumerate(sources) if time not in read]
    if not groups:
        return [with_time, with_calendar]
    return [common for group in groups for ours in (with_time, with_calendar) if (common := sorted({*group} & {*ours}))]
