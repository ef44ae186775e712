"""NDCG and average precision of each query, with ties and empty queries treated as scikit-learn does."""

import numpy as np

from ..columns.arrays import Vector
from .curves import ratio


class Queries:
    """Rows that lie query by query, from `starts`."""

    def __init__(self, labels: Vector, scores: Vector, starts: Vector) -> None:
        self._starts = starts
        self._query = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(labels)))
        self._position = np.arange(len(labels)) - starts[self._query]
        order = self._best_first(scores)
        self._labels, scores = labels[order].astype(np.float64), scores[order]
        self._tie = np.cumsum((self._position == 0) | (np.diff(scores, prepend=scores[:1]) != 0)) - 1

    def ndcg(self, depth: float) -> Vector:
        discounts = (self._position < depth) / np.log2(self._position + 2)
        shared_gains = (np.bincount(self._tie, self._labels) / np.bincount(self._tie))[self._tie]
        ideal = self._labels[self._best_first(self._labels)]
        return ratio(self._sums(shared_gains * discounts), self._sums(ideal * discounts))

    def average_precision(self) -> Vector:
        relevant = (self._labels > 0).astype(np.float64)
        found = np.cumsum(relevant)
        found -= (found - relevant)[self._starts][self._query]
        end_of_tie = (np.cumsum(np.bincount(self._tie)) - 1)[self._tie]
        return ratio(self._sums(relevant * (found / (self._position + 1))[end_of_tie]), self._sums(relevant))

    def _best_first(self, values: Vector) -> Vector:
        """Complex keys sort like pairs. Unlike `lexsort`, this gains from the queries being in order already."""
        keys = self._query.astype(complex)
        keys.imag = -values
        return np.argsort(keys, kind="stable")

    def _sums(self, values: Vector) -> Vector:
        return np.bincount(self._query, values, len(self._starts))
