"""The steps by which each worker grows its copy of the booster."""

import zlib

import numpy as np
import xgboost

from ...errors import DataError
from ...metrics.evaluation import Evaluation
from ...metrics.figures import Parameters, RoundFigures
from ...metrics.plan import MetricPlan
from ...predict.predictor import raw_scores
from ...workers.memory import release_memory, reuse_buffers
from ...workers.worker import Worker
from ..data.binning import Matrices
from ..data.loading import HeldRows

_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")


def begin(worker: Worker, parameters: Parameters, model: bytes) -> None:
    """Start a booster, or take up a snapshot of one."""
    built = worker.get(Matrices)
    matrices = [binned.matrix for binned in (built.validation, built.train) if binned.matrix]
    built.booster = xgboost.Booster({**parameters, "nthread": worker.threads}, matrices, bytearray(model) or None)
    if built.plan.storage == "memory":
        reuse_buffers()


def boost(
    worker: Worker, parameters: Parameters, metrics: MetricPlan, rounds: range, wants_snapshot: bool
) -> tuple[list[RoundFigures], bytes]:
    """Every worker has the same figures; the first also returns the model, if asked."""
    booster, train, history = booster_of(worker), worker.get(Matrices).train.matrix, []
    assert train
    for number in rounds:
        if any(parameters.get(name, 1) != 1 for name in _SAMPLING):
            # A booster's first round makes the column sampler, from the random stream that also picks the rows, and
            # a snapshot lacks its state. This makes every round a first one, and keeps the cached predictions.
            booster.load_config(booster.save_config())
        booster.update(train, number)
        if number < 2:
            release_memory()
        history.append(round_figures(worker, metrics, number + 1))
    return history, snapshot(worker) if wants_snapshot and not worker.peers.rank else b""


def round_figures(worker: Worker, metrics: MetricPlan, rounds: int) -> RoundFigures:
    """The history's entry for the model's first `rounds`."""
    is_validated = worker.get(Matrices).plan.validation_rows > 0
    if is_validated:
        of_train = [] if metrics.task == "ranking" else [metrics.loss]
    else:
        of_train = metrics.each_round if worker.get(HeldRows).settings.metrics else [metrics.loss]
    trained = cached_evaluation(worker, metrics, False, rounds).figures(of_train) if of_train else {}
    if of_train and metrics.loss not in trained:
        raise DataError(
            f"Training diverged at round {rounds}. Lower the learning rate, or scale down a target that is huge."
        )
    validated = cached_evaluation(worker, metrics, True, rounds).figures(metrics.each_round) if is_validated else {}
    return {"round": rounds, "train": trained, "validation": validated}


def cached_evaluation(worker: Worker, metrics: MetricPlan, is_held_out: bool, rounds: int) -> Evaluation:
    built, booster = worker.get(Matrices), booster_of(worker)
    binned, encoding = built.side(is_held_out), built.plan.encoding
    scores = raw_scores(booster, encoding, np.empty((0, 0)))
    if binned.matrix:
        is_margin = bool(encoding.target.classes)
        scores = booster.predict(
            binned.matrix, output_margin=is_margin, iteration_range=(0, rounds), validate_features=False
        )
    return Evaluation(metrics, binned.actual, scores, worker.peers)


def snapshot(worker: Worker) -> bytes:
    return bytes(booster_of(worker).save_raw())


def fingerprint(worker: Worker) -> int:
    """Equal on all workers, unless their boosters drifted apart."""
    return zlib.crc32(snapshot(worker))


def booster_of(worker: Worker) -> xgboost.Booster:
    booster = worker.get(Matrices).booster
    assert booster
    return booster
