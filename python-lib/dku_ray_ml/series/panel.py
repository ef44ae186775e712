"""Some whole series as matrices, with a row for each series and a column for each period."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector, flat, to_numpy
from ..rows.batches import QUERY

# A control character keeps these apart from users' column names.
SERIES = QUERY  # a hash of the series' names. Like a query, a series stays whole on one worker
PERIOD, VALUE, HAS_ROW = "\x1fperiod", "\x1fvalue", "\x1fhas row"


@dataclass(frozen=True)
class Panel:
    """All the panels of a table have the same periods: those of the history, and then those to forecast."""

    keys: Vector  # each series' hash
    labels: pa.Table  # its values in the series columns, as text
    values: Matrix  # of the target, NaN where unknown
    has_row: Matrix  # in the history or in the future table
    covariates: dict[str, Matrix]  # float32. Text is given as its place in a vocabulary

    def name(self, index: int) -> str:
        """Of a series, for people. Empty if the table is one series."""
        parts = (self.labels[column][index].as_py() for column in self.labels.column_names)
        return " / ".join("(missing)" if part is None else part[:80] for part in parts)

    def with_gaps_as_zero(self, last: int, by_period: Mapping[str, Vector]) -> "Panel":
        """From each series' first row up to the period `last`.

        A gap needs covariates too, or a missing price would give its zero away. Each keeps its latest value, unless
        `by_period` has its value in every period.
        """
        is_gap = np.logical_or.accumulate(self.has_row, axis=1) & ~self.has_row
        is_gap[:, last + 1 :] = False
        latest = latest_where(self.has_row)
        covariates = {
            name: np.where(is_gap, np.take_along_axis(values, latest, axis=1), values)
            for name, values in self.covariates.items()
        }
        for name, values in by_period.items():
            np.copyto(covariates[name][:, : last + 1], values, where=is_gap[:, : last + 1])
        return replace(self, values=np.where(is_gap, 0, self.values), covariates=covariates)

    def to_table(self) -> pa.Table:
        matrices = {VALUE: self.values, HAS_ROW: self.has_row, **self.covariates}
        lists = {name: pa.FixedSizeListArray.from_arrays(one.ravel(), one.shape[1]) for name, one in matrices.items()}
        return pa.table({SERIES: self.keys, **{name: self.labels[name] for name in self.labels.column_names}, **lists})

    @classmethod
    def from_table(cls, table: pa.Table) -> "Panel":
        matrices = {
            field.name: to_numpy(flat(table[field.name]).flatten()).reshape(len(table), -1)
            for field in table.schema
            if pa.types.is_fixed_size_list(field.type)
        }
        labels = table.drop_columns([SERIES, *matrices])
        return cls(to_numpy(table[SERIES]), labels, matrices.pop(VALUE), matrices.pop(HAS_ROW), matrices)


def latest_where(mask: Matrix) -> Matrix:
    """For each series and period, the latest period up to it in which `mask` is true; -1 if there is none."""
    latest: Matrix = np.maximum.accumulate(np.where(mask, np.arange(mask.shape[1], dtype=np.int32), -1), axis=1)
    return latest
