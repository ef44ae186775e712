"""SHAP contributions by the table's own columns."""

import json
from typing import TYPE_CHECKING

import numpy as np

from ..columns.arrays import Matrix, Vector
from .encoding import LOG_LINK_OBJECTIVES, Encoding
from .transforms.derived import Inputs

if TYPE_CHECKING:
    import xgboost


def contributions(
    booster: "xgboost.Booster", encoding: Encoding, inputs: Inputs, matrix: Matrix, outputs: Vector, threads: int
) -> Matrix:
    """A column for each input. A row's add up to its margin for the given output, less the average margin."""
    import xgboost

    rows = xgboost.DMatrix(
        matrix, feature_types=encoding.feature_types, enable_categorical=True, nthread=threads or None
    )
    found = booster.predict(rows, pred_contribs=True, strict_shape=True)[np.arange(len(matrix)), outputs]
    shares, average = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
    by_feature, at = np.zeros(inputs.matrix.shape), len(encoding.used)
    by_feature[:, encoding.used] = shares[:, :at]
    for derived in encoding.derived:
        by_feature[:, derived.sources] += derived.shares(inputs, shares[:, at : (at := at + derived.width)].sum(axis=1))
    if encoding.is_log_scale:  # the user asked for no logarithm, so they add up to the prediction itself
        total = shares.sum(axis=1)
        growth = np.divide(np.expm1(total), total, out=np.ones_like(total), where=total != 0)
        by_feature *= (np.exp(average) * growth)[:, None]
    if encoding.target.scale != 1 and (encoding.is_log_scale or _objective(booster) not in LOG_LINK_OBJECTIVES):
        by_feature *= encoding.target.scale
    return np.add.reduceat(by_feature, encoding.firsts, axis=1)


def _objective(booster: "xgboost.Booster") -> str:
    return str(json.loads(booster.save_config())["learner"]["objective"]["name"])


def largest_as_json(by_column: Matrix, names: list[str], most: int) -> list[str]:
    largest = np.argsort(-np.abs(by_column), axis=1, kind="stable")[:, :most]
    keys = [json.dumps(name, ensure_ascii=False) for name in names]
    return [
        "{" + ", ".join(f"{keys[index]}: {value:.7g}" for index, value in zip(indexes, values, strict=True)) + "}"
        for indexes, values in zip(largest.tolist(), np.take_along_axis(by_column, largest, 1).tolist(), strict=True)
    ]
