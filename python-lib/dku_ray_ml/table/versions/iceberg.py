"""An Iceberg table, through `pyiceberg`, which reads its files through our own client."""

import io
import re
from typing import Any, NoReturn

import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ValidationError
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, StaticTable
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform

from ...columns.values import USABLE, kind_of
from ...errors import DataError, NotFoundError
from ...spec.locations import Source, TableVersion
from ...storage.store import Store
from .columns import column, packed

_METADATA = re.compile(r"metadata/(v?)(\d+)[^/]*\.metadata\.json(\.gz)?")
_HINT = "metadata/version-hint.text"
_STRAYS = 10  # that are looked into, from each end


class _File(InputFile):
    def __init__(self, store: Store, path: str) -> None:
        super().__init__(path)
        self._content = store.read(path)

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._content)


class _Files(FileIO):
    """A table names its files by full URL, under the `home` that it was written at."""

    def __init__(self, store: Store, home: str) -> None:
        super().__init__()
        self._store, self._home = store, f"{_plain(home).rstrip('/')}/"

    def path(self, url: str) -> str:
        if not _plain(url).startswith(self._home):
            raise DataError(
                f"The Iceberg table {self._store.url()} has {url}, which lies outside its folder. Rewrite its data "
                "files, or copy the table to Parquet."
            )
        return _plain(url).removeprefix(self._home)

    def new_input(self, location: str) -> InputFile:
        return _File(self._store, self.path(location))

    def new_output(self, location: str) -> NoReturn:
        raise NotImplementedError

    def delete(self, location: object) -> NoReturn:
        raise NotImplementedError


def pinned(store: Store, source: Source, wanted: str, path: str) -> Source:
    """`path` is that of the metadata file; empty for the current one."""
    url = store.url()
    try:
        metadata = _read(store, path := path or _current(store))
        files = _Files(store, metadata.location)
        table = StaticTable(("table",), metadata, path, files, NoopCatalog("none"))
        if not (snapshot := table.snapshot_by_id(int(wanted)) if wanted else table.current_snapshot()):
            lack = f"no snapshot {wanted}: it may have expired or been vacuumed" if wanted else "no rows yet"
            raise DataError(f"The Iceberg table {url} has {lack}. Choose another table or version.")
        scan = table.scan(snapshot_id=int(wanted) if wanted else None)
        schema, tasks = scan.projection(), list(scan.plan_files())
    except NotFoundError as error:
        raise DataError(
            f"{error} That version of the Iceberg table has expired or was vacuumed. Choose a later one."
        ) from error
    except (ValueError, NotImplementedError, OSError, EOFError, KeyError, ValidationError) as error:
        if "equality deletes" in str(error):
            raise _has_delete_files(url) from error
        cause = str(error).splitlines()[0]
        raise DataError(f"The Iceberg table {url} cannot be read ({cause}). Copy it to Parquet.") from error
    if any(task.delete_files for task in tasks):
        raise _has_delete_files(url)
    if other := {task.file.file_format.name for task in tasks if task.file.file_format != FileFormat.PARQUET}:
        raise DataError(
            f"The Iceberg table {url} has {other.pop()} files, and only Parquet ones can be read. Rewrite them."
        )
    names = {one.field_id: one.names for one in metadata.name_mapping() or []}
    types = {field.field_id: schema_to_pyarrow(field.field_type) for field in schema.fields}
    columns = [
        column(
            one.name,
            types[one.field_id],
            one.field_id,
            names.get(one.field_id, []),
            _text(one.initial_default, types[one.field_id]),
        )
        for one in schema.fields
    ]
    by_id = {field.field_id: (field.name, types[field.field_id]) for field in schema.fields}
    values = {files.path(task.file.file_path): _partition_values(task, metadata, by_id) for task in tasks}
    if len(values) < len(tasks):
        raise DataError(f"The Iceberg table {url} lists one file twice. Rewrite its data files.")
    version = TableVersion(format="Iceberg", id=str(snapshot.snapshot_id), columns=packed(columns))
    return Source(location=source.location, paths=list(values), dimension_values=values, version=version)


def _current(store: Store) -> str:
    """Only a catalog knows for certain. Without one, the files must leave no doubt."""
    paths = store.paths("metadata")
    found = {path: match for path in paths if (match := _METADATA.fullmatch(path))}
    ordered = sorted(found, key=lambda path: int(found[path][2]))
    if ordered and all(match[1] for match in found.values()):  # such a version counts from the moment it has its name
        return ordered[-1]
    if _HINT in paths:
        name = store.read(_HINT).decode().strip().removesuffix(".metadata.json")
        if (hinted := f"metadata/{name}.metadata.json") in paths:
            return hinted
    if ordered and [int(found[path][2]) for path in ordered].count(int(found[ordered[-1]][2])) == 1:
        newest = _read(store, ordered[-1])
        earlier = {f"metadata/{entry.metadata_file.rpartition('/')[2]}" for entry in newest.metadata_log}
        strays = [path for path in ordered[:-1] if path not in earlier]
        others = (_read(store, path) for path in {*strays[:_STRAYS], *strays[-_STRAYS:]})
        if all(one.table_uuid == newest.table_uuid and one.last_updated_ms <= newest.last_updated_ms for one in others):
            return ordered[-1]
    raise DataError(
        f"The current version of the Iceberg table {store.url()} cannot be told from its folder. Give the path of its "
        "metadata file (…/metadata/NAME.metadata.json), which its catalog names."
    )


def _read(store: Store, path: str) -> TableMetadata:
    return FromInputFile.table_metadata(_File(store, path))


def _partition_values(
    task: FileScanTask, metadata: TableMetadata, columns: dict[int, tuple[str, pa.DataType]]
) -> dict[str, str | None]:
    """A file that was added as it was may not hold them."""
    fields = enumerate(metadata.specs()[task.file.spec_id].fields)
    plain = {
        n: columns[one.source_id]
        for n, one in fields
        if isinstance(one.transform, IdentityTransform) and one.source_id in columns
    }
    return {name: _text(task.file.partition[n], kind) for n, (name, kind) in plain.items()}


def _text(value: object, kind: pa.DataType) -> str | None:
    is_spelled = value is not None and kind_of(kind) in USABLE and not isinstance(kind, pa.BaseExtensionType)
    return str(pa.array([value], kind).cast(pa.string())[0].as_py()) if is_spelled else None


def _has_delete_files(url: str) -> DataError:
    return DataError(
        f"The Iceberg table {url} has delete files or deletion vectors, which cannot be read.",
        "Apply them first, with rewrite_data_files, or copy the table to Parquet.",
    )


def _plain(url: str) -> str:
    return re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?", "", url))
