"""Looking at a finished model: its cut, probes and importance, and its final figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xgboost

from ..columns.arrays import Matrix, Vector
from ..errors import DataError, JobError
from ..metrics.baseline import baseline
from ..metrics.diagnostics import diagnostics
from ..metrics.evaluation import Evaluation, Labels
from ..metrics.figures import Diagnostics, Figures, RoundFigures
from ..metrics.plan import MetricPlan
from ..predict.encoding import Encoding, Probes
from ..predict.predictor import raw_scores
from ..workers.worker import Worker
from .boosting.booster import cached_evaluation, round_figures
from .data.binning import Matrices, build
from .data.loading import HeldRows, TrainingData
from .data.matrices import labels_of
from .data.matrix_plan import MatrixPlan


@dataclass(frozen=True)
class Finished:
    model: bytes  # as it is stored
    rounds: int
    importance: dict[str, float]  # each column's share of the gain
    probes: Probes


@dataclass(frozen=True)
class Evaluated:
    figures: Figures
    train: Figures  # beside a hold-out, and only if no round has read all the training rows
    loss: float  # on the rows that training measured in its last round
    threshold: float | None
    baseline: Figures
    diagnostics: Diagnostics


def finish(data: TrainingData, plan: MatrixPlan, model: bytes, rounds: int | None = None) -> Finished:
    """The model, cut at `rounds`."""

    def attempt() -> Finished:
        build(data, plan)  # which also leaves the collective
        return data.pool.first(_finish, model, rounds)

    return data.pool.with_recovery(attempt)


def evaluate(
    data: TrainingData, plan: MatrixPlan, model: bytes, metrics: MetricPlan, seen: RoundFigures | None
) -> Evaluated:
    """The final figures, from the model as it is stored and the rows as a scorer would see them.

    Raises unless they agree with those `seen` in training. A blend has none, as no fit saw it.
    """

    def attempt() -> Evaluated:
        build(data, plan)
        data.pool.connect()
        return next(data.pool.collective(_evaluate if seen else _evaluate_blend, model, metrics))

    found = data.pool.with_recovery(attempt)
    stored = found.loss
    trained = seen["validation" if plan.validation_rows else "train"].get(metrics.loss, math.nan) if seen else stored
    if not math.isclose(stored, trained, rel_tol=1e-3, abs_tol=1e-6 * found.baseline.get(metrics.loss, 1)):
        raise JobError(
            f"The finished model has {metrics.loss} {stored:g}, where training saw {trained:g}, so it was not stored. "
            "If training diverged, lower the learning rate."
        )
    if metrics.threshold is None and "auc" not in found.figures:
        raise DataError(
            "The threshold cannot be chosen, as the validation rows have one class only. Hold out more rows, or give "
            "a number."
        )
    return found


def scores_of(booster: xgboost.Booster, encoding: Encoding, matrices: Iterator[Matrix]) -> Matrix:
    none = raw_scores(booster, encoding, np.empty((0, 0)))
    return np.concatenate([none, *(raw_scores(booster, encoding, matrix) for matrix in matrices)])


def gains_of(booster: xgboost.Booster, encoding: Encoding) -> Vector:
    """The gain of all splits, for each of the columns' own features."""
    gains = np.zeros(booster.num_features())
    for feature, gain in booster.get_score(importance_type="total_gain").items():
        gains[int(feature[1:])] = np.sum(gain)
    return encoding.by_source(gains)


def _finish(worker: Worker, model: bytes, rounds: int | None) -> Finished:
    booster = xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))[:rounds]
    plan = worker.get(Matrices).plan
    rows, gains = plan.probe_rows(), dict.fromkeys(plan.encoding.names, 0.0)
    for column, gain in zip(plan.encoding.columns, gains_of(booster, plan.encoding).tolist(), strict=True):
        gains[column.name] += gain
    total = sum(gains.values()) or 1.0
    probes: Probes = {
        "xgboost": xgboost.__version__,
        "rows": [[None if np.isnan(value) else value for value in row] for row in rows.tolist()],
        "margins": booster.inplace_predict(rows, predict_type="margin").tolist(),
    }
    shares = {name: gain / total for name, gain in gains.items()}
    return Finished(bytes(booster.save_raw("ubj")), booster.num_boosted_rounds(), shares, probes)


def _evaluate(worker: Worker, model: bytes, metrics: MetricPlan) -> Evaluated:
    built, booster = worker.get(Matrices), xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))
    parts = [*built.blocks, built.watched] if built.watched.rows else built.blocks
    plan, train = built.plan, Labels.joined([part.actual for part in parts])
    actual, seen = built.validation.actual if plan.validation_rows else train, None
    # The booster that trained has the training rows' scores, which would take as long as many rounds to compute.
    built.booster, rounds, on_train = built.booster or booster, booster.num_boosted_rounds(), {}
    if plan.validation_rows:
        scores = scores_of(
            booster, plan.encoding, map(plan.encoding.matrix, worker.get(HeldRows).side(plan.split, True))
        )
        if len(parts) > 1 and metrics.task != "ranking":
            on_train = cached_evaluation(worker, metrics, parts, rounds).figures([metrics.loss])
    else:
        scores = cached_evaluation(worker, metrics, parts, rounds).scores
        seen = round_figures(worker, metrics, rounds)["train"] if len(parts) > 1 else None
        del built, parts
        worker.forget(Matrices)  # to make room for the charts' arrays
    return _evaluated(Evaluation(metrics, actual, scores, worker.peers), plan, train, on_train, seen)


def _evaluate_blend(worker: Worker, model: bytes, metrics: MetricPlan) -> Evaluated:
    plan, held = worker.get(Matrices).plan, worker.get(HeldRows)
    booster = xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))

    def of_side(is_held_out: bool) -> Evaluation:
        matrices = map(
            plan.encoding.matrix if is_held_out else plan.training_matrix, held.side(plan.split, is_held_out)
        )
        actual = labels_of(held.side(plan.split, is_held_out), plan.encoding.target, bool(held.settings.weight))
        return Evaluation(metrics, actual, scores_of(booster, plan.encoding, matrices), worker.peers)

    train = of_side(False)
    if not plan.validation_rows:
        return _evaluated(train, plan, train.actual, {}, None)
    return _evaluated(of_side(True), plan, train.actual, train.figures([metrics.loss]), None)


def _evaluated(
    evaluation: Evaluation, plan: MatrixPlan, train: Labels, on_train: Figures, seen: Figures | None
) -> Evaluated:
    metrics = evaluation.plan
    return Evaluated(
        figures := evaluation.figures(metrics.final),
        on_train,
        (seen or figures).get(metrics.loss, math.nan),
        evaluation.threshold if metrics.task == "binary" else None,
        baseline(metrics, train, evaluation.actual, len(plan.encoding.target.classes), evaluation.peers),
        diagnostics(evaluation),
    )
