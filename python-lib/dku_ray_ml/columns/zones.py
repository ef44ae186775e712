"""Time zones: which one a column has, and what a time without one means to a model that learned from zoned times."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from .arrays import flat
from .spelling import zones_of
from .values import DAY_MS, as_instants, as_text, decoded, kind_of, milliseconds

VARIOUS = "various"
_UTC = re.compile(r"(?i)Z|(Etc/)?(UTC|GMT)|[+-]00:?(00)?")


def one_zone(zones: Iterable[str]) -> str:
    """A name or an offset such as +02:00, `VARIOUS`, or empty if no time has a zone."""
    distinct = {_usual_name(zone) for zone in zones if zone}
    return VARIOUS if len(distinct) > 1 else "".join(distinct)


def in_utc(column: pa.Array, name: str, zone: str) -> pa.Array:
    """As `as_instants`, but a time without a zone is taken to be in `zone`."""
    instants = as_instants(column, name)
    if zone in ("", "UTC") or not (is_local := _is_local(column, name)).true_count:
        return instants
    if zone == VARIOUS:
        raise DataError(
            f"Column '{name}' has times without a zone, where the training rows have several offsets from UTC, so the "
            "instants cannot be known. Give every time its zone."
        )
    if offset := re.fullmatch(r"([+-])(\d\d):(\d\d)", zone):
        minutes = int(f"{offset[1]}1") * (60 * int(offset[2]) + int(offset[3]))
        moved = pc.subtract(instants, pa.scalar(60_000 * minutes, pa.duration("ms")))
    else:
        try:
            moved = pc.assume_timezone(instants, zone, ambiguous="earliest", nonexistent="latest").cast(instants.type)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"Column '{name}' has times without a zone, and this machine does not know the zone of training, "
                f"{zone}. Give every time its zone."
            ) from error
    return pc.if_else(is_local, moved, instants)


def zone_warning(name: str, zone: str, has_zoned: bool, has_local: bool) -> str:
    """What is guessed of a column, where training had `zone`."""
    if zone and has_local:
        return (
            f"Column '{name}' has times without a zone, where training had times in {zone}. They are taken to be in "
            f"{zone}; if they are not, give them their zone."
        )
    if not zone and has_zoned:
        return (
            f"Column '{name}' has times with a zone, where training had none. They are taken in UTC; if training had "
            "local times, give these as local times too."
        )
    return ""


def count_zone_changes(column: pa.Array, name: str, zone: str) -> int:
    """The times that have a zone if training had none, or that have none if it had `zone`.

    Midnight in UTC is how DSS and others store a plain day, so it means the same with that zone and without.
    """
    is_changed = pc.equal(_is_local(column, name), bool(zone))
    if not is_changed.true_count or zone not in ("", "UTC"):
        return int(is_changed.true_count)
    times = milliseconds(column.filter(is_changed), name)
    return int((times % DAY_MS > 0).sum())


def _is_local(column: pa.Array, name: str) -> pa.Array:
    """Null where there is no time."""
    column = decoded(column)
    if kind_of(column.type) in ("text", "binary"):
        return pc.equal(zones_of(pc.utf8_trim_whitespace(as_text(column, name))), "")
    return flat(pc.if_else(column.is_valid(), not getattr(column.type, "tz", None), None))


def _usual_name(zone: str) -> str:
    if _UTC.fullmatch(zone):
        return "UTC"
    offset = re.fullmatch(r"([+-]\d\d):?(\d\d)?", zone)
    return f"{offset[1]}:{offset[2] or '00'}" if offset else zone
