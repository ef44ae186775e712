"""Forecasting from past origins with only what was known there, and comparing with what came."""

from dataclasses import dataclass

import numpy as np

from ..channel.events import emit
from ..columns.arrays import Vector
from ..series.backtest_errors import BacktestErrors, PanelBacktest, by_method, measure
from ..series.document import METHODS, Method
from ..series.history import History
from ..series.intervals import Interval, fit_interval, step_groups
from ..series.panel import Panel
from ..workers.worker import Worker
from .data import SeriesData, merged
from .description import Description
from .model import Forecaster, ForecastModel, fit_model
from .panels import Gaps, HeldPanels

_REFIT_AFTER = 0.1  # a backtest uses the model of the one before, unless the history has grown by this share


@dataclass(frozen=True)
class BacktestPlan:
    origins: list[int]
    models: list[ForecastModel]  # one for each origin
    end: int  # the last period that can be compared with
    shown: slice  # the periods of the history that charts show
    gaps: Gaps


@dataclass(frozen=True)
class Backtests:
    plan: BacktestPlan
    errors: BacktestErrors
    deciding: str  # the metric
    method: Method  # the better one
    interval: Interval
    coverage: float | None  # of each backtest's range, as the errors before its origin gave it


@dataclass(frozen=True)
class HeldBacktests:
    """What a worker keeps."""

    panels: HeldPanels  # that the errors came from
    errors: BacktestErrors | None
    naive_is_better: list[Vector]  # a mask for each panel


def choose_origins(end: int, steps: int, count: int) -> list[int]:
    """A horizon apart, or closer if half the history would not come before the first. The last may be cut short."""
    first = max(end - count * steps, end // 2)
    last = max(end - steps, min(first + count - 1, end - 1))
    return sorted(set(np.linspace(last, first, count).round().astype(int).tolist()))


def run_backtests(data: SeriesData, description: Description) -> Backtests:
    end, steps = description.origin, description.steps
    origins, models = choose_origins(end, steps, data.settings.backtests), list[ForecastModel]()
    for number, origin in enumerate(origins, 1):
        text = f"Backtest {number} of {len(origins)}, from {description.timeline.describe(origin)}"
        emit({"event": "progress", "text": text})
        is_recent = models and origin <= models[-1].end * (1 + _REFIT_AFTER)
        models.append(models[-1] if is_recent else fit_model(data, description, origin))
    shown = slice(max(origins[0] - 2 * max(steps, description.season), 0), end + 1)
    plan = BacktestPlan(origins, models, end, shown, data.gaps)
    errors = data.ask(merged, _errors, plan)
    assert errors

    deciding = "mase" if description.is_median else "rmsse"
    model, naive = (own.get(deciding, own.get("wape", 0)) for own in by_method(errors.by_backtest.sum(axis=1)).values())
    method: Method = "model" if model < naive else "seasonal_naive"
    sizes, groups = errors.histograms[METHODS.index(method)], step_groups(steps)
    # With no error to go by, the range is that of a random walk.
    interval = fit_interval(sizes.sum(axis=0), groups, data.settings.coverage) or Interval(2, 0.5)
    return Backtests(
        plan, errors, deciding, method, interval, _coverage(sizes, origins, groups, data.settings.coverage)
    )


def _coverage(sizes: Vector, origins: list[int], groups: Vector, wanted: float) -> float | None:
    within = total = 0
    for number, origin in enumerate(origins):
        is_known = np.array(origins)[:, None] + groups <= origin
        if interval := fit_interval((sizes * is_known[..., None]).sum(axis=0), groups, wanted):
            within += interval.count_within(sizes[number], groups)
            total += int(sizes[number].sum())
    return within / total if total else None


def backtested(worker: Worker, plan: BacktestPlan) -> HeldBacktests:
    """Run the backtests on this worker's series, unless it has."""
    held = worker.get(HeldPanels)
    if (done := worker.find(HeldBacktests)) and done.panels is held:
        return done
    forecasters = [Forecaster(model, worker.threads) for model in plan.models]
    errors, masks = None, []
    for panel in held.panels(plan.gaps):
        own = [_backtest(panel, plan, number, forecaster) for number, forecaster in enumerate(forecasters)]
        measured, naive_is_better = measure(panel, own, plan.shown)
        errors = merged([errors, measured])
        masks.append(naive_is_better)
    worker.keep(done := HeldBacktests(held, errors, masks))
    return done


def _errors(worker: Worker, plan: BacktestPlan) -> BacktestErrors | None:
    return backtested(worker, plan).errors


def _backtest(panel: Panel, plan: BacktestPlan, number: int, forecaster: Forecaster) -> PanelBacktest:
    origin, features = plan.origins[number], plan.models[number].features
    history, steps = History(panel, origin, features.season), np.arange(1, features.horizon + 1)
    actual = np.where(origin + steps <= plan.end, panel.values[:, origin + steps], np.nan)
    forecasts, spreads = forecaster.forecast(panel, history, steps)
    each = history.points(steps[:1])
    return PanelBacktest(actual, forecasts, spreads, history.usual_change(each), history.usual_rms_change(each))
