"""Columns of arrays. Each cell is kept as text, since that is how DSS and CSV files hold one."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from .arrays import Vector
from .spelling import MISSING
from .values import as_text, composed, decoded, kind_of, tidy

SHORTENED = "..."  # NumPy prints this in place of the middle of a long array
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""")  # as Python and NumPy print a list
_NUMPY_SCALAR = re.compile(r"""\bnp\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)""")  # np.float64(0.5), as NumPy 2 prints an item


def arrays_as_text(column: pa.Array, name: str) -> pa.Array:
    """Arrays become JSON, and text stays as it is. Null where missing."""
    column = decoded(column)
    if kind_of(column.type) == "list":
        cells = column.to_pylist()
        texts = [None if cell is None else json.dumps(cell, default=str, ensure_ascii=False) for cell in cells]
        column = pa.array(texts, pa.string())
    return composed(tidy(as_text(column, name), MISSING))


def is_array(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def are_bracketed_labels(texts: list[str]) -> bool:
    """Such as [0-10] and [over 1,000]: they hold more than numbers, but have no quotes and no commas between items."""
    if any(re.search(r"""['"]|(?<!\d),|,(?!\d)""", text) for text in texts):
        return False
    items = (item for text in texts for item in parse_items(text))
    return any(isinstance(item, str) and item not in ("True", "False", SHORTENED) for item in items)


def parse_items(text: str) -> list[Any]:
    """The numbers, strings and nulls of an array in brackets. Any other text is split at its spaces."""
    if not is_array(text):
        return text.split()
    with suppress(ValueError):
        return list(json.loads(text))
    items = _ITEM.findall(_NUMPY_SCALAR.sub(r"\1", text[1:-1]))
    return [_unquoted(bare) if bare else single or double for single, double, bare in items]


def item_names(text: str) -> list[str]:
    """The items as strings, without the nulls. 7, 7.0 and "7" are all "7"."""
    items = (int(item) if isinstance(item, float) and item.is_integer() else item for item in parse_items(text))
    return [name for item in items if item is not None and (name := str(item).strip())]


def item_numbers(text: str, name: str) -> Vector:
    with suppress(ValueError, TypeError):
        numbers = np.array(parse_items(text), np.float64)
        if numbers.ndim == 1 and np.isfinite(numbers).all():
            return numbers
    raise DataError(f"Column '{name}' holds '{text[:80]}', which is not an array of finite numbers. Correct the value.")


def _unquoted(word: str) -> object:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return None if word == "None" else word
