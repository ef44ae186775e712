"""What a model must beat: for each metric, the best that one prediction for every row does."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix
from .curves import Peers, ordered_weights
from .evaluation import Evaluation, Labels
from .figures import Figures
from .plan import MetricPlan


def baseline(plan: MetricPlan, train: Labels, measured: Labels, classes: int, peers: Peers) -> Figures:
    """The constants are learned from the `train` labels, and judged on the `measured` ones."""

    def figures(constant: float | Matrix, names: list[str], threshold: float = 0.5) -> Figures:
        scores = np.full((len(measured.values), *np.shape(constant)), constant)
        evaluation = Evaluation(replace(plan, threshold=threshold), measured, scores, peers)
        return evaluation.figures(name for name in plan.final if name in names)

    labels = train.values
    weights = np.ones(len(labels)) if train.weights is None else train.weights.astype(np.float64)
    if classes:
        margins = np.log(np.maximum(peers.total(np.bincount(labels.astype(np.int64), weights, classes)), 1e-30))
        if plan.task == "multiclass":
            return figures(margins, plan.final)
        odds = margins[1] - margins[0]
        return figures(odds, plan.final) | figures(odds, ["precision", "recall", "f1"], threshold=0)  # flags all
    total, weight = peers.total(np.array([(weights * labels).sum(), weights.sum()]))
    found = figures(total / weight, plan.final)
    if plan.task == "regression":
        found |= figures(_quantile(train, 0.5, peers), ["mae"])
    if plan.loss == "pinball":
        found |= figures(_quantile(train, plan.quantile, peers), ["pinball", "coverage"])
    return found


def _quantile(actual: Labels, level: float, peers: Peers) -> float:
    ordered, below = ordered_weights(actual.values, actual.weights)
    ordered = ordered.astype(np.float64)
    weight, reach = peers.total(np.array([below[-1], np.abs(ordered).max()]))
    low, high = -reach, reach
    for _ in range(12):  # each step narrows the range 32 times
        probes = np.linspace(low, high, 33)
        is_enough = peers.total(below[np.searchsorted(ordered, probes, "right")]) >= level * weight
        first = int(np.argmax(is_enough))
        low, high = probes[max(first - 1, 0)], probes[first]
    return float(high)
