"""Bin edges from every row, not a sample, so that a value on one row in a million can still be split on."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS, rounded_edges
from ..predict.encoding import Encoding

Summary = tuple[Vector, Vector]  # rising values, and how many rows lie from each up to the next

# Outer edges that no value passes: XGBoost clips binned values to its edges but not raw ones,
# so that without these a model would score outliers otherwise than it trained on them.
_BOUND = 1.7e38
_FAN_IN = 4


class Sketch:
    """Summaries of a matrix's numeric columns."""

    def __init__(self, encoding: Encoding, bins: int) -> None:
        self._numeric = [index for index, kind in enumerate(encoding.feature_types) if kind == "q"]
        self._points = 4 * bins
        self._levels: list[list[list[Summary]]] = []

    def observe(self, matrix: Matrix) -> None:
        self.add([summarise(matrix[:, index], self._points) for index in self._numeric])

    def add(self, summaries: list[Summary]) -> None:
        # Merging like with like, as a counter carries, keeps the error logarithmic in the rows.
        for level in self._levels:
            level.append(summaries)
            if len(level) < _FAN_IN:
                return
            summaries = self._merged(level)
            level.clear()
        self._levels.append([summaries])

    def summaries(self) -> list[Summary]:
        held = [summaries for level in self._levels for summaries in level]
        return self._merged(held) if held else [summarise(np.empty(0, np.float32), 1) for _ in self._numeric]

    def _merged(self, groups: Iterable[list[Summary]]) -> list[Summary]:
        return [merge(parts, self._points) for parts in zip(*groups, strict=True)]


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
    """At most `points` edges. Trees store the edges that they split at, so none is the value of a single row."""
    points = min(points, max(int(summary[1].sum() / rows_per_edge), 4))
    values, counts = _thin(summary, points)
    is_common = counts >= max(2 * counts.sum() / points, MIN_ROWS)  # only a repeated value fills a bin so far
    return rounded_edges(values, is_common)


def on_edges(values: Vector, bins: int) -> Vector:
    """Each value as the storable edge below it. A booster that bins these by itself can only split at such edges."""
    edges = storable_edges(summarise(values, 4 * bins), bins - 1)
    if not len(edges):
        return values
    return np.where(np.isnan(values), values, edges[np.searchsorted(edges, values, "right").clip(1) - 1])


def summarise(values: Vector, points: int) -> Summary:
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.float32(np.nan))]
    starts = np.arange(0, len(ordered), max(len(ordered) // points, 1))
    picked = ordered[starts]
    if len(ordered) > 2 * points and (picked[1:] > picked[:-1]).all():
        # No value is common.
        return picked, np.diff(np.searchsorted(ordered, picked), append=len(ordered)).astype(np.float64)
    return _thin(_runs(ordered, np.ones(len(ordered))), points)


def merge(parts: Sequence[Summary], points: int) -> Summary:
    values, counts = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(values, kind="stable")
    return _thin(_runs(values[order], counts[order]), points)


def _runs(ordered: Vector, counts: Vector) -> Summary:
    if not len(ordered):
        return ordered, counts
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    return ordered[starts], np.add.reduceat(counts, starts)


def _thin(summary: Summary, points: int) -> Summary:
    """At most `points` values. A common one gets a bin of its own, and the others share the rest evenly."""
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
