"""Predictions from raw columns. It needs only NumPy, pyarrow and XGBoost, so the MLflow export carries it along."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..errors import ModelError
from .adjustments import Adjustments
from .base_model import BaseModel, BaseScorer, Scores
from .encoding import Encoding, Features, Target, stored_targets
from .explanations import Shap, largest_as_json, reasons_as_json
from .frames import one_value
from .input_check import Observations
from .transforms.base import built
from .transforms.derived import Inputs
from .transforms.number import Number

if TYPE_CHECKING:
    import xgboost

_VALUES_AT_ONCE = 4_000_000
_WHAT_IF_VALUES = 20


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
        return encoding.target.no_scores()
    kind = "margin" if encoding.target.classes else "value"
    outputs = np.asarray(booster.inplace_predict(np.ascontiguousarray(matrix), predict_type=kind))
    return encoding.target.from_booster(outputs)


def output_schema(features: Features, explain: int = 0) -> pa.Schema:
    """With several targets, each one's columns start with its name."""
    targets, fields = [built(Target, one["target"]) for one in stored_targets(features)], []
    for target in targets:
        prefix = f"{target.name}_" if len(targets) > 1 else ""
        fields.append((f"{prefix}prediction", target.prediction_type))
        fields += [(f"{prefix}proba_{name}", pa.float64()) for name in target.class_names]
    if "ranges" in features.get("adjustments", {}):
        fields += [("prediction_low", pa.float64()), ("prediction_high", pa.float64())]
    return pa.schema([*fields, ("explanations", pa.string()), ("reasons", pa.string())] if explain else fields)


class Scorer(BaseScorer):
    """XGBoost's."""

    def __init__(self, encoding: Encoding, booster: bytes, adjustments: Adjustments, threads: int) -> None:
        import xgboost

        self.encoding, self.adjustments, self._threads = encoding, adjustments, threads
        self.booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(booster or b"?"))

    def scores(self, inputs: Inputs, matrix: Matrix, exposures: Vector | None) -> Scores:
        raw, bounds = raw_scores(self.booster, self.encoding, matrix), None
        if self.adjustments.interval:
            bounds = self.adjustments.interval.apply(inputs, amounts(raw, exposures), exposures, self._threads)
        return Scores(raw, self.adjustments.calibrated(raw), bounds)

    def calibrated_scores(self, batch: pa.Table) -> Matrix:
        return self.adjustments.calibrated(raw_scores(self.booster, self.encoding, self.encoding.matrix(batch)))


def amounts(scores: Vector, exposures: Vector | None) -> Vector:
    return scores.astype(np.float64) if exposures is None else scores * exposures


class Model(Scorer, BaseModel):
    """A trained XGBoost model with its encodings. Loading checks that this XGBoost predicts what the trainer's did."""

    def __init__(self, features: Features, booster: bytes, threads: int = 0) -> None:
        import xgboost

        BaseModel.__init__(self, features)
        self._schemas = [output_schema(features, explain) for explain in (0, 1)]
        self._output_names = self._schemas[1].names
        self._classes = self.encoding.target.class_array.to_pylist()
        probes = features["probes"]
        try:
            Scorer.__init__(self, self.encoding, booster, self.adjustments, threads)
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

    def predict_row_with_warnings(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> tuple[dict[str, Any], list[str]]:
        self._check_threshold(threshold)
        row = self.needed_values(row)
        inputs = self.encoding.read_one(row)
        table = pa.table({name: one_value(row[name]) for name in self.encoding.names}) if explain else None
        name = self.encoding.target.exposure
        exposures = self.exposures(one_value(row[name])) if name else None
        first, *others = self._predictions(table, inputs, exposures, threshold or self.threshold, explain)
        prediction = self._classes[first[0]] if self._classes else float(first[0])
        values = [prediction, *(column[0] if isinstance(column, list) else float(column[0]) for column in others)]
        return dict(zip(self._output_names, values, strict=False)), list(self.input_check.warnings_of_one(row, inputs))

    def predict_table(
        self, table: pa.Table, threshold: float | None = None, explain: int = 0, seen: Observations | None = None
    ) -> pa.Table:
        self._check_threshold(threshold)
        per_row = len(self.encoding.owners) * (max(len(self.encoding.target.classes), 1) if explain else 1)
        size = max(_VALUES_AT_ONCE // per_row, 1)
        batches = [
            self._batch(table[at : at + size], threshold or self.threshold, explain, seen)
            for at in range(0, len(table), size)
        ]
        return pa.Table.from_batches(batches, self._schemas[bool(explain)])

    def _batch(
        self, table: pa.Table, threshold: float | None, explain: int, seen: Observations | None
    ) -> pa.RecordBatch:
        name = self.encoding.target.exposure
        exposures = self.exposures(table[name]) if name else None
        first, *others = self._predictions(table, self._read(table, seen), exposures, threshold, explain)
        prediction = self.encoding.target.class_array.take(first) if self._classes else first
        return pa.record_batch([prediction, *others], schema=self._schemas[bool(explain)])

    def _predictions(
        self, table: pa.Table | None, inputs: Inputs, exposures: Vector | None, threshold: float | None, explain: int
    ) -> list[Any]:
        """The output's columns, with a class as its number. Only explanations need the raw `table`."""
        matrix = self.encoding.completed(inputs)
        _, scores, bounds = self.scores(inputs, matrix, exposures)
        columns: list[Any] = [amounts(scores, exposures), *([] if bounds is None else bounds.T)]
        if self._classes:
            chances = probabilities(scores)
            columns = [decide(chances, threshold), *chances.T]
        if explain and table is not None:
            shap = Shap(self.booster, self.encoding, inputs, matrix, self._threads)
            outputs = columns[0] if self.encoding.target.task == "multiclass" else np.zeros(len(matrix), np.int64)
            explanations = largest_as_json(shap.contributions(outputs), self.encoding.names, explain)
            columns += [explanations, self._reasons(table, shap, columns, exposures, explain)]
        return columns

    def _reasons(
        self, table: pa.Table, shap: Shap, columns: list[Any], exposures: Vector | None, most: int
    ) -> list[str]:
        """They explain a number, the positive class's probability, or that of the predicted class among many."""
        task, calibrated = self.encoding.target.task, self.adjustments.calibrated
        if task == "multiclass":
            places = 1 + columns[0]  # of the explained column, in the output
            bases, effects = shap.class_effects(lambda margins: probabilities(calibrated(margins)), columns[0])
        elif task == "binary":
            places = np.full(len(table), 2)
            bases, effects = shap.effects(lambda margins: probabilities(calibrated(margins))[:, 1])
        else:
            places = np.zeros(len(table), np.int64)
            bases, effects = shap.effects(lambda scores: amounts(scores, exposures))
        totals, names = np.array(columns)[places, np.arange(len(table))], [self._output_names[at] for at in places]
        return reasons_as_json(table.select(self.encoding.names), names, totals, bases, effects, most)

    def _usual_values(self, name: str) -> list[object]:
        """For a number, values across the range in which the trees split it."""
        index = self.encoding.places.get(name, -1)
        column = self.encoding.columns[index]
        if not isinstance(column, Number) or column.edges or index not in self.encoding.used:
            return super()._usual_values(name)
        trees = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        feature = self.encoding.used.index(index)
        nodes = (zip(t["split_indices"], t["split_conditions"], t["left_children"], strict=True) for t in trees)
        splits = np.unique([at for tree in nodes for own, at, left in tree if own == feature and left >= 0])
        if not len(splits := splits[np.abs(splits) < 1e37]):  # the outermost only part the missing values from the rest
            return []
        chosen = np.unique(np.quantile(splits, np.linspace(0, 1, _WHAT_IF_VALUES - 1), method="nearest"))
        if column.kind == "boolean":
            return [False, True]
        if column.kind == "integer":
            return list(np.unique(np.ceil([chosen[0] - 1, *chosen])).astype(np.int64).tolist())
        below = chosen[0] - (chosen[1] - chosen[0] if len(chosen) > 1 else abs(chosen[0]) / 10 or 1)
        return [float(f"{value:.7g}") for value in (below, *chosen)]
