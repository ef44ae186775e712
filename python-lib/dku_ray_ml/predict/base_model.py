"""What `load_model` gives, whether XGBoost or Ludwig trained it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.values import as_numbers
from ..errors import DataError, SettingsError, suggest
from .adjustments import Adjustments
from .encoding import Encoding, Features, other_columns, stored_targets
from .frames import find_columns, from_frame
from .input_check import InputCheck, Observations
from .transforms.category import Category
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import pandas as pd

_WHAT_IF_CATEGORIES = 50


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
        adds two columns of JSON: `reasons`, with the largest effects on each row's prediction, and `explanations`,
        with the largest SHAP contributions to its margin. It warns if a column that the model relies on is
        plainly broken.
        """
        import pandas as pd

        index: pd.Index[Any]
        if isinstance(frame, pa.Table) and not frame.schema.pandas_metadata:
            own = find_columns(frame.column_names, self.columns, self._other_columns)
            table, index = frame.select(own).rename_columns(self.columns), pd.RangeIndex(len(frame))
        else:
            frame = frame.to_pandas(integer_object_nulls=True) if isinstance(frame, pa.Table) else pd.DataFrame(frame)
            table, index = from_frame(frame, self.columns, self._other_columns), frame.index
        found, texts = self.predict_table_with_warnings(table, threshold, explain)
        for text in texts:
            warnings.warn(text, stacklevel=2)
        predictions: pd.DataFrame = found.to_pandas()
        return predictions.set_axis(index)

    def predict_row(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> dict[str, Any]:
        """As `predict`, for serving: one row's values by column in, and the same result by column out."""
        found, texts = self.predict_row_with_warnings(row, threshold, explain)
        for text in texts:
            warnings.warn(text, stacklevel=2)
        return found

    def what_if(self, row: Any, column: str, values: Any = None) -> "pd.DataFrame":
        """One row's prediction as `column` takes each of the `values`, which are the result's index.

        `row` is a dict, a Series or a frame of one row. The values default to the column's categories, or to numbers
        across the range in which the trees split it.
        """
        import pandas as pd

        if column not in self.columns:
            raise SettingsError(f"The model does not read a column '{column}'. {suggest(column, self.columns)}")
        if isinstance(row, pd.DataFrame):
            if len(row) != 1:
                raise DataError(f"A what-if is for one row, and the frame has {len(row):,}. Pick one.")
            row = row.to_dict("records")[0]
        values = self._usual_values(column) if values is None else values
        if not (tried := list(values) if pd.api.types.is_list_like(values) else [values]):
            raise SettingsError(f"There are no values of '{column}' to try. Give some as `values`.")
        own = self.needed_values({**dict(row), column: None})
        frame = pd.DataFrame([own | {column: value} for value in tried], dtype=object)
        predictions: pd.DataFrame = self.predict_table(from_frame(frame, self.columns, ())).to_pandas()
        return predictions.set_axis(pd.Index(tried, name=column))

    def needed_values(self, row: Mapping[str, object]) -> dict[str, object]:
        """Under the model's own names. Raises if the row lacks one."""
        keys = self.columns
        if not all(name in row for name in keys):
            keys = find_columns(list(map(str, row)), keys, self._other_columns)
        return {name: row[key] for name, key in zip(self.columns, keys, strict=True)}

    @abstractmethod
    def predict_row_with_warnings(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> tuple[dict[str, Any], list[str]]:
        """As `predict_row`, but it returns the warnings."""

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

    def predict_table_with_warnings(
        self, table: pa.Table, threshold: float | None, explain: int
    ) -> tuple[pa.Table, list[str]]:
        seen = self.input_check.no_rows()
        return self.predict_table(table, threshold, explain, seen), list(self.input_check.warnings(seen))

    def _usual_values(self, name: str) -> list[object]:
        column = next((one for one in self.encoding.inputs if one.name == name), None)
        return list(column.vocabulary[:_WHAT_IF_CATEGORIES]) if isinstance(column, Category) else []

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
