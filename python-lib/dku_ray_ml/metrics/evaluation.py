"""Metrics over all rows. Workers add up sums and counts, never their own metrics."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..predict.predictor import decide, probabilities
from .curves import Curve, Peers, ratio
from .labels import Labels
from .plan import ARRAY_METRICS, MetricPlan
from .ranking import Queries
from .records import Metrics

_CHUNK = 1 << 17
_MIN_RECALL = 0.2  # a threshold of 0.5 that finds less of the positive class hardly ever flags it
_WORST_LOG_LOSS = -math.log(np.finfo(np.float64).eps)  # where scikit-learn clips


class Evaluation:
    """One worker's part in measuring `scores`: margins for classes, and otherwise predictions for one unit of exposure.

    `bounds` has each row's low and high prediction. The formulas also serve arrays with a value for each resample.
    """

    def __init__(
        self, plan: MetricPlan, actual: Labels, scores: Matrix, peers: Peers, bounds: Matrix | None = None
    ) -> None:
        if actual.exposures is not None:
            actual, scores = actual.as_amounts(plan.variance_power), scores * actual.exposures
        if plan.ignores_weights:
            actual = replace(actual, weights=None)
        self.plan, self.actual, self.scores, self.peers, self.bounds = plan, actual, scores, peers, bounds
        # Not cached_property: before Python 3.12 its lock is shared, and workers that are threads would wait forever.
        self._curves: list[Curve] = []
        self._confusion: Matrix | None = None

    def metrics(self, names: Iterable[str]) -> Metrics:
        """The metrics that are defined on these rows; AUC, say, is not with one class."""
        values = {name: float(self._value(name)) for name in names}
        return {name: value for name, value in values.items() if math.isfinite(value)}

    def rows(self) -> int:
        """Of all the workers."""
        return int(self.peers.total(np.array([len(self.scores)]))[0])

    def take(self, is_in: Vector) -> "Evaluation":
        """Some of the rows, at the threshold of all."""
        plan = replace(self.plan, threshold=self.threshold) if self.plan.task == "binary" else self.plan
        bounds = None if self.bounds is None else self.bounds[is_in]
        return Evaluation(plan, self.actual.take(is_in), self.scores[is_in], self.peers, bounds)

    def mean(self, of_rows: Callable[[Vector, Matrix], Vector], scores: Matrix | None = None) -> Any:
        """The weighted mean of a function of labels and scores."""
        sums, scores = np.zeros(2), self.scores if scores is None else scores
        for start in range(0, len(self.scores), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values = of_rows(self.actual.values[chunk], scores[chunk])
            if self.actual.weights is None:
                sums += values.sum(dtype=np.float64), len(values)
            else:
                weights = self.actual.weights[chunk].astype(np.float64)
                sums += (weights * values).sum(), weights.sum()
        total, weight = self.peers.total(sums)
        return float(total / weight) if weight else math.nan

    def binned(self, bins: Vector, count: int, values: Vector | float = 1.0) -> Vector:
        """The weighted sum of `values` in each bin."""
        weights = np.ones(len(bins)) if self.actual.weights is None else self.actual.weights
        return self.peers.total(np.bincount(bins.astype(np.int64), weights * values, count))

    @cached_property
    def probabilities(self) -> Matrix:
        return probabilities(self.scores)

    @property
    def curves(self) -> list[Curve]:
        """The positive class's, or each class's against the rest."""
        if not self._curves:
            self._curves = [Curve.of(*one, self.actual.weights, self.peers) for one in self._against_the_rest()]
        return self._curves

    def _against_the_rest(self) -> Iterator[tuple[Vector, Vector]]:
        """For each curve, the rows' scores and which are positive."""
        by_class = [(1, self.scores)] if self.plan.task == "binary" else enumerate(self.probabilities.T)
        return ((scores, self.actual.values == number) for number, scores in by_class)

    @property
    def threshold(self) -> float:
        if self.plan.threshold is not None:
            return self.plan.threshold
        if not self.curves[0].is_defined:
            return 0.5
        if self.plan.prefers_half and self._recall_at_half() >= _MIN_RECALL:
            return 0.5
        lowest_flagged = probabilities(np.array([self.curves[0].best_f1_edge()]))[0, 1]
        return float(lowest_flagged * (1 - 1e-12))

    def _recall_at_half(self) -> float:
        missed, found = self.binned(self.scores > 0, 2, self.actual.values)
        return float(found / (missed + found))

    @property
    def classes(self) -> int:
        return int(self.probabilities.shape[1] + self.plan.has_unknown_class)

    @property
    def confusion(self) -> Matrix:
        """Actual classes down, predicted ones across."""
        if self._confusion is None:
            classes = self.classes
            cells = self.actual.values.astype(np.int64) * classes + self.predicted
            self._confusion = self.binned(cells, classes**2).reshape(classes, classes)
        return self._confusion

    @property
    def predicted(self) -> Vector:
        return decide(self.probabilities, self.threshold if self.plan.task == "binary" else None)

    def _value(self, name: str) -> Any:
        if names := ARRAY_METRICS.get(self.plan.task):  # the scores are then each row's metrics
            mean = self.mean(lambda _, of_rows: of_rows[:, names.index(name)])
            return mean**0.5 if name == "rmse" else mean
        if self.plan.task == "ranking":
            return self._mean_of_queries(self._of_queries(name) if len(self.scores) else np.empty(0))
        if self.plan.task == "regression":
            return self._of_numbers(name)
        if name == "logloss":
            return self.mean(_log_loss_with_unknown if self.plan.has_unknown_class else _log_loss)
        if name in ("auc", "average_precision"):
            return self._of_curves(name)
        right, actual, predicted = self._class_weights()
        if name == "accuracy":
            return over(right.sum(-1), actual.sum(-1))
        if name == "flagged":
            return over(predicted[..., 1], actual.sum(-1))
        if name in ("false_positive_rate", "false_negative_rate"):
            label = int(name == "false_negative_rate")
            return 1 - over(right[..., label], actual[..., label])
        if name == "cost":
            assert self.plan.costs
            return over((actual - right) @ np.resize(self.plan.costs, self.classes), actual.sum(-1))
        by_class = ratio(right, {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}[name])
        if self.plan.task == "binary":
            return np.where(actual.any(-1), by_class[..., 1], math.nan)
        return over(by_class.sum(-1), (actual + predicted > 0).sum(-1))

    def _class_weights(self) -> tuple[Matrix, Matrix, Matrix]:
        """Of each class's rows that are predicted rightly, of all its rows, and of those predicted to be it."""
        return self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)

    def _of_curves(self, name: str) -> Any:
        values = [getattr(curve, name)() for curve in self.curves if curve.is_defined]
        return np.mean(values) if values else math.nan

    def _of_numbers(self, name: str) -> Any:
        def mean(of_rows: Callable[[Vector, Matrix], Vector]) -> Any:
            return self.mean(lambda labels, scores: of_rows(labels.astype(np.float64), scores.astype(np.float64)))

        if name == "r2":
            centre = Evaluation.mean(self, lambda labels, _: labels)
            squares = mean(lambda y, _: (y - centre) ** 2)
            spread = squares - mean(lambda y, _: y - centre) ** 2
            return 1 - over(self._of_numbers("rmse") ** 2, spread * (spread > 1e-9 * squares))
        if name == "correlation":
            middle = Evaluation.mean(self, lambda labels, _: labels)
            of_y, of_p = mean(lambda y, _: y - middle), mean(lambda _, p: p - middle)
            covariance = mean(lambda y, p: (y - middle) * (p - middle)) - of_y * of_p
            variances = mean(lambda y, _: (y - middle) ** 2) - of_y**2, mean(lambda _, p: (p - middle) ** 2) - of_p**2
            return over(covariance, np.sqrt(np.abs(variances[0] * variances[1])))
        if name == "wape":
            return over(self._of_numbers("mae"), mean(lambda y, _: np.abs(y)))
        if name == "mape":  # of the rows whose target is not 0
            return over(mean(lambda y, p: ratio(np.abs(y - p), np.abs(y))), mean(lambda y, _: y != 0))
        if self.plan.has_prediction_interval and name in _OF_BOUNDS:
            return math.nan if self.bounds is None else self.mean(_OF_BOUNDS[name], self.bounds)
        level, power = self.plan.quantile, self.plan.tweedie_power
        losses: dict[str, Callable[[Vector, Vector], Vector]] = {
            "rmse": lambda y, p: (y - p) ** 2,
            "mae": lambda y, p: np.abs(y - p),
            "pinball": lambda y, p: np.maximum(level * (y - p), (level - 1) * (y - p)),
            "coverage": lambda y, p: y.astype(self.scores.dtype) <= p,  # as precise as a prediction is
            "poisson_deviance": lambda y, p: _deviance(y, p, 1),
            "tweedie_deviance": lambda y, p: _deviance(y, p, power),
        }
        return mean(losses[name]) ** 0.5 if name == "rmse" else mean(losses[name])

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self.actual.values, self.scores, self.actual.query_starts)

    def _of_queries(self, name: str) -> Vector:
        if name == "map":
            return self._queries.average_precision()
        return self._queries.ndcg(float(name.partition("@")[2] or "inf"))

    def _mean_of_queries(self, values: Vector) -> Any:
        return over(*self.peers.total(np.array([values.sum(), len(values)])))


def over(part: Any, whole: Any) -> Vector:
    """NaN where the whole is 0."""
    quotients: Vector = np.divide(part, whole, out=np.full(np.shape(part), math.nan), where=whole > 0)
    return quotients


def is_within(labels: Vector, bounds: Matrix) -> Vector:
    within: Vector = (bounds[:, 0] <= labels) & (labels <= bounds[:, 1])
    return within


_OF_BOUNDS: dict[str, Callable[[Vector, Matrix], Vector]] = {
    "coverage": is_within,
    "width": lambda _, bounds: bounds[:, 1] - bounds[:, 0],
}


def _log_loss(labels: Vector, margins: Matrix) -> Vector:
    if margins.ndim == 1:
        against = margins * (1 - 2 * labels)
        losses = np.log(1 + np.exp(-np.abs(against))) + np.maximum(against, 0)  # log1p has no fast path
    else:
        shifted = margins - margins.max(axis=1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels.astype(np.int64)]
    clipped: Vector = np.minimum(losses, _WORST_LOG_LOSS)
    return clipped


def _log_loss_with_unknown(labels: Vector, margins: Matrix) -> Vector:
    is_known = labels < (2 if margins.ndim == 1 else margins.shape[1])
    return np.where(is_known, _log_loss(labels * is_known, margins), _WORST_LOG_LOSS)


def _deviance(actual: Vector, predicted: Vector, power: float) -> Vector:
    predicted = np.maximum(predicted, 1e-30)
    if power == 1:
        half = actual * np.log(np.where(actual > 0, actual, 1) / predicted) - actual + predicted
    else:
        one, two = 1 - power, 2 - power
        half = actual**two / (one * two) - actual * predicted**one / one + predicted**two / two
    deviance: Vector = 2 * half
    return deviance
