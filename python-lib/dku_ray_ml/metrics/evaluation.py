"""Metrics over all rows. Workers add up sums and counts, never their own metrics."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..predict.predictor import decide, probabilities
from .curves import Curve, Peers, ratio
from .figures import Figures
from .plan import MetricPlan
from .ranking import Queries

_CHUNK = 1 << 17
_WORST_LOG_LOSS = -math.log(np.finfo(np.float64).eps)  # where scikit-learn clips


@dataclass(frozen=True)
class Labels:
    values: Vector
    weights: Vector | None = None
    query_starts: Vector = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        if len(parts) == 1:
            return parts[0]
        offsets, weights = np.cumsum([0, *(len(part.values) for part in parts)]), None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate([np.ones_like(p.values) if p.weights is None else p.weights for p in parts])
        starts = np.concatenate([offset + part.query_starts for offset, part in zip(offsets, parts, strict=False)])
        return cls(np.concatenate([part.values for part in parts]), weights, starts)


class Evaluation:
    """One worker's part in measuring `scores`: margins for classes, predictions otherwise."""

    def __init__(self, plan: MetricPlan, actual: Labels, scores: Matrix, peers: Peers) -> None:
        self.plan, self.actual, self.scores, self.peers = plan, actual, scores, peers
        # Not cached_property: before Python 3.12 its lock is shared, and workers that are threads would wait forever.
        self._curves: list[Curve] = []
        self._confusion: Matrix | None = None

    def figures(self, names: Iterable[str]) -> Figures:
        """The metrics that are defined on these rows; AUC, say, is not with one class."""
        values = {name: self._figure(name) for name in names}
        return {name: value for name, value in values.items() if math.isfinite(value)}

    def mean(self, of_rows: Callable[[Vector, Matrix], Vector]) -> float:
        """The weighted mean of a function of labels and scores."""
        sums = np.zeros(2)
        for start in range(0, len(self.scores), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values = of_rows(self.actual.values[chunk], self.scores[chunk])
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
            labels, weights = self.actual.values, self.actual.weights
            by_class = [(1, self.scores)] if self.plan.task == "binary" else enumerate(self.probabilities.T)
            self._curves = [Curve.of(scores, labels == k, weights, self.peers) for k, scores in by_class]
        return self._curves

    @property
    def threshold(self) -> float:
        if self.plan.threshold is not None:
            return self.plan.threshold
        if not self.curves[0].is_defined:
            return 0.5
        lowest_flagged = probabilities(np.array([self.curves[0].best_f1_edge()]))[0, 1]
        return float(lowest_flagged * (1 - 1e-12))

    @property
    def confusion(self) -> Matrix:
        """Actual classes down, predicted ones across."""
        if self._confusion is None:
            classes = self.probabilities.shape[1]
            predicted = decide(self.probabilities, self.threshold if self.plan.task == "binary" else None)
            cells = self.actual.values.astype(np.int64) * classes + predicted
            self._confusion = self.binned(cells, classes**2).reshape(classes, classes)
        return self._confusion

    def _figure(self, name: str) -> float:
        if self.plan.task == "ranking":
            return self._of_queries(name)
        if self.plan.task == "regression":
            return self._of_numbers(name)
        if name == "logloss":
            return self.mean(_log_loss)
        if name in ("auc", "average_precision"):
            values = [getattr(curve, name)() for curve in self.curves if curve.is_defined]
            return float(np.mean(values)) if values else math.nan
        right, actual, predicted = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        if name == "accuracy":
            return float(right.sum() / actual.sum())
        by_class = ratio(right, {"precision": predicted, "recall": actual, "f1": (predicted + actual) / 2}[name])
        return float(by_class[1] if self.plan.task == "binary" else by_class[actual + predicted > 0].mean())

    def _of_numbers(self, name: str) -> float:
        if name == "r2":
            centre = self.mean(lambda labels, _: labels)
            spread = self.mean(lambda labels, _: (labels.astype(np.float64) - centre) ** 2)
            return 1 - self._of_numbers("rmse") ** 2 / spread if spread else math.nan
        level, power = self.plan.quantile, self.plan.tweedie_power
        losses: dict[str, Callable[[Vector, Vector], Vector]] = {
            "rmse": lambda y, p: (y - p) ** 2,
            "mae": lambda y, p: np.abs(y - p),
            "pinball": lambda y, p: np.maximum(level * (y - p), (level - 1) * (y - p)),
            "coverage": lambda y, p: y.astype(np.float32) <= p.astype(np.float32),  # as precise as a prediction is
            "poisson_deviance": lambda y, p: _deviance(y, p, 1),
            "tweedie_deviance": lambda y, p: _deviance(y, p, power),
        }
        value = self.mean(lambda labels, scores: losses[name](labels.astype(np.float64), scores.astype(np.float64)))
        return math.sqrt(value) if name == "rmse" else value

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self.actual.values, self.scores, self.actual.query_starts)

    def _of_queries(self, name: str) -> float:
        values: Vector = np.empty(0)
        if len(self.scores):
            values = (
                self._queries.average_precision()
                if name == "map"
                else self._queries.ndcg(float(name.partition("@")[2] or "inf"))
            )
        total, count = self.peers.total(np.array([values.sum(), len(values)]))
        return float(total / count)


def _log_loss(labels: Vector, margins: Matrix) -> Vector:
    if margins.ndim == 1:
        against = margins * (1 - 2 * labels)
        losses = np.log(1 + np.exp(-np.abs(against))) + np.maximum(against, 0)  # log1p has no fast path
    else:
        shifted = margins - margins.max(axis=1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels.astype(np.int64)]
    clipped: Vector = np.minimum(losses, _WORST_LOG_LOSS)
    return clipped


def _deviance(actual: Vector, predicted: Vector, power: float) -> Vector:
    predicted = np.maximum(predicted, 1e-30)
    if power == 1:
        half = actual * np.log(np.where(actual > 0, actual, 1) / predicted) - actual + predicted
    else:
        one, two = 1 - power, 2 - power
        half = actual**two / (one * two) - actual * predicted**one / one + predicted**two / two
    deviance: Vector = 2 * half
    return deviance
