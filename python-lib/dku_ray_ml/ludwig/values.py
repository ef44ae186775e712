"""Columns in the form that Ludwig takes for each feature type. Left to itself, it misreads several in silence."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.values import as_instants, as_numbers, as_text, decoded, kind_of
from ..errors import DataError
from ..table.schema import Schema
from ..table.sources.base import TableSource

DTYPES = {"number": "float64", "binary": "bool", "h3": "int64"}  # all others hold strings
_NO_CELL = 576495936675512319  # Ludwig's own for a missing H3 cell
_TRUTHS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}


def strictly_typed(table: TableSource, raw: pa.Table, schema: Schema) -> pa.Table:
    """Ludwig would fill in a value that could not be parsed, as if it were missing."""
    typed = table.typed(raw, schema)
    for name in raw.column_names:
        if typed[name].null_count > raw[name].null_count:
            value = raw[name].filter(pc.and_(raw[name].is_valid(), typed[name].is_null()))[0].as_py()
            raise DataError(
                f"Column '{name}' holds '{value[:80]}', which does not fit its type in the schema. Correct either."
            )
    return typed


def cells(column: pa.Array, name: str, kind: str) -> list[Any]:
    """Strings, or for the kind "list" lists; None where missing. DSS keeps a list in a text file as JSON."""
    column = decoded(column)
    if kind_of(column.type) == "list":
        return list(column.to_pylist())
    texts = as_text(column, name).to_pylist()
    return [text and _json_list(text, name) for text in texts] if kind == "list" else list(texts)


def ludwig_values(column: pa.Array, kind: str, feature: Mapping[str, Any]) -> list[Any]:
    """None where missing: see `filled`."""
    name, wanted, options = feature["column"], feature["type"], feature.get("preprocessing") or {}
    if wanted == "number":
        return [float(number) if np.isfinite(number) else None for number in as_numbers(column, name)]
    if wanted == "date" and not (kind == "text" and options.get("datetime_format")):
        pattern = options.get("datetime_format") or "%Y-%m-%d %H:%M:%S"
        return [instant and instant.strftime(pattern) for instant in as_instants(column, name).to_pylist()]
    if wanted == "h3" and kind == "float":
        raise DataError(f"Column '{name}' holds floats, which cannot keep an H3 cell. Store it as bigint or as text.")
    converted = []
    for cell in cells(column, name, kind):
        try:
            converted.append(None if cell is None else _converted(cell, wanted, options))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(
                f"Column '{name}' holds '{str(cell)[:80]}', which does not fit its Ludwig type, {wanted}. Correct the "
                "value, or give the column another type in the config."
            ) from error
    return converted


def filled(values: list[Any], feature: Mapping[str, Any]) -> list[Any]:
    """pandas has no missing value for these types: Ludwig would read one as true, or round every cell."""
    options = feature.get("preprocessing") or {}
    fillers = {
        "binary": options.get("missing_value_strategy") == "fill_with_true",
        "h3": options.get("fill_value", _NO_CELL),
    }
    filler = fillers.get(feature["type"])
    return [filler if value is None else value for value in values]


def _converted(cell: Any, wanted: str, options: Mapping[str, Any]) -> Any:
    if wanted == "binary":
        label = options.get("fallback_true_label")
        return cell == str(label) if label else _TRUTHS[cell.strip().lower()]
    if wanted == "h3":
        index = int(cell, 16 if len(cell) == 15 else 10)
        if not 1 << 59 <= index < 1 << 63:
            raise ValueError
        return index
    if wanted == "date":
        datetime.strptime(cell, options["datetime_format"])  # Ludwig takes today for one that it cannot parse
    if wanted in ("vector", "timeseries"):
        numbers = np.array(cell.split() if isinstance(cell, str) else cell, np.float64)
        if (
            numbers.ndim != 1
            or not np.isfinite(numbers).all()
            or len(numbers) != options.get("vector_size", len(numbers))
        ):
            raise ValueError
        return " ".join(map(str, numbers.tolist()))
    if isinstance(cell, list):
        return " ".join(re.sub(r"\s+", "_", str(item)) for item in cell if item is not None)
    return cell


def _json_list(text: str, name: str) -> list[Any]:
    try:
        if isinstance(items := json.loads(text), list):
            return items
    except ValueError:
        pass
    raise DataError(
        f"Column '{name}' holds '{text[:80]}', which is not a JSON array. Correct it, or the column's type."
    )
