"""Predictions from raw columns. It needs only NumPy, pyarrow and XGBoost, so the MLflow export carries it along."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.values import as_numbers
from ..errors import DataError, ModelError, SettingsError
from .adjustments import Adjustments
from .encoding import Encoding, Features, Target, other_columns
from .explanations import contributions, largest_as_json
from .frames import find_columns, from_frame, one_value
from .input_check import InputCheck, Observations
from .transforms.base import built
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import pandas as pd
    import xgboost

_VALUES_AT_ONCE = 4_000_000


def probabilities(margins: Matrix) -> Matrix:
    """A column for each class, in float64, which saturates far later than XGBoost's float32."""
    if margins.ndim == 1:  # the same sums as below, in place, since they are slow along so short an axis
        both: Matrix = np.empty((len(margins), 2))
        both[:, 0], both[:, 1] = np.minimum(-margins, 0), np.minimum(margins, 0)
        np.exp(both, out=both)
        both /= (both[:, 0] + both[:, 1])[:, None]
        return both
    margins = margins.astype(np.float64)
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    shares: Matrix = powers / powers.sum(axis=1, keepdims=True)
    return shares


def decide(chances: Matrix, threshold: float | None) -> Vector:
    """Class numbers: the positive class above `threshold`, or else the likeliest."""
    chosen: Vector = chances.argmax(axis=1) if threshold is None else (chances[:, 1] > threshold).astype(np.int64)
    return chosen


def raw_scores(booster: "xgboost.Booster", encoding: Encoding, matrix: Matrix) -> Matrix:
    """Margins for classes; predictions otherwise."""
    if not len(matrix):
        return np.empty((0, len(encoding.target.classes)) if encoding.target.task == "multiclass" else 0, np.float32)
    kind = "margin" if encoding.target.classes else "value"
    outputs = np.asarray(booster.inplace_predict(np.ascontiguousarray(matrix), predict_type=kind))
    return encoding.target.from_booster(outputs)


def output_schema(features: Features, explain: int = 0) -> pa.Schema:
    target = built(Target, features["target"])
    fields = [("prediction", target.class_array.type if target.classes else pa.float64())]
    fields += [(f"proba_{name}", pa.float64()) for name in target.class_names]
    if "ranges" in features.get("adjustments", {}):
        fields += [("prediction_low", pa.float64()), ("prediction_high", pa.float64())]
    return pa.schema([*fields, ("explanations", pa.string())] if explain else fields)


class Scores(NamedTuple):
    raw: Matrix  # the booster's
    calibrated: Matrix
    bounds: Matrix | None  # of each row's prediction interval

    def take(self, rows: Vector) -> "Scores":
        return Scores(self.raw[rows], self.calibrated[rows], None if self.bounds is None else self.bounds[rows])


class Scorer:
    """From encoded rows to scores. Training measures with it too, so that its metrics are those of what is stored."""

    def __init__(self, encoding: Encoding, booster: bytes, adjustments: Adjustments, threads: int) -> None:
        import xgboost

        self.encoding, self.adjustments, self._threads = encoding, adjustments, threads
        self.booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(booster or b"?"))

    def scores(self, inputs: Inputs, matrix: Matrix, exposures: Vector | None) -> Scores:
        """They are for one unit of exposure, and the bounds for the whole."""
        raw, bounds = raw_scores(self.booster, self.encoding, matrix), None
        if self.adjustments.interval:
            bounds = self.adjustments.interval.apply(inputs, amounts(raw, exposures), exposures, self._threads)
        return Scores(raw, self.adjustments.calibrated(raw), bounds)


def amounts(scores: Vector, exposures: Vector | None) -> Vector:
    return scores.astype(np.float64) if exposures is None else scores * exposures


class Model(Scorer):
    """A trained model with its encodings. Loading checks that this XGBoost predicts what the trainer's did."""

    def __init__(self, features: Features, booster: bytes, threads: int = 0) -> None:
        import xgboost

        encoding, adjustments = Encoding.from_json(features), Adjustments.from_json(features.get("adjustments", {}))
        self.threshold: float | None = features["threshold"]
        self._schemas = [output_schema(features, explain) for explain in (0, 1)]
        self._output_names = self._schemas[1].names
        self._classes = encoding.target.class_array.to_pylist()
        self._other_columns = other_columns(features)
        self.input_check = InputCheck(encoding, features)
        probes = features["probes"]
        try:
            super().__init__(encoding, booster, adjustments, threads)
            margins = self.booster.inplace_predict(np.array(probes["rows"], np.float32), predict_type="margin")
            scale = np.abs(probes["margins"]).max()
            is_faithful = np.allclose(margins, probes["margins"], rtol=1e-5, atol=1e-5 * scale)
        except ValueError:
            is_faithful = False
        if not is_faithful:
            raise ModelError(
                f"XGBoost {xgboost.__version__} does not reproduce this model's recorded predictions. "
                f"Install XGBoost {probes['xgboost']}, which trained it. If that is this one, model.ubj is damaged."
            )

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
        seen = self.input_check.no_rows()
        predictions: pd.DataFrame = self.predict_table(table, threshold, explain, seen).to_pandas()
        for text in self.input_check.warnings(seen):
            warnings.warn(text, stacklevel=2)
        return predictions.set_axis(index)

    def predict_row(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> dict[str, Any]:
        """As `predict`, for serving: one row's values by column in, and the same result by column out."""
        self._check_threshold(threshold)
        if not all(name in row for name in self.columns):
            own = find_columns(list(map(str, row)), self.columns, self._other_columns)
            row = {name: row[key] for name, key in zip(self.columns, own, strict=True)}
        inputs = self.encoding.read_one(row)
        for text in self.input_check.warnings_of_one(row, inputs):
            warnings.warn(text, stacklevel=2)
        name = self.encoding.target.exposure
        exposures = self.exposures(one_value(row[name])) if name else None
        first, *others = self._predictions(inputs, exposures, threshold or self.threshold, explain)
        prediction = self._classes[first[0]] if self._classes else float(first[0])
        values = [prediction, *(column[0] if isinstance(column, list) else float(column[0]) for column in others)]
        return dict(zip(self._output_names, values, strict=False))

    def predict_table(
        self, table: pa.Table, threshold: float | None = None, explain: int = 0, seen: Observations | None = None
    ) -> pa.Table:
        """As `predict`, for Arrow. It gives no warnings, but adds to `seen` what `input_check` needs for them."""
        self._check_threshold(threshold)
        per_row = len(self.encoding.owners) * (max(len(self.encoding.target.classes), 1) if explain else 1)
        size = max(_VALUES_AT_ONCE // per_row, 1)
        batches = [
            self._batch(table[at : at + size], threshold or self.threshold, explain, seen)
            for at in range(0, len(table), size)
        ]
        return pa.Table.from_batches(batches, self._schemas[bool(explain)])

    def _check_threshold(self, threshold: float | None) -> None:
        if threshold is not None and (self.threshold is None or not 0 < threshold < 1):
            raise SettingsError("A threshold is for two-class models, and lies between 0 and 1. Clear or correct it.")

    def _batch(
        self, table: pa.Table, threshold: float | None, explain: int, seen: Observations | None
    ) -> pa.RecordBatch:
        name = self.encoding.target.exposure
        exposures = self.exposures(table[name]) if name else None
        inputs = self.encoding.read(table)
        if seen:
            self.input_check.observe(seen, table, self.input_check.values.of(table, inputs))
        first, *others = self._predictions(inputs, exposures, threshold, explain)
        prediction = self.encoding.target.class_array.take(first) if self._classes else first
        return pa.record_batch([prediction, *others], schema=self._schemas[bool(explain)])

    def exposures(self, column: pa.Array) -> Vector:
        name = self.encoding.target.exposure
        exposures = as_numbers(column, name).astype(np.float64)
        if len(bad := exposures[~((exposures >= 0) & np.isfinite(exposures))]):
            raise DataError(
                f"The exposure column '{name}' holds {'a missing value' if np.isnan(bad[0]) else f'{bad[0]:g}'}. Give "
                "every row an exposure of 0 or more: 1 predicts the rate."
            )
        return exposures

    def _predictions(
        self, inputs: Inputs, exposures: Vector | None, threshold: float | None, explain: int
    ) -> list[Any]:
        """The output's columns, with a class as its number."""
        matrix = self.encoding.completed(inputs)
        _, scores, bounds = self.scores(inputs, matrix, exposures)
        columns: list[Any] = [amounts(scores, exposures), *([] if bounds is None else bounds.T)]
        if self._classes:
            chances = probabilities(scores)
            columns = [decide(chances, threshold), *chances.T]
        if explain:
            outputs = columns[0] if self.encoding.target.task == "multiclass" else np.zeros(len(matrix), np.int64)
            by_column = contributions(self.booster, self.encoding, inputs, matrix, outputs, self._threads)
            columns.append(largest_as_json(by_column, self.encoding.names, explain))
        return columns
