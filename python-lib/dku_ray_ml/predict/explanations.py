"""Why a row got its prediction: SHAP contributions by the table's own columns, and reasons that people can read."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.values import as_names, as_text, kind_of
from .encoding import LOG_LINK_OBJECTIVES, Encoding
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import xgboost

_MIN_STEP = 1e-4  # of a margin, over which a slope is measured
_PATH_POINTS = 16
_MAX_VALUE_LENGTH = 200  # characters


class Shap:
    """The SHAP values of some rows. They are on the scale of the booster's margins."""

    def __init__(
        self, booster: "xgboost.Booster", encoding: Encoding, inputs: Inputs, matrix: Matrix, threads: int
    ) -> None:
        import xgboost

        rows = xgboost.DMatrix(
            matrix, feature_types=encoding.feature_types, enable_categorical=True, nthread=threads or None
        )
        found = booster.predict(rows, pred_contribs=True, strict_shape=True).astype(np.float64)
        self._encoding, self._inputs = encoding, inputs
        self._objective = str(json.loads(booster.save_config())["learner"]["objective"]["name"])
        self._values = found[..., :-1]  # by row, output and feature. Only a multiclass model has several outputs
        self._average, self._shift = found[..., -1], self._values.sum(axis=-1)  # together, they are the margins

    def contributions(self, outputs: Vector) -> Matrix:
        """A column for each input. A row's add up to its margin for the given output, less the average margin."""
        encoding, own = self._encoding, (np.arange(len(outputs)), outputs)
        by_column = self._by_column(self._values[own])
        if encoding.is_log_scale:  # the user asked for no logarithm, so they add up to the prediction itself
            total = self._shift[own]
            growth = np.divide(np.expm1(total), total, out=np.ones_like(total), where=total != 0)
            by_column *= (np.exp(self._average[own]) * growth)[:, None]
        if encoding.is_log_scale or self._objective not in LOG_LINK_OBJECTIVES:
            by_column *= encoding.target.scale
        return by_column

    def effects(self, to_prediction: Callable[[Vector], Vector]) -> tuple[Vector, Matrix]:
        """The prediction at the average margin, and the row's distance from that, divided as its SHAP values are.

        For a model with one output. `to_prediction` takes what `raw_scores` gives.
        """
        average, shift = self._average[:, 0], self._shift[:, 0]
        step = np.where(np.abs(shift) < _MIN_STEP, _MIN_STEP, shift)
        base, moved = (to_prediction(self._raw_scores(margins)) for margins in (average, average + step))
        return base, self._by_column(self._values[:, 0] * ((moved - base) / step)[:, None])

    def class_effects(self, to_probabilities: Callable[[Matrix], Matrix], classes: Vector) -> tuple[Vector, Matrix]:
        """As `effects`, on the probability of each row's class. Every class's margin moves that.

        Each margin counts by the softmax's mean gradient on the way from the average row (integrated gradients).
        """
        rows = np.arange(len(classes))
        start, end = (to_probabilities(margins) for margins in (self._average, self._average + self._shift))
        gradients = np.zeros_like(start)
        for share in (np.arange(_PATH_POINTS) + 0.5) / _PATH_POINTS:
            chances = to_probabilities(self._average + share * self._shift)
            gradients -= chances * chances[rows, classes][:, None]
            gradients[rows, classes] += chances[rows, classes]
        effects = np.einsum("ro,rof->rf", gradients / _PATH_POINTS, self._values)
        # A calibration multiplies all the margins by one factor, and so all the effects.
        moved, total = (end - start)[rows, classes], effects.sum(axis=1)
        factors = np.divide(moved, total, out=np.ones_like(total), where=np.abs(total) > _MIN_STEP)
        return start[rows, classes], self._by_column(effects * factors[:, None])

    def _raw_scores(self, margins: Vector) -> Vector:
        if self._encoding.target.classes:
            return margins
        if self._objective in LOG_LINK_OBJECTIVES:
            margins = np.exp(margins)
        elif self._objective == "reg:logistic":
            margins = 1 / (1 + np.exp(-margins))
        return self._encoding.target.from_booster(margins)

    def _by_column(self, by_feature: Matrix) -> Matrix:
        """From the columns of the model's matrix to the inputs that they were made of."""
        encoding, inputs = self._encoding, self._inputs
        own, at = np.zeros(inputs.matrix.shape), len(encoding.used)
        own[:, encoding.used] = by_feature[:, :at]
        for derived in encoding.derived:
            own[:, derived.sources] += derived.shares(
                inputs, by_feature[:, at : (at := at + derived.width)].sum(axis=1)
            )
        return np.add.reduceat(own, encoding.firsts, axis=1)


def largest_as_json(by_column: Matrix, names: list[str], most: int) -> list[str]:
    keys, largest = [_quoted(name) for name in names], _largest(by_column, most)
    return [
        "{" + ", ".join(f"{keys[index]}: {value:.7g}" for index, value in zip(indexes, values, strict=True)) + "}"
        for indexes, values in zip(largest.tolist(), np.take_along_axis(by_column, largest, 1).tolist(), strict=True)
    ]


def reasons_as_json(
    rows: pa.Table, explained: list[str], totals: Vector, bases: Vector, effects: Matrix, most: int
) -> list[str]:
    """`totals` are the values of the `explained` output columns. `rows` has a column for each of the `effects`."""
    keys, largest = [_quoted(name) for name in rows.column_names], _largest(effects, most)
    values = {index: _as_json_values(rows[index], rows.column_names[index]) for index in np.unique(largest).tolist()}
    shown = np.take_along_axis(effects, largest, 1)
    others, texts = totals - bases - shown.sum(axis=1), []
    for row, (indexes, own) in enumerate(zip(largest.tolist(), shown.tolist(), strict=True)):
        reasons = ", ".join(
            f'{{"column": {keys[index]}, "value": {values[index][row]}, "effect": {effect:.10g}}}'
            for index, effect in zip(indexes, own, strict=True)
        )
        texts.append(
            f'{{"of": {_quoted(explained[row])}, "base": {bases[row]:.10g}, "reasons": [{reasons}], '
            f'"others": {others[row]:.10g}}}'
        )
    return texts


def _largest(by_column: Matrix, most: int) -> Matrix:
    return np.argsort(-np.abs(by_column), axis=1, kind="stable")[:, :most]


def _as_json_values(column: pa.ChunkedArray, name: str) -> list[str]:
    """Numbers and booleans stay so, and all else is text."""
    if kind_of(column.type) in ("integer", "float", "boolean"):
        return [text or "null" for text in as_text(column, name).to_pylist()]
    return [_quoted(text and text[:_MAX_VALUE_LENGTH]) for text in as_names(column, name).to_pylist()]


def _quoted(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)
