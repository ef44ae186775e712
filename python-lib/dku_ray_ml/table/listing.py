"""Which files of a folder are data, and what their paths say."""

import posixpath
import re
from collections.abc import Iterable
from typing import NoReturn
from urllib.parse import unquote

from ..errors import DataError
from ..spec.locations import Entry, Source
from ..storage.store import Store

_TABLE_FORMATS = {
    "a Delta Lake": re.compile(r"(^|/)_delta_log/"),
    "an Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
}
_HIDDEN = re.compile(r"(^|/)(\.|_[^=/]*(/|$)|_[^/]*$)|\.crc$")


def refuse_table_format(url: str, name: str) -> NoReturn:
    raise DataError(
        f"{url} is {name} table. Its files also hold deleted and replaced rows, so they cannot be read "
        "as plain Parquet. Copy the table to a Parquet dataset first, with a Sync recipe for example."
    )


def is_hidden(path: str) -> bool:
    """A marker, or work in progress."""
    return bool(_HIDDEN.search(path))


def data_files(store: Store, source: Source) -> list[Entry]:
    """The table's files in path order, less markers and work in progress. There is at least one."""
    folder = posixpath.commonpath([posixpath.dirname(path) for path in source.paths]) if source.paths else ""
    entries = sorted(store.entries(folder))
    paths = [entry.path for entry in entries]
    if folder:
        paths += [
            first.path for log in ("_delta_log", "metadata", ".hoodie") if (first := next(store.entries(log), None))
        ]
    for name, pattern in _TABLE_FORMATS.items():
        if any(map(pattern.search, paths)):
            refuse_table_format(store.url(), name)
    if source.paths is not None and paths != [""]:
        wanted = set(source.paths)
        if gone := sorted(path for path in wanted.difference(paths) if not is_hidden(path)):
            raise DataError(f"DSS lists {store.url(gone[0])}, but S3 has no such file. Build the dataset again.")
        entries = [entry for entry in entries if entry.path in wanted]
    files = [entry for entry in entries if entry.size and not is_hidden(entry.path)]
    if not files:
        raise DataError(
            f"{store.url()} is empty or does not exist: it has no data file. Check the path, or build the dataset "
            "first."
        )
    return files


def hive_values(path: str) -> dict[str, str | None]:
    """The `column=value` folders of a path."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def hive_kinds(files: Iterable[Entry]) -> dict[str, str]:
    seen: dict[str, set[str]] = {}
    for folder in sorted({posixpath.dirname(entry.path) for entry in files}):
        for name, value in hive_values(f"{folder}/").items():
            seen.setdefault(name, set()).update([value] if value else [])
    patterns = {
        "integer": r"-?[1-9]\d{0,17}|0\d?",
        "float": r"-?(0|[1-9]\d*)(\.\d+)?",
        "boolean": "true|false",
        "date": r"\d{4}-\d\d-\d\d",
        "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d",
    }
    return {
        name: next(
            (kind for kind, pattern in patterns.items() if all(re.fullmatch(pattern, v) for v in values)), "text"
        )
        for name, values in seen.items()
    }
