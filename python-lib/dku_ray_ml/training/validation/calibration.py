"""What follows the trees: a probability calibration, a decision threshold, or prediction intervals.

All are fitted on out-of-fold predictions inside the training rows, as in scikit-learn's `CalibratedClassifierCV`.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ...channel.events import say
from ...columns.arrays import Matrix, Vector
from ...errors import DataError
from ...metrics.calibration import of_many_classes, of_two_classes
from ...metrics.evaluation import Evaluation
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan
from ...metrics.scored import Scored
from ...predict.adjustments import Adjustments, Calibration
from ...predict.encoding import Target
from ...rows.splits import Split
from ...workers.worker import Worker
from ..boosting.trees import ScoringModel
from ..config import ModelConfig
from ..context import Training
from ..data.loading import HeldRows, TrainingData
from ..fit import FittedModel, fit
from ..search.budget import Budget
from ..training_set import TrainingSet
from .fold_models import score_out_of_fold
from .inner_folds import InnerModel, fit_inner_models, inner_folds, sample_out_of_fold, setting_for_folds
from .prediction_intervals import fit_intervals

_INNER_FIT_TIME_RATIO = 0.3  # an inner fold's time, relative to that of the search and the fit
_SAMPLE_ROWS, _SAMPLE_VALUES = 100_000, 2_000_000  # for calibrating many classes
# With this share or number of positives, the default threshold is checked in sample. With fewer, out of fold.
_RARE_SHARE, _PLENTY_OF_POSITIVES = 0.25, 2000
_THRESHOLD_ROWS = 500_000  # the fits for a threshold stop once they have read this many, to bound their time


def budget_before_inner_folds(data: TrainingData, rows: TrainingSet, budget: Budget) -> Budget:
    """The part of the budget for what comes before. Raises now, and not after the fit, if the rows are too few."""
    fits = len(inner_folds(data, rows)) if rows.settings.needs_inner_folds else 0
    return budget.part(1 / (1 + _INNER_FIT_TIME_RATIO * fits))


def fit_and_adjust(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> FittedModel:
    model = fit(training, rows, config, budget_before_inner_folds(training.data, rows, budget))
    return _adjusted(training, rows, model, budget)


def _adjusted(training: Training, rows: TrainingSet, model: FittedModel, budget: Budget) -> FittedModel:
    """The model with a threshold, and with the calibration or the intervals that the settings ask for."""
    data, settings = training.data, rows.settings
    if not settings.needs_inner_folds and model.metric_plan.threshold is not None:
        return model
    with data.context.phase("adjusting"):
        if not settings.needs_inner_folds:
            return model.with_threshold(_choose_threshold(training, rows, model, budget))
        folds = fit_inner_models(training, rows, model, inner_folds(data, rows), budget)
        if settings.coverage:
            return replace(model, adjustments=Adjustments(interval=fit_intervals(data, rows, model, folds)))
        if (
            settings.calibrate
            and settings.weight
            and data.together(_are_class_weights, rows.split, rows.encoding.target)
        ):
            say(
                f"The weight '{settings.weight}' only evens out the classes, so the calibration undoes it, and the "
                "validation metrics count every row once"
            )
            model = replace(model, metric_plan=replace(model.metric_plan, ignores_weights=True))
        is_binary = model.metric_plan.task == "binary"
        return _calibrate_two_classes(data, model, folds) if is_binary else _calibrate_many_classes(data, model, folds)


def _calibrate_two_classes(data: TrainingData, model: FittedModel, folds: list[InnerModel]) -> FittedModel:
    settings, plan = data.settings, model.metric_plan
    calibration, best_threshold = data.together(_fit_two_classes, folds, replace(plan, threshold=None))
    if not settings.calibrate:  # only the costs asked for it: the probabilities stay, and their threshold moves instead
        margin = calibration.inverse.apply(np.array([logit(plan.break_even)]))
        return model.with_threshold(float(expit(margin[0]).clip(1e-9, 1 - 1e-9)))
    model = replace(model, adjustments=Adjustments(calibration))
    return model.with_threshold(best_threshold) if settings.threshold in ("auto", None) else model


def _calibrate_many_classes(data: TrainingData, model: FittedModel, folds: list[InnerModel]) -> FittedModel:
    classes = len(model.matrices.encoding.target.classes)
    margins, actual, _ = sample_out_of_fold(data, folds, min(_SAMPLE_VALUES / classes, _SAMPLE_ROWS))
    weights = np.ones(len(margins)) if actual.weights is None or model.metric_plan.ignores_weights else actual.weights
    calibration = data.pool.with_recovery(lambda: data.pool.first(_fit_many_classes, margins, actual.values, weights))
    return replace(model, adjustments=Adjustments(calibration))


def _choose_threshold(training: Training, rows: TrainingSet, model: FittedModel, budget: Budget) -> float:
    """An unset threshold costs more fits only for a class of few rows, which a model can memorise."""
    data, plan, train = training.data, model.metric_plan, rows.profile.train
    positives = train.counts[rows.encoding.target.classes[1]]
    if not plan.prefers_half or positives < min(_RARE_SHARE * train.rows, _PLENTY_OF_POSITIVES):
        try:
            folds = inner_folds(data, rows)[: math.ceil(_THRESHOLD_ROWS / train.rows)]
            return data.together(_threshold_out_of_fold, fit_inner_models(training, rows, model, folds, budget), plan)
        except DataError:
            if not plan.prefers_half:
                raise
    rate = _PLENTY_OF_POSITIVES / max(positives, 1)
    return data.together(_threshold_in_sample, rows.split, model.scoring_model, plan, rate)


def _fit_two_classes(worker: Worker, folds: list[InnerModel], plan: MetricPlan) -> tuple[Calibration, float]:
    """With the best threshold for the calibrated probabilities."""
    raw = _evaluate_out_of_fold(worker, folds, plan)
    calibration = of_two_classes(raw)
    return calibration, Evaluation(plan, raw.actual, calibration.apply(raw.scores), worker.peers).threshold


def _fit_many_classes(worker: Worker, margins: Matrix, labels: Vector, weights: Vector) -> Calibration:
    return of_many_classes(margins, labels, weights, worker.heartbeat)


def _threshold_out_of_fold(worker: Worker, folds: list[InnerModel], plan: MetricPlan) -> float:
    return _evaluate_out_of_fold(worker, folds, plan).threshold


def _threshold_in_sample(worker: Worker, split: Split, model: ScoringModel, plan: MetricPlan, rate: float) -> float:
    batches = worker.get(HeldRows).sample(split, False, rate)
    return Scored.of(model.scorer(worker), batches, model.encoding.target).evaluation(plan, worker.peers).threshold


def _evaluate_out_of_fold(worker: Worker, folds: list[InnerModel], plan: MetricPlan) -> Evaluation:
    evaluation = score_out_of_fold(worker, folds).evaluation(plan, worker.peers)
    settings = worker.get(HeldRows).settings
    if not evaluation.curves[0].is_defined:
        raise DataError(
            f"{settings.title(setting_for_folds(settings))} is learned on a fifth or more of the training rows, but "
            "those have one class only, or no weight. Clear it, or add rows."
        )
    return evaluation


def _are_class_weights(worker: Worker, split: Split, target: Target) -> bool:
    """One weight for each class, which makes the classes more even. Weights that undo a sampling make them less so."""
    actual = Labels.joined(Labels.of(batch, target) for batch in worker.get(HeldRows).side(split, False))
    labels, weights = actual.values.astype(np.intp), np.asarray(actual.weights, np.float64)
    sums = worker.peers.total(
        np.array([np.bincount(labels, weights**power, len(target.classes)) for power in range(3)])
    )
    rows, total, squares = sums[:, sums[0] > 0]
    is_constant_by_class = np.allclose(squares * rows, total**2, rtol=1e-6, atol=0)
    return bool(is_constant_by_class and np.var(total / total.sum()) < 0.999 * np.var(rows / rows.sum()))
