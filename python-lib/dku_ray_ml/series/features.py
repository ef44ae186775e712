"""The features of a direct forecast: one row for each series, origin and step ahead.

The model learns (value - base) / scale. The base is a simple forecast, and both come from the series' own past. So
one model serves series of any size, and follows a level that it never saw. The constants were chosen on eleven public
tables, from hourly to yearly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector
from .history import SEASONS, History, Points
from .panel import Panel, latest_where
from .windows import ALL, RollingMeans, at, first_known, lagged, mean_of, median_of

_SEASONAL_BASE_BELOW = 0.8  # the last season is the base if its error is below this share of the recent mean's
_MAX_LEVEL_IN_SPREADS = 100  # a level far above the changes, as of a meter reading, says nothing of their size
_SPREAD_POWER = 0.75  # between 0.5, for counts, and 1, for errors in proportion
_RECENT_VALUES = 12


@dataclass(frozen=True)
class FeaturePlan:
    season: int
    long_season: int  # 0 for none
    horizon: int
    is_median: bool
    calendar: dict[str, Vector]  # each feature's value in every period
    known: list[str]  # covariates that are known in advance
    static: list[str]  # covariates that never change within a series, and series columns
    past: list[str]  # the other covariates
    vocabularies: dict[str, list[str]]  # of those that are text
    has_filled_gaps: bool = False  # many periods had no row, and now have a zero and the latest covariates


class Features:
    """For some points of one panel. Of the periods after a point's origin, only the known covariates are read."""

    def __init__(self, panel: Panel, history: History, points: Points, plan: FeaturePlan) -> None:
        self._panel, self._history, self._points, self._plan = panel, history, points, plan
        self._short = max(plan.season, 8)  # the lengths of two windows
        self._long = max(4 * plan.season, 24)

    @cached_property
    def spread(self) -> Vector:
        """How much the series has lately differed from one season to the next. For a new one, half its level."""
        overall = first_known(self._history.usual_change(self._points), self._mean(self._absolute_means, ALL) / 2)
        return 0.8 * first_known(self._history.usual_change(self._points, self._long), overall) + 0.2 * overall

    def spread_around(self, forecasts: Matrix) -> Matrix:
        """A forecast above the usual level, as in a promotion or at a peak, errs by more."""
        level = (
            first_known(self._mean(self._absolute_means, self._long), self._mean(self._absolute_means, ALL))
            + self.spread / 2
        )
        ratios = (np.abs(forecasts) + self.spread / 2) / np.where(level > 0, level, 1)
        return np.asarray(self.spread * ratios**_SPREAD_POWER)

    @cached_property
    def scale(self) -> Vector:
        """Between the spread and the level, which suits both smooth series and promotions. 0 for a constant series."""
        overall = self._mean(self._absolute_means, ALL)
        level = 0.9 * first_known(self._mean(self._absolute_means, self._short), overall) + 0.1 * overall
        scale: Vector = np.sqrt(self.spread * np.minimum(level, _MAX_LEVEL_IN_SPREADS * self.spread))
        return scale

    @cached_property
    def base(self) -> Vector:
        """The last season for a strongly seasonal series, and the recent mean or median for any other."""
        recent = (median_of if self._plan.is_median else mean_of)(self._recent_values)
        recent = first_known(recent, self._history.last_value(self._points))
        seasonal_error = self._mean(self._history.seasonal_changes, self._long)
        is_seasonal = (seasonal_error < _SEASONAL_BASE_BELOW * self._error_of_mean) | (self.spread == 0)
        return np.where(is_seasonal, first_known(self._history.seasonal_lags(self._points)[0], recent), recent)

    def table(self) -> pa.Table:
        """float32 columns, and dictionaries for categories. The names of users' columns follow a colon."""
        plan, points = self._plan, self._points
        with np.errstate(all="ignore"):  # what is divided by 0 becomes a missing value
            numbers = {"step": points.steps, **self._variation(), **self._recent(), **self._seasonal_profile()}
            for season in {plan.season, plan.long_season} - {0, 1}:
                numbers |= {f"{name}, season of {season}": one for name, one in self._last_season(season).items()}
            numbers |= {name: values[points.periods] for name, values in plan.calendar.items()}
            for name in plan.known:
                numbers |= {f"{part}: {name}": values for part, values in self._known(name).items()}
            for name in plan.past:
                numbers |= {f"{part}: {name}": values for part, values in self._past(name).items()}
            numbers |= {f"value: {name}": self._static(name) for name in plan.static}
            columns = {name: pa.array(values.astype(np.float32)) for name, values in sorted(numbers.items())}
        for name, vocabulary in plan.vocabularies.items():
            own = numbers[f"value: {name}"]
            codes = pa.array(own, mask=~(own >= 0)).cast(pa.int32())
            columns[f"value: {name}"] = pa.DictionaryArray.from_arrays(codes, pa.array(vocabulary, pa.string()))
        return pa.table(columns)

    def _mean(self, means: RollingMeans, length: int, back: Vector | int = 0) -> Vector:
        """Over the window that ends `back` periods before the origin."""
        return means.mean(self._points.series, self._points.origins - back, length)

    def _level(self, length: int, back: Vector | int = 0) -> Vector:
        return self._mean(self._history.means, length, back)

    def _scaled(self, values: Vector) -> Vector:
        """As the label is, so that each such feature is a forecast that the trees can choose."""
        scaled: Vector = (values - self.base) / self.scale
        return scaled

    @cached_property
    def _absolute_means(self) -> RollingMeans:
        values = self._history.values
        return RollingMeans(np.abs(values)) if (values < 0).any() else self._history.means

    @cached_property
    def _recent_values(self) -> list[Vector]:
        backs = range(min(self._short, _RECENT_VALUES))
        return [at(self._history.values, self._points.series, self._points.origins - back) for back in backs]

    @cached_property
    def _error_of_mean(self) -> Vector:
        """The recent error of forecasting the rolling mean, about half the horizon ahead."""
        history, lag = self._history, max(min(self._plan.horizon // 2, self._short), 1)
        errors = np.abs(history.values - lagged(history.means.everywhere(self._short), lag))
        return self._mean(RollingMeans(errors), self._long)

    def _variation(self) -> dict[str, Vector]:
        """How well simple forecasts have done, and how often the series is zero."""
        history, points = self._history, self._points
        sizes = {
            "level": self._mean(self._absolute_means, self._short),
            "base": self.base,
            "error of the mean": self._error_of_mean,
            "usual change": history.usual_change(points),
        }
        for window, length in (("short", self._short), ("long", self._long)):
            sizes[f"change, {window}"] = self._mean(history.changes, length)
            sizes[f"seasonal change, {window}"] = self._mean(history.seasonal_changes, length)
        zeros = RollingMeans(np.where(np.isnan(history.values), np.nan, history.values == 0))
        latest_nonzero = latest_where(np.abs(history.values) > 0)[points.series, points.origins]
        return {name: values / self.scale for name, values in sizes.items()} | {
            "zeros, short": self._mean(zeros, self._short),
            "zeros, long": self._mean(zeros, self._long),
            "periods since nonzero": points.origins - latest_nonzero,
        }

    def _recent(self) -> dict[str, Vector]:
        """Lags, rolling statistics and trends at the origin."""
        recent, short = self._recent_values, self._short
        forecasts = {
            "lag 0": self._history.last_value(self._points),
            "lag 1": recent[1],
            "lag 2": recent[2],
            "median": median_of(recent),
            "minimum": np.fmin.reduce(recent),
            "maximum": np.fmax.reduce(recent),
            **{f"mean of {length}": self._level(length) for length in (3, 6, short, 2 * short, self._long, ALL)},
        }
        trends = {f"trend of {length}": self._level(length) - self._level(length, length) for length in (3, short)}
        return {name: self._scaled(one) for name, one in forecasts.items()} | {
            name: one / self.scale for name, one in trends.items()
        }

    def _last_season(self, season: int) -> dict[str, Vector]:
        """The same period a season ago: as it was, and moved by how the level has changed since."""
        history, points = self._history, self._points
        then = points.same_period_before(season)
        back, value = points.periods - then, at(history.values, points.series, then)
        around = history.means.mean(points.series, np.minimum(then + 1, points.origins), 3)
        forecasts = {
            "value": value,
            "value before": at(history.values, points.series, then - season),
            "times the level's ratio": around * self._level(6) / self._level(6, back),
            **{
                f"plus the change in the mean of {n}": value + self._level(n) - self._level(n, back)
                for n in (1, 4, self._short)
            },
        }
        changes = {
            "above its level": around - self._level(self._short, back),
            "growth": self._level(4) - self._level(4, season),
        }
        if season != self._plan.season:
            changes["error"] = self._mean(RollingMeans(np.abs(history.differences(season))), self._long)
        return {name: self._scaled(one) for name, one in forecasts.items()} | {
            name: one / self.scale for name, one in changes.items()
        }

    def _seasonal_profile(self) -> dict[str, Vector]:
        """How far this place in the season lay from its season's mean, averaged over the last seasons."""
        season, short = self._plan.season, self._short
        if season == 1:
            return {}
        lags = self._history.seasonal_lags(self._points)
        levels = [self._level(short, back * season) for back in range(SEASONS + 1)]
        offsets = [lag - level for lag, level in zip(lags, levels, strict=False)]
        profile, level = mean_of(offsets), levels[0]
        forecasts = {
            "additive profile": level + profile,
            "additive profile of 3": level + mean_of(offsets[:3]),
            "multiplicative profile": level * mean_of(lags) / (mean_of(lags) - profile),
            "seasonal median": median_of(lags),
        }
        for length in (1, 4):
            usual = mean_of([self._level(length, back * season) - levels[back] for back in range(1, SEASONS + 1)])
            forecasts[f"profile from {length}"] = self._level(length) - usual + profile
        return {name: self._scaled(one) for name, one in forecasts.items()} | {"profile": profile / self.scale}

    def _known(self, name: str) -> dict[str, Vector]:
        """A covariate in the forecast period. A price matters by how it differs from the usual one."""
        points, values = self._points, self._panel.covariates[name]
        value = at(values, points.series, points.periods)
        if name in self._plan.vocabularies:
            return {"value": value}
        past = values[:, : self._history.end + 1].astype(np.float64)
        means, size = RollingMeans(past), self._mean(RollingMeans(np.abs(past)), ALL)
        if self._plan.has_filled_gaps:  # gaps repeat the latest value, so any change would reveal a row with a sale
            return {"value": value, "against the mean": (value - self._mean(means, ALL)) / size}
        others = {
            **{f"mean of {length}": self._mean(means, length) for length in (4, _RECENT_VALUES, self._long)},
            "the period before": at(values, points.series, points.periods - 1),
            "the origin": at(values, points.series, points.origins),
            "a season ago": at(values, points.series, points.same_period_before(self._plan.season)),
        }
        # The slope of a least-squares line through the series' own changes in the target and in the covariate.
        changes = past - lagged(past, 1)
        slope = self._mean(RollingMeans(changes * self._history.differences(1)), ALL)
        slope /= self._mean(RollingMeans(changes**2), ALL)
        effect = slope * (value - others[f"mean of {_RECENT_VALUES}"]) / self.scale
        return {"value": value, "effect": effect} | {
            f"against {to}": (value - one) / size for to, one in others.items()
        }

    def _past(self, name: str) -> dict[str, Vector]:
        past = self._panel.covariates[name][:, : self._history.end + 1].astype(np.float64)
        means, size = RollingMeans(past), self._mean(RollingMeans(np.abs(past)), ALL)
        usual = self._mean(means, self._long)
        return {f"mean of {length}": (self._mean(means, length) - usual) / size for length in (1, 4)}

    def _static(self, name: str) -> Vector:
        points = self._points
        if name in self._panel.labels.column_names:
            codes = pc.index_in(self._panel.labels[name], pa.array(self._plan.vocabularies[name], pa.string()))
            by_series: Vector = codes.cast(pa.float32()).to_numpy()
            return by_series.take(points.series)
        past = self._panel.covariates[name][:, : self._history.end + 1]
        return at(past, points.series, latest_where(~np.isnan(past))[points.series, points.origins])
