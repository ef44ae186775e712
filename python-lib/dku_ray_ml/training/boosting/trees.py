"""A finished booster, as a run stores it."""

from dataclasses import dataclass

import numpy as np
import xgboost

from ...columns.arrays import Vector
from ...predict.adjustments import Adjustments
from ...predict.encoding import Encoding, Probes
from ...predict.predictor import Scorer
from ...workers.worker import Worker
from ..data.binning import Matrices, build
from ..data.loading import TrainingData
from ..data.matrix_plan import MatrixPlan


@dataclass(frozen=True)
class Trees:
    booster: bytes
    rounds: int
    importance: dict[str, float]  # each column's share of the total gain
    gains: list[float]  # the total gain of each feature of the table's own columns
    probes: Probes


@dataclass(frozen=True)
class ScoringModel:
    """What a worker needs to score rows."""

    encoding: Encoding
    booster: bytes
    adjustments: Adjustments

    def scorer(self, worker: Worker) -> Scorer:
        return Scorer(self.encoding, self.booster, self.adjustments, worker.threads)


def final_trees(data: TrainingData, matrices: MatrixPlan, booster: bytes) -> Trees:
    def attempt() -> Trees:
        build(data, matrices)
        return data.pool.first(_final_trees, booster)

    return data.pool.with_recovery(attempt)


def first_rounds(data: TrainingData, booster: bytes, rounds: int) -> bytes:
    return data.pool.with_recovery(lambda: data.pool.first(_first_rounds, booster, rounds))


def column_gains(booster: xgboost.Booster) -> Vector:
    """The total gain of each column of its matrix."""
    gains = np.zeros(booster.num_features())
    for feature, gain in booster.get_score(importance_type="total_gain").items():
        gains[int(feature[1:])] = np.sum(gain)
    return gains


def _first_rounds(worker: Worker, model: bytes, rounds: int) -> bytes:
    return bytes(xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))[:rounds].save_raw("ubj"))


def _final_trees(worker: Worker, model: bytes) -> Trees:
    booster = xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model))
    plan = worker.get(Matrices).plan
    gains = plan.encoding.by_source(column_gains(booster)).tolist()
    by_column = dict.fromkeys(plan.encoding.names, 0.0)
    for column, gain in zip(plan.encoding.columns, gains, strict=True):
        by_column[column.name] += gain
    total = sum(by_column.values()) or 1.0
    rows = plan.probe_rows()
    probes: Probes = {
        "xgboost": xgboost.__version__,
        "rows": [[None if np.isnan(value) else value for value in row] for row in rows.tolist()],
        "margins": booster.inplace_predict(rows, predict_type="margin").tolist(),
    }
    importance = {name: gain / total for name, gain in by_column.items()}
    return Trees(bytes(booster.save_raw("ubj")), booster.num_boosted_rounds(), importance, gains, probes)
