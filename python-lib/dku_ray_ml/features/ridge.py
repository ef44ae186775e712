"""Learning the weights of a linear sum, and of a text's words, by ridge regression."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..columns.arrays import Matrix, Vector
from ..predict.transforms.derived import PRECISION
from ..predict.transforms.linear import Linear
from ..predict.transforms.words import Words
from .examples import Examples
from .vocabulary import learn_vocabulary

_WORD_PENALTY, _LINEAR_PENALTY = 4.0, 15.0
_STEPS, _TOLERANCE = 40, 1e-4


def learn_linear(linear: Linear, examples: Examples, learned_from: Matrix, tick: Callable[[], None]) -> list[Linear]:
    """One for each fold, and last the one for new rows."""
    matrix, numbers = examples.inputs.matrix, linear.sources[: len(linear.sources) - len(linear.codes)]
    scales = [_centre_and_spread(matrix[:, index]) for index in numbers]
    linear = replace(linear, centres=[centre for centre, _ in scales], spreads=[spread for _, spread in scales])
    slots = linear.slots(matrix)
    indexes = np.hstack([np.tile(np.arange(len(numbers)), (len(matrix), 1)), slots]).ravel()
    values = np.hstack([linear.standardised(matrix), np.ones(slots.shape)]).ravel()
    shape = len(matrix), len(numbers) + sum(linear.codes) + len(linear.codes)
    design = sparse.csr_array((values, indexes, np.arange(len(matrix) + 1) * len(linear.sources)), shape)
    learned = [
        replace(linear, weights=np.rint(PRECISION * _ridge(design, outcomes, weights, _LINEAR_PENALTY)[:, 0]))
        for outcomes, weights in _lessons(examples, learned_from, tick)
    ]
    learned[-1].sizes = np.rint(learned[-1].terms(matrix).std(axis=0)).tolist()
    return learned


def learn_words(words: Words, examples: Examples, learned_from: Matrix, tick: Callable[[], None]) -> list[Words]:
    """One for each fold, and last the one for new rows."""
    words, present = learn_vocabulary(replace(words, width=examples.outcomes.shape[1]), examples, tick)
    rarities = words.rarities / PRECISION
    design = sparse.diags(1 / np.sqrt(np.maximum(present @ rarities**2, 1))) @ present @ sparse.diags(rarities)
    learned = []
    for outcomes, weights in _lessons(examples, learned_from, tick):
        # A term that tells the outcome on its own is penalised less, as in naive Bayes weighting.
        telling = np.abs(present.T @ (outcomes * weights[:, None])).sum(axis=1) / (present.T @ weights + 10)
        scales = np.sqrt(telling / (telling.mean() or 1)) if len(rarities) else telling
        found = _ridge(design @ sparse.diags(scales), outcomes, weights, _WORD_PENALTY) * (scales * rarities)[:, None]
        learned.append(replace(words, weights=np.rint(found * PRECISION).ravel()))
    return learned


def _lessons(examples: Examples, learned_from: Matrix, tick: Callable[[], None]) -> Iterator[tuple[Matrix, Vector]]:
    """Centred outcomes and weights, in which the rows that may not teach a fold count for nothing."""
    for teachers in learned_from:
        tick()
        weights = examples.weights * teachers[examples.folds]
        yield examples.outcomes - (examples.outcomes * weights[:, None]).sum(axis=0) / (weights.sum() or 1), weights


def _centre_and_spread(values: Vector) -> tuple[float, float]:
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values):
        return 0.0, 1.0
    usual = values.clip(*np.quantile(values, [0.005, 0.995]))
    return float(f"{usual.mean():.9g}"), float(f"{usual.std() or values.std() or 1:.4g}")


def _ridge(design: sparse.csr_array, outcomes: Matrix, weights: Vector, penalty: float) -> Matrix:
    """Conjugate gradients, for all the outcomes at once, scaled by the diagonal."""
    diagonal = (design.power(2).T @ weights + penalty)[:, None]
    residual = design.T @ (outcomes * weights[:, None])
    solution, direction = np.zeros_like(residual), residual / diagonal
    size = first = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        if (size <= _TOLERANCE**2 * first).all():
            break
        image = design.T @ (design @ direction * weights[:, None]) + penalty * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-300)
        solution, residual = solution + step * direction, residual - step * image
        size, before = (residual**2 / diagonal).sum(axis=0), size
        direction = residual / diagonal + size / np.maximum(before, 1e-300) * direction
    return np.asarray(solution)
