"""Joining a worker's batches, sorting them by query, and shuffling them among the workers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, mix, to_numpy
from ..columns.values import as_numbers
from .spool import Spool

# A control character keeps these apart from users' column names.
LABEL, WEIGHT, QUERY, SHUFFLE_KEY = (f"\x1f{name}" for name in ("label", "weight", "query", "shuffle"))
ROW = "\x1frow"  # the row's place in its table
KEY = "\x1fkey"  # a hash, alike for the rows that must stay on one side of a split
TIME, DAY = "\x1ftime", "\x1fday"  # of rows that are split by time. A time that is no date is its own day
# With an exposure, the label is a rate, and the weight is the one that makes its loss that of the whole amount.
EXPOSURE, GIVEN_WEIGHT = "\x1fexposure", "\x1fgiven weight"
OTHER_LABEL = "\x1flabel of "  # before the name of a further target, which a Ludwig model may have
SEGMENT = "\x1fsegment "  # before a column's name
_SORT_BYTES = 128 << 20


class Exchange(Protocol):
    rank: int
    size: int

    def total(self, values: Vector) -> Vector: ...

    def broadcast(self, batch: pa.Table, source: int) -> pa.Table:
        """The batch of the worker whose rank is `source`."""


def labels_of(batch: pa.Table, target: str) -> pa.ChunkedArray:
    return batch[OTHER_LABEL + target if OTHER_LABEL + target in batch.column_names else LABEL]


def query_starts(batch: pa.Table) -> Vector:
    queries = to_numpy(batch[QUERY])
    return np.flatnonzero(np.concatenate([[True], queries[1:] != queries[:-1]]))


def shuffled(batches: Iterable[pa.Table], peers: Exchange, heartbeat: Callable[[], None]) -> Iterator[pa.Table]:
    """Of the rows that all workers read, those whose `SHUFFLE_KEY` is this one's. They all must call this."""
    for own in chain(batches, repeat(None)):
        if not (has_one := peers.total((np.arange(peers.size) == peers.rank) & (own is not None))).any():
            return
        for source in np.flatnonzero(has_one):
            batch = peers.broadcast(own, int(source))
            heartbeat()
            yield batch.filter(to_numpy(batch[SHUFFLE_KEY]) % peers.size == peers.rank).drop_columns(SHUFFLE_KEY)


def by_query(batches: Iterator[pa.Table], rows: int, sort_bytes: int = _SORT_BYTES) -> Iterator[pa.Table]:
    """The same rows, about so many, with each query's together and in one batch. A bounded part is sorted at a time."""
    if (first := next(batches, None)) is None:
        return
    parts = 1 + rows * first.nbytes // len(first) // sort_bytes

    def cut(batch: pa.Table) -> Iterator[pa.Table]:
        numbers = (mix(to_numpy(batch[QUERY])) % parts).astype(np.int64)
        order = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=parts))[:-1])
        return map(batch.take, order)

    spool = Spool(piece for batch in chain([first], batches) for piece in cut(batch))
    for part in range(parts):
        if len(whole := concatenated(list(spool.every(parts, part)))):
            yield whole.take(np.argsort(to_numpy(whole[QUERY]), kind="stable"))


def with_columns(batch: pa.Table, more: pa.Table) -> pa.Table:
    for name in more.column_names:
        batch = batch.append_column(name, more[name])
    return batch


def with_dictionaries(batch: pa.Table) -> pa.Table:
    for index, field in enumerate(batch.schema):
        if pa.types.is_string(field.type) and not field.name.startswith(LABEL):
            batch = batch.set_column(index, field.name, pc.dictionary_encode(batch[index]))
    return batch


def concatenated(batches: list[pa.Table]) -> pa.Table:
    """Each column in the widest of the types that its batches have."""
    for index, name in enumerate(batches[0].column_names):
        if len(types := {batch[name].type for batch in batches}) > 1:
            columns = [batch[name] for batch in batches]
            try:
                widest = pa.int64() if pa.float64() not in types and pa.int64() in types else pa.float64()
                columns = [pa.array(to_numpy(c), widest, from_pandas=True) if c.type != widest else c for c in columns]
            except pa.ArrowInvalid:  # fractions beside large integers
                columns = [pa.array(as_numbers(column, name), pa.float64()) for column in columns]
            batches = [batch.set_column(index, name, c) for batch, c in zip(batches, columns, strict=True)]
    return pa.concat_tables(batches).combine_chunks()
