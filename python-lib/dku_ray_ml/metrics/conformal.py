"""Normalised conformal prediction: each row's low and high prediction, from out-of-fold errors.

A small booster learns how large the error is. Errors in units of that size are alike for all rows, so one pair of
their quantiles serves all. The sizes that set the quantiles come from boosters that did not see those rows.
"""

import base64
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xgboost

from ..columns.arrays import Matrix, Vector, mix
from ..predict.adjustments import PredictionInterval
from .curves import Alone
from .quantiles import quantiles

_FOLDS, _MOST_ROUNDS, _STEP, _PATIENCE = 3, 200, 5, 3
_PARAMETERS = {"objective": "reg:gamma", "eta": 0.15, "max_depth": 3, "min_child_weight": 30, "max_delta_step": 1}
BINS = 64


def min_rows(coverage: float) -> int:
    """With fewer, not even the largest error is rare enough to be an end."""
    return math.ceil(2 / (1 - coverage) - 1e-9)


def fit_prediction_interval(
    interval: PredictionInterval,
    matrix: Matrix,
    types: list[str],
    errors: Vector,
    weights: Vector,
    keys: Vector,
    threads: int,
    heartbeat: Callable[[], None],
) -> PredictionInterval:
    """`interval` names the coverage and the `matrix`'s sources. Rows with one of the `keys` stay together."""
    unit, weights = float(np.average(np.abs(errors), weights=weights)) or 1.0, weights / weights.mean()
    sizes = np.abs(errors) / unit + 1e-4  # the gamma loss takes no 0
    parameters = _PARAMETERS | {"base_score": 1, "max_bin": BINS, "nthread": threads}

    def rows(chosen: Vector) -> xgboost.DMatrix:
        options = {"feature_types": types, "enable_categorical": True, "nthread": threads}
        return xgboost.DMatrix(matrix[chosen], sizes[chosen], weight=weights[chosen], **options)

    folds = mix(keys + np.uint64(1)) % np.uint64(_FOLDS)
    parts = [part for fold in range(_FOLDS) if 0 < (part := folds == fold).sum() < len(folds)]
    pairs = [(rows(~part), rows(part)) for part in parts]
    boosters = [xgboost.Booster(parameters, list(pair)) for pair in pairs]
    best, best_rounds, expected = math.inf, 0, np.ones(len(sizes))
    latest = expected.copy()
    for rounds in range(0, _MOST_ROUNDS + 1, _STEP):
        if (loss := weights @ (sizes / latest + np.log(latest))) < best:
            best, best_rounds, expected = loss, rounds, latest.copy()
        if rounds - best_rounds >= _PATIENCE * _STEP:
            break
        for booster, (trained, validated), part in zip(boosters, pairs, parts, strict=True):
            for number in range(rounds, rounds + _STEP):
                booster.update(trained, number)
            latest[part] = booster.predict(validated)
        heartbeat()
    # As conformal prediction asks, a new row counts among the errors.
    share = min((1 + interval.coverage) / 2 * (1 + 1 / len(errors)), 1 - 1e-12)
    below, above = (quantiles(side * errors / expected, weights, np.array([share]), Alone())[0] for side in (-1, 1))
    model = xgboost.train(parameters, rows(np.ones(len(sizes), bool)), best_rounds) if best_rounds else None
    stored = base64.b64encode(model.save_raw("ubj")).decode() if model else ""
    return replace(interval, below=max(float(below), 0), above=max(float(above), 0), booster=stored)
