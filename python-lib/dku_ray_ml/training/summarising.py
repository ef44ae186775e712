"""What a run keeps of its rows for seeing drift later: counts in a few bins, from a sample."""

import numpy as np

from ..columns.arrays import Vector
from ..metrics.distributions import Distribution, Watcher, of_predictions, predicted_values, sample_rows
from ..predict.encoding import Encoding
from ..predict.predictor import Scorer, raw_scores
from ..rows.batches import EXPOSURE
from ..rows.splits import Split
from ..workers.worker import Worker
from .data.loading import HeldRows, TrainingData
from .data.matrix_plan import MatrixPlan
from .measuring import Judged

_PREDICTIONS = 5000


def summarise_columns(data: TrainingData, plan: MatrixPlan) -> dict[str, Distribution]:
    encoding = plan.encoding.without_derived()
    replies = data.ask(list, _drawn_values, plan.split, encoding, sample_rows(encoding) / plan.train_rows)
    samples = [sample for reply in replies for sample in reply]
    return Watcher(encoding).summarised(samples, plan.train_rows, [plan.split.keys.time_column])


def summarise_predictions(data: TrainingData, plan: MatrixPlan, judged: Judged) -> Distribution:
    """Of the validation rows, if there are any: those of training rows are surer than new ones will be."""
    chance = _PREDICTIONS / (plan.validation_rows or plan.train_rows)
    replies = data.ask(list, _drawn_predictions, plan.split, plan.validation_rows > 0, plan.encoding, judged, chance)
    return of_predictions(plan.encoding.target, np.concatenate([values for reply in replies for values in reply]))


def _drawn_values(worker: Worker, split: Split, encoding: Encoding, chance: float) -> list[dict[str, Vector]]:
    watcher, exposure = Watcher(encoding), encoding.target.exposure
    batches = worker.get(HeldRows).drawn(split, False, chance)
    named = (batch.append_column(exposure, batch[EXPOSURE]) if exposure else batch for batch in batches)
    return [watcher.values(batch, encoding.read(batch)) for batch in named]


def _drawn_predictions(
    worker: Worker, split: Split, is_held_out: bool, encoding: Encoding, judged: Judged, chance: float
) -> list[Vector]:
    booster = Scorer(encoding, judged.model, judged.adjustments, worker.threads).booster
    matrices = map(encoding.matrix, worker.get(HeldRows).drawn(split, is_held_out, chance))
    scores = (judged.adjustments.calibrated(raw_scores(booster, encoding, matrix)) for matrix in matrices)
    return [predicted_values(encoding.target, one) for one in scores]
