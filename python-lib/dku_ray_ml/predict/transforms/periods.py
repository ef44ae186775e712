"""The time column as trees read it. Given the raw time, they would score every later row like the last training day."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...columns.arrays import Matrix


@dataclass
class Periods:
    """A time becomes the number of its period. A time after the last period gets the number `future`."""

    column: str
    ends: list[float]  # of the periods, in the unit of the column's first feature
    future: int
    has_trend: bool  # the target rises or falls steadily with the time
    level_shift: float  # how far the mean target in the period `future` surely lies from the overall one, in deviations
    relative_dates: list[str] = field(default_factory=list)  # columns that trees read as days since the time

    @property
    def columns(self) -> list[str]:
        return [self.column, *self.relative_dates]

    def apply(self, matrix: Matrix, places: Mapping[str, int]) -> Matrix:
        """A changed copy of the columns' own features. `places` says where each column's features start."""
        changed, times = matrix.copy(order="K"), matrix[:, places[self.column]]
        numbers = np.searchsorted(self.ends, times)
        numbers[numbers == len(self.ends)] = self.future
        changed[:, places[self.column]] = np.where(np.isnan(times), np.nan, numbers)
        for name in self.relative_dates:
            changed[:, places[name]] -= times
        return changed
