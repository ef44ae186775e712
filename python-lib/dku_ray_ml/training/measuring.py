"""A worker's look at a finished model: its cut, probes and importance, and what to compare it with."""

from typing import Any

import numpy as np
import xgboost

from ..columns.arrays import Matrix
from ..predict.encoding import Target
from ..predict.predictor import Model
from .data.matrix_plan import Layout


def describe(model: bytes, rounds: int, layout: Layout, threads: int) -> dict[str, Any]:
    """The model cut at `rounds`, with its probe rows and each column's share of the gain."""
    booster = xgboost.Booster({"nthread": threads}, model_file=bytearray(model))[:rounds]
    encoding, rows = layout.encoding, layout.probe_rows()
    gains = dict.fromkeys(encoding.owners, 0.0)
    owners = encoding.owners
    for feature, gain in booster.get_score(importance_type="total_gain").items():
        gains[owners[int(feature[1:])]] += float(np.sum(gain))
    total = sum(gains.values()) or 1.0
    return {
        "model": bytes(booster.save_raw("ubj")),
        "importance": {name: gain / total for name, gain in gains.items()},
        "probes": {
            "xgboost": xgboost.__version__,
            "rows": [[None if np.isnan(value) else value for value in row] for row in rows.tolist()],
            "margins": booster.inplace_predict(rows, predict_type="margin").tolist(),
        },
    }


def aligned(scores: Matrix, rival: Model, target: Target) -> tuple[Matrix, float]:
    """Another model's scores and threshold, for this run's order of the same classes."""
    theirs, threshold = rival.encoding.target.class_names, rival.threshold or 0.5
    if theirs == target.class_names:
        return scores, threshold
    if target.task == "binary":
        return -scores, 1 - threshold
    return scores[:, [theirs.index(name) for name in target.class_names]], threshold
