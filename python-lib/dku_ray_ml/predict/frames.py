"""A pandas frame's columns as Arrow, with the values that a file of that frame would give."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import DataError, listed

if TYPE_CHECKING:
    import pandas as pd


def check_columns(names: list[str], needed: Sequence[str]) -> None:
    if unfit := [name for name in needed if names.count(name) != 1]:
        raise DataError(f"The model needs the column(s) {listed(unfit)}, once each. Add or rename them.")


def from_frame(frame: "pd.DataFrame", needed: Sequence[str]) -> pa.Table:
    """The needed columns, which may be levels of the index."""
    names = [str(name) for name in frame.columns]
    levels = {str(name): level for level, name in enumerate(frame.index.names) if str(name) not in names}
    check_columns([*names, *levels], needed)
    return pa.table(
        {
            name: _arrow(
                frame.index.get_level_values(levels[name]).to_series()
                if name in levels
                else frame.iloc[:, names.index(name)]
            )
            for name in needed
        }
    )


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
