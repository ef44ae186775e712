"""Writing batches as one Parquet or CSV file, in bounded memory."""

import gzip
import io
import json
from collections.abc import Iterable
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..spec.locations import Dialect
from .arrays import blank_where
from .values import as_instants, decoded, kind_of

_ROW_GROUP_BYTES = 16 << 20


def write_parquet(sink: io.RawIOBase, schema: pa.Schema, batches: Iterable[pa.Table], uses_int96: bool) -> None:
    with pq.ParquetWriter(sink, schema, compression="snappy", use_deprecated_int96_timestamps=uses_int96) as writer:
        pending: list[pa.Table] = []
        for batch in batches:
            pending.append(batch)
            if sum(part.nbytes for part in pending) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending))
                pending = []
        if pending:
            writer.write_table(pa.concat_tables(pending))


def write_csv(sink: io.RawIOBase, names: list[str], batches: Iterable[pa.Table], dialect: Dialect) -> None:
    """In DSS's Excel style, with its spelling of dates and of nested values."""
    with gzip.GzipFile("", "wb", 3, sink, mtime=0) if dialect.gzip else nullcontext(sink) as file:
        if dialect.header:
            file.write(_lines([pa.array([name]) for name in names], dialect.separator))
        for batch in batches:
            file.write(_lines([_spelled(decoded(column)) for column in batch.columns], dialect.separator))


def _spelled(column: pa.Array) -> pa.Array:
    kind = kind_of(column.type)
    if kind == "timestamp":
        return pc.binary_join_element_wise(
            pc.replace_substring(as_instants(column, "").cast(pa.string()), " ", "T"), "Z", ""
        )
    if kind in ("list", "map", "struct"):
        values = (dict(value) if kind == "map" and value is not None else value for value in column.to_pylist())
        return pa.array(
            [None if value is None else json.dumps(value, default=str, ensure_ascii=False) for value in values],
            pa.string(),
        )
    texts = column.cast(pa.string())
    return blank_where(pc.equal(texts, "nan"), texts) if kind == "float" else texts


def _lines(columns: list[pa.Array], separator: str) -> bytes:
    fields = []
    for column in columns:
        texts = pc.fill_null(column, "")
        needs_quotes = pc.match_substring_regex(texts, rf'["\r\n\x{ord(separator):02x}]')
        if needs_quotes.true_count:
            texts = pc.if_else(
                needs_quotes, pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', ""), texts
            )
        fields.append(texts)
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*fields, separator), "\n", "")
    joined = pc.binary_join(pa.ListArray.from_arrays(np.array([0, len(lines)], np.int32), lines), "")
    return bytes(joined[0].as_buffer())
