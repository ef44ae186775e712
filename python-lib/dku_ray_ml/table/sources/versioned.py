"""One version of a Delta or an Iceberg table: Parquet files, read under that version's columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ...columns.values import kind_of
from ...errors import DataError
from ...spec.locations import Entry
from ..parquet import ParquetFile
from ..schema import Schema
from ..shares import Part, Piece
from ..survey import Sighting, Survey
from ..versions.columns import DEFAULT, ID, NAMES, unpacked
from .folder import FolderSource, batch_rows

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class VersionedSource(FolderSource):
    @cached_property
    def _columns(self) -> pa.Schema:
        assert self.source.version
        return unpacked(self.source.version.columns)

    def parts(self, files: Sequence[Entry]) -> list[Part]:
        return [Part(file, self.source.dimension_values.get(file.path, {})) for file in files]

    def read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        file, stored = self._open(piece.part)
        fields = [self._columns.field(name) for name in names]
        read = [stored[name] for name in names if name in stored] or file.schema.names[:1]
        for batch in file.batches(read, piece.start, piece.stop, batch_rows(len(names))):
            self.on_progress()
            columns = (
                self._converted(batch[stored[field.name]], field, piece.part)
                if field.name in stored
                else _repeated(field, piece.part, len(batch))
                for field in fields
            )
            yield pa.table(dict(zip(names, columns, strict=True)))

    def _is_parquet(self, entry: Entry) -> bool:
        return True

    def _survey(self, part: Part, is_glance: bool) -> Survey:
        self.on_progress()
        (file, stored), url = self._open(part), self.store.url(part.file.path)
        survey = Survey([file.rows], formats={"parquet": url}, has_int96=bool(file.int96_columns), filled=1)
        for field in self._columns:
            kind = kind_of(field.type)
            seen = survey.columns[field.name] = Sighting(1, {kind: url}, {field.type: None})
            if kind == "timestamp":
                seen.zones = {field.type.tz or ""}
            elif pa.types.is_decimal(field.type):
                extremes = file.extremes(stored[field.name]) if field.name in stored else []
                seen.largest = float(max(map(abs, extremes), default=math.inf))
        return survey

    def _open(self, part: Part) -> tuple[ParquetFile, dict[str, str]]:
        """With its own name for each column that it holds."""
        file, stored = ParquetFile(self.store, part.file, is_listed_by_table=True), {}
        for field in self._columns:
            id, names = field.metadata[ID], field.metadata[NAMES].decode().split("\n")
            if id and file.names_by_id:
                own = file.names_by_id.get(id)
            elif not any(one.metadata[NAMES] for one in self._columns):
                raise DataError(
                    f"{self.store.url(part.file.path)} has no field ids, and its table no name mapping. Rewrite it."
                )
            else:
                own = _named(names, file.schema.names)
            # Delta's log, and not the file, has the last word on a partition's value.
            if own is not None and not (field.name in part.values and not id):
                stored[field.name] = own
        return file, stored

    def _converted(self, values: pa.Array, field: pa.Field, part: Part) -> pa.Array:
        """A column's type can have been widened since the file was written."""
        try:
            return _conformed(values, field.type)
        except pa.ArrowException as error:
            raise DataError(
                f"Column '{field.name}' of {self.store.url(part.file.path)} cannot be read as the table has it now "
                f"({error}). Leave it out, or rewrite the table's files."
            ) from error


def _named(wanted: list[str], names: list[str]) -> str | None:
    """Spark ignores a name's case."""
    exact = next((name for name in wanted if name in names), None)
    return exact or next((name for name in names if name.casefold() in map(str.casefold, wanted)), None)


def _repeated(field: pa.Field, part: Part, rows: int) -> pa.Array:
    """A partition's value, or that of a column which is newer than the file."""
    text = part.values.get(field.name, field.metadata.get(DEFAULT))
    return (
        pa.nulls(rows, field.type)
        if text is None
        else pa.repeat(pa.array([text], pa.string()).cast(field.type)[0], rows)
    )


def _conformed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A plain cast would match a struct's fields by name, although one can have been renamed, or dropped and added."""
    if pa.types.is_struct(kind) and pa.types.is_struct(values.type):
        found = [
            next(
                (child for old, child in zip(values.type, values.flatten(), strict=True) if _is_same(old, field)), None
            )
            for field in kind
        ]
        children = [
            pa.nulls(len(values), field.type) if child is None else _conformed(child, field.type)
            for field, child in zip(kind, found, strict=True)
        ]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=values.is_null())
    stored, wanted = list(_inner_fields(values.type)), list(_inner_fields(kind))
    if len(stored) != len(wanted) or not all(
        _is_same(a, b) and a.name == b.name for a, b in zip(stored, wanted, strict=True)
    ):
        raise pa.ArrowInvalid("the fields of the structs inside it have changed")
    return values if values.type == kind else values.cast(kind)


def _is_same(stored: pa.Field, wanted: pa.Field) -> bool:
    old, new = stored.metadata or {}, wanted.metadata or {}
    if _FIELD_ID in old and _FIELD_ID in new:
        return bool(old[_FIELD_ID] == new[_FIELD_ID])
    return bool(
        stored.name.casefold() == new.get(b"delta.columnMapping.physicalName", wanted.name.encode()).decode().casefold()
    )


def _inner_fields(kind: pa.DataType) -> Iterator[pa.Field]:
    if pa.types.is_map(kind):
        yield from (*_inner_fields(kind.key_type), *_inner_fields(kind.item_type))
    elif pa.types.is_struct(kind):
        yield from (one for field in kind for one in (field, *_inner_fields(field.type)))
    elif pa.types.is_nested(kind):
        yield from _inner_fields(kind.value_type)
