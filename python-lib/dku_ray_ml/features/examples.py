"""Rows with their labels, as the learners of derived features take them."""

from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..predict.transforms.derived import Inputs

MAX_OUTCOMES = 16


@dataclass(frozen=True)
class Outcomes:
    """Turns labels into what is averaged: a column for each of the commonest classes, or one for the number."""

    classes: tuple[int, ...] = ()
    low: float = 0.0  # a number is clipped, so that one wild value decides no mean
    high: float = 0.0
    centres: tuple[float, ...] = (0.0,)
    spreads: tuple[float, ...] = (1.0,)

    @classmethod
    def of(cls, labels: Vector, weights: Vector, classes: int) -> "Outcomes":
        if classes:
            commonest = np.argsort(-np.bincount(labels.astype(np.int64), weights, classes), kind="stable")
            plain = cls((1,) if classes == 2 else tuple(commonest[:MAX_OUTCOMES].tolist()))
        else:
            unusual = labels[labels != np.median(labels)]
            low, high = np.quantile(unusual, [0.001, 0.999]) if len(unusual) else (labels[0], labels[0])
            plain = cls((), float(min(low, np.median(labels))), float(max(high, np.median(labels))))
        values, weights = plain(labels), weights + 1e-30
        centres = np.average(values, 0, weights)
        spreads = np.sqrt(np.average((values - centres) ** 2, 0, weights))
        return cls(plain.classes, plain.low, plain.high, tuple(centres), tuple(np.where(spreads > 0, spreads, 1)))

    def __call__(self, labels: Vector) -> Matrix:
        column = labels.astype(np.float64)[:, None]
        values = column == np.array(self.classes) if self.classes else column.clip(self.low, self.high)
        standardised: Matrix = (values - np.array(self.centres)) / np.array(self.spreads)
        return standardised


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    outcomes: Matrix
    weights: Vector  # about 1 on average
    folds: Vector
    groups: Vector  # alike for the rows of one query, or of one value of `split_by`
