"""Fitting a model again on folds of its training rows, to see how it errs on rows that it has not learned from."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...channel.events import say
from ...columns.arrays import Matrix, Vector
from ...errors import DataError
from ...metrics.conformal import min_rows
from ...metrics.labels import Labels
from ...predict.adjustments import PredictionInterval
from ...predict.predictor import amounts
from ...rows.sampling import place_hashes
from ...rows.splits import Split
from ...spec.settings import TrainSettings
from ...workers.worker import Worker
from ..context import Training
from ..data.folds import fold_profile, make_folds
from ..data.hold_out import set_aside
from ..data.loading import HeldRows, TrainingData
from ..fit import FittedModel, fit
from ..search.budget import Budget
from ..training_set import TrainingSet
from .fold_models import FoldModel

_FOLDS = 5
_ENOUGH_ROWS, _ENOUGH_OF_RARER = 10_000, 500  # out of fold, in all. More would need more fits, for little gain


@dataclass(frozen=True)
class InnerModel(FoldModel):
    validation_rows: int


def setting_for_folds(settings: TrainSettings) -> str:
    """The setting that the folds are for, to name in messages."""
    return "coverage" if settings.coverage else "calibrate" if settings.calibrate else "threshold"


def inner_folds(data: TrainingData, rows: TrainingSet) -> list[Split]:
    """The first of five folds that together validate enough rows; by time, the latest. Raises if rows are too few."""
    settings, train, target = rows.settings, rows.profile.train, rows.encoding.target
    if not rows.split.is_by_time:
        folds = make_folds(data, rows.split, rows.profile, target, _FOLDS, setting_for_folds(settings))
    elif latest := set_aside(data, rows.split, 1 / _FOLDS):
        folds = [latest[0]]
    else:
        raise DataError(
            f"{settings.title(setting_for_folds(settings))} needs at least 2 values of "
            f"'{rows.split.keys.time_column}' in the training rows. Clear it, or add rows."
        )
    if settings.coverage and train.rows // (_FOLDS if rows.split.is_by_time else 1) < min_rows(settings.coverage):
        raise DataError(
            f"{settings.title('coverage')} of {settings.coverage:g} cannot be learned from {train.rows:,} training "
            "rows. Lower it, or add rows."
        )
    needed_share = max(_ENOUGH_ROWS, 10 * min_rows(settings.coverage)) / train.rows
    if target.task == "binary":
        needed_share = max(needed_share, _ENOUGH_OF_RARER / min(train.counts[label] for label in target.classes))
    return folds[: math.ceil(needed_share * _FOLDS)]


def fit_inner_models(
    training: Training, rows: TrainingSet, model: FittedModel, folds: list[Split], budget: Budget
) -> list[InnerModel]:
    """The model's config on the first fold, and on each further one that there is time for."""
    setting = setting_for_folds(rows.settings)

    def fit_without(fold: Split) -> InnerModel:
        split = fold.without_validation()
        profile = fold_profile(training.data, split, rows.encoding.target, setting)
        fitted = fit(training, replace(rows, split=split, profile=profile), model.config, Budget())
        return InnerModel(fold, fitted.scoring_model, rows.profile.train.rows - profile.train.rows)

    models: list[InnerModel] = []
    for number, fold in enumerate(folds, 1):
        if not models or budget.left:
            say(f"For {setting}: fit {number} of {len(folds)}, without some of the rows")
            models.append(training.stages.run(f"inner fold {number}", fit_without, fold))
    return models


def sample_out_of_fold(
    data: TrainingData, models: list[InnerModel], size: float, interval: PredictionInterval | None = None
) -> tuple[Matrix, Labels, Matrix]:
    """The scores and labels of about `size` of the models' validation rows, and what the `interval` reads of them."""
    replies = data.ask(list, _sample_out_of_fold, models, size / sum(one.validation_rows for one in models), interval)
    hashes, scores, labels, matrices = zip(*(part for reply in replies for part in reply), strict=True)
    order = np.argsort(np.concatenate(hashes))
    return np.concatenate(scores)[order], Labels.joined(labels).take(order), np.concatenate(matrices)[order]


def _sample_out_of_fold(
    worker: Worker, models: list[InnerModel], rate: float, interval: PredictionInterval | None
) -> list[tuple[Vector, Matrix, Labels, Matrix]]:
    worker.leave_collective()
    parts = []
    for fold in models:
        scorer, encoding = fold.model.scorer(worker), fold.model.encoding
        for batch in worker.get(HeldRows).sample(fold.split, True, rate):
            inputs, actual = encoding.read(batch), Labels.of(batch, encoding.target, with_keys=True)
            scores = scorer.scores(inputs, encoding.completed(inputs), None).raw
            matrix = np.empty((len(batch), 0))
            if interval:
                matrix = interval.matrix(inputs, amounts(scores, actual.exposures), actual.exposures)
            parts.append((place_hashes(batch), scores, actual, matrix))
    return parts
