"""What is done to the booster's scores: a calibration for classes, and a prediction interval for a number."""

import base64
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..columns.arrays import Matrix, Vector
from .transforms.base import built
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import xgboost

StoredAdjustments = dict[str, dict[str, Any]]


@dataclass
class Calibration:
    """An increasing piecewise-linear map of the margins, extended past its ends; then a shift for each class."""

    margins: list[float]
    calibrated: list[float]
    shifts: list[float] = field(default_factory=list)  # none for two classes

    def apply(self, margins: Matrix) -> Matrix:
        before, after = np.array(self.margins), np.array(self.calibrated)
        piece = np.searchsorted(before[1:-1], margins)
        moved: Matrix = after[piece] + (margins - before[piece]) * (np.diff(after) / np.diff(before))[piece]
        return moved + np.array(self.shifts) if self.shifts else moved

    @property
    def inverse(self) -> "Calibration":
        """For two classes."""
        return Calibration(self.calibrated, self.margins)


@dataclass
class PredictionInterval:
    """From `below` under the prediction to `above` over it, in units of the error that a small booster expects."""

    coverage: float
    sources: list[int]  # among the columns' own features
    least: float | None = None  # that the target can be
    below: float = 0.0
    above: float = 0.0
    booster: str = ""  # in base64; empty if the size is the same for all rows

    def matrix(self, inputs: Inputs, predictions: Vector, exposures: Vector | None) -> Matrix:
        """What the small booster reads."""
        more = [predictions] if exposures is None else [predictions, exposures]
        return np.column_stack([inputs.matrix[:, self.sources], *np.array(more, np.float32)])

    def apply(self, inputs: Inputs, predictions: Vector, exposures: Vector | None, threads: int) -> Matrix:
        """A low and a high column. Without exposure, nothing can happen."""
        sizes = np.ones(len(predictions)) if exposures is None else (exposures > 0).astype(np.float64)
        if self.booster and len(predictions):
            sizes *= self._loaded(threads).inplace_predict(self.matrix(inputs, predictions, exposures))
        low, high = predictions - self.below * sizes, predictions + self.above * sizes
        if self.least is not None:
            low = np.minimum(np.maximum(low, self.least), predictions)
        return np.column_stack([low, high])

    def _loaded(self, threads: int) -> "xgboost.Booster":
        import xgboost

        if threads not in self._boosters:
            model = bytearray(base64.b64decode(self.booster))
            self._boosters[threads] = xgboost.Booster({"nthread": threads}, model_file=model)
        return self._boosters[threads]

    @cached_property
    def _boosters(self) -> dict[int, "xgboost.Booster"]:
        return {}


@dataclass(frozen=True)
class Adjustments:
    calibration: Calibration | None = None
    interval: PredictionInterval | None = None

    def calibrated(self, scores: Matrix) -> Matrix:
        return self.calibration.apply(scores) if self.calibration else scores

    def to_json(self) -> StoredAdjustments:
        parts = {"calibration": self.calibration, "ranges": self.interval}
        return {name: asdict(part) for name, part in parts.items() if part}

    @classmethod
    def from_json(cls, stored: StoredAdjustments) -> "Adjustments":
        kinds = {"calibration": Calibration, "ranges": PredictionInterval}
        return cls(*(built(kind, stored[name]) if name in stored else None for name, kind in kinds.items()))


UNADJUSTED = Adjustments()
