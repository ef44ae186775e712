"""`coverage`: fitting conformal prediction intervals on the out-of-fold errors of a regression."""

import numpy as np

from ...columns.arrays import Matrix, Vector
from ...errors import DataError
from ...features.sketch import on_edges
from ...metrics.conformal import BINS, fit_prediction_interval, min_rows
from ...metrics.labels import Labels
from ...predict.adjustments import PredictionInterval
from ...predict.predictor import amounts
from ...predict.transforms.category import Category
from ...workers.worker import Worker
from ..data.loading import TrainingData
from ..fit import FittedModel
from ..training_set import TrainingSet
from .inner_folds import InnerModel, sample_out_of_fold

_SAMPLE_ROWS = 100_000
_MAX_FEATURES, _MAX_CATEGORIES = 50, 256  # that the booster of the error's size reads. More make it large and slow


def fit_intervals(
    data: TrainingData, rows: TrainingSet, model: FittedModel, folds: list[InnerModel]
) -> PredictionInterval:
    """The model of the error may also use columns that the main model never split on."""
    columns, coverage = rows.encoding.columns, rows.settings.coverage
    usable = [n for n, one in enumerate(columns) if not isinstance(one, Category) or one.codes <= _MAX_CATEGORIES]
    sources = sorted(sorted(usable, key=lambda n: -model.trees.gains[n])[:_MAX_FEATURES])
    interval = PredictionInterval(coverage, sources, 0 if rows.profile.train.low >= 0 else None)
    scores, actual, matrix = sample_out_of_fold(data, folds, max(_SAMPLE_ROWS, 10 * min_rows(coverage)), interval)
    if actual.weights is not None and not actual.weights.any():
        raise DataError(
            f"{rows.settings.title('coverage')} is learned on a fifth or more of the training rows, but those have no "
            "weight. Filter them out."
        )
    if actual.exposures is not None:
        scores, actual = amounts(scores, actual.exposures), actual.as_amounts(model.metric_plan.variance_power)
    types = ["c" if isinstance(columns[n], Category) else "q" for n in sources]
    types += ["q"] * (matrix.shape[1] - len(sources))  # the prediction, and any exposure
    return data.pool.with_recovery(lambda: data.pool.first(_fit_interval, interval, matrix, types, actual, scores))


def _fit_interval(
    worker: Worker, interval: PredictionInterval, matrix: Matrix, types: list[str], actual: Labels, predictions: Vector
) -> PredictionInterval:
    assert actual.keys is not None
    weights = np.ones(len(matrix)) if actual.weights is None else actual.weights.astype(np.float64)
    errors = actual.values - predictions
    rounded = [on_edges(values, BINS) if kind == "q" else values for values, kind in zip(matrix.T, types, strict=True)]
    matrix = np.column_stack(rounded)
    return fit_prediction_interval(
        interval, matrix, types, errors, weights, actual.keys, worker.threads, worker.heartbeat
    )
