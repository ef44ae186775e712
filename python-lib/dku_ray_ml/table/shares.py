"""Dividing a table's rows evenly, whatever its files and row groups."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ..spec.locations import DeleteFile, Entry


class Part(NamedTuple):
    file: Entry
    values: dict[str, str | None]  # of the partition columns, which the file does not hold
    span: tuple[int, int] | None = None  # of a large text file: the rows that start from about these bytes to those
    deletes: tuple[DeleteFile, ...] = ()


class Piece(NamedTuple):
    """Rows `start` to `stop` of a part, whose row 0 is row `offset` of the table."""

    part: Part
    start: int
    stop: int
    offset: int


def divide(parts: Sequence[Part], rows: Sequence[int], count: int, stripes: int = 1) -> list[list[Piece]]:
    """Shares that hold each row once. Each is made of `stripes` runs of rows, spread over the table."""
    offsets = [0, *accumulate(rows)]
    runs = count * stripes
    shares: list[list[Piece]] = [[] for _ in range(count)]
    for run in range(runs):
        at, end = offsets[-1] * run // runs, offsets[-1] * (run + 1) // runs
        while at < end:
            index = bisect_right(offsets, at) - 1
            stop = min(end, offsets[index + 1])
            shares[run % count].append(Piece(parts[index], at - offsets[index], stop - offsets[index], offsets[index]))
            at = stop
    return shares
