"""S3 as a pyarrow filesystem that renews its credentials and applies the connection's encryption."""

import errno
import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileSystemHandler, FileType

from ...errors import DataError, StorageError
from ...spec.locations import Entry, Location
from ..credentials import Keyring
from ..streams import MIB, PartWriter, Reader
from .store import S3Store

# Ray unpickles a filesystem again and again, and a boto3 client is slow to make.
_shared_store: Callable[[Location, str, Any], S3Store] = cache(S3Store)


class S3Handler(FileSystemHandler):  # type: ignore[misc]
    """Paths are `bucket/key`. It asks only for listings below `location`, which a confined role is allowed.

    With `shown`, a listing has only those paths below `location`.
    """

    def __init__(
        self, location: Location, name: str, keyring: Keyring, is_file: bool, shown: frozenset[str] | None = None
    ) -> None:
        self._arguments, self._shown = (location, name, keyring, is_file, shown), shown
        self._bucket, _, self._root = location.url.removeprefix("s3://").partition("/")
        self._store = _shared_store(location.model_copy(update={"url": f"s3://{self._bucket}"}), name, keyring)
        self._is_file = is_file

    def __reduce__(self) -> tuple[Any, ...]:
        return S3Handler, self._arguments

    def __eq__(self, other: object) -> bool:
        return isinstance(other, S3Handler) and self._arguments[:2] == other._arguments[:2]

    def __hash__(self) -> int:
        return hash(self._arguments[:2])

    def get_type_name(self) -> str:
        return "ray-ml"

    def normalize_path(self, path: str) -> str:
        return path.removeprefix("s3://")

    def get_file_info(self, paths: list[str]) -> list[FileInfo]:
        return [self._info(path) for path in paths]

    def get_file_info_selector(self, selector: FileSelector) -> list[FileInfo]:
        base, key = selector.base_dir.rstrip("/"), self._key(selector.base_dir)
        found: dict[str, FileInfo] = {}
        for entry, written in self._below(key):
            parts = entry.path[len(key) :].lstrip("/").split("/")
            for depth in range(1, (len(parts) if selector.recursive else 1) + 1):
                path = "/".join([base, *parts[:depth]])
                found[path] = (
                    FileInfo(path, FileType.Directory) if depth < len(parts) else _file_info(path, entry, written)
                )
        if not found and not selector.allow_not_found and key != self._root:
            raise _missing(base)
        return list(found.values())

    def create_dir(self, path: str, recursive: bool) -> None:
        self._key(path)  # S3 has no folders, but a path in another bucket is wrong already

    def delete_dir(self, path: str) -> None:
        with _as_os_error():
            self._store.delete([entry.path for entry, _ in self._below(self._key(path))])

    def delete_dir_contents(self, path: str, missing_dir_ok: bool = False) -> None:
        self.delete_dir(path)

    def delete_root_dir_contents(self) -> None:
        raise OSError("Name the folder to empty.")

    def delete_file(self, path: str) -> None:
        with _as_os_error():
            self._store.delete([self._entry(path).path])

    def move(self, source: str, destination: str) -> None:
        if self._key(source) != self._key(destination):
            self.copy_file(source, destination)
            self.delete_file(source)

    def copy_file(self, source: str, destination: str) -> None:
        with self.open_input_file(source) as reader, self.open_output_stream(destination, None) as writer:
            shutil.copyfileobj(reader, writer, 8 * MIB)

    def open_input_file(self, path: str) -> pa.PythonFile:
        return pa.PythonFile(Reader(self._store, self._entry(path)), "r")

    def open_input_stream(self, path: str) -> pa.PythonFile:
        return pa.PythonFile(io.BufferedReader(Reader(self._store, self._entry(path)), 8 * MIB), "r")

    def open_output_stream(self, path: str, metadata: Any) -> pa.PythonFile:
        with _as_os_error():
            return pa.PythonFile(_Upload(self._store, self._key(path)), "w")

    def open_append_stream(self, path: str, metadata: Any) -> pa.PythonFile:
        raise NotImplementedError("S3 cannot append to a file. Write another.")

    def _key(self, path: str) -> str:
        bucket, _, key = self.normalize_path(path).strip("/").partition("/")
        if bucket != self._bucket:
            raise OSError(f"'{path}' is not in this filesystem. Start the path with {self._bucket}/{self._root}.")
        return key

    def _below(self, key: str) -> Iterator[tuple[Entry, datetime]]:
        with _as_os_error():
            for entry, written in self._store.dated(f"{key}/".lstrip("/")):
                if self._shown is None or entry.path.removeprefix(f"{self._root}/") in self._shown:
                    yield entry, written

    def _file(self, key: str) -> tuple[Entry, datetime] | None:
        if key == self._root and not self._is_file:
            return None
        with _as_os_error():
            first = next(self._store.dated(key), None)
        return first if first and first[0].path == key else None

    def _info(self, path: str) -> FileInfo:
        if file := self._file(key := self._key(path)):
            return _file_info(path, *file)
        is_folder = key == self._root or next(self._below(key), None)
        return FileInfo(path, FileType.Directory if is_folder else FileType.NotFound)

    def _entry(self, path: str) -> Entry:
        if not (file := self._file(self._key(path))):
            raise _missing(path)
        return file[0]


class _Upload(PartWriter):
    """Nobody sees the file until it is closed."""

    def __init__(self, store: S3Store, key: str) -> None:
        self._is_whole = False
        super().__init__(store, key, store.begin_upload(key))
        self._is_whole = True

    def write(self, content: Any) -> int:
        is_whole, self._is_whole = self._is_whole, False
        with _as_os_error():
            size = super().write(content)
        self._is_whole = is_whole
        return size

    def close(self) -> None:
        is_whole, self._is_whole = self._is_whole, False
        super().close()
        if is_whole:
            with _as_os_error():
                self._store.complete_upload(self._path, self._upload, self.finish())


def _file_info(path: str, entry: Entry, written: datetime) -> FileInfo:
    return FileInfo(path, FileType.File, size=entry.size, mtime=written)


def _missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file or folder", path)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (StorageError, DataError) as error:
        raise OSError(str(error)) from error
