"""A weighted sum of columns, which trees alone would need many splits to follow."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...columns.arrays import Matrix, Vector
from .derived import Derived, Inputs, positions, unlearned
from .target_encoder import TargetEncoder

_MOST_DEVIATIONS = 4


@dataclass(eq=False)
class Linear(Derived):
    """Its sources are numbers first, then categories. Codes, and pairs of values, can also have a weight each."""

    centres: list[float] = field(default_factory=list)  # of the numbers
    spreads: list[float] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)  # how many each category has
    weights: Vector = field(default_factory=unlearned)  # of each number; then of each code, and of missing
    sizes: list[float] = field(default_factory=list)  # the standard deviation of each source's term
    combinations: list[list[int]] = field(default_factory=list)  # each has one or two positions among the sources
    keys: Vector = field(default_factory=unlearned)  # sorted hashes of the combinations' values
    key_weights: Vector = field(default_factory=unlearned)

    kind = "linear"

    def apply(self, inputs: Inputs) -> Matrix:
        sums: Matrix = self.terms(inputs.matrix).sum(axis=1, keepdims=True)
        return sums

    def terms(self, matrix: Matrix) -> Matrix:
        numbers = np.rint(self.standardised(matrix) * self.weights[: len(self.centres)])
        terms = np.hstack([numbers, self.weights[self.slots(matrix)]])
        for combination, keys in zip(self.combinations, self.keys_of(matrix), strict=True):
            found = positions(self.keys, keys)
            rows = np.flatnonzero(found >= 0)[:, None]
            terms[rows, combination] += self.key_weights[found[rows]] / len(combination)
        return terms

    def keys_of(self, matrix: Matrix) -> Iterator[Vector]:
        """For each combination, a hash of each row's values."""
        for number, combination in enumerate(self.combinations):
            sources = [self.sources[position] for position in combination]
            yield TargetEncoder(sources, edges=[[]] * len(sources)).keys_of(matrix) ^ number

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
