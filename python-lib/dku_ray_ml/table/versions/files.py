"""One Parquet file of a Delta or an Iceberg table, read under the table's columns."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...errors import DataError
from ...spec.locations import Entry
from ...storage.store import Store
from ..parquet import ParquetFile
from .columns import ID, NAMES, conformed, default_of, find_field, repeated


class TableFile:
    def __init__(self, store: Store, entry: Entry, partition: Mapping[str, str | None]) -> None:
        """`partition` has the values that the table's log gives for this file."""
        self.url, self.parquet = store.url(entry.path), ParquetFile(store, entry, is_listed_by_table=True)
        self._partition = partition

    def stored_names(self, fields: Sequence[pa.Field]) -> dict[str, str]:
        """The file's own name for each of these columns that it holds."""
        stored, names = list(self.parquet.stored_schema), {}
        for field in fields:
            # In Delta, whose fields have no ids here, the log overrides the file on a partition's value.
            is_from_log = field.name in self._partition and not field.metadata[ID]
            if (index := find_field(field, stored)) is not None and not is_from_log:
                names[field.name] = stored[index].name
        return names

    def check_columns_can_be_matched(self, fields: Sequence[pa.Field]) -> None:
        has_ids = any(b"PARQUET:field_id" in (field.metadata or {}) for field in self.parquet.stored_schema)
        if not has_ids and not any(field.metadata[NAMES] for field in fields):
            raise DataError(f"{self.url} has no field ids, and its table no name mapping. Rewrite it.")

    def batches(self, fields: Sequence[pa.Field], start: int, stop: int, size: int) -> Iterator[pa.Table]:
        """Rows `start` to `stop`, deleted or not."""
        stored = self.stored_names(fields)
        for batch in self.parquet.batches(list(stored.values()) or self.parquet.schema.names[:1], start, stop, size):
            columns = {
                field.name: self._converted(batch[stored[field.name]], field)
                if field.name in stored
                else repeated(self._partition.get(field.name, default_of(field)), field.type, len(batch))
                for field in fields
            }
            yield pa.table(columns)

    def _converted(self, values: pa.Array, field: pa.Field) -> pa.Array:
        """A column's type can have been widened since the file was written."""
        try:
            return conformed(values, field.type)
        except pa.ArrowException as error:
            raise DataError(
                f"Column '{field.name}' of {self.url} cannot be read as the table has it now ({error}). Leave it out, "
                "or rewrite the table's files."
            ) from error


def plain_url(url: str) -> str:
    """As a store spells it."""
    return re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?", "", url))
