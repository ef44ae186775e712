"""The Arrow types that DSS can read, and its names for them."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyarrow import types

from ..columns.values import kind_of

ARROW_TYPES = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "string": pa.string(),
}
DATE_TYPES = {"date": pa.timestamp("ms", "UTC"), "datetimenotz": pa.timestamp("ms"), "dateonly": pa.date32()}
DssColumn = dict[str, Any]  # an entry of a dataset's schema
LATER_TYPES = ("dateonly", "datetimenotz")  # from DSS 13.4
_NAMES = {kind: name for name, kind in ARROW_TYPES.items()}
_SIGNED = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.float16(): pa.float32()}
_BY_KIND = {"integer": "bigint", "float": "double", "time": "bigint", "timestamp": "date", "date": "dateonly"}


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` applied to each plain type within it."""
    if types.is_map(kind):
        key, item = with_leaves(kind.key_type, change), with_leaves(kind.item_type, change)
        return kind if (key, item) == (kind.key_type, kind.item_type) else pa.map_(key, item)
    if types.is_struct(kind):
        return pa.struct([field.with_type(with_leaves(field.type, change)) for field in kind])
    if types.is_nested(kind):
        item = with_leaves(kind.value_type, change)
        return kind if item == kind.value_type else pa.list_(kind.value_field.with_type(item))
    return change(kind)


def storable(kind: pa.DataType, largest: float, has_dateonly: bool) -> pa.DataType:
    """A type of DSS's that holds the same values. `largest` is the size of the largest decimal or uint64."""
    if types.is_dictionary(kind):
        return storable(kind.value_type, largest, has_dateonly)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.string() if kind_of(kind) == "text" else storable(kind.storage_type, largest, has_dateonly)
    if types.is_nested(kind):
        return with_leaves(kind, lambda leaf: storable(leaf, _bound(leaf), has_dateonly))
    if types.is_uint64(kind) or (types.is_decimal(kind) and kind.scale <= 0):
        return pa.int64() if min(largest, _bound(kind)) < 2**63 else pa.string()
    if types.is_decimal(kind):  # a double holds 15 digits, and an amount needs four after the point at most
        return pa.float64() if min(largest, _bound(kind)) * 10 ** min(kind.scale, 4) <= 1e15 else pa.string()
    if types.is_duration(kind):
        return pa.int64()
    if types.is_date(kind):
        return pa.date32() if has_dateonly else pa.timestamp("ms", "UTC")
    if kind in _NAMES or kind_of(kind) in ("timestamp", "binary"):
        return kind
    return _SIGNED.get(kind, pa.string())


def dss_column(name: str, kind: pa.DataType) -> DssColumn:
    """The entry of a dataset's schema for a column of this type."""
    column: DssColumn = {"name": name}
    if types.is_dictionary(kind):
        return dss_column(name, kind.value_type)
    if types.is_map(kind):
        keys, values = dss_column("", kind.key_type), dss_column("", kind.item_type)
        return column | {"type": "map", "mapKeys": keys, "mapValues": values}
    if types.is_struct(kind):
        return column | {"type": "object", "objectFields": [dss_column(field.name, field.type) for field in kind]}
    if types.is_nested(kind):
        return column | {"type": "array", "arrayContent": dss_column("", kind.value_type)}
    return column | {"type": _NAMES.get(kind) or _BY_KIND.get(kind_of(kind), "string")}


def same_storage(name: str, is_csv: bool) -> tuple[str, ...]:
    """DSS's other types whose values a file holds in the same way."""
    as_text = ("geopoint", "geometry", *(("array", "map", "object") if is_csv else ()))
    return {"string": as_text, "date": ("datetimenotz",)}.get(name, ())


def _bound(kind: pa.DataType) -> float:
    return float(10 ** (kind.precision - kind.scale) if types.is_decimal(kind) else 2**64)
