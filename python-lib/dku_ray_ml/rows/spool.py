"""Keeps a worker's batches on local disk, so that S3 is read once however many passes follow."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from ..storage.temporary import room_in, temporary_folder


class Spool:
    """The file has no name, so it goes with the process.

    Without room for it, each pass calls `again`. If there is no such way to the batches, they stay in memory.
    """

    def __init__(self, batches: Iterable[pa.Table], again: Callable[[], Iterable[pa.Table]] | None = None) -> None:
        self._again = again
        self._kept: list[tuple[int, int] | pa.Table] = []
        self._folder = temporary_folder()
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (lives as long as the spool)
        self.is_local = True
        for batch in batches:
            if not (span := self._append(batch)) and again:
                self._file.truncate(0)
                self.is_local = False
                break
            self._kept.append(span or batch)

    def __iter__(self) -> Iterator[pa.Table]:
        return iter(self._again()) if self._again and not self.is_local else self.every(1, 0)

    def every(self, step: int, first: int) -> Iterator[pa.Table]:
        for kept in self._kept[first::step]:
            if isinstance(kept, tuple):
                kept = pa.ipc.open_stream(os.pread(self._file.fileno(), kept[1], kept[0])).read_all()
            yield kept

    def __del__(self) -> None:
        self._file.close()

    def _append(self, batch: pa.Table) -> tuple[int, int] | None:
        """Where it starts in the file, and its size."""
        if room_in(self._folder) < batch.nbytes:
            return None
        start = self._file.tell()
        try:
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_table(batch)
            self._file.flush()
        except OSError:
            return None
        return start, self._file.tell() - start
