"""Reading a deletion vector, which Delta and Iceberg both store as a 64-bit Roaring bitmap of row numbers.

The layout is at https://github.com/RoaringBitmap/RoaringFormatSpec. It is read with NumPy, since a worker may not be
allowed to install a library for it.
"""

import io
import zlib
from collections.abc import Iterator

import numpy as np

from ...columns.arrays import Vector

FRAME_BYTES = 8  # in a file, the vector's length comes before it and its checksum after
_MAGIC = bytes.fromhex("d1d33964")
_COOKIE_WITH_RUNS, _COOKIE_WITHOUT = 12347, 12346
_MAX_LISTED, _BITSET_BYTES = 4096, 8192  # a container of more values than that is a bitset


def unframed(stored: bytes) -> bytes:
    """Raises `ValueError` if it is damaged."""
    length, vector, checksum = stored[:4], stored[4:-4], stored[-4:]
    if (int.from_bytes(length, "big"), int.from_bytes(checksum, "big")) != (len(vector), zlib.crc32(vector)):
        raise ValueError("its length or its checksum is wrong")
    return vector


def deleted_rows(vector: bytes) -> Iterator[Vector]:
    """The rows' numbers, up to 65,536 at a time. Raises `ValueError` for another format."""
    stream = io.BytesIO(vector)
    if stream.read(4) != _MAGIC:
        raise ValueError("it is no portable Roaring bitmap")
    for _ in range(_read(stream, "<u8")[0]):
        high_bits = _read(stream, "<u4")[0]
        yield from ((high_bits << 32) + rows for rows in _containers(stream))


def _containers(stream: io.BytesIO) -> Iterator[Vector]:
    """Of one 32-bit bitmap."""
    cookie, last = _read(stream, "<u2", 2)
    if cookie == _COOKIE_WITH_RUNS:
        count = last + 1
        has_runs = _bits(stream, (count + 7) // 8)
    elif cookie == _COOKIE_WITHOUT:
        count = _read(stream, "<u4")[0]
        has_runs = np.zeros(count, bool)
    else:
        raise ValueError("it is no portable Roaring bitmap")
    keys, sizes_less_one = _read(stream, "<u2", 2 * count).reshape(-1, 2).T
    if cookie == _COOKIE_WITHOUT or count >= 4:
        _read(stream, "<u4", count)  # the containers' offsets
    for key, size, is_runs in zip(keys, sizes_less_one + 1, has_runs, strict=False):
        if is_runs:
            runs = _read(stream, "<u2", 2 * _read(stream, "<u2")[0]).reshape(-1, 2)
            rows = np.concatenate([np.arange(start, start + further + 1) for start, further in runs])
        elif size <= _MAX_LISTED:
            rows = _read(stream, "<u2", size)
        else:
            rows = np.flatnonzero(_bits(stream, _BITSET_BYTES))
        yield (key << 16) + rows


def _read(stream: io.BytesIO, dtype: str, count: int = 1) -> Vector:
    return np.frombuffer(stream.read(count * np.dtype(dtype).itemsize), dtype, count).astype(np.int64)


def _bits(stream: io.BytesIO, size: int) -> Vector:
    return np.unpackbits(np.frombuffer(stream.read(size), np.uint8, size), bitorder="little")
