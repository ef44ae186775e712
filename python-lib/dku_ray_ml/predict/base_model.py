"""What `load_model` gives, whether XGBoost or Ludwig trained it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.values import as_numbers
from ..errors import DataError, SettingsError
from .adjustments import Adjustments
from .encoding import Encoding, Features, other_columns, stored_targets
from .frames import find_columns, from_frame
from .input_check import InputCheck, Observations
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import pandas as pd


class Scores(NamedTuple):
    raw: Matrix  # margins for classes, and otherwise predictions. For a target of arrays, each is a list
    calibrated: Matrix
    bounds: Matrix | None  # of each row's prediction interval

    def take(self, rows: Vector) -> "Scores":
        return Scores(self.raw[rows], self.calibrated[rows], None if self.bounds is None else self.bounds[rows])


class BaseScorer(ABC):
    """From encoded rows to the scores of one target. Training measures with it too."""

    encoding: Encoding
    adjustments: Adjustments

    @abstractmethod
    def scores(self, inputs: Inputs, matrix: Matrix, exposures: Vector | None) -> Scores:
        """With `exposures`, the scores are per unit of exposure, but the bounds are for a row's whole exposure."""

    @abstractmethod
    def calibrated_scores(self, batch: pa.Table) -> Matrix:
        """The calibrated part of `scores`, for rows that are not yet encoded."""


class BaseModel(BaseScorer):
    def __init__(self, features: Features) -> None:
        self.encoding = Encoding.from_json(features)
        self.adjustments = Adjustments.from_json(features.get("adjustments", {}))
        self.threshold: float | None = features["threshold"]
        self.input_check = InputCheck(self.encoding, features)
        self._other_columns = other_columns(features)
        self._takes_threshold = takes_threshold(features)

    @property
    def columns(self) -> list[str]:
        """The columns that `predict` needs."""
        return self.encoding.needed

    def predict(self, frame: "pd.DataFrame", threshold: float | None = None, explain: int = 0) -> "pd.DataFrame":
        """`prediction`, and `proba_<class>` or `prediction_low` and `prediction_high`, under the frame's own index.

        Columns may come in any order, and others are ignored. `threshold` replaces the run's. `explain`
        adds `explanations`, a JSON object of each row's largest SHAP contributions to its margin. It warns if a
        column that the model relies on is plainly broken.
        """
        import pandas as pd

        index: pd.Index[Any]
        if isinstance(frame, pa.Table) and not frame.schema.pandas_metadata:
            own = find_columns(frame.column_names, self.columns, self._other_columns)
            table, index = frame.select(own).rename_columns(self.columns), pd.RangeIndex(len(frame))
        else:
            frame = frame.to_pandas(integer_object_nulls=True) if isinstance(frame, pa.Table) else pd.DataFrame(frame)
            table, index = from_frame(frame, self.columns, self._other_columns), frame.index
        predictions: pd.DataFrame = self._predict_and_warn(table, threshold, explain).to_pandas()
        return predictions.set_axis(index)

    @abstractmethod
    def predict_row(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> dict[str, Any]:
        """As `predict`, for serving: one row's values by column in, and the same result by column out."""

    @abstractmethod
    def predict_table(
        self, table: pa.Table, threshold: float | None = None, explain: int = 0, seen: Observations | None = None
    ) -> pa.Table:
        """As `predict`, for Arrow. It gives no warnings, but adds to `seen` what `input_check` needs for them."""

    def exposures(self, column: pa.Array) -> Vector:
        name = self.encoding.target.exposure
        exposures = as_numbers(column, name).astype(np.float64)
        if len(bad := exposures[~((exposures >= 0) & np.isfinite(exposures))]):
            raise DataError(
                f"The exposure column '{name}' holds {'a missing value' if np.isnan(bad[0]) else f'{bad[0]:g}'}. Give "
                "every row an exposure of 0 or more: 1 predicts the rate."
            )
        return exposures

    def _predict_and_warn(self, table: pa.Table, threshold: float | None, explain: int) -> pa.Table:
        seen = self.input_check.no_rows()
        predictions = self.predict_table(table, threshold, explain, seen)
        for text in self.input_check.warnings(seen):
            warnings.warn(text, stacklevel=3)
        return predictions

    def _read(self, table: pa.Table, seen: Observations | None) -> Inputs:
        inputs = self.encoding.read(table)
        if seen:
            self.input_check.observe(seen, table, self.input_check.values.of(table, inputs))
        return inputs

    def _check_threshold(self, threshold: float | None) -> None:
        if threshold is not None and not (self._takes_threshold and 0 < threshold < 1):
            raise SettingsError(
                "A threshold is for a model with one two-class target, and lies between 0 and 1. Clear or correct it."
            )


def takes_threshold(features: Features) -> bool:
    """Whether exactly one of its targets has two classes."""
    return sum(one["target"]["task"] == "binary" for one in stored_targets(features)) == 1
