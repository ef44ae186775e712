"""What a model must beat: for each metric, the best that one prediction for every row does."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix
from .curves import Peers, ordered_weights
from .evaluation import Evaluation, Truth
from .plan import Goal


def baseline(goal: Goal, train: Truth, measured: Truth, classes: int, peers: Peers) -> dict[str, float]:
    """The constants are learned from the `train` labels, and judged on the `measured` ones."""

    def figures(constant: float | Matrix, names: list[str], threshold: float = 0.5) -> dict[str, float]:
        scores = np.full((len(measured.labels), *np.shape(constant)), constant)
        evaluation = Evaluation(replace(goal, threshold=threshold), measured, scores, peers)
        return evaluation.figures(name for name in goal.final if name in names)

    labels = train.labels
    weights = np.ones(len(labels)) if train.weights is None else train.weights.astype(np.float64)
    if classes:
        margins = np.log(np.maximum(peers.total(np.bincount(labels.astype(np.int64), weights, classes)), 1e-30))
        if goal.task == "multiclass":
            return figures(margins, goal.final)
        odds = margins[1] - margins[0]
        return figures(odds, goal.final) | figures(odds, ["precision", "recall", "f1"], threshold=0)  # flags all
    total, weight = peers.total(np.array([(weights * labels).sum(), weights.sum()]))
    found = figures(total / weight, goal.final)
    if goal.task == "regression":
        found |= figures(_quantile(train, 0.5, peers), ["mae"])
    if goal.loss == "pinball":
        found |= figures(_quantile(train, goal.quantile, peers), ["pinball", "coverage"])
    return found


def _quantile(truth: Truth, level: float, peers: Peers) -> float:
    ordered, below = ordered_weights(truth.labels, truth.weights)
    ordered = ordered.astype(np.float64)
    weight, reach = peers.total(np.array([below[-1], np.abs(ordered).max()]))
    low, high = -reach, reach
    for _ in range(12):  # each step narrows the range 32 times
        probes = np.linspace(low, high, 33)
        is_enough = peers.total(below[np.searchsorted(ordered, probes, "right")]) >= level * weight
        first = int(np.argmax(is_enough))
        low, high = probes[max(first - 1, 0)], probes[first]
    return float(high)
