"""What a model must beat: for each metric, the score of the best constant prediction."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix
from .curves import Peers
from .evaluation import Evaluation
from .labels import Labels
from .plan import MetricPlan
from .quantiles import quantiles
from .records import Metrics


def baseline(plan: MetricPlan, train: Labels, measured: Labels, classes: int, peers: Peers) -> Metrics:
    """The constants are learned from the `train` labels, and evaluated on the `measured` ones."""
    if classes:  # the rows of a class all get the same score, so one row with their weight stands for them
        totals = np.bincount(measured.values.astype(np.int64), None if plan.ignores_weights else measured.weights)
        measured = Labels(np.flatnonzero(totals).astype(np.float64), totals[totals > 0].astype(np.float64))

    def metrics(constant: float | Matrix, names: list[str], threshold: float = 0.5) -> Metrics:
        scores = np.full((len(measured.values), *np.shape(constant)), constant)
        evaluation = Evaluation(
            replace(plan, threshold=threshold, ignores_weights=plan.ignores_weights and not classes),
            measured,
            scores,
            peers,
        )
        return evaluation.metrics(name for name in plan.final if name in names)

    labels = train.values
    weights = (
        np.ones(len(labels)) if train.weights is None or plan.ignores_weights else train.weights.astype(np.float64)
    )
    if classes:
        margins = np.log(
            np.maximum(peers.total(np.bincount(labels.astype(np.int64), weights, classes)[:classes]), 1e-30)
        )
        if plan.task == "multiclass":
            return metrics(margins, plan.final)
        odds = margins[1] - margins[0]
        found = metrics(odds, plan.final) | metrics(odds, ["precision", "recall", "f1"], threshold=0)  # flags all
        return found | metrics(odds, ["cost"], plan.break_even) if plan.costs else found
    total, weight = peers.total(np.array([(weights * labels).sum(), weights.sum()]))
    found = metrics(total / weight, plan.final)
    if plan.task == "regression":
        median, quantile = quantiles(labels, train.weights, np.array([0.5, plan.quantile]), peers)
        found |= metrics(median, ["mae", "mape", "wape"])
        found |= metrics(quantile, ["pinball", "coverage"]) if plan.loss == "pinball" else {}
    return found
