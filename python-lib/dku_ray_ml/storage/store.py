"""What the rest of the code needs from a place that holds files."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from ..errors import DataError
from ..spec.locations import Entry


class Folder(Protocol):
    """Small whole files under a root. Paths are relative to it."""

    def url(self, path: str = "") -> str: ...

    def paths(self, folder: str) -> list[str]:
        """Every file below `folder`, sorted."""

    def read(self, path: str) -> bytes:
        """Raises `NotFoundError` for a missing file."""

    def write(self, path: str, content: bytes) -> None:
        """Readers see the old content or the new, never a part."""

    def delete(self, paths: Sequence[str]) -> None:
        """One that is not there is no error."""


class Store(Folder, Protocol):
    """A folder whose files can be large."""

    def entries(self, folder: str = "") -> Iterator[Entry]:
        """The files below `folder`. A root that is itself a file gives one entry with an empty path."""

    def peek(self, up: int, folder: str) -> list[str]:
        """Some names in `folder` of the place `up` levels above the root. None, if that may not be listed."""

    def check_readable(self, entries: Sequence[Entry]) -> None:
        """Raises if the listing gave away that one of them cannot be read."""

    def read_range(self, entry: Entry, start: int, stop: int) -> bytes:
        """Bytes of that very version. Raises `DataError` if the file was replaced or deleted."""

    def begin_upload(self, path: str) -> str:
        """Start a file that nobody sees until `complete_upload`, and return the upload's id."""

    def put_part(self, path: str, upload: str, number: int, content: bytes) -> str:
        """Store part `number` (from 1), replacing an earlier try, and return its receipt."""

    def complete_upload(self, path: str, upload: str, receipts: Sequence[str]) -> None: ...

    def abort_upload(self, path: str, upload: str) -> None: ...


def changed(url: str, how: str) -> DataError:
    return DataError(f"{url} was {how} while the job ran. Run again once nothing writes to the dataset.")
