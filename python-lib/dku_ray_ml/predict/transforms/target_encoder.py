"""Target encoding: for a value, or a combination of values, the target's mean and how many rows had it."""

from dataclasses import dataclass, field

import numpy as np

from ...columns.arrays import Matrix, Vector, mix
from .derived import Derived, Inputs, positions, unlearned


@dataclass(eq=False)
class TargetEncoder(Derived):
    edges: list[list[float]] = field(default_factory=list)  # for each source; set: it counts by its range
    keys: Vector = field(default_factory=unlearned)
    values: Vector = field(default_factory=unlearned)  # by key: its means less the overall ones, and its count

    kind = "means"

    def apply(self, inputs: Inputs) -> Matrix:
        if not len(self.keys):
            return np.zeros((len(inputs.matrix), self.width), np.float32)
        found = positions(self.keys, self.keys_of(inputs.matrix))
        values = self.values.reshape(-1, self.width).take(found, axis=0).astype(np.float32)
        values[found < 0] = 0  # a rare key is like the average row
        return values

    def keys_of(self, matrix: Matrix) -> Vector:
        hashes = np.zeros(len(matrix), np.uint64)
        for index, edges in zip(self.sources, self.edges, strict=True):
            values = matrix[:, index]
            ranged = np.searchsorted(edges, values) if edges else values + np.float32(0)  # -0.0 becomes 0.0
            hashes = mix(hashes + np.where(np.isnan(values), np.inf, ranged).astype(np.float32).view(np.uint32))
        return (hashes >> np.uint64(11)).astype(np.int64)  # which any reader of JSON holds exactly
