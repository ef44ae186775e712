"""The settings of a forecast."""

import re
from typing import Literal

from pydantic import field_validator

from .fields import section
from .settings import MAIN, JobSettings

RESULT = section("What is forecast?")
PERIODS = section("Must the periods be described?", switch="show_periods")

Frequency = Literal["auto", "hour", "day", "business_day", "week", "month", "quarter", "year"]
Gaps = Literal["auto", "zero", "missing"]
_OTHER_NAMES = {  # as pandas and people write them
    "hour": r"h|hourly",
    "day": r"d|daily",
    "business_day": r"b|business day",
    "week": r"w(-\w{3})?|weekly",
    "month": r"m[se]?|monthly",
    "quarter": r"q[se]?(-\w{3})?|quarterly",
    "year": r"[ya][se]?(-\w{3})?|yearly",
}


class ForecastSettings(JobSettings):
    target: str = MAIN("Target", "The column of numbers to forecast.", "", widget="COLUMN")
    time_column: str = MAIN("Time column", "Each row's date, time or period number.", "", widget="COLUMN")
    series: list[str] = MAIN(
        "Series",
        "The columns that name a series, such as store and product. Empty: the table is one series.",
        [],
        widget="COLUMNS",
    )
    horizon: int = MAIN("Horizon", "How many periods to forecast. 0: one season.", 0, ge=0, le=10_000)

    point: Literal["mean", "median"] = RESULT(
        "Prediction",
        "The mean adds up across series and periods. The median has the least absolute error.",
        "mean",
        choices=("Mean", "Median"),
    )
    coverage: float = RESULT("Coverage", "The share of actual values that the range holds.", 0.8, gt=0, lt=1)
    backtests: int = RESULT("Backtests", "From how many past dates the forecast is measured.", 3, ge=1, le=20)
    exclude: list[str] = RESULT("Columns to leave out", "The model does not read these.", [], widget="COLUMNS")

    frequency: Frequency = PERIODS(
        "Frequency",
        "The length of a period. auto finds it from the times.",
        "auto",
        choices=("Find it", "Hour", "Day", "Business day", "Week", "Month", "Quarter", "Year"),
    )
    season: int = PERIODS(
        "Season", "Periods in a season. 0: as the frequency suggests, such as 7 days or 12 months.", 0, ge=0
    )
    gaps: Gaps = PERIODS(
        "Periods with no row",
        "Whether their value is zero or unknown. auto takes zero if the table seems to leave its zeros out.",
        "auto",
        choices=("Find out", "Zero", "Unknown"),
    )

    @field_validator("frequency", mode="before")
    @classmethod
    def _usual_name(cls, given: object) -> object:
        text = str(given).strip().lower()
        return next((name for name, others in _OTHER_NAMES.items() if re.fullmatch(others, text)), text)

    @field_validator("series")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @property
    def name_columns(self) -> set[str]:
        return set(self.series)

    def conflicts(self) -> list[str]:
        title, picked = self.title, [name for name in (self.target, self.time_column, *self.series) if name]
        rules = [
            (not self.target, f"{title('target')} is empty. Choose the column to forecast."),
            (not self.time_column, f"{title('time_column')} is empty. Choose the column that dates each row."),
            (
                len(set(picked)) < len(picked),
                f"{title('target')}, {title('time_column')} and {title('series')} name the same column. Choose a "
                "different one for each.",
            ),
        ]
        return [message for is_broken, message in rules if is_broken]
