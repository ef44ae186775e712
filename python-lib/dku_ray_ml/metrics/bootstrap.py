"""95% intervals by a bootstrap in which no row leaves its worker.

Each row, group, query or day falls into one of 1,024 buckets by a hash. The workers add up each bucket's sums once, and
a resample counts each bucket a Poisson number of times. So a thousand resamples cost one pass over the rows, and are
the same for any model and any number of workers.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ..columns.arrays import Matrix, Vector, mix
from .curves import Curve, ratio
from .evaluation import Evaluation, over
from .records import RATES, Intervals, Metrics

_BUCKETS, _RESAMPLES, _CHUNK = 1024, 1000, 1 << 17
_MIN_DAYS = 3  # fewer say nothing of how days differ
_SHARES = ("auc", "average_precision", "accuracy", "precision", "recall", "f1", "ndcg", "map", "coverage", *RATES)


@dataclass(frozen=True)
class Spread:
    """How far each metric moves in each resample."""

    moves: dict[str, Vector]
    units: int  # the buckets that hold rows

    def __sub__(self, other: "Spread") -> "Spread":
        """That of the difference, where both were measured on the same rows."""
        moves = {name: own - other.moves[name] for name, own in self.moves.items() if name in other.moves}
        return Spread(moves, min(self.units, other.units))

    def reach(self, name: str, tail: float = 0.025) -> tuple[float, float] | None:
        """Below and above the metric. It is wider for few units, as Student's is; None for fewer than two."""
        moves = self.moves.get(name, np.empty(0))
        if self.units < 2 or len(moves := moves[np.isfinite(moves)]) < _RESAMPLES / 2:
            return None
        widening = stdtrit(self.units - 1, tail) / ndtri(0.025) * math.sqrt(self.units / (self.units - 1))
        low, high = widening * np.quantile(moves, [0.025, 0.975])
        return min(float(low), 0), max(float(high), 0)

    def around(self, metrics: Metrics) -> Intervals:
        reaches = {name: reach for name in metrics if (reach := self.reach(name))}
        return {name: [metrics[name] + end for end in reach] for name, reach in reaches.items()}


class Resampled(Evaluation):
    """Each sum is an array: over the rows as they are, then over each resample."""

    def __init__(self, measured: Evaluation) -> None:
        plan = replace(measured.plan, threshold=measured.threshold if measured.plan.task == "binary" else 0.5)
        super().__init__(plan, measured.actual, measured.scores, measured.peers, measured.bounds)
        keys = np.empty(0, np.uint64) if self.actual.keys is None else self.actual.keys
        self._measured, self._buckets = measured, self._bucketed(keys)
        self._weights = np.ones(len(keys)) if self.actual.weights is None else self.actual.weights.astype(np.float64)
        self._by_class: Matrix | None = None

    def spread(self, names: Iterable[str]) -> Spread:
        values = {name: np.broadcast_to(self._value(name), _RESAMPLES + 1) for name in names}
        return Spread({name: value[1:] - value[0] for name, value in values.items()}, self._units())

    def intervals(self, metrics: Metrics, spread: Spread) -> Intervals:
        intervals = {}
        for name, (low, high) in spread.around(metrics).items():
            is_share = name.partition("@")[0] in _SHARES
            if is_share and metrics[name] in (0, 1):  # no resample can move it, so the exact binomial bound stands in
                room = 1 - 0.025 ** (1 / units) if (units := self._units(self._rows_behind(name))) else 1
                low, high = metrics[name] - room, metrics[name] + room
            intervals[name] = [low if name == "r2" else max(low, 0), min(high, 1) if is_share or name == "r2" else high]
        return intervals

    def mean(self, of_rows: Callable[[Vector, Matrix], Vector], scores: Matrix | None = None) -> Any:
        labels, scores = self.actual.values, self.scores if scores is None else scores
        chunks = (of_rows(labels[at : at + _CHUNK], scores[at : at + _CHUNK]) for at in range(0, len(labels), _CHUNK))
        return over(*self._sums(np.concatenate([np.empty(0), *chunks]), 1))

    def _bucketed(self, keys: Vector) -> Vector:
        """By day or by key, whichever gives fewer units: the rows of a unit move together, so that is the safer."""
        days = keys[:0] if self.actual.days is None else np.nan_to_num(self.actual.days).view(np.uint64)
        by_key, by_day = ((mix(~hashes) % np.uint64(_BUCKETS)).astype(np.intp) for hashes in (keys, days))
        filled = self.peers.total(np.array([np.bincount(buckets, None, _BUCKETS) for buckets in (by_key, by_day)]))
        key_units, day_units = np.count_nonzero(filled, axis=1)
        return by_day if _MIN_DAYS <= day_units <= key_units else by_key

    def _sums(self, *columns: Vector | float) -> Matrix:
        """Weighted, and by column."""
        return self._resampled([np.bincount(self._buckets, self._weights * one, _BUCKETS) for one in columns])

    def _resampled(self, by_bucket: Any) -> Matrix:
        # Not a matrix product: the linear algebra library would start threads of its own.
        sums: Matrix = np.einsum("...b,rb->...r", self.peers.total(np.array(by_bucket, np.float64)), _counts())
        return sums

    def _units(self, is_counted: Vector | float = 1) -> int:
        return int(np.count_nonzero(self.peers.total(np.bincount(self._buckets, self._weights * is_counted, _BUCKETS))))

    def _rows_behind(self, name: str) -> Vector | float:
        if self.plan.task != "binary" or name in ("accuracy", "flagged"):
            return 1
        if name == "false_positive_rate":
            return np.asarray(self.actual.values == 0)
        rows: Vector = (self._measured.predicted if name == "precision" else self.actual.values) == 1
        return rows

    def _class_weights(self) -> tuple[Matrix, Matrix, Matrix]:
        if self._by_class is None:
            labels, predicted = self.actual.values.astype(np.intp), self._measured.predicted
            size = self._measured.classes * _BUCKETS
            sides = (labels, self._weights * (labels == predicted)), (labels, self._weights), (predicted, self._weights)
            sums = [np.bincount(classes * _BUCKETS + self._buckets, weights, size) for classes, weights in sides]
            self._by_class = self._resampled(np.reshape(sums, (3, -1, _BUCKETS))).transpose(0, 2, 1)
        right, actual, predicted = self._by_class
        return right, actual, predicted

    def _of_curves(self, name: str) -> Any:
        curves = zip(self._measured.curves, self._measured._against_the_rest(), strict=True)
        values = np.array([self._of_curve(name, curve, *rows) for curve, rows in curves if curve.is_defined])
        if len(values) < 2:
            return values[0] if len(values) else math.nan
        return np.where(np.isnan(values), values[:, :1], values).mean(axis=0)  # a resample can lack a rare class

    def _of_curve(self, name: str, curve: Curve, scores: Vector, is_positive: Vector) -> Vector:
        """From each row's own part in the metric, as in DeLong's method, so that no resample is sorted."""
        steps, hits, alarms = curve.steps(scores), curve.hits, curve.false_alarms
        added_hits, added_alarms = np.diff(hits, prepend=0), np.diff(alarms, prepend=0)
        if name == "auc":
            beaten, beating = 1 - (alarms - added_alarms / 2) / alarms[-1], (hits - added_hits / 2) / hits[-1]
            sums = self._sums(is_positive * beaten[steps], is_positive, ~is_positive * beating[steps], ~is_positive)
            both: Vector = over(*sums[:2]) + over(*sums[2:])
            return both
        precisions, shares = curve.step_precisions, ratio(added_hits, hits + alarms) / hits[-1]
        of_a_hit, of_any = (np.cumsum(one[::-1])[::-1] for one in (shares, shares * precisions))
        own, positives, on_others = self._sums(
            is_positive * precisions[steps], is_positive, is_positive * of_a_hit[steps] - of_any[steps]
        )
        whole: Vector = over(own, positives) + on_others
        return whole

    def _mean_of_queries(self, values: Vector) -> Any:
        buckets = self._buckets[self.actual.query_starts]
        return over(*self._resampled([np.bincount(buckets, values, _BUCKETS), np.bincount(buckets, None, _BUCKETS)]))


@cache
def _counts() -> Matrix:
    """How often each resample has each bucket."""
    return np.vstack([np.ones(_BUCKETS), np.random.RandomState(0).poisson(1, (_RESAMPLES, _BUCKETS))])
