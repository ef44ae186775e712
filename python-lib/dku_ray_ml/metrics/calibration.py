"""Learning a calibration from the margins of rows that the model did not train on."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import expit, log_softmax

from ..columns.arrays import Matrix, Vector
from ..predict.adjustments import Calibration
from .curves import ratio
from .evaluation import Evaluation

_REACH, _BINS, _PIECES = 20, 4000, 6
# As priors, in rows: slopes are near 1, neighbouring ones are near each other, and the classes' shifts are small.
_TO_ONE, _TO_NEIGHBOUR, _TO_NO_SHIFT = 0.5, 20.0, 0.5
_LEAST_SLOPE = 0.02  # so that no two rows change places or become tied


def of_two_classes(seen: Evaluation) -> Calibration:
    """An increasing piecewise-linear map of the log-odds, over all workers' rows. On few rows it is Platt scaling."""
    bins = ((seen.scores + _REACH) / (2 * _REACH) * _BINS).clip(0, _BINS - 1).astype(np.int64)
    weights, hits, totals = (seen.binned(bins, _BINS, values) for values in (1.0, seen.actual.values, seen.scores))
    unit = weights.sum() / seen.peers.total(np.array([len(bins)]))[0]
    margins, hits, weights = ratio(totals, weights)[weights > 0], hits[weights > 0] / unit, weights[weights > 0] / unit
    misses = weights - hits
    both = np.cumsum(hits / hits.sum() + misses / misses.sum()) / 2  # a rare class gets as many knots
    knots = np.unique(margins[np.searchsorted(both, np.arange(1, _PIECES) / _PIECES)].round(3))
    # How far each margin is from the first knot along each piece.
    pieces = [margins.clip(low, high) - max(low, knots[0]) for low, high in pairwise([-np.inf, *knots, np.inf])]
    design = np.array([np.ones(len(margins)), *pieces])

    def loss(found: Vector) -> tuple[float, Vector]:
        odds, slopes = found @ design, found[1:]
        bends = np.diff(slopes)
        value = hits @ np.logaddexp(0, -odds) + misses @ np.logaddexp(0, odds)
        value += _TO_NEIGHBOUR * bends @ bends + _TO_ONE * np.mean((slopes - 1) ** 2)
        gradient = design @ (weights * expit(odds) - hits)
        gradient[1:] += 2 * _TO_ONE * (slopes - 1) / len(slopes) - 2 * _TO_NEIGHBOUR * np.diff([0, *bends, 0])
        return value, gradient

    bounds = [(None, None), *[(_LEAST_SLOPE, None)] * len(pieces)]
    first, *slopes = _least(loss, np.array([knots[0], *np.ones(len(pieces))]), bounds)
    ends = np.array([knots[0] - 1, *knots, knots[-1] + 1])
    return Calibration(ends.tolist(), (first - slopes[0] + np.cumsum([0, *(np.diff(ends) * slopes)])).tolist())


def of_many_classes(margins: Matrix, labels: Vector, weights: Vector, heartbeat: Callable[[], None]) -> Calibration:
    """Temperature scaling, with a bias for each class."""
    margins, weights = margins.astype(np.float64), weights / weights.mean()
    is_own = labels[:, None] == np.arange(margins.shape[1])

    def loss(found: Vector) -> tuple[float, Vector]:
        heartbeat()
        scale, shifts = found[0], found[1:]
        logs = log_softmax(scale * margins + shifts, axis=1)
        errors = (np.exp(logs) - is_own) * weights[:, None]
        value = _TO_ONE * (scale - 1) ** 2 + _TO_NO_SHIFT * shifts @ shifts - weights @ logs[is_own]
        of_scale = (errors * margins).sum() + 2 * _TO_ONE * (scale - 1)
        return value, np.append(of_scale, errors.sum(axis=0) + 2 * _TO_NO_SHIFT * shifts)

    bounds = [(_LEAST_SLOPE, None), *[(None, None)] * margins.shape[1]]
    scale, *shifts = _least(loss, np.append(1, np.zeros(margins.shape[1])), bounds)
    return Calibration([0, 1], [0, scale], shifts)


def _least(loss: object, start: Vector, bounds: object) -> list[float]:
    from scipy.optimize import minimize  # slow to import, and few jobs calibrate

    found = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-12, "maxiter": 300})
    return list(found.x.round(5).tolist())
