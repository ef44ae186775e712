"""Evaluating a fitted model as it will be stored, on rows that are encoded as a scorer would encode them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import DataError, JobError
from ...metrics.baseline import baseline
from ...metrics.diagnostics import diagnostics, rarest_share, reliability
from ...metrics.distributions import Distribution
from ...metrics.evaluation import Evaluation
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan
from ...metrics.records import Diagnostics, Metrics
from ...metrics.scored import Scored
from ...metrics.segments import Segmented
from ...metrics.uncertainty import Uncertainty, uncertainty
from ...model.documents import HeldOut, Outcome
from ...predict.expectations import Fault
from ...predict.predictor import raw_scores
from ...workers.worker import Worker
from ..boosting.booster import cached_evaluation, cached_scores, round_metrics
from ..boosting.trees import ScoringModel
from ..data.binning import Matrices, build
from ..data.loading import HeldRows, TrainingData
from ..data.memory import sized_for_workers
from ..diagnostics.leakage import find_leaks
from ..diagnostics.partial_dependence import partial_dependence
from ..diagnostics.permutation_importance import permutation_importance
from ..diagnostics.reliance import harmful_faults
from ..diagnostics.simple_model import simple_model
from ..diagnostics.summaries import summarise_predictions
from ..fit import FittedModel
from .fold_models import FoldModel, score_out_of_fold


@dataclass(frozen=True)
class Evaluated:
    outcome: Outcome  # a part of metrics.json
    leaks: list[str]  # warnings
    harmful_faults: dict[str, list[Fault]]  # by column
    predictions: Distribution


@dataclass(frozen=True)
class _Measured:
    """Of the validation rows, or of the training rows if there are none."""

    metrics: Metrics
    baseline: Metrics
    diagnostics: Diagnostics
    uncertainty: Uncertainty  # empty on training rows
    loss: float  # before any calibration, to check against the last round's
    train: Metrics | None = None  # beside validation rows, if no round has measured all the training rows


def evaluate(data: TrainingData, model: FittedModel, folds: list[FoldModel]) -> Evaluated:
    """The `folds` stand in for a hold-out, if there is none."""
    plan, matrices = model.metric_plan, model.matrices
    if model.parameters["objective"] == "reg:pseudohubererror" and not any(model.trees.gains):
        raise DataError(
            f"The model made no split, as when huber_slope is far below the errors of '{matrices.encoding.target.name}'"
            ". Raise it, or leave it unset."
        )
    with data.context.phase("explaining"):
        simple, permuted = simple_model(data, model), permutation_importance(data, model)
    with data.context.phase("measuring"):
        measured = _measure_and_verify(data, model)
        last_round = model.history[min(model.trees.rounds, len(model.history)) - 1]
        train = (measured.train or last_round["train"]) if matrices.validation_rows else measured.metrics
        out_of_fold, resampled = data.together(_measure_folds, folds, plan) if folds else (None, measured.uncertainty)
        outcome: Outcome = {
            "rounds": model.trees.rounds,
            "final": {"train": train, "validation": measured.metrics if matrices.validation_rows else {}},
            "intervals": measured.uncertainty.intervals,
            "segments": resampled.segmented.metrics,
            "segment_notes": resampled.segmented.notes,
            "segment_gaps": resampled.segmented.gaps,
            "judge": plan.deciding,
            "skill": resampled.skill,
            "out_of_fold": out_of_fold,
            "effects": partial_dependence(data, model),
            "baseline": measured.baseline,
            "simple_model": simple,
            "permutation_importance": permuted,
            "diagnostics": measured.diagnostics,
            "history": model.history,
        }
        return Evaluated(
            outcome,
            find_leaks(data, matrices.split, matrices.encoding, matrices.train_rows, model.trees.importance),
            harmful_faults(data, model),
            summarise_predictions(
                data,
                FoldModel(matrices.split, model.scoring_model),
                matrices.validation_rows or matrices.train_rows,
                matrices.validation_rows > 0,
                plan,
                rarest_share(measured.diagnostics),
            ),
        )


def _measure_and_verify(data: TrainingData, model: FittedModel) -> _Measured:
    """Raises unless the loss agrees with the one that boosting saw. No round saw a blend."""
    matrices = sized_for_workers(data, model.matrices)  # a run that resumes here may have other workers
    is_blend, name = len(model.config.members) > 1, model.metric_plan.loss

    def attempt() -> _Measured:
        build(data, matrices)
        data.pool.connect()
        step = _evaluate_blend if is_blend else _evaluate
        return next(data.pool.collective(step, model.scoring_model, model.metric_plan))

    measured = data.pool.with_recovery(attempt)
    if not is_blend:
        last_round = model.history[model.trees.rounds - 1]
        seen = last_round["validation" if matrices.validation_rows else "train"].get(name, math.nan)
        if not math.isclose(measured.loss, seen, rel_tol=1e-3, abs_tol=1e-6 * measured.baseline.get(name, 1)):
            raise JobError(
                f"The finished model has {name} {measured.loss:g}, where training saw {seen:g}, so it was not stored. "
                "If training diverged, lower the learning rate."
            )
    return measured


def _evaluate(worker: Worker, model: ScoringModel, plan: MetricPlan) -> _Measured:
    built, as_trained = worker.get(Matrices), replace(plan, ignores_weights=False)
    parts = [*built.blocks, built.early_stopping] if built.early_stopping.rows else built.blocks
    train_labels, booster = Labels.joined([part.actual for part in parts]), model.scorer(worker).booster
    # The booster that trained has cached the training rows' scores, which would take many rounds' time to compute.
    built.booster, rounds = built.booster or booster, booster.num_boosted_rounds()
    if built.plan.validation_rows:
        measured = _metrics_of(worker, model, plan, _score_hold_out(worker, model), train_labels, is_held_out=True)
        if len(parts) == 1 or plan.task == "ranking":
            return measured
        return replace(measured, train=cached_evaluation(worker, as_trained, parts, rounds).metrics([plan.loss]))
    scores = cached_scores(worker, parts, rounds)
    of_last_block = round_metrics(worker, as_trained, rounds)["train"] if len(parts) > 1 else None
    del built, parts
    worker.forget(Matrices)  # to make room for the charts' arrays
    scored = Scored(train_labels, scores, model.adjustments.calibrated(scores))
    measured = _metrics_of(worker, model, plan, scored, train_labels, is_held_out=False)
    return replace(measured, loss=of_last_block[plan.loss]) if of_last_block else measured


def _evaluate_blend(worker: Worker, model: ScoringModel, plan: MetricPlan) -> _Measured:
    matrices, held, booster = worker.get(Matrices).plan, worker.get(HeldRows), model.scorer(worker).booster
    train_labels = Labels.joined(Labels.of(batch, model.encoding.target) for batch in held.side(matrices.split, False))
    encoded = map(matrices.training_matrix, held.side(matrices.split, False))
    scores = np.concatenate([raw_scores(booster, model.encoding, matrix) for matrix in encoded])
    on_train = Scored(train_labels, scores, model.adjustments.calibrated(scores))
    if not matrices.validation_rows:
        return _metrics_of(worker, model, plan, on_train, train_labels, is_held_out=False)
    measured = _metrics_of(worker, model, plan, _score_hold_out(worker, model), train_labels, is_held_out=True)
    return replace(measured, train=on_train.evaluation(plan, worker.peers).metrics([plan.loss]))


def _score_hold_out(worker: Worker, model: ScoringModel) -> Scored:
    matrices, segments = worker.get(Matrices).plan, worker.get(HeldRows).settings.segments
    scored = score_out_of_fold(worker, [FoldModel(matrices.split, model)], segments)
    return scored.with_weights_times(matrices.weight_scale)


def _metrics_of(
    worker: Worker, model: ScoringModel, plan: MetricPlan, scored: Scored, train_labels: Labels, is_held_out: bool
) -> _Measured:
    evaluation = scored.evaluation(plan, worker.peers)
    metrics, charts = evaluation.metrics(plan.final), diagnostics(evaluation)
    as_trained = metrics
    if model.adjustments.calibration:
        charts["calibration_before"] = reliability(Evaluation(plan, scored.actual, scored.raw, worker.peers))
        weighted = replace(plan, ignores_weights=False)
        as_trained = Evaluation(weighted, scored.actual, scored.raw, worker.peers).metrics([plan.loss])
    resampled = Uncertainty({}, Segmented({}, {}, {}), None)
    if is_held_out:
        resampled = uncertainty(evaluation, metrics, plan.deciding, scored.segments)
    constant = baseline(plan, train_labels, scored.actual, len(model.encoding.target.classes), worker.peers)
    return _Measured(metrics, constant, charts, resampled, as_trained.get(plan.loss, math.nan))


def _measure_folds(worker: Worker, folds: Sequence[FoldModel], plan: MetricPlan) -> tuple[HeldOut, Uncertainty]:
    scored = score_out_of_fold(worker, folds, worker.get(HeldRows).settings.segments)
    evaluation = scored.evaluation(plan, worker.peers)
    metrics = evaluation.metrics(plan.final)
    resampled = uncertainty(evaluation, metrics, plan.deciding, scored.segments)
    return {"figures": metrics, "intervals": resampled.intervals, "rows": evaluation.rows()}, resampled
