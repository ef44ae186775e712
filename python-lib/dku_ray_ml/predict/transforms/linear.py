"""A weighted sum of columns, which trees alone would need many splits to follow."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...columns.arrays import Matrix, Vector
from .derived import Derived, Inputs, unlearned

_MOST_DEVIATIONS = 4


@dataclass(eq=False)
class Linear(Derived):
    """Its sources are numbers first, then categories."""

    centres: list[float] = field(default_factory=list)  # of the numbers
    spreads: list[float] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)  # how many each category has
    weights: Vector = field(default_factory=unlearned)  # of each number; then of each code, and of missing
    sizes: list[float] = field(default_factory=list)  # the standard deviation of each source's term

    kind = "linear"

    def apply(self, inputs: Inputs) -> Matrix:
        sums: Matrix = self.terms(inputs.matrix).sum(axis=1, keepdims=True)
        return sums

    def terms(self, matrix: Matrix) -> Matrix:
        numbers = np.rint(self.standardised(matrix) * self.weights[: len(self.centres)])
        return np.hstack([numbers, self.weights[self.slots(matrix)]])

    def standardised(self, matrix: Matrix) -> Matrix:
        scores = (matrix[:, self.sources[: len(self.centres)]] - np.array(self.centres)) / np.array(self.spreads)
        return np.where(np.isnan(scores), 0, scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))

    def slots(self, matrix: Matrix) -> Matrix:
        """Which of the weights each category's value has."""
        codes = matrix[:, self.sources[len(self.centres) :]]
        slots: Matrix = np.where(np.isnan(codes), self.codes, codes).astype(np.int64) + self._starts
        return slots

    @cached_property
    def _starts(self) -> Vector:
        return np.cumsum([len(self.centres), *(count + 1 for count in self.codes)])[:-1]

    def shares(self, inputs: Inputs, contributions: Vector) -> Matrix:
        """In proportion to the terms, so that one which pulls the other way keeps its sign."""
        terms = self.terms(inputs.matrix)
        total, sizes = terms.sum(axis=1), np.abs(terms) + 1e-9
        # Where the terms nearly cancel, that proportion would be huge. What is left goes by their size.
        slope = contributions * total / (total**2 + 0.1 * (sizes**2).sum(axis=1))
        rest = (contributions - slope * total) / sizes.sum(axis=1)
        shares: Matrix = slope[:, None] * terms + rest[:, None] * sizes
        return shares

    @property
    def source_weights(self) -> Vector:
        variances = np.array(self.sizes) ** 2 + 1e-9
        weights: Vector = variances / variances.sum()
        return weights
