"""Numbers and dates from a column of text that has other values among them, such as <0.5 or unknown."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import blank_where, flat, to_numpy
from .spelling import BOUND, DATE_STYLES, parse
from .values import as_numbers, as_text, kind_of, tidy

_PAST_THE_BOUND = 1e-5  # of its size: enough for float32 to tell <0.5 from 0.5


def from_text(column: pa.Array, name: str, style: str) -> pa.Array:
    """Numbers, or dates as ISO text, which keeps their zones. Words become null. Any other type stays as it is."""
    if kind_of(column.type) not in ("text", "binary"):
        return column
    distinct = pc.dictionary_encode(tidy(as_text(column, name)))
    read = _dates if style in DATE_STYLES else _numbers
    return read(distinct.dictionary, style).take(distinct.indices)


def parse_text_columns(batch: pa.Table, styles: Mapping[str, str]) -> pa.Table:
    """With `from_text` applied to each of these columns that the batch has."""
    for name in styles.keys() & set(batch.column_names):
        index = batch.column_names.index(name)
        batch = batch.set_column(index, name, from_text(flat(batch[name]), name, styles[name]))
    return batch


def parse_censored_numbers(column: pa.Array, name: str) -> pa.Array:
    """As `from_text` for numbers, but it raises for a word."""
    if kind_of(column.type) != "text" or not pc.match_substring_regex(as_text(column, name), BOUND).true_count:
        return column
    texts = tidy(as_text(column, name))
    return _past_bounds(pa.array(as_numbers(without_bounds(texts), name), from_pandas=True), texts)


def without_bounds(texts: pa.Array) -> pa.Array:
    """0.5 for <0.5."""
    return pc.replace_substring_regex(texts, BOUND, r"\1")


def _numbers(texts: pa.Array, style: str) -> pa.Array:
    """A value that only the other decimal mark fits is read with that."""
    plain = without_bounds(texts)
    marks = ("comma", "point") if style == "comma" else ("point", "comma")
    numbers = pc.coalesce(*(parse(plain, mark) for mark in marks))
    return _past_bounds(blank_where(pc.is_nan(numbers), numbers), texts)


def _past_bounds(numbers: pa.Array, texts: pa.Array) -> pa.Array:
    """<0.5 becomes a little less than 0.5, and >100 a little more than 100."""
    is_below, is_above = (pc.match_substring_regex(texts, f"^{sign}[^=]").fill_null(False) for sign in "<>")
    signs = to_numpy(is_above).astype(np.float64) - to_numpy(is_below)
    sizes = np.nan_to_num(np.abs(to_numpy(numbers)), posinf=0)
    return pc.add(numbers, signs * _PAST_THE_BOUND * np.where(sizes > 0, sizes, 1))


def _dates(texts: pa.Array, style: str) -> pa.Array:
    iso = blank_where(parse(texts, "iso").is_null(), texts)
    return iso if style == "iso" else pc.coalesce(iso, parse(texts, style).cast(pa.string()))
