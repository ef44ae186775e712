"""Learning the weights of a linear sum, and of a text's words, by ridge regression."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS
from ..predict.transforms.derived import PRECISION
from ..predict.transforms.linear import Linear
from ..predict.transforms.tfidf_ridge import TfidfRidge
from .examples import Examples
from .vocabulary import learn_vocabulary

_WORD_PENALTY, _LINEAR_PENALTY = 4.0, 15.0
_MAX_KEYS = 100_000  # that a weighted sum stores
_STEPS, _TOLERANCE = 40, 1e-4


def fit_linear(
    linear: Linear, examples: Examples, training_folds_mask: Matrix, heartbeat: Callable[[], None]
) -> list[Linear]:
    """One for each fold, and last the one for new rows."""
    matrix, numbers = examples.inputs.matrix, linear.sources[: len(linear.sources) - len(linear.codes)]
    moments = [_centre_and_spread(matrix[:, index]) for index in numbers]
    linear = replace(linear, centres=[centre for centre, _ in moments], spreads=[spread for _, spread in moments])
    slots = linear.slots(matrix)
    indexes = np.hstack([np.tile(np.arange(len(numbers)), (len(matrix), 1)), slots]).ravel()
    values = np.hstack([linear.standardised(matrix), np.ones(slots.shape)]).ravel()
    shape = len(matrix), len(numbers) + sum(linear.codes) + len(linear.codes)
    design = sparse.csr_array((values, indexes, np.arange(len(matrix) + 1) * len(linear.sources)), shape)
    keys, has_key = _key_indicators(linear, matrix)
    design = sparse.hstack([design, has_key], format="csr") if len(keys) else design
    learned = []
    for outcomes, weights in _targets_by_fold(examples, training_folds_mask, heartbeat):
        is_kept = has_key.T @ (weights > 0) >= MIN_ROWS
        scales = np.concatenate([np.ones(shape[1]), is_kept])
        found = np.rint(PRECISION * _ridge(design, outcomes, weights, _LINEAR_PENALTY, scales)[:, 0])
        key_weights = found[shape[1] :][is_kept]
        learned.append(replace(linear, weights=found[: shape[1]], keys=keys[is_kept], key_weights=key_weights))
    learned[-1].sizes = np.rint(learned[-1].terms(matrix).std(axis=0)).tolist()
    return learned


def fit_tfidf_ridge(
    words: TfidfRidge, examples: Examples, training_folds_mask: Matrix, heartbeat: Callable[[], None]
) -> list[TfidfRidge]:
    """One for each fold, and last the one for new rows."""
    words, present = learn_vocabulary(replace(words, width=examples.outcomes.shape[1]), examples, heartbeat)
    idf = words.idf / PRECISION
    design = sparse.diags(1 / np.sqrt(np.maximum(present @ idf**2, 1))) @ present @ sparse.diags(idf)
    learned = []
    for outcomes, weights in _targets_by_fold(examples, training_folds_mask, heartbeat):
        # A term that tells the outcome on its own is penalised less, as in naive Bayes weighting.
        telling = np.abs(present.T @ (outcomes * weights[:, None])).sum(axis=1) / (present.T @ weights + 10)
        scales = np.sqrt(telling / (telling.mean() or 1)) if len(idf) else telling
        found = _ridge(design, outcomes, weights, _WORD_PENALTY, scales) * idf[:, None]
        learned.append(replace(words, weights=np.rint(found * PRECISION).ravel()))
    return learned


def _key_indicators(linear: Linear, matrix: Matrix) -> tuple[Vector, sparse.csr_array]:
    """The commonest keys of the combinations, and a matrix of the rows by those keys with a 1 where a row has one."""
    all_keys = np.concatenate([np.empty(0, np.int64), *linear.keys_of(matrix)])
    keys, columns, counts = np.unique(all_keys, return_inverse=True, return_counts=True)
    rows = np.arange(len(columns)) % len(matrix)
    indicators = sparse.csc_array((np.ones(len(rows), np.float32), (rows, columns)), (len(matrix), len(keys)))
    commonest = np.argsort(-counts, kind="stable")[:_MAX_KEYS]
    kept = np.sort(commonest[counts[commonest] >= MIN_ROWS])
    return keys[kept], indicators[:, kept].tocsr()


def _targets_by_fold(
    examples: Examples, training_folds_mask: Matrix, heartbeat: Callable[[], None]
) -> Iterator[tuple[Matrix, Vector]]:
    """For each fold: the centred outcomes, and weights that are 0 outside its training folds."""
    for training_folds in training_folds_mask:
        heartbeat()
        weights = examples.weights * training_folds[examples.folds]
        yield examples.outcomes - (examples.outcomes * weights[:, None]).sum(axis=0) / (weights.sum() or 1), weights


def _centre_and_spread(values: Vector) -> tuple[float, float]:
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values):
        return 0.0, 1.0
    usual = values.clip(*np.quantile(values, [0.005, 0.995]))
    return float(f"{usual.mean():.9g}"), float(f"{usual.std() or values.std() or 1:.4g}")


def _ridge(design: sparse.csr_array, outcomes: Matrix, weights: Vector, penalty: float, scales: Vector) -> Matrix:
    """The coefficients for each outcome, from the normal equations, by conjugate gradients with Jacobi scaling.

    A column's penalty is divided by the square of its scale. With a scale of 0, its coefficient is 0.
    """
    factors = scales[:, None]
    right_side = factors * (design.T @ (outcomes * weights[:, None]))
    if not right_side.any():
        return np.zeros(right_side.shape)

    def normal_product(flat: Vector) -> Vector:  # all the outcomes as one system, which reads the design once a step
        coefficients = flat.reshape(right_side.shape)
        fitted = design @ (factors * coefficients)
        return np.ravel(factors * (design.T @ (fitted * weights[:, None])) + penalty * coefficients)

    from scipy.sparse.linalg import LinearOperator, cg  # slow to import, and only a search needs it

    system = LinearOperator((right_side.size, right_side.size), normal_product, dtype=np.float64)
    scaling = sparse.diags(np.repeat(1 / (scales**2 * (design.power(2).T @ weights) + penalty), right_side.shape[1]))
    tolerance = _TOLERANCE * np.linalg.norm(right_side)
    solution, _ = cg(system, right_side.ravel(), M=scaling, maxiter=_STEPS, atol=tolerance)
    coefficients: Matrix = np.reshape(solution, right_side.shape) * factors
    return coefficients
