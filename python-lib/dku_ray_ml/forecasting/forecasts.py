"""The forecast itself, as a worker makes it for its own series."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix
from ..series.columns import PREDICTIONS
from ..series.history import History
from ..series.intervals import Interval
from ..workers.worker import Worker
from .backtests import BacktestPlan, backtested
from .description import Description
from .model import Forecaster, ForecastModel
from .panels import HeldPanels
from .selection import is_forecast


@dataclass(frozen=True)
class ForecastPlan:
    description: Description
    backtests: BacktestPlan
    model: ForecastModel
    interval: Interval
    time_column: str
    plotted: frozenset[int]  # the keys of the series that the report shows


@dataclass
class ForecastSummary:
    """What the driver learns of the forecasts."""

    series: int = 0
    seasonal_naive_series: int = 0
    total: Matrix | float = 0.0  # by step
    plotted: dict[int, Matrix] = field(default_factory=dict)  # by key: the prediction, low and high

    def merge(self, other: "ForecastSummary") -> "ForecastSummary":
        return ForecastSummary(
            self.series + other.series,
            self.seasonal_naive_series + other.seasonal_naive_series,
            self.total + other.total,
            self.plotted | other.plotted,
        )


def forecast_batches(
    worker: Worker, plan: ForecastPlan, time_type: pa.DataType, summary: ForecastSummary
) -> Iterator[pa.Table]:
    """A row for each series and period, with the series columns as text. It adds to `summary` as it goes."""
    description, gaps = plan.description, plan.backtests.gaps
    forecaster, steps = Forecaster(plan.model, worker.threads), description.periods - description.origin
    times = description.timeline.column(description.instants, time_type)
    naive_masks = backtested(worker, plan.backtests).naive_is_better
    for panel, naive_is_better in zip(worker.get(HeldPanels).panels(gaps), naive_masks, strict=True):
        history = History(panel, description.origin, description.season)
        (by_model, naive), (model_spreads, naive_spreads) = forecaster.forecast(panel, history, steps)
        is_naive = naive_is_better | (plan.model.trees is None)
        prediction = np.where(is_naive[:, None], naive, by_model)
        widths = np.where(is_naive[:, None], naive_spreads, model_spreads) * plan.interval.widths(steps)
        forecast = np.array([prediction, np.maximum(prediction - widths, history.lowest[:, None]), prediction + widths])

        chosen = np.flatnonzero(is_forecast(panel, description, gaps))
        summary.series += len(chosen)
        summary.seasonal_naive_series += int(is_naive[chosen].sum())
        summary.total = summary.total + prediction[chosen].sum(axis=0)
        for index in chosen[np.isin(panel.keys[chosen], np.array(list(plan.plotted), np.uint64))]:
            summary.plotted[int(panel.keys[index])] = forecast[:, index].copy()
        columns = {name: panel.labels[name].take(np.repeat(chosen, len(steps))) for name in panel.labels.column_names}
        columns[plan.time_column] = times.take(np.tile(np.arange(len(steps)), len(chosen)))
        yield pa.table(columns | dict(zip(PREDICTIONS, forecast[:, chosen].reshape(3, -1), strict=True)))
