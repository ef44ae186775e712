"""Which type, if any, holds a column of text so exactly that writing it out again gives the same text."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..columns.spelling import MISSING, parse

_WHOLE = r"(0|-?[1-9]\d{0,17})"
_PATTERNS = {
    "integer": rf"^{_WHOLE}$",
    "float": r"^(-?(0|[1-9]\d*)\.(0|\d*[1-9])|-?[1-9](\.\d*[1-9])?e[+-]\d\d+|-?inf)$",
    "boolean": r"^(true|false|True|False)$",
    "date": r"^\d{4}-\d\d-\d\d$",
    "timestamp": r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$",
}
EXACT_KINDS = frozenset(_PATTERNS)
# Where a schema calls a column a number, its spelling may go, but no digit and no value.
_WHOLLY_HELD = {
    "integer": rf"^({_WHOLE}(\.0*)?|-?[1-9]\d{{18}})$",
    "float": r"^[+-]?((0|[1-9]\d{0,14})?(\.\d*)?([eE][+-]?\d+)?|(?i:inf|infinity))$",
}


def exact_kinds(texts: pa.Array, candidates: Iterable[str] = EXACT_KINDS) -> frozenset[str]:
    """The candidates that hold all these values. NA among numbers is no value."""
    if not (candidates := list(candidates)):
        return frozenset()
    distinct = pc.unique(texts).drop_null()
    distinct = distinct.filter(pc.invert(pc.is_in(distinct, pa.array(MISSING))))
    return frozenset(kind for kind in candidates if _holds(kind, distinct))


def loses_values(texts: pa.Array, declared_kind: str) -> bool:
    if declared_kind not in _WHOLLY_HELD:
        return False
    present = texts.filter(pc.invert(pc.is_in(texts, pa.array(MISSING))))
    return bool(pc.match_substring_regex(present, _WHOLLY_HELD[declared_kind]).false_count)


def exact_kind(kinds: frozenset[str]) -> str:
    """All kinds are left only when there was no value."""
    return next(iter(kinds)) if len(kinds) == 1 else "text"


def _holds(kind: str, texts: pa.Array) -> bool:
    if pc.match_substring_regex(texts, _PATTERNS[kind]).false_count:
        return False
    if kind == "float":  # up to 15 digits always come back
        long = texts.filter(pc.or_(pc.greater(pc.binary_length(texts), 16), pc.match_substring(texts, "e")))
        return all(repr(float(text)) == text for text in long.to_pylist())
    return kind not in ("date", "timestamp") or not parse(texts, "iso").null_count
