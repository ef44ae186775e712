"""A pandas, Polars or Arrow table as a staged Parquet file, so that it means just what such a file does."""

import hashlib
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import DataError, SettingsError
from ...spec.locations import Source
from ...storage.streams import PartWriter
from ...table.dss_types import with_leaves
from .place import Staging

_GROUP_ROWS = 131_072
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class _Hashing(PartWriter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.hash = hashlib.sha256()

    def write(self, content: Any) -> int:
        self.hash.update(content)
        return super().write(content)


def as_table(frame: object) -> pa.Table:
    kind = f"{type(frame).__module__.partition('.')[0]} {type(frame).__name__}"
    if not (hasattr(frame, "__arrow_c_stream__") or kind == "pandas DataFrame"):
        raise SettingsError(f"A {kind} is no table. Give a path, an s3:// URL, or a pandas, Polars or Arrow table.")
    try:
        table = pa.table(frame)
        table = table.cast(
            pa.schema([f.with_type(with_leaves(f.type, _without_views)) for f in table.schema], table.schema.metadata)
        )
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        cause = ". ".join(map(str, error.args))
        raise DataError(
            f"The {kind} cannot become an Arrow table ({cause}). Give each column one name and type."
        ) from error
    if not len(table):
        raise DataError(f"The {kind} has no rows. Check the filter that made it.")
    return table


def stage(table: pa.Table, staging: Staging, name: str) -> Source:
    """As one file, since pandas keeps a range index in a form that cannot be cut."""
    store, path = staging.store_at(name), "rows.parquet"
    sink = _Hashing(store, path, upload := store.begin_upload(path))
    try:
        pq.write_table(table, sink, row_group_size=_GROUP_ROWS)
        store.complete_upload(path, upload, sink.finish())
    except BaseException as error:
        store.abort_upload(path, upload)
        if isinstance(error, pa.ArrowException):
            raise DataError(f"The table cannot be saved as Parquet ({error}). Drop or convert that column.") from error
        raise
    return Source(location=staging.location(name), origin=f"a table in memory ({name})", digest=sink.hash.hexdigest())


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Not every pyarrow writes the views that Polars gives."""
    if pa.types.is_dictionary(kind) and kind.value_type in _WITHOUT_VIEWS:
        return pa.dictionary(pa.int32(), _WITHOUT_VIEWS[kind.value_type], kind.ordered)
    return kind if isinstance(kind, pa.BaseExtensionType) else _WITHOUT_VIEWS.get(kind, kind)
