"""Writing batches as one Parquet or CSV file, in bounded memory."""

import codecs
import gzip
import io
import json
from collections.abc import Iterable
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..columns.arrays import blank_where, coalesced, flat
from ..columns.values import as_instants, decoded, kind_of
from ..errors import DataError
from ..spec.locations import Dialect

_ROW_GROUP_BYTES = 16 << 20


def write_parquet(sink: io.RawIOBase, schema: pa.Schema, batches: Iterable[pa.Table], uses_int96: bool) -> None:
    typed = (pa.table([_cast(flat(batch[field.name]), field) for field in schema], schema=schema) for batch in batches)
    with pq.ParquetWriter(sink, schema, compression="snappy", use_deprecated_int96_timestamps=uses_int96) as writer:
        for row_group in coalesced(typed, pa.concat_tables, min_bytes=_ROW_GROUP_BYTES):
            writer.write_table(row_group)


def write_csv(sink: io.RawIOBase, schema: pa.Schema, batches: Iterable[pa.Table], dialect: Dialect) -> None:
    """In one of DSS's styles, with its spelling of dates and of nested values. Text is written as it is."""
    encoder = codecs.getincrementalencoder(dialect.encoding)()
    with gzip.GzipFile("", "wb", 3, sink, mtime=0) if dialect.gzip else nullcontext(sink) as file:
        try:
            header = _lines({name: pa.array([name]) for name in schema.names}, dialect) if dialect.header else ""
            file.write(encoder.encode("#\n" * dialect.skip_before + header + "#\n" * dialect.skip_after))
            for batch in batches:
                columns = {field.name: _spelled(decoded(batch[field.name]), field, dialect) for field in schema}
                file.write(encoder.encode(_lines(columns, dialect)))
        except UnicodeEncodeError as error:
            raise DataError(
                f"The output's charset, {dialect.encoding}, has no '{error.object[error.start]}'. Set it to UTF-8."
            ) from error


def _cast(column: pa.Array, field: pa.Field) -> pa.Array:
    """Without loss, or an error."""
    kind = field.type
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        column = column if pa.types.is_dictionary(kind) else decoded(column)
        if pa.types.is_decimal(column.type) and pa.types.is_floating(kind):
            column = column.cast(pa.string())  # Arrow's own cast can miss the nearest float
        return column.cast(kind)
    except pa.ArrowException as error:
        raise DataError(
            f"Column '{field.name}' has a value that its type in the output, {kind}, cannot hold ({error}). Give it "
            "one type that can, or leave it out."
        ) from error


def _spelled(column: pa.Array, field: pa.Field, dialect: Dialect) -> pa.Array:
    kind = kind_of(column.type)
    if kind in ("date", "timestamp") and pa.types.is_timestamp(field.type):
        texts = as_instants(column, "").cast(pa.string())
        if dialect.dates == "HIVE" or not field.type.tz:
            return texts
        return pc.binary_join_element_wise(pc.replace_substring(texts, " ", "T"), "Z", "")
    if kind in ("list", "map", "struct"):
        values = (dict(value) if kind == "map" and value is not None else value for value in column.to_pylist())
        return pa.array(
            [None if value is None else json.dumps(value, default=str, ensure_ascii=False) for value in values],
            pa.string(),
        )
    is_exact = kind == "text" or pa.types.is_decimal(column.type)
    texts = (column if is_exact else _cast(column, field)).cast(pa.string())
    return blank_where(pc.equal(texts, "nan"), texts) if kind == "float" else texts


def _lines(columns: dict[str, pa.Array], dialect: Dialect) -> str:
    if dialect.is_for_spreadsheets:
        columns = {name: _without_formulas(column) for name, column in columns.items()}
    fields = [_escaped(name, pc.fill_null(column, ""), dialect) for name, column in columns.items()]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, dialect.separator), "\n", "")
    joined = pc.binary_join(pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines), "")
    return str(joined[0].as_py())


def _without_formulas(texts: pa.Array) -> pa.Array:
    """A signed number starts like a formula, and is left as it is."""
    if not (is_formula := pc.match_substring_regex(texts, r"^\s*[-+=@]|^[\t\r]")).true_count:
        return texts
    is_number = pc.match_substring_regex(texts, r"^[-+]((\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?|inf)$")
    return pc.if_else(pc.and_not(is_formula, is_number), pc.binary_join_element_wise("'", texts, ""), texts)


def _escaped(name: str, texts: pa.Array, dialect: Dialect) -> pa.Array:
    quote, escape, breaks = dialect.quote, dialect.escape, f"\r\n{dialect.separator}"
    needs_quotes = pc.match_substring_regex(texts, _any_of(breaks + quote))
    if escape:
        texts = pc.replace_substring_regex(
            texts, f"({_any_of(escape + (quote or breaks))})", escape.replace("\\", "\\\\") + r"\1"
        )
    if not needs_quotes.true_count or (escape and not quote):
        return texts
    if not quote:
        raise DataError(
            f"Column '{name}' has a value with the separator or a line break, which the output's CSV style can neither "
            "quote nor escape. Choose the Excel style."
        )
    inner = texts if escape else pc.replace_substring(texts, quote, 2 * quote)
    return pc.if_else(needs_quotes, pc.binary_join_element_wise(quote, inner, quote, ""), texts)


def _any_of(characters: str) -> str:
    return "[" + "".join(rf"\x{{{ord(character):x}}}" for character in characters) + "]"
