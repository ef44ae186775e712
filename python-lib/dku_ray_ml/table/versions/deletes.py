"""Finding which rows of a data file are deleted. Keeps one boolean for each row, and reads delete files in chunks."""

import base64
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, coalesced, flat, to_numpy
from ...columns.extensions import stored
from ...errors import DataError
from ...spec.locations import DeleteFile, Entry
from ...storage.store import Store
from ..parquet import ParquetFile
from ..shares import Part
from .columns import unpacked
from .deletion_vectors import deleted_rows, unframed
from .files import TableFile

_CHUNK_ROWS = 1 << 19
_SMALL_FILE_BYTES, _CACHED_FILES = 64 << 10, 1024  # one equality delete file can apply to every data file


class Deletes:
    def __init__(self, store: Store, on_progress: Callable[[], None]) -> None:
        self._store, self._on_progress = store, on_progress
        self._cached_keys = lru_cache(_CACHED_FILES)(lambda entry, columns: list(self._keys(entry, columns)))

    def live_rows(self, file: TableFile, part: Part) -> Vector:
        """A mask of the file's rows that are not deleted."""
        is_live = np.ones(file.parquet.rows, bool)
        by_value = sorted((one for one in part.deletes if one.kind == "equality"), key=lambda one: one.columns)
        for delete in (one for one in part.deletes if one.kind != "equality"):
            try:
                for rows in self._positions(delete):
                    is_live[rows] = False
                    self._on_progress()
            except (ValueError, IndexError) as error:
                raise DataError(
                    f"The list of the deleted rows of {file.url} is damaged ({error}). Choose another version of the "
                    "table, or rewrite it."
                ) from error
        for columns, deletes in groupby(by_value, lambda one: one.columns):
            # Small delete files are joined, since each chunk costs a pass over the data.
            for deleted in coalesced(self._deleted_keys(list(deletes)), pa.concat_tables, _CHUNK_ROWS):
                at = 0
                for batch in file.batches(list(unpacked(columns)), 0, len(is_live), _CHUNK_ROWS):
                    is_live[at : at + len(batch)] &= ~_is_among(batch, deleted)
                    at += len(batch)
                    self._on_progress()
        return is_live

    def _positions(self, delete: DeleteFile) -> Iterator[Vector]:
        if not delete.file:
            yield from deleted_rows(base64.b64decode(delete.inline))
        elif delete.kind == "vector":
            yield from deleted_rows(unframed(self._store.read_range(delete.file, *delete.span)))
        else:
            file = ParquetFile(self._store, delete.file, is_listed_by_table=True)
            for batch in file.batches(["file_path", "pos"], 0, file.rows, _CHUNK_ROWS):
                yield to_numpy(batch["pos"].filter(pc.equal(batch["file_path"], delete.data_file)))

    def _deleted_keys(self, deletes: list[DeleteFile]) -> Iterator[pa.Table]:
        """The rows of equality delete files."""
        for delete in deletes:
            assert delete.file
            read = self._cached_keys if delete.file.size <= _SMALL_FILE_BYTES else self._keys
            yield from read(delete.file, delete.columns)

    def _keys(self, entry: Entry, columns: str) -> Iterator[pa.Table]:
        self._on_progress()
        file, fields = TableFile(self._store, entry, {}), list(unpacked(columns))
        if len(file.stored_names(fields)) < len(fields):
            raise DataError(f"The delete file {file.url} lacks a column that it deletes by. Rewrite the table.")
        return file.batches(fields, 0, file.parquet.rows, _CHUNK_ROWS)


def _is_among(rows: pa.Table, deleted: pa.Table) -> Vector:
    """Which rows equal a deleted one in every column. Unlike in a join, a null equals a null."""
    both = pa.concat_tables([rows, deleted])
    while any(pa.types.is_struct(field.type) for field in both.schema):
        both = both.flatten()
    numbers = np.zeros(len(both), np.int64)  # the same for rows that are equal in the columns so far
    for values in both.columns:
        codes = to_numpy(pc.dictionary_encode(stored(flat(values)), "encode").indices)
        numbers = to_numpy(pc.dictionary_encode(pa.array(numbers * len(both) + codes)).indices).astype(np.int64)
    return np.isin(numbers[: len(rows)], numbers[len(rows) :])
