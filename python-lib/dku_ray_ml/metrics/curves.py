"""ROC and precision-recall over the rows of all workers, without moving the rows.

Both depend only on how much weight lies above, and at, each positive's score. So workers agree on
those scores and add up their own counts. That is exact up to `_EDGES` positives; past it, quantiles
of the positives' scores stand in, and AUC is off by less than half the share between two of them.
"""

from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from ..columns.arrays import Vector

Value = TypeVar("Value")

_EDGES = 65_536


class Peers(Protocol):
    """The workers that evaluate together. Each must make the same calls in the same order."""

    rank: int
    size: int

    def total(self, values: Vector) -> Vector:
        """The sum of every worker's array, as float64."""

    def gathered(self, value: Value) -> list[Value]:
        """Every worker's, by rank."""


class Alone:
    """In place of peers, for rows that one worker has all of."""

    rank, size = 0, 1

    def total(self, values: Vector) -> Vector:
        return np.array(values, np.float64)

    def gathered(self, value: Value) -> list[Value]:
        return [value]


@dataclass(frozen=True)
class Curve:
    """Weight of the positives and negatives flagged as the cut falls: above each edge, then at it too, then all."""

    edges: Vector
    hits: Vector
    false_alarms: Vector

    @classmethod
    def of(cls, scores: Vector, is_positive: Vector, weights: Vector | None, peers: Peers) -> "Curve":
        sides = [
            ordered_weights(scores[side], None if weights is None else weights[side])
            for side in (is_positive, ~is_positive)
        ]
        edges = _shared_edges(*sides[0], peers)
        counts = np.empty((2, 2 * len(edges) + 1))
        for row, (ordered, below) in zip(counts, sides, strict=True):
            probes = edges.astype(ordered.dtype)
            row[:-1:2] = below[-1] - below[np.searchsorted(ordered, probes, "right")]
            row[1::2] = below[-1] - below[np.searchsorted(ordered, probes, "left")]
            row[-1] = below[-1]
        hits, false_alarms = peers.total(counts)
        return cls(edges, hits, false_alarms)

    @property
    def is_defined(self) -> bool:
        return bool(self.hits[-1] > 0 and self.false_alarms[-1] > 0)

    @property
    def precisions(self) -> Vector:
        return ratio(self.hits, self.hits + self.false_alarms)

    def auc(self) -> float:
        area = np.diff(self.false_alarms) @ (self.hits[1:] + self.hits[:-1]) / 2
        return float(area / self.hits[-1] / self.false_alarms[-1])

    def average_precision(self) -> float:
        return float(np.diff(self.hits, prepend=0) @ self.step_precisions / self.hits[-1])

    @property
    def step_precisions(self) -> Vector:
        """For the positives that each step adds. Those between two edges lie midway."""
        precisions = self.precisions
        precisions[2::2] = (precisions[2::2] + precisions[1::2]) / 2
        return precisions

    def steps(self, scores: Vector) -> Vector:
        """The one at which each of these rows is first flagged."""
        rising = self.edges[::-1].astype(scores.dtype)
        not_above = np.searchsorted(rising, scores, "right")
        steps: Vector = 2 * (len(rising) - not_above) + (rising[np.maximum(not_above - 1, 0)] == scores)
        return steps

    def best_f1_edge(self) -> float:
        hits, false_alarms = self.hits[1::2], self.false_alarms[1::2]
        return float(self.edges[np.argmax(ratio(hits, hits + false_alarms + self.hits[-1]))])


def ratio(parts: Vector, wholes: Vector) -> Vector:
    """0 where the whole is 0."""
    quotients: Vector = np.divide(parts, wholes, out=np.zeros(np.shape(parts)), where=wholes > 0)
    return quotients


def ordered_weights(scores: Vector, weights: Vector | None) -> tuple[Vector, Vector]:
    """Rising scores, and the weight before each."""
    if weights is None:
        return np.sort(scores), np.arange(len(scores) + 1.0)
    order = np.argsort(scores)
    return scores[order], np.concatenate([[0.0], np.cumsum(weights[order], dtype=np.float64)])


def _shared_edges(ordered: Vector, below: Vector, peers: Peers) -> Vector:
    room = max(_EDGES // peers.size, 1024)
    if len(ordered) > room:
        ordered = ordered[np.searchsorted(below[1:], np.linspace(0, below[-1], room)).clip(max=len(ordered) - 1)]
    sizes = peers.total(np.eye(1, peers.size, peers.rank)[0] * len(ordered)).astype(int)
    if not sizes.sum():
        return np.empty(0)
    slots = np.zeros(sizes.sum())
    slots[sizes[: peers.rank].sum() :][: len(ordered)] = ordered
    return np.unique(peers.total(slots))[::-1]
