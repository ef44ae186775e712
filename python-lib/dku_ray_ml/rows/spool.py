"""Keeps a worker's batches on local disk, so that S3 is read once however many passes follow."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

_RESERVE_BYTES = 1 << 30


class Spool:
    """The file has no name, so it goes with the process. Without room for it, each pass reads the source."""

    def __init__(self, produce: Callable[[], Iterable[pa.Table]]) -> None:
        self._produce = produce
        self._spans: list[tuple[int, int]] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the spool)
        self.is_local = True
        for batch in produce():
            if not self._append(batch):
                self._file.truncate(0)
                self.is_local = False
                break

    def __iter__(self) -> Iterator[pa.Table]:
        if not self.is_local:
            yield from self._produce()
            return
        for start, size in self._spans:
            yield pa.ipc.open_stream(os.pread(self._file.fileno(), size, start)).read_all()

    def __del__(self) -> None:
        self._file.close()

    def _append(self, batch: pa.Table) -> bool:
        if shutil.disk_usage(tempfile.gettempdir()).free < _RESERVE_BYTES + batch.nbytes:
            return False
        start = self._file.tell()
        try:
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_table(batch)
            self._file.flush()
        except OSError:
            return False
        self._spans.append((start, self._file.tell() - start))
        return True
