"""Evaluations without the target's overall level, which moves over time whatever a model has learned."""

from dataclasses import replace

import numpy as np

from ..columns.arrays import mix
from .curves import ratio
from .evaluation import Evaluation

_BUCKETS = 1 << 13  # that days are hashed into
_MIN_ROWS_PER_DAY = 3
_STEPS = 10  # of moving the classes' margins


def at_the_labels_level(measured: Evaluation) -> Evaluation:
    """With all scores moved alike, so that the mean prediction is the mean label. Every worker must call this.

    Unchanged for a ranking or a quantile, which do not aim at the mean.
    """
    plan, scores = measured.plan, measured.scores.astype(np.float64)
    if plan.task == "ranking" or plan.loss == "pinball":
        return measured
    if plan.task == "regression":
        actual, predicted = measured.mean(lambda labels, _: labels), measured.mean(lambda _, scores: scores)
        is_rate = plan.loss.endswith("deviance") and predicted > 0
        scores = scores * actual / predicted if is_rate else scores + actual - predicted
        return Evaluation(plan, measured.actual, scores, measured.peers)
    moved, classes = measured, measured.probabilities.shape[1]
    shares = measured.binned(measured.actual.values, classes) + 1e-9
    for _ in range(_STEPS):
        expected = [moved.binned(np.zeros(len(scores)), 1, column)[0] for column in moved.probabilities.T]
        shifts = np.log(shares / (np.array(expected) + 1e-9))
        scores = scores + (shifts[1] - shifts[0] if plan.task == "binary" else shifts)
        moved = Evaluation(plan, measured.actual, scores, measured.peers)
    return moved


def within_days(measured: Evaluation) -> Evaluation:
    """Without what differs between days. Unchanged if there are no days, or they have few rows.

    A regression's labels and scores lose each day's mean. Classes are weighted so as to be about even on each day.
    """
    actual, peers = measured.actual, measured.peers
    days = np.zeros(0) if actual.days is None else np.nan_to_num(actual.days)
    buckets = (mix(days.view(np.uint64)) % np.uint64(_BUCKETS)).astype(np.intp)
    rows = peers.total(np.bincount(buckets, None, _BUCKETS))
    if measured.plan.task == "ranking" or not rows.any() or rows.sum() < _MIN_ROWS_PER_DAY * np.count_nonzero(rows):
        return measured
    weights = measured.binned(buckets, _BUCKETS)
    if measured.plan.task != "regression":
        evened = np.ones(len(buckets)) if actual.weights is None else actual.weights.astype(np.float64)
        for number in range(measured.probabilities.shape[1]):
            is_of_class = actual.values == number
            shares = ratio(measured.binned(buckets, _BUCKETS, is_of_class), weights)
            evened[is_of_class] *= 1 - shares[buckets[is_of_class]]
        return Evaluation(measured.plan, replace(actual, weights=evened, days=None), measured.scores, peers)
    labels, scores = (
        values - ratio(measured.binned(buckets, _BUCKETS, values), weights)[buckets]
        for values in (actual.values.astype(np.float64), measured.scores.astype(np.float64))
    )
    return Evaluation(measured.plan, replace(actual, values=labels, days=None), scores, peers)
