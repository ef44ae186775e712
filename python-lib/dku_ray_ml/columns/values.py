"""Any Arrow column as numbers, text or instants. Training and scoring convert with this same code."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from ..errors import DataError
from .arrays import Vector, blank_where, flat, is_visible_ascii, to_numpy
from .extensions import is_spelled, plain
from .spelling import PLACEHOLDERS, parse

NUMERIC = ("integer", "float", "boolean", "time")
DATED = ("date", "timestamp")
USABLE = (*NUMERIC, *DATED, "text")
DAY_MS = 86_400_000
LABEL_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float": pa.float64(), "text": pa.string()}

Label = bool | int | float | str


def kind_of(kind: pa.DataType) -> str:
    """One of `USABLE`, "empty", or a word for a type that no model can use."""
    if types.is_dictionary(kind):
        return kind_of(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return "text" if is_spelled(kind) else kind_of(kind.storage_type)
    tests = {
        "empty": (types.is_null,),
        "boolean": (types.is_boolean,),
        "integer": (types.is_integer,),
        "float": (types.is_floating, types.is_decimal),
        "text": (types.is_string, types.is_large_string, types.is_string_view),
        "date": (types.is_date,),
        "timestamp": (types.is_timestamp,),
        "time": (types.is_time, types.is_duration),
        "map": (types.is_map,),
        "struct": (types.is_struct,),
        "list": (types.is_nested,),
    }
    return next((name for name, checks in tests.items() if any(check(kind) for check in checks)), "binary")


def decoded(column: pa.Array) -> pa.Array:
    """Without a dictionary or an extension type."""
    column = flat(column)
    column = column.dictionary_decode() if types.is_dictionary(column.type) else column
    return plain(column) if isinstance(column, pa.ExtensionArray) else column


def tidy(texts: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Strings as people mean them: trimmed, and null where they are empty or among `missing`."""
    if not is_visible_ascii(texts):
        texts = pc.utf8_trim_whitespace(texts)
        if pc.any(pc.starts_with(texts, '"')).as_py():  # a space came before the opening quote
            texts = pc.replace_substring_regex(texts, r'^"([^"]*)"$', r"\1")
    is_missing = pc.is_in(texts, pa.array(["", *missing])) if missing else pc.equal(pc.binary_length(texts), 0)
    return blank_where(is_missing, texts) if pc.any(is_missing).as_py() else texts


def composed(texts: pa.Array) -> pa.Array:
    """In Unicode's NFC, where a letter with its accent has one spelling."""
    if not pc.string_is_ascii(texts).false_count:
        return texts
    distinct = pc.dictionary_encode(texts)
    forms = [unicodedata.normalize("NFC", text) for text in distinct.dictionary.to_pylist()]
    return pa.array(forms, pa.string()).take(distinct.indices)


def normalised(texts: pa.Array) -> pa.Array:
    """One spelling for each category. It undoes all that reading a CSV does, so that a file's format cannot matter."""
    return composed(tidy(tidy(texts)))


def as_numbers(column: pa.Array, name: str) -> Vector:
    """Floats, NaN where missing. float32 stays so; all else becomes float64."""
    column = decoded(column)
    kind = kind_of(column.type)
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if kind in ("text", "binary"):
        return as_numbers(_parsed(as_text(column, name), ("point", "boolean", "duration"), name, "a number"), name)
    if kind == "time":
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
        return as_numbers(column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()), name) / per_second
    if kind not in NUMERIC:
        raise _mismatch(name, kind, "numbers")
    if types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's own cast can miss the nearest float
    return to_numpy(column if types.is_float32(column.type) else column.cast(pa.float64(), safe=False))


def as_float32(column: pa.Array, name: str) -> Vector:
    """Values past float32 become infinite."""
    with np.errstate(over="ignore"):
        return as_numbers(column, name).astype(np.float32, copy=False)


def as_text(column: pa.Array, name: str) -> pa.Array:
    """Strings, null where missing or empty. 7, 7.0 and "7" are all "7"."""
    column = decoded(column)
    kind = kind_of(column.type)
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if kind in DATED:
        return pc.replace_substring(as_instants(column, name).cast(pa.string()), " 00:00:00.000", "")
    if types.is_decimal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if kind == "float":
        numbers = as_numbers(column, name)
        whole = (np.abs(numbers) < 2**63) & (numbers == np.floor(numbers))
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(whole, integers, pa.array(numbers, mask=~np.isfinite(numbers)).cast(pa.string()))
    try:
        texts = column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        if kind != "binary":
            raise _mismatch(name, kind, "text") from error
        escaped = [value and value.decode(errors="backslashreplace") for value in column.to_pylist()]
        texts = pa.array(escaped, pa.string())
    return blank_where(pc.equal(texts, ""), texts)


def as_names(column: pa.Array, name: str) -> pa.Array:
    """As `as_text`, with a duration in seconds whatever its unit, and with infinity as a name."""
    kind = kind_of(column.type)
    if kind not in ("time", "float") or types.is_decimal(column.type):
        return as_text(column, name)
    numbers = as_numbers(column, name)
    infinities = pa.array(numbers, mask=~np.isinf(numbers)).cast(pa.string())
    return pc.coalesce(as_text(pa.array(numbers), name), infinities)


def as_instants(column: pa.Array, name: str) -> pa.Array:
    """Milliseconds in UTC. A time without a zone is taken as it stands."""
    column = decoded(column)
    kind = kind_of(column.type)
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.timestamp("ms"))
    if kind in ("text", "binary"):
        column = _parsed(as_text(column, name), ("iso",), name, "a date such as 2024-01-31")
    elif kind not in DATED:
        raise _mismatch(name, kind, "dates")
    return column.cast(pa.timestamp("ms"), safe=False)


def milliseconds(column: pa.Array, name: str) -> Vector:
    return as_numbers(as_instants(column, name).cast(pa.int64()), name)


def _parsed(texts: pa.Array, styles: tuple[str, ...], name: str, wanted: str) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    texts = blank_where(pc.is_in(texts, pa.array(["", *PLACEHOLDERS])), texts)
    best = parse(texts, styles[0])
    for style in styles[1:]:
        if best.null_count > texts.null_count:
            best = min(best, parse(texts, style), key=lambda reading: reading.null_count)
    unread = texts.filter(pc.and_(texts.is_valid(), best.is_null()))
    if "point" in styles and not len(unread):
        unread = texts.filter(pc.match_substring(texts, ","))  # 1,234 has two readings
    if len(unread):
        raise DataError(
            f"Column '{name}' holds '{unread[0].as_py()[:80]}', which is not plainly {wanted}. Correct the value or "
            "the column's type."
        )
    return best


def _mismatch(name: str, kind: str, wanted: str) -> DataError:
    return DataError(
        f"Column '{name}' holds {kind} values where {wanted} are needed. Change its type in a Prepare recipe."
    )


def compact_digits(column: pa.Array, name: str) -> Vector:
    """Dates such as 20240131 as numbers, whether they are stored as numbers or as text."""
    is_text = kind_of(column.type) == "text"
    return as_numbers(parse(tidy(as_text(column, name)), "point") if is_text else column, name)
