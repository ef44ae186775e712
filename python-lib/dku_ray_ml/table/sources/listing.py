"""Which files of a folder are data, and what their paths say."""

import posixpath
import re
from collections.abc import Collection
from itertools import takewhile
from typing import NoReturn
from urllib.parse import unquote

from ...errors import DataError
from ...spec.locations import Entry, Source, TableVersion
from ...storage.store import Store

TABLE_FORMATS = {
    "a Delta Lake": re.compile(r"(^|/)_delta_log/"),
    "an Iceberg": re.compile(r"(^|/)metadata/([^/]*\.metadata\.json|snap-[^/]*\.avro|[^/]*-m\d+\.avro)"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
}
_LOGS = ("_delta_log", "metadata", ".hoodie")
_INSIDE_A_TABLE = re.compile(r".+=.*|data|[\d-]+|\w\w|.*\.parquet")  # the folders and files that those formats make
_HIDDEN = re.compile(r"(^|/)(\.|_[^=/]*(/|$)|_[^/]*$)|\.crc$")
_COMPANION = re.compile(
    r"(?i)(^|/)((read_?me|licen[cs]e|notice|changelog)(\.(txt|rst|html?|pdf))?|[^/]*manifest(\.(json|txt))?"
    r"|[^/]*\.(md|metadata|md5|sha256)|thumbs\.db|desktop\.ini)$"
)


def refuse_table_format(url: str, name: str) -> NoReturn:
    remedy = "Give the whole table's own folder or, in DSS, give the dataset that format."
    raise DataError(
        f"{url} is {name} table. Its files also hold deleted and replaced rows, so they are no plain Parquet.",
        "Copy the table to a Parquet dataset first." if "Hudi" in name else remedy,
    )


def no_rows(store: Store) -> DataError:
    return DataError(
        f"{store.url()} is empty: its files have no rows. Build the dataset first, or check the filter that feeds it."
    )


def is_hidden(path: str) -> bool:
    """A marker, or work in progress."""
    return bool(_HIDDEN.search(path))


def data_files(store: Store, source: Source) -> list[Entry]:
    """The table's files in path order, less markers, notes and work in progress. There is at least one."""
    if source.version:
        if not source.paths:
            raise no_rows(store)
        return list(listed_entries(store, source.paths, source.version).values())
    folder = _common_folder(source.paths or ())
    entries = sorted(store.entries(folder))
    paths = [entry.path for entry in entries]
    _refuse_tables(store, paths, is_all_listed=not folder)
    if source.paths is not None and paths != [""]:
        wanted = set(source.paths)
        if gone := sorted(path for path in wanted.difference(paths) if not is_hidden(path)):
            raise DataError(f"DSS lists {store.url(gone[0])}, but S3 has no such file. Build the dataset again.")
        entries = [entry for entry in entries if entry.path in wanted]
    files = [entry for entry in entries if entry.size and not is_hidden(entry.path)]
    if plain := next((entry for entry in files if not _COMPANION.search(entry.path)), None):
        files = [one for one in files if not _COMPANION.search(one.path) or _start_alike(store, source, one, plain)]
    if not files:
        raise DataError(
            f"{store.url()} is empty or does not exist: it has no data file. Check the path, or build the dataset "
            "first."
        )
    store.check_readable(files)
    return files


def listed_entries(store: Store, paths: Collection[str], version: TableVersion) -> dict[str, Entry]:
    """The files that a version of a table names, by path."""
    if not paths:
        return {}
    wanted = set(paths)
    entries = {entry.path: entry for entry in sorted(store.entries(_common_folder(paths))) if entry.path in wanted}
    if gone := sorted(wanted.difference(entries)):
        raise DataError(
            f"Version {version.id} of the {version.format} table {store.url()} was vacuumed: {len(gone):,} of its "
            f"files are gone, such as {gone[0]}. Choose a later version."
        )
    store.check_readable(list(entries.values()))
    return entries


def _common_folder(paths: Collection[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(path) for path in paths]) if paths else ""


def _start_alike(store: Store, source: Source, one: Entry, other: Entry) -> bool:
    """A name such as cargo_manifest.txt does not tell a note from a part of the table, but its first line does."""
    first, second = (store.read_range(file, 0, min(file.size, 4096)).splitlines()[0] for file in (one, other))
    if second.startswith((b"PAR1", b"\x1f\x8b")):
        return first[:2] == second[:2]
    if source.dialect:  # which may have no header
        return first.count(separator := source.dialect.separator.encode()) == second.count(separator) > 0
    return not set(re.split(rb"[,;\t|]", first)).isdisjoint(re.split(rb"[,;\t|]", second)) and bool(first)


def _refuse_tables(store: Store, paths: list[str], is_all_listed: bool) -> None:
    """A table's log may lie above the folder, if that is one of its partitions."""
    parts = store.url().rstrip("/").split("/")
    levels = len(list(takewhile(_INSIDE_A_TABLE.fullmatch, reversed(parts))))
    listings = [("/".join(parts), paths)]
    for up in range(is_all_listed, levels + 1):
        above = [f"{log}/{name}" for log in _LOGS for name in store.peek(up, log)]
        listings.append(("/".join(parts[: len(parts) - up]), above))
    for url, found in listings:
        for name, pattern in TABLE_FORMATS.items():
            if any(map(pattern.search, found)):
                refuse_table_format(url, name)


def hive_values(path: str) -> dict[str, str | None]:
    """The `column=value` folders of a path."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def root_values(source: Source, file: Entry) -> dict[str, str | None]:
    """The `column=value` folders that the table's own location ends in, when it is one partition of a larger one."""
    folders = source.location.url.split("/")[: None if file.path else -1]
    last = list(takewhile(re.compile("[^=]+=").match, reversed(folders)))
    return hive_values("/".join([*reversed(last), ""]))


def path_columns(source: Source, files: list[Entry]) -> dict[str, list[str]]:
    """The values that each column has in the files' paths."""
    seen: dict[str, set[str]] = {}
    folders = sorted({posixpath.dirname(entry.path) for entry in files})
    for values in (root_values(source, files[0]), *(hive_values(f"{folder}/") for folder in folders)):
        for name, value in values.items():
            seen.setdefault(name, set()).update([value] if value else [])
    return {name: sorted(values) for name, values in seen.items()}


def path_kind(values: list[str]) -> str:
    patterns = {
        "integer": r"-?[1-9]\d{0,17}|0\d?",
        "float": r"-?(0|[1-9]\d*)(\.\d+)?",
        "boolean": "true|false",
        "date": r"\d{4}-\d\d-\d\d",
        "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d",
    }
    return next((kind for kind, pattern in patterns.items() if all(re.fullmatch(pattern, v) for v in values)), "text")
