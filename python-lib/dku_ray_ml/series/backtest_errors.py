"""The errors of backtests, as sums that add up over panels and workers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..metrics.records import Metrics
from .document import METHODS, ByMethod, Plot
from .intervals import count_sizes, step_groups
from .panel import Panel

# The last axis of an array of sums. The last counts the forecasts whose MASE and RMSSE are summed.
_SUMS = _ERROR, _ABSOLUTE_ERROR, _ACTUAL, _MASE, _RMSSE, _SCALED_COUNT = range(6)
_WORST, _LARGEST = 10, 3  # series that are kept for the report
_CLEARLY_BETTER = 0.5  # of the model's error. One series has few backtests, so a smaller lead may be chance


class PanelBacktest(NamedTuple):
    """One backtest of one panel."""

    actual: Matrix  # by series and step; NaN where it is unknown
    forecasts: Matrix  # by method, series and step; NaN for a series that had not started
    spreads: Matrix  # likewise
    mae_scales: Vector  # by series: what MASE and RMSSE divide by
    rmse_scales: Vector


@dataclass(frozen=True)
class NotableSeries:
    key: int
    rank: float
    sums: Matrix  # by method
    plot: Plot


@dataclass(frozen=True)
class BacktestErrors:
    by_backtest: Matrix  # sums, by method and backtest
    by_step: Matrix  # sums, by method and step
    histograms: Matrix  # of the errors, as `count_sizes` gives them, by method and backtest
    total_actual: Matrix  # over the series that have a value, by backtest and step
    total: Plot
    worst: list[NotableSeries]  # by the model's MASE
    largest: list[NotableSeries]

    def merge(self, other: "BacktestErrors") -> "BacktestErrors":
        return BacktestErrors(
            self.by_backtest + other.by_backtest,
            self.by_step + other.by_step,
            self.histograms + other.histograms,
            self.total_actual + other.total_actual,
            Plot("", self.total.history + other.total.history, self.total.backtests + other.total.backtests),
            _highest([*self.worst, *other.worst], _WORST),
            _highest([*self.largest, *other.largest], _LARGEST),
        )


def by_method(sums: Matrix) -> ByMethod:
    """From sums by method."""
    return {method: _metrics(own) for method, own in zip(METHODS, sums, strict=True)}


def _metrics(sums: Vector) -> Metrics:
    ratios = {"mase": (_MASE, _SCALED_COUNT), "rmsse": (_RMSSE, _SCALED_COUNT), "wape": (_ABSOLUTE_ERROR, _ACTUAL)}
    ratios["bias"] = (_ERROR, _ACTUAL)
    return {name: float(sums[above] / sums[below]) for name, (above, below) in ratios.items() if sums[below]}


def measure(panel: Panel, backtests: list[PanelBacktest], shown: slice) -> tuple[BacktestErrors, Vector]:
    """Also returns a mask of the series on which the seasonal naive forecast was clearly better in every backtest.

    `shown` are the periods that a chart has of the history.
    """
    actual, forecasts, spreads, mae_scales, rmse_scales = (np.stack(part) for part in zip(*backtests, strict=True))
    forecasts, spreads = forecasts.swapaxes(0, 1), spreads.swapaxes(0, 1)
    errors = forecasts - actual  # by method, backtest, series and step
    is_measured = ~np.isnan(errors[0])
    errors, actual = np.where(is_measured, errors, 0), np.where(is_measured, actual, 0)
    by_series = _sums(errors, actual, is_measured, mae_scales, rmse_scales)
    by_step = _sums(*(one[..., None] for one in (errors, actual, is_measured, mae_scales, rmse_scales)))
    history, of_series = panel.values[:, shown], by_series.sum(axis=1)

    def notable(ranks: Vector, count: int) -> list[NotableSeries]:
        found = []
        for index in np.lexsort((panel.keys, -ranks))[: min(count, np.count_nonzero(ranks))]:
            plot = Plot(panel.name(index), history[index].copy(), forecasts[:, :, index].copy())
            found.append(NotableSeries(int(panel.keys[index]), float(ranks[index]), of_series[:, index].copy(), plot))
        return found

    found = BacktestErrors(
        by_series.sum(axis=2),
        by_step.sum(axis=(1, 2)),
        _count_sizes(errors, is_measured, spreads),
        actual.sum(axis=1),
        Plot("", np.nansum(history, axis=0), (actual + errors).sum(axis=2)),
        notable(of_series[0, :, _MASE] / np.maximum(of_series[0, :, _SCALED_COUNT], 1), _WORST),
        notable(of_series[0, :, _ACTUAL], _LARGEST),
    )
    model, naive = by_series[..., _ABSOLUTE_ERROR]
    has_enough = (by_series[0, ..., _ACTUAL] > 0).sum(axis=0) >= min(len(backtests), 3)
    return found, (naive <= _CLEARLY_BETTER * model).all(axis=0) & has_enough


def _sums(errors: Matrix, actual: Matrix, is_measured: Matrix, mae_scales: Matrix, rmse_scales: Matrix) -> Matrix:
    """Reduces the last axis, of steps, to the six `_SUMS`. A series that never varied has no MASE or RMSSE."""
    counts = is_measured.sum(axis=-1)
    is_scaled = (counts > 0) & (mae_scales > 0)
    sums = np.zeros((*errors.shape[:-1], len(_SUMS)))
    sums[..., _ERROR] = errors.sum(axis=-1)
    sums[..., _ABSOLUTE_ERROR] = np.abs(errors).sum(axis=-1)
    sums[..., _ACTUAL] = np.abs(actual).sum(axis=-1)
    with np.errstate(all="ignore"):
        sums[..., _MASE] = np.where(is_scaled, sums[..., _ABSOLUTE_ERROR] / counts / mae_scales, 0)
        sums[..., _RMSSE] = np.where(is_scaled, np.sqrt((errors**2).sum(axis=-1) / counts) / rmse_scales, 0)
    sums[..., _SCALED_COUNT] = is_scaled
    return sums


def _count_sizes(errors: Matrix, is_measured: Matrix, spreads: Matrix) -> Matrix:
    groups = step_groups(errors.shape[-1])

    def counted(method: int, backtest: int) -> Matrix:
        is_counted = is_measured[backtest] & (spreads[method, backtest] > 0)
        sizes = np.abs(errors[method, backtest][is_counted]) / spreads[method, backtest][is_counted]
        return count_sizes(sizes, np.nonzero(is_counted)[1] + 1, groups)

    return np.array([[counted(method, backtest) for backtest in range(len(is_measured))] for method in range(2)])


def _highest(series: list[NotableSeries], count: int) -> list[NotableSeries]:
    return sorted(series, key=lambda one: (-one.rank, one.key))[:count]
