"""Dates that come as numbers, where a model was trained on dates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DataError
from .arrays import Vector, blank_where, to_numpy
from .spelling import from_compact
from .values import DAY_MS, as_numbers, as_text, kind_of, tidy

_SPREADSHEET_DAYS_TO_1970 = 25_569  # a spreadsheet counts from 1899-12-30
_YEARS_BEFORE, _YEARS_AFTER = 3, 30  # beyond those of training, in which a date is still believed
_DAYS_PER_YEAR = 365.25


def parse_serial_dates(column: pa.Array, name: str, years: Sequence[int]) -> pa.Array:
    """With a spreadsheet's serial numbers, and numbers such as 20240131, as dates. Other values stay as they are.

    A number could also count from another day, so it must give a date near the `years` of training.
    """
    kind = kind_of(column.type)
    if kind in ("integer", "float"):
        return _instants(as_numbers(column, name).astype(np.float64), name, years)
    if kind != "text":
        return column
    texts = as_text(column, name)
    is_number = pc.match_substring_regex(texts, r"^\s*\d{4,8}(\.\d+)?\s*$")
    if not is_number.true_count:
        return column
    numbers = to_numpy(tidy(blank_where(pc.invert(is_number), texts)).cast(pa.float64()))
    return pc.coalesce(_instants(numbers, name, years).cast(pa.string()), texts)


def _instants(numbers: Vector, name: str, years: Sequence[int]) -> pa.Array:
    numbers = np.where(numbers == 0, np.nan, numbers)  # a spreadsheet's formula gives 0 for an empty date
    days = numbers - _SPREADSHEET_DAYS_TO_1970
    year, span = 1970 + days / _DAYS_PER_YEAR, years[1] - years[0]
    is_serial = (year >= years[0] - _YEARS_BEFORE - span / 4) & (year <= years[1] + _YEARS_AFTER)
    seconds = np.rint(np.where(is_serial, days, 0) * DAY_MS / 1000)  # a fraction of a day is not exact
    serials = pa.array((1000 * seconds).astype(np.int64), pa.timestamp("ms"), mask=~is_serial)
    instants = pc.coalesce(serials, from_compact(numbers))
    if len(unread := numbers[to_numpy(instants.is_null()) & ~np.isnan(numbers)]):
        raise DataError(
            f"Column '{name}' holds the number {unread[0]:.15g}, but the model was trained on dates, and that is no "
            "spreadsheet's date near those. Change the column's type."
        )
    return instants
