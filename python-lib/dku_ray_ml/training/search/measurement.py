"""A trial's metric with its noise, so that a gain can be told from luck."""

import math
from dataclasses import dataclass

import numpy as np

from ...columns.arrays import Vector
from ...metrics.plan import error_of

_MIN_GAIN = 0.001  # a smaller one is a tie, however many rows show it


@dataclass(frozen=True, eq=False)
class Measurement:
    metric: str
    value: float  # on all the validation rows
    jackknife: Vector  # the value without each of some random parts of those rows

    def gain_over(self, other: "Measurement") -> float:
        """The share by which the error is lower."""
        error, their_error = error_of(self.metric, self.value), error_of(self.metric, other.value)
        return 1 - error / their_error if their_error > 0 else 0

    def beats(self, other: "Measurement", standard_errors: float) -> bool:
        """Whether the gain is above so many of its standard errors. Both must be of the same rows."""
        gain = self.gain_over(other)
        return gain > _MIN_GAIN and (not standard_errors or gain > standard_errors * self._standard_error(other))

    def _standard_error(self, other: "Measurement") -> float:
        differences = (self.jackknife - other.jackknife) / error_of(self.metric, other.value)
        differences = differences[np.isfinite(differences)]
        return float(np.sqrt((len(differences) - 1) * differences.var())) if len(differences) > 1 else math.inf
