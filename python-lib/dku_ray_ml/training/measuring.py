"""Looking at a finished model: its cut, probes and importance, and its final figures."""

import math
from dataclasses import dataclass, replace

import numpy as np
import xgboost

from ..columns.arrays import Vector
from ..errors import JobError
from ..metrics.baseline import baseline
from ..metrics.diagnostics import diagnostics, reliability
from ..metrics.evaluation import Evaluation
from ..metrics.figures import Diagnostics, Figures, RoundFigures
from ..metrics.labels import Labels
from ..metrics.plan import MetricPlan
from ..metrics.scored import Scored
from ..metrics.segments import Segmented
from ..metrics.uncertainty import Uncertainty, uncertainty
from ..predict.adjustments import UNADJUSTED, Adjustments
from ..predict.encoding import Encoding, Probes
from ..predict.predictor import Scorer, raw_scores
from ..workers.worker import Worker
from .boosting.booster import cached_evaluation, cached_scores, round_figures
from .data.binning import Matrices, build
from .data.loading import HeldRows, TrainingData
from .data.matrix_plan import MatrixPlan


@dataclass(frozen=True)
class Finished:
    model: bytes  # as it is stored
    rounds: int
    importance: dict[str, float]  # each column's share of the gain
    gains: list[float]  # for each of the columns' own features
    probes: Probes


@dataclass(frozen=True)
class Judged:
    """A model as it is stored, and how to measure it."""

    model: bytes
    metrics: MetricPlan
    adjustments: Adjustments = UNADJUSTED


@dataclass(frozen=True)
class Evaluated:
    figures: Figures
    train: Figures  # beside a hold-out, and only if no round has read all the training rows
    loss: float  # on the rows that training measured in its last round
    baseline: Figures
    diagnostics: Diagnostics
    uncertainty: Uncertainty  # empty unless there are validation rows


def finish(data: TrainingData, plan: MatrixPlan, model: bytes, rounds: int | None = None) -> Finished:
    """The model, cut at `rounds`."""

    def attempt() -> Finished:
        build(data, plan)  # which also leaves the collective
        return data.pool.first(_finish, model, rounds)

    return data.pool.with_recovery(attempt)


def evaluate(data: TrainingData, plan: MatrixPlan, judged: Judged, seen: RoundFigures | None) -> Evaluated:
    """The final figures, from the model as it is stored and the rows as a scorer would see them.

    Raises unless they agree with those `seen` in training. A blend has none, as no fit saw it.
    """

    def attempt() -> Evaluated:
        build(data, plan)
        data.pool.connect()
        return next(data.pool.collective(_evaluate if seen else _evaluate_blend, judged))

    found, metrics = data.pool.with_recovery(attempt), judged.metrics
    stored = found.loss
    trained = seen["validation" if plan.validation_rows else "train"].get(metrics.loss, math.nan) if seen else stored
    if not math.isclose(stored, trained, rel_tol=1e-3, abs_tol=1e-6 * found.baseline.get(metrics.loss, 1)):
        raise JobError(
            f"The finished model has {metrics.loss} {stored:g}, where training saw {trained:g}, so it was not stored. "
            "If training diverged, lower the learning rate."
        )
    return found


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
    by_feature = gains_of(booster, plan.encoding).tolist()
    for column, gain in zip(plan.encoding.columns, by_feature, strict=True):
        gains[column.name] += gain
    total = sum(gains.values()) or 1.0
    probes: Probes = {
        "xgboost": xgboost.__version__,
        "rows": [[None if np.isnan(value) else value for value in row] for row in rows.tolist()],
        "margins": booster.inplace_predict(rows, predict_type="margin").tolist(),
    }
    shares = {name: gain / total for name, gain in gains.items()}
    return Finished(bytes(booster.save_raw("ubj")), booster.num_boosted_rounds(), shares, by_feature, probes)


def _evaluate(worker: Worker, judged: Judged) -> Evaluated:
    built, metrics = worker.get(Matrices), replace(judged.metrics, ignores_weights=False)
    parts = [*built.blocks, built.watched] if built.watched.rows else built.blocks
    plan, train = built.plan, Labels.joined([part.actual for part in parts])
    scorer, seen, on_train = Scorer(plan.encoding, judged.model, judged.adjustments, worker.threads), None, {}
    # The booster that trained has the training rows' scores, which would take as long as many rounds to compute.
    built.booster, rounds = built.booster or scorer.booster, scorer.booster.num_boosted_rounds()
    if plan.validation_rows:
        scored = _held_out(worker, plan, scorer)
        if len(parts) > 1 and metrics.task != "ranking":
            on_train = cached_evaluation(worker, metrics, parts, rounds).figures([metrics.loss])
    else:
        scores = cached_scores(worker, parts, rounds)
        scored = Scored(train, scores, judged.adjustments.calibrated(scores))
        seen = round_figures(worker, metrics, rounds)["train"] if len(parts) > 1 else None
        del built, parts
        worker.forget(Matrices)  # to make room for the charts' arrays
    return _evaluated(worker, judged, scored, plan, train, on_train, seen)


def _evaluate_blend(worker: Worker, judged: Judged) -> Evaluated:
    plan, held, metrics = worker.get(Matrices).plan, worker.get(HeldRows), judged.metrics
    encoding, scorer = plan.encoding, Scorer(plan.encoding, judged.model, judged.adjustments, worker.threads)
    train = Labels.joined(Labels.of(batch, encoding.target) for batch in held.side(plan.split, False))
    matrices = map(plan.training_matrix, held.side(plan.split, False))
    scores = np.concatenate([raw_scores(scorer.booster, encoding, matrix) for matrix in matrices])
    scored = Scored(train, scores, judged.adjustments.calibrated(scores))
    if not plan.validation_rows:
        return _evaluated(worker, judged, scored, plan, train, {}, None)
    on_train = scored.evaluation(metrics, worker.peers).figures([metrics.loss])
    return _evaluated(worker, judged, _held_out(worker, plan, scorer), plan, train, on_train, None)


def _held_out(worker: Worker, plan: MatrixPlan, scorer: Scorer) -> Scored:
    held = worker.get(HeldRows)
    scored = Scored.of(scorer, held.side(plan.split, True), plan.encoding.target, held.settings.segments)
    return scored.with_weights_times(plan.weight_scale)


def _evaluated(
    worker: Worker,
    judged: Judged,
    scored: Scored,
    plan: MatrixPlan,
    train: Labels,
    on_train: Figures,
    seen: Figures | None,
) -> Evaluated:
    metrics, peers = judged.metrics, worker.peers
    evaluation = scored.evaluation(metrics, peers)
    figures, details = evaluation.figures(metrics.final), diagnostics(evaluation)
    if judged.adjustments.calibration:
        details["calibration_before"] = reliability(Evaluation(metrics, scored.actual, scored.raw, peers))
        as_trained = Evaluation(replace(metrics, ignores_weights=False), scored.actual, scored.raw, peers)
        seen = seen or as_trained.figures([metrics.loss])
    resampled = Uncertainty({}, Segmented({}, {}), None)
    if plan.validation_rows:
        resampled = uncertainty(evaluation, figures, metrics.deciding, scored.segments)
    return Evaluated(
        figures,
        on_train,
        (seen or figures).get(metrics.loss, math.nan),
        baseline(metrics, train, scored.actual, len(plan.encoding.target.classes), peers),
        details,
        resampled,
    )
