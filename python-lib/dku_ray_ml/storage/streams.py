"""File objects over a store, for pyarrow to read from and write to."""

import io
from bisect import bisect_right
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..spec.locations import Entry
from .store import Store

MIB = 1 << 20
_BLOCK = 8 * MIB


class Reader(io.RawIOBase):
    """One version of a file, read by ranges."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self._position = 0
        self._starts: list[int] = []
        self._blocks: list[bytes] = []

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these ranges in parallel, in place of those fetched before."""
        joined: list[list[int]] = []
        for start, stop in sorted(ranges):
            if joined and start <= joined[-1][1] + MIB // 4:
                joined[-1][1] = max(joined[-1][1], stop)
            else:
                joined.append([start, stop])
        spans = [
            (at, min(at + _BLOCK, stop, self._entry.size))
            for start, stop in joined
            for at in range(max(start, 0), min(stop, self._entry.size), _BLOCK)
        ]
        self._starts, self._blocks = [], []
        with ThreadPoolExecutor(8) as pool:
            self._blocks = list(pool.map(lambda span: self._store.read_range(self._entry, *span), spans))
        self._starts = [start for start, _ in spans]

    def read(self, size: int | None = -1) -> bytes:
        stop = self._entry.size if size is None or size < 0 else min(self._entry.size, self._position + size)
        parts = []
        while self._position < stop:
            index = bisect_right(self._starts, self._position) - 1
            part = b""
            if index >= 0:
                part = self._blocks[index][self._position - self._starts[index] : stop - self._starts[index]]
            parts.append(part or self._store.read_range(self._entry, self._position, stop))
            self._position += len(parts[-1])
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._entry.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class PartWriter(io.RawIOBase):
    """Streams into an upload that someone else began and will complete."""

    def __init__(self, store: Store, path: str, upload: str) -> None:
        self._store, self._path, self._upload = store, path, upload
        self._pending = bytearray()
        self._written = 0
        self._receipts: list[str] = []

    def write(self, content: Any) -> int:
        before = len(self._pending)
        self._pending += content
        size = len(self._pending) - before
        self._written += size
        if len(self._pending) >= _BLOCK * (1 + len(self._receipts) // 500):  # S3 takes 10,000 parts
            self._send()
        return size

    def finish(self) -> list[str]:
        """Send the last part, and return the receipts of all."""
        if self._pending or not self._receipts:
            self._send()
        return self._receipts

    def tell(self) -> int:
        return self._written

    def writable(self) -> bool:
        return True

    def _send(self) -> None:
        number = len(self._receipts) + 1
        self._receipts.append(self._store.put_part(self._path, self._upload, number, bytes(self._pending)))
        self._pending.clear()
