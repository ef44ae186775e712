"""Reading one Parquet file, a row group at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..columns.arrays import flat
from ..columns.extensions import full_type
from ..errors import DataError
from ..spec.locations import Entry
from ..storage.store import Store
from ..storage.streams import MIB, Reader
from .sources.listing import refuse_table_format

_SMALL_FILE = MIB // 4
_PREFETCH_LIMIT = 256 * MIB  # a larger row group is streamed, column by column
_BAND_COLUMNS, _BANDED_ROWS, _BANDED_FROM_BYTES = 16, 300_000, 48 * MIB


class ParquetFile:
    def __init__(self, store: Store, entry: Entry, is_listed_by_table: bool = False) -> None:
        self._url, self._size = store.url(entry.path), entry.size
        self._reader = Reader(store, entry)
        self._reader.prefetch([(entry.size - _SMALL_FILE, entry.size)])
        with self._explained():
            self._file = pq.ParquetFile(
                self._reader,
                buffer_size=MIB,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds silently wrap distant dates
                page_checksum_verification=True,
            )
            stored = self._file.schema_arrow
        self.schema: pa.Schema = pa.schema([(field.name, full_type(field)) for field in stored])
        self.stored_schema: pa.Schema = stored  # with the fields' ids
        metadata = self._file.metadata
        if b"iceberg.schema" in (metadata.metadata or {}) and not is_listed_by_table:
            refuse_table_format(self._url, "an Iceberg")
        self._groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._leaves = [self._file.schema.column(index) for index in range(metadata.num_columns)]
        self.rows: int = sum(group.num_rows for group in self._groups)
        self.int96_columns = {leaf.path for leaf in self._leaves if leaf.physical_type == "INT96"}
        self.ranges = _range_indexes(stored, self.rows)

    def extremes(self, name: str) -> list[Any]:
        """Each row group's least and greatest value of a plain column; empty unless the statistics have them all."""
        index = [leaf.path for leaf in self._leaves].index(name)
        found = [(group.num_rows, group.column(index).statistics) for group in self._groups]
        filled = [seen for rows, seen in found if rows and not (seen and seen.null_count == rows)]
        is_known = all(seen and seen.has_min_max for seen in filled)
        return [value for seen in filled for value in (seen.min, seen.max)] if is_known else []

    def empty_columns(self) -> set[str]:
        """Columns whose statistics show only nulls. Writers give these any type they like."""

        def is_empty(group: pq.RowGroupMetaData, index: int) -> bool:
            statistics = group.column(index).statistics
            return bool(statistics and statistics.has_null_count and statistics.null_count == group.num_rows)

        return {
            leaf.path
            for index, leaf in enumerate(self._leaves)
            if all(is_empty(group, index) for group in self._groups)
        }

    def batches(self, names: Collection[str], start: int, stop: int, size: int) -> Iterator[pa.RecordBatch]:
        """Rows `start` to `stop` of the named columns."""
        end = 0
        for index, group in enumerate(self._groups):
            at, end = end, end + group.num_rows
            if end <= start or at >= stop or at == end:
                continue
            with self._explained():
                for batch in self._group_batches(index, list(names), size):
                    if at + len(batch) > start:
                        yield batch[max(start - at, 0) : stop - at]
                    at += len(batch)
                    if at >= stop:
                        return
                if at != end:
                    raise OSError(f"row group {index} has fewer rows than its footer says")

    def _group_batches(self, index: int, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        whole: dict[str, pa.Array] = {}
        for band in self._bands(self._groups[index], names[1:]):
            self._prefetch(self._groups[index], band)
            read = self._file.read_row_group(index, band, use_threads=False)
            whole |= {name: flat(read[name]) for name in band}
        streamed, at = [name for name in names if name not in whole], 0
        self._prefetch(self._groups[index], streamed)
        for batch in self._file.iter_batches(size, [index], streamed, use_threads=False):
            parts = [column[at : at + len(batch)] for column in whole.values()]
            yield pa.record_batch([*batch.columns, *parts], [*batch.schema.names, *whole]) if whole else batch
            at += len(batch)

    def _bands(self, group: pq.RowGroupMetaData, names: list[str]) -> list[list[str]]:
        """Numeric columns to read whole, a few at a time: streaming one holds megabytes, more than a short one is."""
        if group.num_rows > _BANDED_ROWS or group.total_byte_size < _BANDED_FROM_BYTES:
            return []
        wanted = {field.name for field in self.schema if pa.types.is_primitive(field.type)}.intersection(names)
        ordered = [name for name in self.schema.names if name in wanted]
        return [ordered[at : at + _BAND_COLUMNS] for at in range(0, len(ordered), _BAND_COLUMNS)]

    def _prefetch(self, group: pq.RowGroupMetaData, names: Collection[str]) -> None:
        prefixes = tuple(f"{name}." for name in names)
        leaves = [index for index, leaf in enumerate(self._leaves) if f"{leaf.path}.".startswith(prefixes)]
        chunks = [group.column(index) for index in leaves]
        starts = [min(c.data_page_offset, c.dictionary_page_offset or c.data_page_offset) for c in chunks]
        sizes = [chunk.total_compressed_size for chunk in chunks]
        if self._size > _SMALL_FILE and sum(sizes) <= _PREFETCH_LIMIT:
            self._reader.prefetch((start, start + size) for start, size in zip(starts, sizes, strict=True))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0].rstrip(".")
            raise DataError(
                f"{self._url} is corrupt or not Parquet ({cause}). Write it again, or move it out of the dataset."
            ) from error


def _range_indexes(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas saves an index of evenly spaced integers as its ends alone. They do not fit a file that was cut."""
    try:
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", [])
            if isinstance(index, dict) and index["name"] is not None
        }
    except (ValueError, KeyError, TypeError):  # the rows are whole without it
        return {}
    return {name: values for name, values in ranges.items() if len(values) == rows and name not in schema.names}
