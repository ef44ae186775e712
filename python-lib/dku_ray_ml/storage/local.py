"""Files on this machine, for a cluster that runs here too."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import NotFoundError, StorageError
from ..spec.locations import Entry
from .store import changed


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns:x}-{status.st_size:x}"


def _fail(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):  # a folder that was removed since it was listed
        raise error


class LocalStore:
    def __init__(self, root: str) -> None:
        self._root = Path(root)

    def url(self, path: str = "") -> str:
        return str(self._root / path)

    def paths(self, folder: str) -> list[str]:
        return sorted(entry.path for entry in self.entries(folder))

    def entries(self, folder: str = "") -> Iterator[Entry]:
        with self._explained("list", folder):
            if not folder and self._root.is_file():
                yield self._entry("")
            elif (self._root / folder).is_dir():
                for parent, _, names in os.walk(self._root / folder, onerror=_fail, followlinks=True):
                    for name in names:
                        path = Path(parent, name)
                        try:
                            yield self._entry(path.relative_to(self._root).as_posix())
                        except FileNotFoundError:  # removed since it was listed, unless it is a broken link
                            if path.is_symlink():
                                raise

    def peek(self, up: int, folder: str) -> list[str]:
        try:
            return os.listdir([self._root, *self._root.parents][up] / folder)
        except (OSError, IndexError):
            return []

    def check_readable(self, entries: Sequence[Entry]) -> None:
        """A listing of a disk tells nothing of that."""

    def read(self, path: str) -> bytes:
        with self._explained("read", path):
            return (self._root / path).read_bytes()

    def read_range(self, entry: Entry, start: int, stop: int) -> bytes:
        try:
            with self._explained("read", entry.path), open(self._root / entry.path, "rb") as file:
                file.seek(start)
                content = file.read(stop - start)
                if _version(os.fstat(file.fileno())) != entry.etag:
                    raise changed(self.url(entry.path), "replaced")
                return content
        except NotFoundError as error:
            raise changed(self.url(entry.path), "deleted") from error

    def write(self, path: str, content: bytes) -> None:
        target = self._root / path
        with self._explained("write", path):
            target.parent.mkdir(parents=True, exist_ok=True)
            hidden = target.with_name(f".{secrets.token_hex(8)}")
            hidden.write_bytes(content)
            hidden.replace(target)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with self._explained("delete", path):
                (self._root / path).unlink(missing_ok=True)
            for parent in Path(path).parents[:-1]:
                try:
                    (self._root / parent).rmdir()
                except OSError:
                    break

    def begin_upload(self, path: str) -> str:
        return f".upload-{secrets.token_hex(8)}"

    def put_part(self, path: str, upload: str, number: int, content: bytes) -> str:
        self.write(f"{upload}/{number}", content)
        return str(number)

    def complete_upload(self, path: str, upload: str, receipts: Sequence[str]) -> None:
        whole = self._root / upload / "whole"
        with self._explained("write", path):
            with whole.open("wb") as file:
                for receipt in receipts:
                    file.write(self.read(f"{upload}/{receipt}"))
            (self._root / path).parent.mkdir(exist_ok=True)
            whole.replace(self._root / path)
        self.abort_upload(path, upload)

    def abort_upload(self, path: str, upload: str) -> None:
        shutil.rmtree(self._root / upload, ignore_errors=True)

    def _entry(self, path: str) -> Entry:
        status = (self._root / path).stat()
        return Entry(path, status.st_size, _version(status))

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if verb == "read" and isinstance(error, (FileNotFoundError, NotADirectoryError)):
                raise NotFoundError(f"{self.url(path)} does not exist.") from error
            raise StorageError(
                f"Cannot {verb} {self.url(path)}: {error.strerror}. Check the path, its permissions and the free space."
            ) from error
