"""The difference, sum, product or ratio of two numbers or dates."""

from dataclasses import dataclass

import numpy as np

from ...columns.arrays import Matrix
from .derived import Derived, Inputs

OPERATORS: dict[str, np.ufunc] = {"-": np.subtract, "+": np.add, "*": np.multiply, "/": np.divide}


@dataclass(eq=False)
class Arithmetic(Derived):
    operator: str = "-"

    kind = "arithmetic"

    def apply(self, inputs: Inputs) -> Matrix:
        with np.errstate(all="ignore"):
            values: Matrix = OPERATORS[self.operator](*(inputs.matrix[:, index, None] for index in self.sources))
        return values
