"""Reading one Parquet file, a row group at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DataError
from ..spec.locations import Entry
from ..storage.store import Store
from ..storage.streams import MIB, Reader
from .listing import refuse_table_format

_SMALL_FILE = MIB // 4
_PREFETCH_LIMIT = 256 * MIB  # a larger row group is streamed, column by column


class ParquetFile:
    def __init__(self, store: Store, entry: Entry) -> None:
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
            self.schema: pa.Schema = self._file.schema_arrow
        metadata = self._file.metadata
        if b"iceberg.schema" in (metadata.metadata or {}):
            refuse_table_format(self._url, "an Iceberg")
        self._groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._leaves = [self._file.schema.column(index) for index in range(metadata.num_columns)]
        self.rows: int = sum(group.num_rows for group in self._groups)
        self.has_int96 = any(leaf.physical_type == "INT96" for leaf in self._leaves)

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
        prefixes = tuple(f"{name}." for name in names)
        leaves = [index for index, leaf in enumerate(self._leaves) if f"{leaf.path}.".startswith(prefixes)]
        end = 0
        for index, group in enumerate(self._groups):
            at, end = end, end + group.num_rows
            if end <= start or at >= stop or at == end:
                continue
            with self._explained():
                self._prefetch(group, leaves)
                for batch in self._file.iter_batches(size, [index], list(names), use_threads=False):
                    if at + len(batch) > start:
                        yield batch[max(start - at, 0) : stop - at]
                    at += len(batch)
                    if at >= stop:
                        return
                if at != end:
                    raise OSError(f"row group {index} has fewer rows than its footer says")

    def _prefetch(self, group: pq.RowGroupMetaData, leaves: list[int]) -> None:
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
            ) from None
