"""Looking at a finished model: its cut, probes and importance, and its final figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xgboost

from ..columns.arrays import Matrix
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
from .data.matrix_plan import MatrixPlan


@dataclass(frozen=True)
class Finished:
    model: bytes  # as it is stored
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


def finish(data: TrainingData, plan: MatrixPlan, model: bytes, rounds: int) -> Finished:
    """The model cut at `rounds`."""

    def attempt() -> Finished:
        build(data, plan)  # which also leaves the collective
        return data.pool.first(_finish, model, rounds)

    return data.pool.with_recovery(attempt)


def evaluate(data: TrainingData, plan: MatrixPlan, model: bytes, metrics: MetricPlan, seen: RoundFigures) -> Evaluated:
    """The final figures, from the model as it is stored and the rows as a scorer would see them.

    Raises unless they agree with those `seen` in training.
    """

    def attempt() -> Evaluated:
        build(data, plan)
        data.pool.connect()
        return next(data.pool.collective(_evaluate, model, metrics))

    found = data.pool.with_recovery(attempt)
    stored = found.loss
    trained = seen["validation" if plan.validation_rows else "train"].get(metrics.loss, math.nan)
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


def scores_of(booster: xgboost.Booster, encoding: Encoding, batches: Iterator[pa.Table]) -> Matrix:
    none = raw_scores(booster, encoding, np.empty((0, 0)))
    return np.concatenate([none, *(raw_scores(booster, encoding, encoding.matrix(batch)) for batch in batches)])


def _finish(worker: Worker, model: bytes, rounds: int) -> Finished:
    booster = xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))[:rounds]
    plan = worker.get(Matrices).plan
    owners, rows = plan.encoding.owners, plan.probe_rows()
    gains = dict.fromkeys(owners, 0.0)
    for feature, gain in booster.get_score(importance_type="total_gain").items():
        gains[owners[int(feature[1:])]] += float(np.sum(gain))
    total = sum(gains.values()) or 1.0
    probes: Probes = {
        "xgboost": xgboost.__version__,
        "rows": [[None if np.isnan(value) else value for value in row] for row in rows.tolist()],
        "margins": booster.inplace_predict(rows, predict_type="margin").tolist(),
    }
    return Finished(bytes(booster.save_raw("ubj")), {name: gain / total for name, gain in gains.items()}, probes)


def _evaluate(worker: Worker, model: bytes, metrics: MetricPlan) -> Evaluated:
    built, booster = worker.get(Matrices), xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))
    parts = [*built.blocks, built.watched] if built.watched.rows else built.blocks
    plan, train = built.plan, Labels.joined([part.actual for part in parts])
    actual, seen = built.validation.actual if plan.validation_rows else train, None
    # The booster that trained has the training rows' scores, which would take as long as many rounds to compute.
    built.booster, rounds, on_train = built.booster or booster, booster.num_boosted_rounds(), {}
    if plan.validation_rows:
        scores = scores_of(booster, plan.encoding, worker.get(HeldRows).side(plan.split, True))
        if len(parts) > 1 and metrics.task != "ranking":
            on_train = cached_evaluation(worker, metrics, parts, rounds).figures([metrics.loss])
    else:
        scores = cached_evaluation(worker, metrics, parts, rounds).scores
        seen = round_figures(worker, metrics, rounds)["train"] if len(parts) > 1 else None
        del built, parts
        worker.forget(Matrices)  # to make room for the charts' arrays
    evaluation = Evaluation(metrics, actual, scores, worker.peers)
    return Evaluated(
        figures := evaluation.figures(metrics.final),
        on_train,
        (seen or figures).get(metrics.loss, math.nan),
        evaluation.threshold if metrics.task == "binary" else None,
        baseline(metrics, train, actual, len(plan.encoding.target.classes), worker.peers),
        diagnostics(evaluation),
    )
