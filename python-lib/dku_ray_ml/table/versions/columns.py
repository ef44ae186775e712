"""A version's columns, as they travel in a job's spec, and a file's values under them."""

import base64
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

# In a field's metadata. A file that numbers its columns knows one by its id, and any other by one of its names.
ID, NAMES, DEFAULT = b"id", b"names", b"default"
PROBLEM = b"problem"  # why the column cannot be read
_PARQUET_ID = b"PARQUET:field_id"
_NARROW = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def column(name: str, kind: pa.DataType, id: object, names: Iterable[str], default: str | None = None) -> pa.Field:
    """A column, or a field of a struct. `default` is its value in a file that lacks it, from `values_as_text`."""
    known = {ID: str(id or ""), NAMES: "\n".join(names)} | ({} if default is None else {DEFAULT: default})
    return pa.field(name, kind, metadata=known)


def with_fields(kind: pa.DataType, change: Callable[[pa.Field], pa.Field]) -> pa.DataType:
    """The type with `change` applied to each field of the outermost structs within it."""
    if types.is_struct(kind):
        return pa.struct([change(field) for field in kind])
    if types.is_map(kind):
        return pa.map_(with_fields(kind.key_type, change), with_fields(kind.item_type, change))
    if types.is_nested(kind):
        return pa.list_(with_fields(kind.value_type, change))
    return _NARROW.get(kind, kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Without the fields' metadata."""
    return with_fields(kind, lambda field: pa.field(field.name, plain_type(field.type)))


def packed(columns: Iterable[pa.Field]) -> str:
    return base64.b64encode(pa.schema(columns).serialize()).decode()


def unpacked(columns: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(columns)))


def values_as_text(values: pa.Array) -> list[str | None]:
    """Partition values or defaults, without loss. Bytes are in hex, and times count from midnight or from 1970."""
    if _is_bytes(values.type):
        return [None if value is None else value.hex() for value in values.to_pylist()]
    return list(values.cast(_counted_as(values.type)).cast(pa.string()).to_pylist())


def repeated(text: str | None, kind: pa.DataType, rows: int) -> pa.Array:
    """A column in which every row has the value that `values_as_text` wrote.

    Any text stands for an empty list or map, or for a struct whose fields have their own defaults.
    """
    if text is None:
        return pa.nulls(rows, plain_type(kind))
    if types.is_struct(kind):
        children = [repeated(default_of(field), field.type, rows) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(plain_type(kind)))
    if types.is_nested(kind):
        value = pa.array([[]], plain_type(kind))
    elif _is_bytes(kind):
        value = pa.array([bytes.fromhex(text)], getattr(kind, "storage_type", kind))
    else:
        value = pa.array([text]).cast(_counted_as(kind))
    return value.take(pa.repeat(0, rows)).cast(plain_type(kind))


def default_of(field: pa.Field) -> str | None:
    return field.metadata[DEFAULT].decode() if DEFAULT in field.metadata else None


def find_field(wanted: pa.Field, stored: Sequence[pa.Field]) -> int | None:
    """Which of a file's columns, or of a struct's fields, is the table's `wanted` one."""
    ids = [(field.metadata or {}).get(_PARQUET_ID) for field in stored]
    if wanted.metadata[ID] and any(ids):
        return ids.index(wanted.metadata[ID]) if wanted.metadata[ID] in ids else None
    known = wanted.metadata[NAMES].decode().split("\n")
    exact = [index for index, field in enumerate(stored) if field.name in known]
    # Spark ignores a name's case.
    alike = [index for index, field in enumerate(stored) if field.name.casefold() in map(str.casefold, known)]
    return next(iter(exact + alike), None)


def conformed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A file's values in the table's present type.

    A plain cast would match a struct's fields by name, although one can have been renamed, or dropped and added.
    """
    plain, is_missing = plain_type(kind), values.is_null()
    if values.null_count == len(values):
        return pa.nulls(len(values), plain)
    if types.is_struct(kind) and types.is_struct(values.type):
        stored, children = values.flatten(), []
        for field in kind:
            index = find_field(field, list(values.type))
            is_new = index is None
            children.append(
                repeated(default_of(field), field.type, len(values)) if is_new else conformed(stored[index], field.type)
            )
        return pa.StructArray.from_arrays(children, fields=list(plain), mask=is_missing)
    if not (types.is_nested(kind) and hasattr(values, "offsets")):
        return values if values.type == plain else values.cast(plain)
    first, last = values.offsets[0].as_py(), values.offsets[-1].as_py()
    items, offsets = values.values[first:last], pc.subtract(values.offsets, first).cast(pa.int32())
    offsets = pc.if_else(pa.concat_arrays([is_missing, pa.array([False])]), None, offsets)  # marks the missing ones
    if types.is_map(kind):
        keys, mapped = items.flatten()
        return pa.MapArray.from_arrays(offsets, conformed(keys, kind.key_type), conformed(mapped, kind.item_type))
    return pa.ListArray.from_arrays(offsets, conformed(items, kind.value_type))


def _is_bytes(kind: pa.DataType) -> bool:
    stored = getattr(kind, "storage_type", kind)
    return bool(types.is_binary(stored) or types.is_large_binary(stored) or types.is_fixed_size_binary(stored))


def _counted_as(kind: pa.DataType) -> pa.DataType:
    return pa.int64() if types.is_time(kind) or types.is_timestamp(kind) else kind
