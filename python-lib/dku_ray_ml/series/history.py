"""What is known of some series at a forecast origin, which is the last period before the forecast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..columns.arrays import Matrix, Vector
from .panel import Panel, latest_where
from .windows import ALL, RollingMeans, at, first_known, lagged

SEASONS = 6  # that a forecast looks back
MIN_CHANGES = 3  # fewer do not show how much a series varies


@dataclass(frozen=True)
class Points:
    """Forecasts to make, or examples to learn from. Each has a place in all three vectors."""

    series: Vector  # its row in the panel
    origins: Vector
    steps: Vector  # ahead of the origin, from 1

    @property
    def periods(self) -> Vector:
        periods: Vector = self.origins + self.steps
        return periods

    def same_period_before(self, season: int) -> Vector:
        """The latest period at the same place in the season that is not after the origin."""
        periods: Vector = self.periods - season * ((self.steps + season - 1) // season)
        return periods

    def take(self, mask: Vector) -> "Points":
        return Points(self.series[mask], self.origins[mask], self.steps[mask])


class History:
    """A panel's target up to the period `end`. The later values are cut off, so that no feature can read them."""

    def __init__(self, panel: Panel, end: int, season: int) -> None:
        self.end, self.season = end, season
        self.values = panel.values[:, : end + 1]

    @cached_property
    def means(self) -> RollingMeans:
        return RollingMeans(self.values)

    @cached_property
    def latest(self) -> Matrix:
        """The latest period with a value."""
        return latest_where(~np.isnan(self.values))

    @cached_property
    def changes(self) -> RollingMeans:
        """The absolute errors of repeating the last value."""
        return RollingMeans(np.abs(self.differences(1)))

    @cached_property
    def seasonal_changes(self) -> RollingMeans:
        """The absolute errors of repeating the last season."""
        return RollingMeans(np.abs(self.differences(self.season)))

    def differences(self, lag: int) -> Matrix:
        differences: Matrix = self.values - lagged(self.values, lag)
        return differences

    def last_value(self, points: Points) -> Vector:
        return at(self.values, points.series, self.latest[points.series, points.origins])

    def seasonal_lags(self, points: Points) -> list[Vector]:
        """The values at the same place in the last `SEASONS` seasons, the latest first."""
        latest = points.same_period_before(self.season)
        return [at(self.values, points.series, latest - back * self.season) for back in range(SEASONS)]

    def seasonal_naive(self, points: Points) -> Vector:
        """The last season, repeated. A series that has no value at that place yet repeats its last one."""
        return first_known(*self.seasonal_lags(points), self.last_value(points))

    def usual_change(self, points: Points, length: int = ALL) -> Vector:
        """From one season to the next or, for a young series, from one period to the next. NaN for a new one."""
        changes = (self.seasonal_changes, self.changes)
        return first_known(*(one.mean(points.series, points.origins, length, MIN_CHANGES) for one in changes))

    def usual_rms_change(self, points: Points, length: int = ALL) -> Vector:
        """As `usual_change`, with a root mean square in place of the mean."""
        squares = (RollingMeans(self.differences(lag) ** 2) for lag in (self.season, 1))
        return np.sqrt(first_known(*(one.mean(points.series, points.origins, length, MIN_CHANGES) for one in squares)))

    def points(self, steps: Vector) -> Points:
        """Those steps from the end, series by series."""
        series = np.repeat(np.arange(len(self.values)), len(steps))
        return Points(series, np.full(len(series), self.end), np.tile(steps, len(self.values)))

    @cached_property
    def lowest(self) -> Vector:
        """For each series, the least that a forecast may be: 0, unless it has been negative."""
        return np.where((self.values < 0).any(axis=1), -np.inf, 0)
