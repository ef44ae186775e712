"""A pandas frame's columns as Arrow, with the values that a file of that frame would give."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..columns.matching import other_spellings
from ..errors import DataError, listed

if TYPE_CHECKING:
    import pandas as pd


def find_columns(names: list[str], needed: Sequence[str], others: Sequence[str]) -> list[str]:
    """Each needed column's name among `names`, where it may be spelled otherwise. `others` are different columns."""
    spellings = {} if set(needed) <= set(names) else other_spellings(needed, names, others)
    found = [spellings[name] if name in spellings and name not in names else [name] for name in needed]
    if unfit := [name for name, owns in zip(needed, found, strict=True) if sum(map(names.count, owns)) != 1]:
        raise DataError(f"The model needs the column(s) {listed(unfit)}, once each. Add or rename them.")
    return [owns[0] for owns in found]


def from_frame(frame: "pd.DataFrame", needed: Sequence[str], others: Sequence[str]) -> pa.Table:
    """The needed columns, which may be levels of the index."""
    names = [str(name) for name in frame.columns]
    levels = {str(name): level for level, name in enumerate(frame.index.names) if str(name) not in names}
    columns = (
        frame.index.get_level_values(levels[own]).to_series() if own in levels else frame.iloc[:, names.index(own)]
        for own in find_columns([*names, *levels], needed, others)
    )
    return pa.table(list(map(_arrow, columns)), list(needed))


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def one_value(value: object) -> pa.Array:
    """As a frame of one row would give it."""
    import pandas as pd

    return _arrow(pd.Series([value]))


def _arrow(series: "pd.Series[Any]") -> pa.Array:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    values = series.dtype.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    if not isinstance(values.dtype, (pd.PeriodDtype, pd.IntervalDtype)) and not _mixes_dates(values):
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # objects of mixed types
            pass
    return pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _mixes_dates(values: "pd.Series[Any] | pd.Index[Any]") -> bool:
    """Arrow gives all the type of the first, and so drops times and zones in silence."""
    import pandas as pd

    if values.dtype != object or pd.api.types.infer_dtype(values) not in ("date", "datetime"):
        return False
    return len({(type(value), getattr(value, "tzinfo", None) is None) for value in values.dropna()}) > 1
