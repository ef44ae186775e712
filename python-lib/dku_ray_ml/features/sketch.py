"""Bin edges that follow from the rows and the seed, and not from how the rows are shared among workers.

They are the quantiles of a sample. A column of few values is also counted in all the rows, so that a flag that is set
on one row in a million can still be split on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Matrix, Vector, mix
from ..columns.privacy import MIN_ROWS, rounded_edges
from ..predict.encoding import Encoding

Summary = tuple[Vector, Vector]  # rising distinct values, and how many rows have each

# XGBoost clips values to the outer edges in training, but not in prediction. Edges this wide make both alike.
_BOUND = 1.7e38


@dataclass(frozen=True)
class BottomK:
    """The values with the `size` lowest hashes: a uniform sample that is the same in whatever parts it is gathered."""

    size: int
    hashes: Vector
    values: Vector

    def merged(self, other: "BottomK") -> "BottomK":
        return BottomK(
            self.size, np.concatenate([self.hashes, other.hashes]), np.append(self.values, other.values)
        ).cut()

    def cut(self) -> "BottomK":
        kept = np.argpartition(self.hashes, self.size)[: self.size] if len(self.hashes) > self.size else slice(None)
        return BottomK(self.size, self.hashes[kept], self.values[kept])


def count_values(values: Vector) -> Summary:
    """Missing values are left out."""
    ordered = np.sort(values + 0)  # which turns -0.0 into 0.0
    ordered = ordered[: len(ordered) - np.count_nonzero(np.isnan(ordered))]
    return _runs(ordered, np.ones(len(ordered)))


def merge(parts: Sequence[Summary], most: int | None = None) -> Summary:
    """Past `most` values, those with the lowest hashes stay. Their counts are then exact, in any order of merging."""
    values, counts = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(values, kind="stable")
    values, counts = _runs(values[order], counts[order])
    if most is None or len(values) <= most:
        return values, counts
    kept = np.sort(np.argpartition(mix(values.astype(np.float32).view(np.uint32)), most)[:most])
    return values[kept], counts[kept]


def reference_matrix(encoding: Encoding, summaries: Sequence[Summary], bins: int) -> Matrix:
    """A small matrix whose distinct values XGBoost takes as its cuts: the same on every worker, at any time."""
    reference = np.full((bins, len(encoding.owners)), np.nan, np.float32)
    numeric = iter(summaries)
    for index, codes in enumerate(encoding.codes):
        if codes:
            edges = np.array([0, codes - 1])  # XGBoost makes a bin for each code up to the largest
        else:
            inner = storable_edges(next(numeric), bins - 1)[1:]
            edges = np.concatenate([[-_BOUND], inner[np.abs(inner) < _BOUND], [_BOUND]])
        reference[: len(edges), index] = edges
    return reference


def storable_edges(summary: Summary, points: int, rows_per_edge: int = 1) -> Vector:
    """At most `points` edges. A model saves its split thresholds, so they are rounded to reveal no row's value."""
    points = min(points, max(int(summary[1].sum() / rows_per_edge), 4))
    values, counts = thin(summary, points)
    is_common = counts >= max(2 * counts.sum() / points, MIN_ROWS)  # such a full bin holds a repeated value
    return rounded_edges(values, is_common)


def on_edges(values: Vector, bins: int) -> Vector:
    """Round each value down to a storable edge, so that XGBoost's own binning can choose no other threshold."""
    edges = storable_edges(count_values(values), bins - 1)
    if not len(edges):
        return values
    return np.where(np.isnan(values), values, edges[np.searchsorted(edges, values, "right").clip(1) - 1])


def _runs(ordered: Vector, counts: Vector) -> Summary:
    if not len(ordered):
        return ordered, counts
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return ordered[starts], np.add.reduceat(counts, starts)


def thin(summary: Summary, points: int) -> Summary:
    """The lowest value and the rows of at most `points` bins of similar size. A common value keeps its own bin."""
    values, counts = summary
    if len(values) <= points:
        return summary
    commonest = np.argsort(-counts, kind="stable")[: points // 4]
    common = commonest[counts[commonest] > 2 * counts.sum() / points]
    light = counts.copy()
    light[common] = 0
    slots = np.floor((np.cumsum(light) - light) * (points - 2 * len(common) - 1e-6) / light.sum())
    keep = np.concatenate([[True], slots[1:] > slots[:-1], [False]])
    keep[common] = keep[common + 1] = True
    starts = np.flatnonzero(keep[:-1])
    return values[starts], np.add.reduceat(counts, starts)
