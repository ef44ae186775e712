"""What a split goes by: each row's time, and a key that is alike for the rows that must stay together."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, flat, hash_text, mix, to_numpy
from ..columns.spelling import from_compact, parse
from ..columns.values import (
    DATED,
    DAY_MS,
    as_float32,
    as_numbers,
    as_text,
    compact_digits,
    kind_of,
    milliseconds,
    normalised,
    tidy,
)
from .batches import DAY, KEY, QUERY, TIME
from .sampling import place_hashes

# "date" is strict. "text" takes what is no date as missing, and "digits" reads 20240131. The last two count from 1970.
TimeFormat = Literal["number", "date", "text", "digits", "seconds", "milliseconds"]

TEXT_PREFIX = 100  # characters that stand for a long text, which is slow to hash


@dataclass(frozen=True)
class SplitKeys:
    time_column: str = ""
    time_format: TimeFormat = "date"
    group_column: str = ""
    copied_columns: tuple[str, ...] = ()  # the columns in which rows must be equal to count as copies
    frequent_keys: tuple[int, ...] = ()  # on too many rows to be one group, such as that of the customer "guest"

    @property
    def round_times(self) -> list[float]:
        """The units that a time can be rounded to, the largest first."""
        if self.time_format == "number":
            return [10.0**power for power in range(18, -7, -1)]
        return [DAY_MS, 3_600_000, 60_000, 1000]

    def of(self, batch: pa.Table) -> pa.Table:
        """The columns `KEY` and, if there is a time column, `TIME` and `DAY`."""
        columns = {KEY: self._keys(batch)}
        if self.time_column:
            times = as_times(batch[self.time_column], self.time_column, self.time_format)
            columns |= {TIME: times, DAY: times if self.time_format == "number" else times // DAY_MS}
        return pa.table(columns)

    def _keys(self, batch: pa.Table) -> Vector:
        own = to_numpy(batch[QUERY]) if QUERY in batch.column_names else place_hashes(batch)
        if self.group_column:
            keys, is_grouped = group_hashes(batch[self.group_column], self.group_column)
        elif self.copied_columns:
            keys, is_grouped = row_hashes(batch, self.copied_columns), np.ones(len(batch), bool)
        else:
            return own
        return np.where(is_grouped & ~np.isin(keys, np.array(self.frequent_keys, np.uint64)), keys, own)


def as_times(column: pa.Array, name: str, format: TimeFormat) -> Vector:
    """float64, NaN where missing. All but plain numbers become milliseconds."""
    if kind_of(column.type) in DATED:
        return milliseconds(column, name)
    if format == "text":
        column = parse(tidy(as_text(column, name)), "iso")
    elif format == "digits":
        column = from_compact(compact_digits(column, name))
    elif format != "date":
        return as_numbers(column, name).astype(np.float64) * (1000 if format == "seconds" else 1)
    return milliseconds(column, name)


def group_hashes(column: pa.Array, name: str) -> tuple[Vector, Vector]:
    """A hash of each value as it is written, so that 7 and "7" are one group; and which rows have a value."""
    encoded = pc.dictionary_encode(flat(column))
    names = normalised(as_text(encoded.dictionary, name))
    hashes = pa.array(hash_text(names), mask=to_numpy(names.is_null())).take(encoded.indices)
    return to_numpy(hashes.fill_null(0)), to_numpy(hashes.is_valid())


def row_hashes(batch: pa.Table, names: tuple[str, ...]) -> Vector:
    """Equal for rows that are equal in these columns."""
    hashes = np.zeros(len(batch), np.uint64)
    for name in names:
        hashes = mix(hashes + _value_hashes(flat(batch[name]), name))
    return hashes


def _value_hashes(column: pa.Array, name: str) -> Vector:
    if kind_of(column.type) == "text":
        encoded = pc.dictionary_encode(column)
        hashes = pa.array(hash_text(pc.utf8_slice_codeunits(encoded.dictionary, 0, TEXT_PREFIX)))
        return to_numpy(hashes.take(encoded.indices).fill_null(0))
    # A number is held in 32 bits or in 64, according to the other rows of its batch.
    values = milliseconds(column, name) if pa.types.is_timestamp(column.type) else as_float32(column, name)
    return np.nan_to_num(values.astype(np.float64), nan=np.inf).view(np.uint64)
