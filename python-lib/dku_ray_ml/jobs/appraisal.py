"""A worker's look at a finished model: its cut, probes and importance, and what to compare it with."""

from typing import Any

import numpy as np
import xgboost

from ..model.curves import Peers
from ..model.goal import Goal
from ..model.metrics import Truth
from ..model.predictor import Model
from ..table.arrays import Matrix
from ..table.encoding import Target
from .layout import Layout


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


def constant_scores(goal: Goal, train: Truth, classes: int, rows: int, peers: Peers) -> Matrix:
    """The best single prediction, learned from the training labels."""
    labels = train.labels
    weights = np.ones(len(labels)) if train.weights is None else train.weights.astype(np.float64)
    if classes:
        margins = np.log(np.maximum(peers.total(np.bincount(labels.astype(np.int64), weights, classes)), 1e-30))
        return np.full(rows, margins[1] - margins[0]) if goal.task == "binary" else np.tile(margins, (rows, 1))
    total, size, weight = peers.total(
        np.array([(weights * labels).sum(), (weights * np.abs(labels)).sum(), weights.sum()])
    )
    if goal.loss not in ("pinball", "mae"):
        return np.full(rows, total / weight)
    reach = size / weight / min(goal.quantile, 1 - goal.quantile)  # Markov's inequality bounds the quantile
    low, high = -reach, reach
    for _ in range(40):
        middle = (low + high) / 2
        is_enough = peers.total(np.array([weights[labels <= middle].sum()]))[0] >= goal.quantile * weight
        low, high = (low, middle) if is_enough else (middle, high)
    return np.full(rows, high)


def aligned(scores: Matrix, rival: Model, target: Target) -> tuple[Matrix, float]:
    """Another model's scores and threshold, for this run's order of the same classes."""
    theirs, threshold = rival.encoding.target.class_names, rival.threshold or 0.5
    if theirs == target.class_names:
        return scores, threshold
    if target.task == "binary":
        return -scores, 1 - threshold
    return scores[:, [theirs.index(name) for name in target.class_names]], threshold
