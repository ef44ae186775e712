"""Fitting target encoders, with smoothing and cross fitting as in scikit-learn's `TargetEncoder`.

They are fitted from sums by key and fold, which add up across batches and workers. A key is a value, or a combination
of values. `predict/transforms/target_encoder.py` applies them, since an exported model carries only `predict/`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS
from ..predict.transforms.derived import PRECISION
from ..predict.transforms.target_encoder import TargetEncoder
from ..rows.splits import FOLDS
from .examples import Examples

_MOST_VALUES = 250_000  # that one encoding stores
_ROWS, _WEIGHT, _FIRST_OUTCOME = 0, 1, 2


@dataclass(frozen=True)
class Sums:
    keys: Vector
    totals: Matrix  # by key and fold: the rows, their weight, and each weighted outcome

    @classmethod
    def of(cls, encoder: TargetEncoder, examples: Examples) -> "Sums":
        keys, found = np.unique(encoder.keys_of(examples.inputs.matrix), return_inverse=True)
        columns = [None, examples.weights, *(examples.outcomes.T * examples.weights)]
        totals = [np.bincount(found * FOLDS + examples.folds, column, len(keys) * FOLDS) for column in columns]
        return cls(keys, np.column_stack(totals).reshape(len(keys), FOLDS, len(columns)))

    @classmethod
    def merged(cls, parts: Iterable["Sums"]) -> "Sums":
        """Past a bound, only the commonest keys are kept."""
        keys, totals = (np.concatenate(side) for side in zip(*((one.keys, one.totals) for one in parts), strict=True))
        order = np.argsort(keys, kind="stable")
        keys, starts = np.unique(keys[order], return_index=True)
        totals = np.add.reduceat(totals[order], starts) if len(keys) else totals
        commonest = np.argsort(-totals[:, :, _ROWS].sum(axis=1), kind="stable")
        kept = np.sort(commonest[: _MOST_VALUES // (totals.shape[2] - 1)])
        return cls(keys[kept], totals[kept])


def fit_target_encoders(encoder: TargetEncoder, sums: Sums, training_folds_mask: Matrix) -> list[TargetEncoder]:
    """One for each fold, and last the one for new rows."""
    sums = Sums.merged([sums])
    smoothing, rows, learned = _smoothing(sums.totals), sums.totals[:, :, _ROWS].sum(), []
    for training_folds in training_folds_mask:
        totals = sums.totals[:, training_folds].sum(axis=1)
        whole = totals.sum(axis=0)
        is_kept = totals[:, _ROWS] >= MIN_ROWS
        totals = totals[is_kept]
        weights = totals[:, _WEIGHT, None]
        deviations = (totals[:, _FIRST_OUTCOME:] - weights * whole[_FIRST_OUTCOME:] / (whole[_WEIGHT] or 1)) / (
            weights + smoothing
        )
        counts = totals[:, _ROWS] * rows / (whole[_ROWS] or 1)
        values = np.rint(np.column_stack([deviations * PRECISION, counts]))
        learned.append(replace(encoder, width=values.shape[1], keys=sums.keys[is_kept], values=values.ravel()))
    return learned


def _smoothing(totals: Matrix) -> Vector:
    """For each outcome, the weight of the overall mean: large if a key's folds agree little with one another."""
    weights, outcomes = totals[:, :, _WEIGHT, None], totals[:, :, _FIRST_OUTCOME:]
    trust = 1 / (weights.sum(axis=1) + 10) ** 2

    def between_folds(values: Matrix) -> Vector:
        products: Vector = ((values.sum(axis=1) ** 2 - (values**2).sum(axis=1)) * trust).sum(axis=0)
        return products

    smoothing: Vector = (between_folds(weights) / np.maximum(between_folds(outcomes), 1e-12)).clip(1, 100)
    return smoothing


def neighbour_correlation(ranks: Vector, examples: Examples) -> float:
    """Between the true target means of neighbouring values: near 1 for a quantity, and near 0 for a code.

    `ranks` number the values in their order. As in `z_score`, products across folds leave out the means' noise.
    """
    count, cells = int(ranks.max()) + 1, ranks * FOLDS + examples.folds
    trust = 1 / (np.bincount(ranks, examples.weights, count) + 10)[:, None]

    def products(values: Vector) -> Vector:
        """Summed over all values: with the next value, and with the same value in other folds."""
        sums = np.bincount(cells, values * examples.weights, count * FOLDS).reshape(count, FOLDS) * trust
        totals = sums.sum(axis=1)
        return np.array([(totals[1:] * totals[:-1]).sum(), (totals**2).sum() - (sums**2).sum()])

    covariance, variance = sum(map(products, examples.outcomes.T)) / (products(np.ones(len(ranks))) + 1e-30)
    return float(covariance / variance) if variance > 0 else 1.0


def z_score(keys: Vector, residuals: Matrix, examples: Examples) -> float:
    """In standard errors, how well a key's residuals in one fold predict those in the others."""
    count = int(keys.max()) + 1
    cells, trust = keys * FOLDS + examples.folds, 1 / (np.bincount(keys, examples.weights, count) + 10)
    agreement = variance = 0.0
    for column in residuals.T:
        sums = np.bincount(cells, column * examples.weights, count * FOLDS).reshape(count, FOLDS)
        squares = np.einsum("ij,ij->i", sums, sums)
        agreement += float(((np.einsum("ij->i", sums) ** 2 - squares) * trust).sum())
        variance += 2 * float(((squares**2 - np.einsum("ij,ij->i", sums**2, sums**2)) * trust**2).sum())
    return float(agreement / np.sqrt(variance)) if variance > 1e-20 else 0.0
