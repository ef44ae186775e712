"""What a forecast reports: `metrics.json`, and the values behind its charts."""

from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from ..columns.arrays import Matrix, Vector
from ..metrics.records import Metrics

Method = Literal["model", "seasonal_naive"]
METHODS: tuple[Method, Method] = ("model", "seasonal_naive")  # in the order that arrays have them in
ByMethod = dict[Method, Metrics]


class Backtest(TypedDict):
    origin: str
    learned_until: str | None  # None: there were too few values for a model
    metrics: ByMethod


class SeriesErrors(TypedDict):
    series: str
    metrics: ByMethod


class ForecastDocument(TypedDict):
    """`metrics.json`. The keys of a `Metrics` are mase, rmsse, wape and bias, where they are defined."""

    format: int
    created: str
    target: str
    point: str
    frequency: str
    season: int
    horizon: int
    gaps: str
    first_period: str  # of the forecast
    last_period: str
    series: int  # that have a forecast
    ended_series: int  # that have none, as they have had no value for a while
    method: Method  # the one that won the backtests, and made the forecast
    deciding: str  # the metric that chose it
    seasonal_naive_series: int  # whose forecast is the seasonal naive one
    metrics: Metrics  # of `method`. With `coverage`, if a backtest had earlier ones to take its range from
    by_method: ByMethod
    wanted_coverage: float
    backtests: list[Backtest]
    by_step: list[ByMethod]
    worst_series: list[SeriesErrors]
    columns: dict[str, str]  # how each other column was used, or why it was not
    warnings: list[str]
    seconds: dict[str, float]


@dataclass(frozen=True)
class Plot:
    """One series, or the total."""

    name: str
    history: Vector  # its latest periods
    backtests: Matrix  # by method, backtest and step
    forecast: Matrix | None = None  # the prediction, low and high, by step

    def with_forecast(self, forecast: Matrix | None) -> "Plot":
        return replace(self, forecast=forecast)


@dataclass(frozen=True)
class Plots:
    is_dated: bool  # the times are milliseconds, and not the numbers of periods
    history_times: Vector
    backtest_times: Matrix  # by backtest and step; NaN after the history
    forecast_times: Vector
    total: Plot
    largest: list[Plot]
    worst: list[Plot]
