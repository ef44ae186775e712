"""How a time column is written: as dates, as digits such as 202403, or as numbers that count the periods.

Only the column's distinct values come here, as text. A time is then milliseconds since 1970, or a period's number.
"""

from contextlib import suppress
from datetime import date
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, to_numpy
from ..columns.names import words_of
from ..columns.spelling import from_compact, parse
from ..columns.values import milliseconds
from ..errors import DataError
from ..spec.forecast import ForecastSettings

# Where several fit all the values, the first counts.
TimeFormat = Literal["iso", "dmy", "mdy", "YYYYMMDD", "YYYYMM", "YYYYWW", "YYYYQ", "seconds", "milliseconds", "number"]
DATE_FORMATS = ("iso", "dmy", "mdy")
_EARLIEST_MS, _LATEST_MS = 3e11, 5e12  # 1979 and 2128. A smaller number is not taken to count from 1970


def find_format(texts: pa.Array, settings: ForecastSettings, preferred: TimeFormat | None = None) -> TimeFormat:
    is_unread = {format: np.isnan(parse_times(texts, format)) for format in get_args(TimeFormat)}
    fitting: list[TimeFormat] = [format for format, unread in is_unread.items() if not unread.any()]
    name = settings.time_column
    if not fitting:
        example = texts[int(min(is_unread.values(), key=np.sum).argmax())].as_py()
        raise DataError(
            f"Column '{name}' holds '{example[:80]}', which cannot be read as a time. "
            "Correct the value, or write the times as 2024-01-31."
        )
    is_weekly = settings.frequency == "week" or "week" in words_of(name)
    for wanted in (preferred, settings.csv_date_order, "YYYYWW" if is_weekly else None):
        if wanted in fitting:
            return fitting[fitting.index(wanted)]
    if fitting[:2] == ["dmy", "mdy"]:
        raise DataError(
            f"Column '{name}' holds dates such as '{texts[0].as_py()}', which can be read in two ways. Parse them in a "
            "Prepare recipe, or say which with --csv-date-order dmy or mdy."
        )
    return fitting[0]


def parse_times(texts: pa.Array, format: TimeFormat) -> Vector:
    """float64, with NaN for what is not written so."""
    if format in DATE_FORMATS:
        return milliseconds(parse(_with_periods_as_dates(texts), format), "")
    numbers = to_numpy(parse(texts, "integer").cast(pa.float64(), safe=False))
    if format == "number":
        return numbers
    if format in ("seconds", "milliseconds"):
        times = numbers * (1000 if format == "seconds" else 1)
        return np.where((times > _EARLIEST_MS) & (times < _LATEST_MS), times, np.nan)
    if format == "YYYYWW":
        numbers = np.array([_monday_of(number) for number in numbers])
    elif format == "YYYYQ":
        numbers = numbers // 10 * 10_000 + (3 * (numbers % 10) - 2) * 100 + 1
    elif format == "YYYYMM":
        numbers = numbers * 100 + 1
    return milliseconds(from_compact(numbers), "")


def as_digits(times: Vector, format: TimeFormat) -> Vector:
    """The reverse of `parse_times`, for the formats that are whole numbers."""
    if format in ("number", "milliseconds", "seconds"):
        return times // (1000 if format == "seconds" else 1)
    days: list[date] = times.astype("datetime64[ms]").astype("datetime64[D]").tolist()
    if format == "YYYYQ":
        return np.array([10 * day.year + (day.month + 2) // 3 for day in days])
    layout = {"YYYYMMDD": "%Y%m%d", "YYYYMM": "%Y%m", "YYYYWW": "%G%V"}[format]
    return np.array([int(day.strftime(layout)) for day in days])


def _with_periods_as_dates(texts: pa.Array) -> pa.Array:
    """2024-Q2, 2024-W05, 2024M03, 2024/03, 03/2024 and Mar 2024 as their first days."""
    for quarter, month in enumerate(("01", "04", "07", "10"), 1):
        texts = pc.replace_substring_regex(texts, rf"^(\d{{4}})[- ]?Q{quarter}$", rf"\1-{month}-01")
    texts = pc.replace_substring_regex(texts, r"^(\d{4})[M/](\d\d)$", r"\1-\2-01")
    texts = pc.replace_substring_regex(texts, r"^(\d\d?)[-/.](\d{4})$", r"\2-\1-01")
    texts = pc.replace_substring_regex(texts, r"^([A-Za-z]{3,9})[- ](\d{4})$", r"1 \1 \2")
    is_week = pc.match_substring_regex(texts, r"^\d{4}[- ]?W\d\d$")
    if not is_week.true_count:
        return texts
    mondays = parse_times(pc.replace_substring_regex(texts, r"\D", ""), "YYYYWW")
    return pc.if_else(is_week, pa.array(mondays, pa.int64(), from_pandas=True).cast("timestamp[ms]").cast("str"), texts)


def _monday_of(year_and_week: float) -> float:
    """Of an ISO week, as YYYYMMDD."""
    with suppress(ValueError, OverflowError):
        return float(date.fromisocalendar(*divmod(int(year_and_week), 100), 1).strftime("%Y%m%d"))
    return np.nan
