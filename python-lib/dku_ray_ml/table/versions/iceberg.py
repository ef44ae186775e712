"""An Iceberg table's files, columns and deletes, from its manifests.

`pyiceberg` refuses to plan a scan with equality deletes, so this follows "Scan Planning" in Iceberg's specification.
"""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyiceberg.avro.file import AvroFile
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DATA_FILE_TYPE,
    MANIFEST_ENTRY_SCHEMAS,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    read_manifest_list,
)
from pyiceberg.schema import Schema, prune_columns
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from ...errors import DataError, NotFoundError
from ...spec.locations import DeleteFile, Source, TableVersion
from ...storage.store import Store
from ..sources.listing import listed_entries
from .columns import column, packed, plain_type, values_as_text
from .iceberg_metadata import StoreIO, current_metadata, read_metadata

_FILE_PATH_ID = 2147483546  # of the column in which a position delete file names data files
_FIELD_PLACES = {field.name: place for place, field in enumerate(DATA_FILE_TYPE[3].fields)}


@dataclass(frozen=True)
class _Listed:
    """A data file or a delete file, as a manifest has it."""

    file: DataFile
    spec_id: int
    sequence: int  # rises with each commit

    @property
    def partition(self) -> tuple[int, str]:
        return self.spec_id, repr(self.file.partition)

    def field(self, name: str) -> Any:
        """One of version 3's fields, for which pyiceberg has no property."""
        return self.file[_FIELD_PLACES[name]]


def pinned(store: Store, source: Source, wanted: str, path: str) -> Source:
    """`path` is that of the metadata file; empty for the current one."""
    try:
        return _described(store, source, read_metadata(store, path or current_metadata(store, bool(wanted))), wanted)
    except NotFoundError as error:
        raise DataError(
            f"{error} That version of the Iceberg table has expired, was vacuumed or was never committed. Choose "
            "another."
        ) from error
    except (ValueError, NotImplementedError, OSError, EOFError, KeyError, ValidationError, ResolveError) as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"The Iceberg table {store.url()} cannot be read ({cause}). Copy it to Parquet.") from error


def _described(store: Store, source: Source, metadata: TableMetadata, wanted: str) -> Source:
    url, io = store.url(), StoreIO(store, metadata.location)
    if not (snapshot := metadata.snapshot_by_id(int(wanted)) if wanted else metadata.current_snapshot()):
        lack = f"no snapshot {wanted}: it may have expired or been vacuumed" if wanted else "no rows yet"
        raise DataError(f"The Iceberg table {url} has {lack}. Choose another table or version.")
    schemas = {one.schema_id: one for one in metadata.schemas}
    schema = schemas[snapshot.schema_id] if wanted and snapshot.schema_id in schemas else metadata.schema()
    with ThreadPoolExecutor(8) as threads:
        by_manifest = threads.map(partial(_listed_in, io), read_manifest_list(io.new_input(snapshot.manifest_list)))
        listed = [one for some in by_manifest for one in some]
    if other := {one.file.file_format.name for one in listed} - {"PARQUET", "PUFFIN"}:
        raise DataError(
            f"The Iceberg table {url} has {other.pop()} files, and only Parquet ones can be read. Rewrite them."
        )
    data = [one for one in listed if one.file.content == DataFileContent.DATA]
    by_path = {io.path(one.file.file_path): one for one in data}
    if len(by_path) < len(data):
        raise DataError(f"The Iceberg table {url} lists one file twice. Rewrite its data files.")
    version = TableVersion(format="Iceberg", id=str(snapshot.snapshot_id), columns=_columns(schema, metadata))
    deletes = [one for one in listed if one.file.content != DataFileContent.DATA]
    applying = dict(_deletes_by_path(by_path, deletes, metadata))
    entries = listed_entries(
        store, {io.path(one.file.file_path) for some in applying.values() for one in some}, version
    )
    compared = {ids: _compared_columns(ids, metadata) for ids in set(map(_equality_ids, deletes)) if ids}

    def delete_file(delete: _Listed, data_file: _Listed) -> DeleteFile:
        entry = entries[io.path(delete.file.file_path)]
        if ids := _equality_ids(delete):
            return DeleteFile("equality", entry, columns=compared[ids])
        if delete.file.file_format == FileFormat.PUFFIN:
            start = delete.field("content_offset")
            return DeleteFile("vector", entry, (start, start + delete.field("content_size_in_bytes")))
        return DeleteFile("positions", entry, data_file=data_file.file.file_path)

    numbers: dict[DeleteFile, int] = {}
    indexes = {
        path: [numbers.setdefault(delete_file(one, by_path[path]), len(numbers)) for one in some]
        for path, some in applying.items()
    }
    return Source(
        location=source.location,
        paths=list(by_path),
        dimension_values={path: _partition_values(one, metadata, schema) for path, one in by_path.items()},
        version=version,
        delete_files=list(numbers),
        deletes=indexes,
    )


def _listed_in(io: StoreIO, manifest: ManifestFile) -> list[_Listed]:
    """pyiceberg's own reader stops at version 2, which lacks where a deletion vector lies."""
    with AvroFile[ManifestEntry](
        io.new_input(manifest.manifest_path),
        MANIFEST_ENTRY_SCHEMAS[3],
        read_types={-1: ManifestEntry, 2: DataFile},
        read_enums={0: ManifestEntryStatus, 101: FileFormat, 134: DataFileContent},
    ) as entries:
        return [
            _Listed(
                entry.data_file,
                manifest.partition_spec_id,
                manifest.sequence_number if entry.sequence_number is None else entry.sequence_number,
            )
            for entry in entries
            if entry.status != ManifestEntryStatus.DELETED
        ]


def _deletes_by_path(
    data: dict[str, _Listed], deletes: list[_Listed], metadata: TableMetadata
) -> Iterator[tuple[str, list[_Listed]]]:
    """The delete files that apply to each data file."""
    unpartitioned = {id for id, spec in metadata.specs().items() if spec.is_unpartitioned()}
    by_scope: defaultdict[object, list[_Listed]] = defaultdict(list)  # a data file's URL, a partition, or None for all
    for delete in deletes:
        is_global = _equality_ids(delete) and delete.spec_id in unpartitioned
        by_scope[None if is_global else delete.field("referenced_data_file") or delete.partition].append(delete)
    for path, one in data.items():
        scopes = (one.file.file_path, one.partition, None)
        if found := [delete for scope in scopes for delete in by_scope[scope] if _applies(delete, one)]:
            yield path, found


def _applies(delete: _Listed, data: _Listed) -> bool:
    if _equality_ids(delete):
        return data.sequence < delete.sequence  # so an update can delete a key and add it again in one commit
    url = data.file.file_path.encode()
    low, high = ((ends or {}).get(_FILE_PATH_ID, url) for ends in (delete.file.lower_bounds, delete.file.upper_bounds))
    return data.sequence <= delete.sequence and low <= url <= high


def _equality_ids(delete: _Listed) -> tuple[int, ...]:
    is_equality = delete.file.content == DataFileContent.EQUALITY_DELETES
    return tuple(delete.file.equality_ids or ()) if is_equality else ()


def _compared_columns(ids: tuple[int, ...], metadata: TableMetadata) -> str:
    """A column that has since been dropped still deletes rows, so it is looked for in the earlier schemas too."""
    for schema in sorted(metadata.schemas, key=lambda one: one.schema_id, reverse=True):
        if set(ids) <= schema.field_ids:
            return _columns(prune_columns(schema, set(ids), select_full_types=False), metadata)
    raise ValueError("it deletes rows by a column that none of its schemas has")


def _columns(schema: Schema, metadata: TableMetadata) -> str:
    names = dict(_mapped_names(list(metadata.name_mapping() or [])))

    def described(field: NestedField) -> pa.Field:
        default = _as_text(field.initial_default, field.field_type)
        return column(field.name, arrow_type(field.field_type), field.field_id, names.get(field.field_id, []), default)

    def arrow_type(kind: IcebergType) -> pa.DataType:
        if isinstance(kind, StructType):
            return pa.struct(list(map(described, kind.fields)))
        if isinstance(kind, MapType):
            return pa.map_(arrow_type(kind.key_type), arrow_type(kind.value_type))
        return pa.list_(arrow_type(kind.element_type)) if isinstance(kind, ListType) else _primitive_type(kind)

    return packed(map(described, schema.fields))


def _mapped_names(fields: list[MappedField]) -> Iterator[tuple[int | None, list[str]]]:
    """By id, the names under which a file that has no ids holds each field."""
    for field in fields:
        yield field.field_id, field.names
        yield from _mapped_names(field.fields)


def _partition_values(data: _Listed, metadata: TableMetadata, schema: Schema) -> dict[str, str | None]:
    """A file that was added as it was may not hold them."""
    columns, values = {field.field_id: field for field in schema.fields}, {}
    for index, field in enumerate(metadata.specs()[data.spec_id].fields):
        if isinstance(field.transform, IdentityTransform) and (source := columns.get(field.source_id)):
            values[source.name] = _as_text(data.file.partition[index], source.field_type)
    return values


def _as_text(value: object, kind: IcebergType) -> str | None:
    if value is None or not kind.is_primitive:
        return None if value is None else ""
    arrow = _primitive_type(kind)
    stored = getattr(value, "bytes", value)  # of a UUID
    return values_as_text(pa.array([stored], getattr(arrow, "storage_type", arrow)))[0]


def _primitive_type(kind: IcebergType) -> pa.DataType:
    return plain_type(schema_to_pyarrow(kind))
