"""The steps by which each worker grows its copy of the booster."""

import zlib
from collections.abc import Container

import numpy as np
import xgboost

from ...errors import DataError
from ...metrics.evaluation import Evaluation, Labels
from ...metrics.figures import Parameters, RoundFigures
from ...metrics.plan import MetricPlan
from ...predict.predictor import raw_scores
from ...workers.memory import release_memory, reuse_buffers
from ...workers.worker import Worker
from ..data.binning import Matrices
from ..data.loading import HeldRows
from ..data.matrices import Binned

_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")


def begin(worker: Worker, parameters: Parameters, model: bytes) -> None:
    """Start a booster, or take up a snapshot of one."""
    built = worker.get(Matrices)
    matrices = [binned.matrix for binned in (built.validation, *built.blocks) if binned.matrix]
    built.booster = xgboost.Booster(
        {"max_cached_hist_node": built.plan.cached_nodes, **parameters, "nthread": worker.threads},
        matrices,
        bytearray(model) or None,
    )
    if built.plan.storage == "memory":
        reuse_buffers()


def boost(
    worker: Worker,
    parameters: Parameters,
    metrics: MetricPlan,
    rounds: range,
    judged: Container[int],
    wants_snapshot: bool,
) -> tuple[list[RoundFigures], bytes]:
    """Every worker has the same figures; the first also returns the model, if asked.

    A round that is not among the `judged` has only the loss on its own block.
    """
    booster, blocks, history = booster_of(worker), worker.get(Matrices).blocks, []
    for number in rounds:
        if any(parameters.get(name, 1) != 1 for name in _SAMPLING):
            # A booster's first round makes the column sampler, from the random stream that also picks the rows, and
            # a snapshot lacks its state. This makes every round a first one, and keeps the cached predictions.
            booster.load_config(booster.save_config())
        block = blocks[number % len(blocks)]
        assert block.matrix
        booster.update(block.matrix, number)
        if number < 2:
            release_memory()
        history.append(round_figures(worker, metrics, number + 1, number + 1 in judged))
    return history, snapshot(worker) if wants_snapshot and not worker.peers.rank else b""


def round_figures(worker: Worker, metrics: MetricPlan, rounds: int, is_judged: bool = True) -> RoundFigures:
    """The history's entry for the model's first `rounds`."""
    built = worker.get(Matrices)
    if built.plan.validation_rows:
        of_train = [] if metrics.task == "ranking" else [metrics.loss]
    else:
        of_train = metrics.each_round if worker.get(HeldRows).settings.metrics else [metrics.loss]
    block = built.blocks[(rounds - 1) % len(built.blocks)]
    trained = cached_evaluation(worker, metrics, [block], rounds).figures(of_train) if of_train else {}
    if of_train and metrics.loss not in trained:
        raise DataError(
            f"Training diverged at round {rounds}. Lower the learning rate, or scale down a target that is huge."
        )
    validated = {}
    if built.plan.validation_rows and is_judged:
        validated = cached_evaluation(worker, metrics, [built.validation], rounds).figures(metrics.each_round)
    return {"round": rounds, "train": trained, "validation": validated}


def cached_evaluation(worker: Worker, metrics: MetricPlan, parts: list[Binned], rounds: int) -> Evaluation:
    booster, encoding = booster_of(worker), worker.get(Matrices).plan.encoding
    scores = [
        booster.predict(
            part.matrix,
            output_margin=bool(encoding.target.classes),
            iteration_range=(0, rounds),
            validate_features=False,
        )
        if part.matrix
        else raw_scores(booster, encoding, np.empty((0, 0)))
        for part in parts
    ]
    joined = np.concatenate(scores) if len(parts) > 1 else scores[0]
    return Evaluation(metrics, Labels.joined([part.actual for part in parts]), joined, worker.peers)


def snapshot(worker: Worker) -> bytes:
    return bytes(booster_of(worker).save_raw())


def fingerprint(worker: Worker) -> int:
    """Equal on all workers, unless their boosters drifted apart."""
    return zlib.crc32(snapshot(worker))


def booster_of(worker: Worker) -> xgboost.Booster:
    booster = worker.get(Matrices).booster
    assert booster
    return booster
