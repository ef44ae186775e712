"""The figures and the charts of a finished forecast."""

from datetime import datetime, timezone

import numpy as np

from ..columns.arrays import Matrix
from ..series.backtest_errors import by_method
from ..series.document import METHODS, ForecastDocument, Plot, Plots
from ..series.intervals import count_sizes, fit_interval, step_groups
from .data import SeriesData
from .forecasts import ForecastSummary
from .pipeline import PLOTTED_WORST, PreparedForecast


def document_of(data: SeriesData, prepared: PreparedForecast, summary: ForecastSummary) -> ForecastDocument:
    settings, description, backtests = data.settings, prepared.plan.description, prepared.backtests
    errors, describe = backtests.errors, description.timeline.describe
    overall = by_method(errors.by_backtest.sum(axis=1))
    coverage = {} if backtests.coverage is None else {"coverage": backtests.coverage}
    return {
        "format": 1,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "target": settings.target,
        "point": settings.point,
        "frequency": description.timeline.calendar.frequency,
        "season": description.season,
        "horizon": len(description.periods),
        "gaps": "zero" if data.gaps.are_zero else "missing",
        "first_period": describe(description.periods[0]),
        "last_period": describe(description.periods[-1]),
        "series": summary.series,
        "ended_series": prepared.selected.ended,
        "method": backtests.method,
        "deciding": backtests.deciding,
        "seasonal_naive_series": summary.seasonal_naive_series,
        "metrics": overall[backtests.method] | coverage,
        "by_method": overall,
        "wanted_coverage": settings.coverage,
        "backtests": [
            {
                "origin": describe(origin),
                "learned_until": describe(model.end) if model.trees else None,
                "metrics": by_method(errors.by_backtest[:, number]),
            }
            for number, (origin, model) in enumerate(zip(backtests.plan.origins, backtests.plan.models, strict=True))
        ],
        "by_step": [by_method(errors.by_step[:, step]) for step in range(description.steps)],
        "worst_series": [{"series": one.plot.name, "metrics": by_method(one.sums)} for one in errors.worst],
        "columns": description.uses,
        "warnings": data.context.warnings,
        "seconds": data.context.timings(),
    }


def plots_of(prepared: PreparedForecast, summary: ForecastSummary, coverage: float) -> Plots:
    description, backtests = prepared.plan.description, prepared.backtests
    errors, times = backtests.errors, description.timeline.times
    periods = np.array(backtests.plan.origins)[:, None] + np.arange(1, description.steps + 1)
    largest, worst = (
        [one.plot.with_forecast(summary.plotted.get(one.key)) for one in notable]
        for notable in (errors.largest, errors.worst[:PLOTTED_WORST])
    )
    return Plots(
        is_dated=description.timeline.format != "number",
        history_times=times(np.arange(description.origin + 1)[backtests.plan.shown]),
        backtest_times=np.where(periods <= description.origin, times(periods), np.nan),
        forecast_times=times(description.periods),
        total=errors.total.with_forecast(_total(prepared, np.asarray(summary.total), coverage)),
        largest=largest,
        worst=worst,
    )


def _total(prepared: PreparedForecast, prediction: Matrix, coverage: float) -> Matrix:
    """The series' errors partly cancel, so the total's range comes from its own errors."""
    description, backtests = prepared.plan.description, prepared.backtests
    total: Plot = backtests.errors.total
    actual, groups = backtests.errors.total_actual, step_groups(description.steps)
    level, is_measured = np.abs(total.history).mean() or 1, actual != 0
    sizes = np.abs(total.backtests[METHODS.index(backtests.method)] - actual)[is_measured] / level
    interval = fit_interval(count_sizes(sizes, np.nonzero(is_measured)[1] + 1, groups), groups, coverage)
    widths = level * interval.widths(description.periods - description.origin) if interval else 0
    lowest = 0 if total.history.min() >= 0 and prediction.min() >= 0 else -np.inf
    return np.array([prediction, np.maximum(prediction - widths, lowest), prediction + widths])
