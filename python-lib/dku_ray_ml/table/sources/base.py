"""What a job needs of a table, wherever its rows lie."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from ...spec.locations import Entry, Source
from ...spec.settings import JobSettings
from ...storage.store import Store
from ..schema import Column, Schema
from ..shares import Part, Piece
from ..survey import Survey
from .folder import FolderSource
from .versioned import VersionedSource


class TableSource(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def store(self) -> Store: ...

    def parts(self, files: Sequence[Entry]) -> list[Part]:
        """The files of one pinned version, in a fixed order, each with its own partition values."""

    def cut(self, part: Part, size: int) -> list[Part]:
        """In parts of about so many bytes, if a worker could not otherwise start in its middle."""

    def survey(self, parts: Sequence[Part], is_glance: bool = False) -> Survey:
        """What the parts hold. A glance reads only the start of a text file, and estimates its rows."""

    def read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        """The named columns as the file has them: all strings, for a text file."""

    def typed(self, batch: pa.Table, schema: Schema) -> pa.Table:
        """A batch from `read` with its text parsed, and with a zone on the times that have one."""

    def copied(self, texts: pa.Array, column: Column) -> pa.Array:
        """Text from `read` as the values of a scored table's column."""


def open_table(
    store: Store, source: Source, settings: JobSettings, on_progress: Callable[[], None] = lambda: None
) -> TableSource:
    """The one place that chooses a kind of table."""
    return (VersionedSource if source.version else FolderSource)(store, source, settings, on_progress)
