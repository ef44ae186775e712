"""A version's columns, as they travel in a job's spec."""

import base64
from collections.abc import Iterable

import pyarrow as pa

from ..dss_types import with_leaves

# In a field's metadata. A file that numbers its columns knows one by its id, and any other by one of its names.
ID, NAMES, DEFAULT = b"id", b"names", b"default"
_NARROW = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


def column(name: str, kind: pa.DataType, id: object, names: Iterable[str], default: str | None = None) -> pa.Field:
    """`default` is its value in a file that lacks it."""
    known = {ID: str(id or ""), NAMES: "\n".join(names)} | ({} if default is None else {DEFAULT: default})
    return pa.field(name, with_leaves(kind, lambda leaf: _NARROW.get(leaf, leaf)), metadata=known)


def packed(columns: Iterable[pa.Field]) -> str:
    return base64.b64encode(pa.schema(columns).serialize()).decode()


def unpacked(columns: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(columns)))
