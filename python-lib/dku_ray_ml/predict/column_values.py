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
        self._plain = list(map(_plain, self.columns))

    def of(self, batch: pa.Table, inputs: Inputs) -> dict[str, Vector]:
        """`inputs` spare most columns a second reading."""
        found = {one.name: inputs.matrix[:, at] for one, at in zip(self.columns, self._encoding.firsts, strict=False)}
        for column, plain in zip(self.columns, self._plain, strict=True):
            is_read = column.name in found and (
                plain is column
                or (
                    isinstance(column, Category)
                    and np.count_nonzero(np.isnan(found[column.name])) == batch[column.name].null_count
                )
            )
            if not is_read:
                found[column.name] = np.asarray(plain.apply(batch)[0], np.float32)
        return found


def _plain(column: Transform) -> Transform:
    if isinstance(column, Category) and not column.pooled_share:
        return replace(column, pooled_share=1)
    if isinstance(column, Date) and column.edges:
        return replace(column, parts=["instant"], edges=[])
    return replace(column, edges=[]) if isinstance(column, Number) and column.edges else column
