"""Names for the arrays that the package passes around, and hashes that are the same in every process."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Vector = NDArray[Any]
Matrix = NDArray[Any]
Batch = TypeVar("Batch", Matrix, pa.Table)


def flat(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Vector:
    """Nulls become NaN."""
    vector: Vector = flat(column).to_numpy(zero_copy_only=False)
    return vector


def blank_where(mask: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, column.type), column)


def coalesced(
    batches: Iterable[Batch], join: Callable[[list[Batch]], Batch], min_rows: int = 0, min_bytes: int = 0
) -> Iterator[Batch]:
    """The same rows in fewer batches. Each but the last has at least `min_rows` rows and `min_bytes` bytes."""
    pending: list[Batch] = []
    rows = size = 0
    for batch in batches:
        pending.append(batch)
        rows += len(batch)
        size += batch.nbytes if min_bytes else 0
        if rows >= min_rows and size >= min_bytes:
            joined = join(pending)
            pending, rows, size = [], 0, 0
            yield joined
    if rows:
        yield join(pending)


def mix(values: Vector) -> Vector:
    """The SplitMix64 step: evenly spread uint64 hashes of integers."""
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes: Vector = mixed ^ (mixed >> np.uint64(31))
    return hashes


def is_visible_ascii(texts: pa.Array) -> bool:
    """True if no string has a space, a line break, a quote or a byte past ASCII. One look at the bytes tells that."""
    if not isinstance(texts, pa.StringArray) or not len(texts):
        return False
    _, offset_buffer, byte_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    content = np.frombuffer(byte_buffer or b"", np.int8)[offsets[0] : offsets[-1]]  # signed: past ASCII is negative
    return bool(content.min(initial=127) > ord('"'))


def hash_text(texts: pa.Array) -> Vector:
    """A uint64 hash of each string; a null counts as empty."""
    joined = pc.fill_null(texts, "").cast(pa.large_binary())
    _, offset_buffer, byte_buffer = joined.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[joined.offset : joined.offset + len(joined) + 1]
    content = np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    index = np.arange(len(content)) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mix(index * 256 + content))])
    return mix(sums[offsets[1:]] - sums[offsets[:-1]])
