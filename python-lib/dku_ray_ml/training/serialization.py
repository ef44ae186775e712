"""Our dataclasses as a zip of JSON and arrays. Unlike a pickle, loading one from a shared folder can run no code."""

import io
import json
import sys
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")

_PACKAGE = __name__.partition(".")[0]
_COLLECTIONS = {"list": list, "tuple": tuple, "frozenset": frozenset}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, LookupError, TypeError, AttributeError)


def dumps(value: object) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("value.json", json.dumps(_to_json(value, archive)))
    return content.getvalue()


def loads(content: bytes, kind: type[Value]) -> Value:
    """Raises `ValueError` for anything but a whole file that holds a `kind`. The zip's checksums reveal a torn one."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            value = _from_json(json.loads(archive.read("value.json")), archive)
    except _DAMAGE as error:
        raise ValueError("The file is damaged") from error
    if not isinstance(value, kind):
        raise ValueError(f"The file holds no {kind.__name__}")
    return value


def _to_json(value: Any, archive: zipfile.ZipFile) -> Any:
    """A scalar stays as it is. Anything else becomes the pair of its type's name and its content."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (bytes, np.ndarray)):
        with archive.open(name := str(len(archive.filelist)), "w", force_zip64=True) as file:
            file.write(value) if isinstance(value, bytes) else np.save(file, value, allow_pickle=False)
        return [type(value).__name__, name]
    if isinstance(value, dict):
        return ["dict", {key: _to_json(item, archive) for key, item in value.items()}]
    if isinstance(value, (list, tuple, frozenset)):
        return [type(value).__name__, [_to_json(item, archive) for item in value]]
    if is_dataclass(value):
        items = {one.name: _to_json(getattr(value, one.name), archive) for one in fields(value)}
        return [f"{type(value).__module__}.{type(value).__name__}", items]
    return value


def _from_json(stored: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, content = stored
    if kind in ("bytes", "ndarray"):
        return archive.read(content) if kind == "bytes" else np.load(io.BytesIO(archive.read(content)))
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](_from_json(item, archive) for item in content)
    items = {key: _from_json(item, archive) for key, item in content.items()}
    if kind == "dict":
        return items
    module, _, name = kind.rpartition(".")
    record: Any = getattr(sys.modules[module], name)
    if not (is_dataclass(record) and record.__module__.startswith(f"{_PACKAGE}.")):
        raise TypeError(f"{kind} is none of our dataclasses")
    return record(**items)  # type: ignore[operator]
