"""Each of a model's columns as one number for each row, for comparing new rows with those of training."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector
from .encoding import Encoding
from .transforms.base import Transform
from .transforms.category import Category
from .transforms.date import Date
from .transforms.derived import Inputs
from .transforms.number import Number


class ColumnValues:
    """A number is itself, a date its days from 2020, a text its length, and a category its code.

    An unseen category has the code after the last, and only a missing value is NaN.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, exposure = encoding, encoding.target.exposure
        self.columns = [*encoding.inputs, *([Number(exposure, "float")] if exposure else [])]
        self._unbinned = list(map(_unbinned, self.columns))

    def of(self, batch: pa.Table, inputs: Inputs) -> dict[str, Vector]:
        """Reuses the already encoded `inputs` for the columns where those are the same."""
        found = {one.name: inputs.matrix[:, at] for one, at in zip(self.columns, self._encoding.firsts, strict=False)}
        for column, unbinned in zip(self.columns, self._unbinned, strict=True):
            is_read = column.name in found and (
                unbinned is column
                or (
                    isinstance(column, Category)
                    and np.count_nonzero(np.isnan(found[column.name])) == batch[column.name].null_count
                )
            )
            if not is_read:
                found[column.name] = np.asarray(unbinned.apply(batch)[0], np.float32)
        return found


def _unbinned(column: Transform) -> Transform:
    if isinstance(column, Category) and not column.pooled_share:
        return replace(column, pooled_share=1)  # any share above 0 gives unseen values a code instead of NaN
    if isinstance(column, Date) and column.edges:
        return replace(column, parts=["instant"], edges=[])
    return replace(column, edges=[]) if isinstance(column, Number) and column.edges else column
