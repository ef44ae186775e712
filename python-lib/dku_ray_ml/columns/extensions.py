"""The Arrow extension types that pandas saves, understood without pandas, which a worker may not have."""

import json
import re
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

_WEEK_ENDS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_OLD_UNITS = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}  # before pandas 2.2


class Extension(pa.ExtensionType):  # type: ignore[misc]
    """Stands for an extension type that is not registered here, and is written back as that type."""

    def __init__(self, storage: pa.DataType, name: str, metadata: bytes) -> None:
        self._parts = storage, name, metadata
        super().__init__(storage, name)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._parts[2]

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, metadata: bytes) -> "Extension":
        return cls(storage, "pandas.interval" if pa.types.is_struct(storage) else "pandas.period", metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return Extension, self._parts

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Extension) and self._parts == other._parts

    def __hash__(self) -> int:
        return hash(self._parts)


def full_type(field: pa.Field) -> pa.DataType:
    """The field's type, the same whether or not pandas has registered its own."""
    kind, metadata = field.type, field.metadata or {}
    if isinstance(kind, pa.ExtensionType) and kind.extension_name in ("pandas.period", "pandas.interval"):
        return Extension(kind.storage_type, kind.extension_name, kind.__arrow_ext_serialize__())
    if (name := metadata.get(b"ARROW:extension:name")) in (b"pandas.period", b"pandas.interval"):
        return Extension(kind, name.decode(), metadata[b"ARROW:extension:metadata"])
    return kind


def with_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return pa.ExtensionArray.from_storage(kind, stored(column)) if isinstance(kind, Extension) else column


def stored(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def is_spelled(kind: pa.BaseExtensionType) -> bool:
    return kind.extension_name in ("pandas.period", "pandas.interval", "arrow.uuid")


def plain(column: pa.ExtensionArray) -> pa.Array:
    """Periods, intervals and UUIDs as pandas writes them to CSV; anything else as it is stored."""
    if not is_spelled(column.type):
        return column.storage
    spell = _speller(column.type)
    return pa.array([None if value is None else spell(value) for value in column.storage.to_pylist()], pa.string())


def _speller(kind: pa.BaseExtensionType) -> Callable[[Any], str]:
    if kind.extension_name == "arrow.uuid":
        return lambda value: str(uuid.UUID(bytes=value))
    metadata = json.loads(kind.__arrow_ext_serialize__())
    if kind.extension_name == "pandas.period":
        unit, _, anchor = re.sub(r"^\d+", "", metadata["freq"]).partition("-")
        return lambda ordinal: _period(ordinal, _OLD_UNITS.get(unit, unit).removesuffix("E"), anchor)
    brackets = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[metadata["closed"]]
    return lambda ends: f"{brackets[0]}{ends['left']}, {ends['right']}{brackets[1]}"


def _period(ordinal: int, unit: str, anchor: str) -> str:
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if unit == "W":
        end = np.datetime64(7 * ordinal - 4 + _WEEK_ENDS.index(anchor or "SUN"), "D")
        return f"{end - np.timedelta64(6, 'D')}/{end}"
    if unit == "B":  # business days, counted from Thursday 1970-01-01
        return str(np.busday_offset(np.datetime64("1970-01-01"), ordinal))
    text = str(np.array(ordinal).astype(f"datetime64[{'m' if unit == 'min' else unit}]")).replace("T", " ")
    return f"{text}:00" if unit == "h" else text
