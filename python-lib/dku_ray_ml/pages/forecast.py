"""A forecast on one page, with no script and nothing to fetch."""

from collections.abc import Iterator

import numpy as np

from ..columns.arrays import Vector
from ..series.document import METHODS, ForecastDocument, Plot, Plots
from . import render, rounded
from .charts import Chart, Points, Series
from .wording import counted

_MAX_POINTS = 400  # of one line


def render_forecast(document: ForecastDocument, plots: Plots) -> str:
    is_one_series = document["series"] + document["ended_series"] == 1
    total_note = "A sum of medians is usually below the total that comes." if document["point"] == "median" else ""
    summary = {"The forecast": _what(document), "How well": _how_well(document), "The range": _range(document)}

    def charts(shown: list[Plot]) -> list[Chart]:
        return [_chart(plot.name or document["target"], "", plot, plots, document) for plot in shown]

    largest = charts(plots.largest)
    total = (
        [] if is_one_series and largest else [_chart("All series together", total_note, plots.total, plots, document)]
    )
    return render(
        "forecast.html",
        found=document,
        summary={heading: " ".join(sentences) for heading, sentences in summary.items()},
        overview=[*(total or largest), *_by_step(document)],
        largest=[] if is_one_series else largest,
        worst=[] if is_one_series else charts(plots.worst),
    )


def _what(found: ForecastDocument) -> Iterator[str]:
    yield (
        f"It gives the {found['point']} of {found['target']} for {found['series']:,} series, by {found['frequency']} "
        f"from {found['first_period']} to {found['last_period']}."
    )
    if found["method"] == "seasonal_naive":
        yield "The model did not beat the seasonal naive forecast, so that is the output: the last season, repeated."
    elif count := found["seasonal_naive_series"]:
        yield f"For {count:,} series it is the seasonal naive forecast, which was clearly better there."


def _how_well(found: ForecastDocument) -> Iterator[str]:
    model, naive = (found["by_method"][method] for method in METHODS)
    backtests, name = counted(len(found["backtests"]), "backtest"), found["deciding"]
    if "wape" not in model:
        yield f"The {backtests} had no values other than 0 to compare with."
        return
    yield (
        f"In {backtests} the model's errors came to {model['wape']:.1%} of the actual values, against "
        f"{naive['wape']:.1%} for the seasonal naive forecast."
    )
    if name in model:
        figures = f"{rounded(model[name])} against {rounded(naive[name])}"
        yield f"Its {name.upper()}, in which all series count alike, is {figures}."
    bias = found["metrics"]["bias"]
    yield f"In total, the forecasts were {abs(bias):.1%} too {'high' if bias > 0 else 'low'}."


def _range(found: ForecastDocument) -> Iterator[str]:
    yield f"It is meant to hold {found['wanted_coverage']:.0%} of the actual values."
    if "coverage" in found["metrics"]:
        yield f"In the backtests, ranges made from earlier errors held {found['metrics']['coverage']:.0%}."
    else:
        yield "There were too few backtests to check that."


def _chart(title: str, note: str, plot: Plot, plots: Plots, found: ForecastDocument) -> Chart:
    lines = [Series("Actual", _points(plots.history_times, plot.history))]
    backtests = zip(plots.backtest_times, plot.backtests[METHODS.index(found["method"])], strict=True)
    lines += [Series("" if number else "Backtests", _points(*own), "other") for number, own in enumerate(backtests)]
    if plot.forecast is not None:
        prediction, low, high = (_points(plots.forecast_times, values) for values in plot.forecast)
        lines += [Series("Forecast", prediction, "third"), Series("Range", [*low, *reversed(high)], "band")]
    return Chart(title, note, "", "", lines, plots.is_dated)


def _points(times: Vector, values: Vector) -> Points:
    points = np.column_stack([times, values])
    known: Points = points[np.isfinite(points).all(axis=1)][:: len(points) // _MAX_POINTS + 1].tolist()
    return known


def _by_step(found: ForecastDocument) -> Iterator[Chart]:
    measured = [(step, own) for step, own in enumerate(found["by_step"], 1) if "wape" in own["model"]]
    for metric, title, note in (
        ("wape", "Error by step ahead", "WAPE: the errors, as a share of the actual values."),
        ("bias", "Bias by step ahead", "Above 0, the forecasts were too high in total."),
    ):
        lines = [
            Series(label, [(step, 100 * own[method][metric]) for step, own in measured], style)
            for method, label, style in zip(METHODS, ("Model", "Seasonal naive"), ("main", "other"), strict=True)
        ]
        if measured:
            yield Chart(title, note, "Periods ahead", "%", lines)
