"""Telling a Delta or an Iceberg table from a folder of files, and fixing its version for a whole job."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from ...errors import LibraryError, SettingsError
from ...spec.locations import Location, Source
from ...spec.settings import JobSettings
from ...storage.store import Store
from ..sources.listing import TABLE_FORMATS

_METADATA_FILE = re.compile(r"(.+)/(metadata/[^/]+\.metadata\.json(\.gz)?)")
_LIBRARIES = {"delta": "deltalake>=1.6", "iceberg": "pyiceberg>=0.12"}


def pinned(source: Source, open: Callable[[Location], Store], wanted: str = "") -> Source:
    """With the files of the `wanted` version, or of the current one. Any other table comes back as it is."""
    if source.version:
        return source
    if source.paths is None and not source.origin:
        if found := _METADATA_FILE.fullmatch(source.location.url):
            root = source.location.model_copy(update={"url": found[1]})
            return _reader("iceberg", source)(open(root), Source(location=root), wanted, found[2])
        store = open(source.location)
        if store.peek(0, "_delta_log"):
            return _reader("delta", source)(store, source, wanted)
        if any(TABLE_FORMATS["an Iceberg"].search(f"metadata/{name}") for name in store.peek(0, "metadata")):
            return _reader("iceberg", source)(store, source, wanted, "")
    if wanted:
        raise SettingsError(
            f"{JobSettings.title('table_version')} is set, but {source.name} is not read as a Delta or an Iceberg "
            "table. Clear it."
        )
    return source


def _reader(format: str, source: Source) -> Callable[..., Source]:
    """Only a job that reads such a table needs its library."""
    try:
        module: Any = import_module(f".{format}", __package__)
    except ImportError as cause:
        error = LibraryError(
            f"{source.name} is in the {format.title()} format, which needs {_LIBRARIES[format]} ({cause}).",
            f"Install that: pip install 'dku-ray-ml[{format}]'.",
        )
        error.requirement = _LIBRARIES[format]
        raise error from cause
    reader: Callable[..., Source] = module.pinned
    return reader
