"""One forecast from top to bottom, up to where the workers write it."""

from dataclasses import dataclass

from ..channel.events import emit, say
from .backtests import Backtests, run_backtests
from .data import SeriesData
from .description import describe
from .forecasts import ForecastPlan
from .model import ForecastModel, fit_model
from .selection import Selected, select_series

PLOTTED_WORST = 3


@dataclass(frozen=True)
class PreparedForecast:
    selected: Selected
    backtests: Backtests
    plan: ForecastPlan


def prepare_forecast(data: SeriesData) -> PreparedForecast:
    with data.context.phase("reading"):
        description = describe(data)
        selected = select_series(data, description)
    with data.context.phase("backtests"):
        backtests = run_backtests(data, description)
    with data.context.phase("fitting"):
        if backtests.method == "model":
            emit({"event": "progress", "text": "Fitting the model on the whole history"})
            model = fit_model(data, description, description.origin)
        else:
            say("The model did not beat the seasonal naive forecast in the backtests, so the output is that forecast")
            model = ForecastModel(description.feature_plan(description.origin), description.origin, None)
    plotted = frozenset(one.key for one in (*backtests.errors.largest, *backtests.errors.worst[:PLOTTED_WORST]))
    plan = ForecastPlan(description, backtests.plan, model, backtests.interval, data.settings.time_column, plotted)
    return PreparedForecast(selected, backtests, plan)
