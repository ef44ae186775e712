"""Finding and reading an Iceberg table's current metadata file. `pyiceberg` reads it through our own client."""

import io
import re
from typing import Any, NoReturn

from pyiceberg.io import FileIO, InputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata

from ...errors import DataError
from ...storage.store import Store
from .files import plain_url

_METADATA = re.compile(r"metadata/(?P<name>(?P<v>v?)(?P<number>\d*)[^/]*?)(\.gz)?\.metadata\.json(\.gz)?")
_HINT = "metadata/version-hint.text"
_MAX_UNLOGGED_FILES = 10  # of the files that the newest one's log does not name, only the oldest and newest are read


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


class StoreIO(FileIO):
    """A table names its files by full URL, under the `home` that it was written at."""

    def __init__(self, store: Store, home: str) -> None:
        super().__init__()
        self._store, self._home = store, f"{plain_url(home).rstrip('/')}/"

    def path(self, url: str) -> str:
        if not plain_url(url).startswith(self._home):
            raise DataError(
                f"The Iceberg table {self._store.url()} has {url}, which lies outside its folder. Rewrite its data "
                "files, or copy the table to Parquet."
            )
        return plain_url(url).removeprefix(self._home)

    def new_input(self, location: str) -> InputFile:
        return _File(self._store, self.path(location))

    def new_output(self, location: str) -> NoReturn:
        raise NotImplementedError

    def delete(self, location: object) -> NoReturn:
        raise NotImplementedError


def read_metadata(store: Store, path: str) -> TableMetadata:
    return FromInputFile.table_metadata(_File(store, path))


def current_metadata(store: Store, is_snapshot_named: bool) -> str:
    """The path of the current metadata file. Raises unless the folder leaves no doubt about it."""
    paths = store.paths("metadata")
    found = {path: match for path in paths if (match := _METADATA.fullmatch(path))}
    numbers = {path: int(match["number"]) for path, match in found.items() if match["number"]}
    ordered = sorted(numbers, key=numbers.__getitem__)
    if found and all(match["name"] == f"v{match['number']}" for match in found.values()):
        return ordered[-1]  # such a table has no catalog: a version is committed by giving its file that name
    hint = store.read(_HINT).decode().strip().removesuffix(".metadata.json") if _HINT in paths else None
    is_all_numbered = len(numbers) == len(found)
    for path in (path for path, match in found.items() if hint and match["name"] in (hint, f"v{hint}")):
        # One later file may be a commit that failed. A second one shows that the hint is not kept up to date.
        if path not in numbers or (is_all_numbered and numbers[ordered[-1]] - numbers[path] < 2):
            return path
    if len(found) == 1:
        return next(iter(found))
    if ordered and is_all_numbered and list(numbers.values()).count(numbers[ordered[-1]]) == 1:
        newest = read_metadata(store, ordered[-1])
        # A commit first writes this file, and then has its catalog point to it. If that fails, the folder looks the
        # same as after a success. Only a copy of a table has no catalog that could be asked.
        is_a_copy = plain_url(newest.location).rstrip("/") != store.url().rstrip("/")
        if (is_a_copy or is_snapshot_named) and _follows_all(store, newest, ordered[:-1]):
            return ordered[-1]
    latest = f" The newest in the folder is {store.url(ordered[-1])}." if ordered else ""
    raise DataError(
        f"The current version of the Iceberg table {store.url()} cannot be told from its folder, which may hold the "
        "file of a commit that failed.",
        f"Give the path of its metadata file, which its catalog names as metadata_location.{latest}",
    )


def _follows_all(store: Store, newest: TableMetadata, paths: list[str]) -> bool:
    """Whether those files are all older, and of the same table."""
    earlier = {f"metadata/{entry.metadata_file.rpartition('/')[2]}" for entry in newest.metadata_log}
    unlogged = [path for path in paths if path not in earlier]
    others = (
        read_metadata(store, path) for path in {*unlogged[:_MAX_UNLOGGED_FILES], *unlogged[-_MAX_UNLOGGED_FILES:]}
    )
    return all(one.table_uuid == newest.table_uuid and one.last_updated_ms <= newest.last_updated_ms for one in others)
