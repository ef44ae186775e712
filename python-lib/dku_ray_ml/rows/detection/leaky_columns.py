"""Finding columns that tell the target in the training table, and will tell nothing about new rows."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, flat, to_numpy
from ...columns.names import names_a_measure, names_an_id, names_an_outcome
from ...columns.spelling import MISSING
from ...columns.values import as_numbers, tidy
from .values import ranks_of, rows_per_value

_MIN_ROWS = 20
_EXPECTED_REPEATS = 10  # where chance would give so many and there is none, the numbers were handed out
_MAX_ROWS_PER_ID = 2.2  # two tables that were each numbered from 1, and then stacked
_NOT_FILLED = [word.lower() for word in (*MISSING, "none", "-", "?", "not applicable")]
_MAX_STRAYS = 0.02  # of the rows of other classes that chance would put among the filled ones
_MOST_OF_CLASS, _MAX_STRAYS_IF_FULL = 0.9, 0.12  # more may stray if nearly all rows of the class are filled
_CHANCE = 1e-6


def is_row_id(column: pa.Array, name: str, places: Vector, rate: float) -> bool:
    """Whether a column of numbers only counts the rows, which lie at these `places` in the table.

    The sample is `rate` of the table, and has no copies.
    """
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return False
    numbers = as_numbers(column, name)[np.argsort(places)]
    numbers = numbers[np.isfinite(numbers)].astype(np.float64)
    if len(numbers) < max(_MIN_ROWS, len(column) / 2) or (numbers != np.floor(numbers)).any():
        return False
    repeats = rows_per_value(ranks_of(column), rate).mean()
    if names_an_id(name):
        return bool(repeats <= _MAX_ROWS_PER_ID)
    is_dense = len(numbers) ** 2 / 2 / (np.ptp(numbers) + 1) > _EXPECTED_REPEATS
    return bool(repeats == 1 and not names_a_measure(name) and (is_dense or (np.diff(numbers) > 0).all()))


def filled_rows(column: pa.Array, name: str) -> Vector:
    """A mask of the rows that have a value in the column."""
    column = flat(column)
    if pa.types.is_string(column.type):
        column = tidy(pc.utf8_lower(column), _NOT_FILLED)
    is_filled: Vector = ~to_numpy(pc.is_null(column, nan_is_null=True))
    if is_filled.all() and names_an_outcome(name) and (ranks := ranks_of(column)).max() > 1:
        is_filled = ranks != np.bincount(ranks).argmax()  # a refund of 0, or the reason "not cancelled", is no value
    return is_filled


def class_that_fills(is_filled: Vector, classes: Vector) -> int | None:
    """The class whose rows alone are filled, if that can be no chance."""
    filled = classes[is_filled]
    if not 0 < len(filled) < len(classes):
        return None
    found = int(np.bincount(filled).argmax())
    share = float((classes == found).mean())
    fills_the_class = is_filled[classes == found].mean() >= _MOST_OF_CLASS
    is_alone = (filled != found).mean() <= (_MAX_STRAYS_IF_FULL if fills_the_class else _MAX_STRAYS) * (1 - share)
    return found if is_alone and len(filled) * math.log(share) < math.log(_CHANCE) else None
