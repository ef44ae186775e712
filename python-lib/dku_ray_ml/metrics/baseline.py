"""What a model must beat: for each metric, the best that one prediction for every row does."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix
from .curves import Peers
from .evaluation import Evaluation
from .figures import Figures
from .labels import Labels
from .plan import MetricPlan
from .quantiles import quantiles


def baseline(plan: MetricPlan, train: Labels, measured: Labels, classes: int, peers: Peers) -> Figures:
    """The constants are learned from the `train` labels, and judged on the `measured` ones."""

    def figures(constant: float | Matrix, names: list[str], threshold: float = 0.5) -> Figures:
        scores = np.full((len(measured.values), *np.shape(constant)), constant)
        evaluation = Evaluation(replace(plan, threshold=threshold), measured, scores, peers)
        return evaluation.figures(name for name in plan.final if name in names)

    labels = train.values
    weights = (
        np.ones(len(labels)) if train.weights is None or plan.ignores_weights else train.weights.astype(np.float64)
    )
    if classes:
        margins = np.log(
            np.maximum(peers.total(np.bincount(labels.astype(np.int64), weights, classes)[:classes]), 1e-30)
        )
        if plan.task == "multiclass":
            return figures(margins, plan.final)
        odds = margins[1] - margins[0]
        found = figures(odds, plan.final) | figures(odds, ["precision", "recall", "f1"], threshold=0)  # flags all
        return found | figures(odds, ["cost"], plan.break_even) if plan.costs else found
    total, weight = peers.total(np.array([(weights * labels).sum(), weights.sum()]))
    found = figures(total / weight, plan.final)
    if plan.task == "regression":
        median, quantile = quantiles(labels, train.weights, np.array([0.5, plan.quantile]), peers)
        found |= figures(median, ["mae", "mape", "wape"])
        found |= figures(quantile, ["pinball", "coverage"]) if plan.loss == "pinball" else {}
    return found
