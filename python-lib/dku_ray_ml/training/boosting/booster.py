"""The steps by which each worker grows its copy of the booster."""

import json
import zlib
from dataclasses import dataclass

import numpy as np
import xgboost

from ...columns.arrays import Matrix
from ...errors import DataError
from ...metrics.evaluation import Evaluation
from ...metrics.figures import Parameters, Reading, RoundFigures
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan
from ...predict.predictor import raw_scores
from ...workers.memory import release_memory, reuse_buffers
from ...workers.worker import Worker
from ..data.binning import Matrices
from ..data.loading import HeldRows
from ..data.matrices import Binned
from .steering import WINDOW

_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")


@dataclass(frozen=True)
class Step:
    rounds: range  # counted from 0
    judged: set[int]  # counted from 1; any other round has only the loss on its own block
    steered: Parameters
    wants_snapshot: bool


def begin(worker: Worker, parameters: Parameters, model: bytes) -> None:
    """Start a booster, or take up a snapshot of one."""
    built = worker.get(Matrices)
    matrices = [binned.matrix for binned in (built.validation, built.watched, *built.blocks) if binned.matrix]
    built.booster = xgboost.Booster(
        {"max_cached_hist_node": built.plan.cached_nodes, **parameters, "nthread": worker.threads},
        matrices,
        bytearray(model) or None,
    )
    if built.plan.storage == "memory":
        reuse_buffers()


def boost(worker: Worker, parameters: Parameters, metrics: MetricPlan, step: Step) -> tuple[list[RoundFigures], bytes]:
    """Every worker has the same figures; the first also returns the model, if asked."""
    booster, built, history = booster_of(worker), worker.get(Matrices), []
    is_steered = built.plan.blocks.watched_share > 0
    if step.steered:
        booster.set_param(step.steered)
    for number in step.rounds:
        # A booster's first round makes the column sampler, whose state a snapshot lacks. It also settles the one
        # matrix whose margins a round updates for free: any other would be predicted again.
        is_new_block = len(built.blocks) > 1 and number % WINDOW == 0
        if is_new_block or any((parameters | step.steered).get(name, 1) != 1 for name in _SAMPLING):
            booster.load_config(booster.save_config())  # makes this round a first one, and keeps the cached margins
        block = _block_of(built, number)
        assert block.matrix
        if is_steered and number % WINDOW == 0:
            built.loss_before = _loss(worker, metrics, block, number) if number else 0
        booster.update(block.matrix, number)
        if number < 2:
            release_memory()
        history.append(entry := round_figures(worker, metrics, number + 1, number + 1 in step.judged))
        if is_steered and (number + 1) % WINDOW == 0:
            entry["reading"] = _reading(worker, metrics, step.steered, entry)
    return history, snapshot(worker) if step.wants_snapshot and not worker.peers.rank else b""


def _block_of(built: Matrices, number: int) -> Binned:
    """Staying on a block for a few rounds spares most of the cost of bringing its margins up to date."""
    return built.blocks[number // WINDOW % len(built.blocks)]


def _loss(worker: Worker, metrics: MetricPlan, part: Binned, rounds: int) -> float:
    return cached_evaluation(worker, metrics, [part], rounds).figures([metrics.loss]).get(metrics.loss, 0)


def _reading(worker: Worker, metrics: MetricPlan, steered: Parameters, entry: RoundFigures) -> Reading:
    rounds = entry["round"]
    built, latest = worker.get(Matrices), booster_of(worker)[rounds - WINDOW : rounds]
    trees = json.loads(latest.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    depths, gains = [], []
    for tree in trees:
        own = [0]
        for parent in tree["parents"][1:]:  # a parent comes before its children
            own.append(own[parent] + 1)
        splits = [node for node, left in enumerate(tree["left_children"]) if left != -1]
        depths += [own[node] for node in splits]
        gains += [tree["loss_changes"][node] for node in splits]
    return {
        "parameters": steered,
        "blocks": len(built.blocks),
        "gain": max(built.loss_before - entry["train"][metrics.loss], 0),
        "watched": _loss(worker, metrics, built.watched, rounds),
        "level_gains": np.bincount(np.array(depths, int), gains).tolist(),
        "hessian": min(tree["sum_hessian"][0] for tree in trees),
    }


def round_figures(worker: Worker, metrics: MetricPlan, rounds: int, is_judged: bool = True) -> RoundFigures:
    """The history's entry for the model's first `rounds`."""
    built = worker.get(Matrices)
    if built.plan.validation_rows:
        of_train = [] if metrics.task == "ranking" else [metrics.loss]
    else:
        of_train = metrics.each_round if worker.get(HeldRows).settings.metrics else [metrics.loss]
    block = _block_of(built, rounds - 1)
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
    actual = Labels.joined([part.actual for part in parts])
    return Evaluation(metrics, actual, cached_scores(worker, parts, rounds), worker.peers)


def cached_scores(worker: Worker, parts: list[Binned], rounds: int) -> Matrix:
    booster, encoding = booster_of(worker), worker.get(Matrices).plan.encoding
    scores = [
        encoding.target.from_booster(
            booster.predict(
                part.matrix,
                output_margin=bool(encoding.target.classes),
                iteration_range=(0, rounds),
                validate_features=False,
            )
        )
        if part.matrix
        else raw_scores(booster, encoding, np.empty((0, 0)))
        for part in parts
    ]
    return np.concatenate(scores) if len(parts) > 1 else scores[0]


def snapshot(worker: Worker) -> bytes:
    return bytes(booster_of(worker).save_raw())


def fingerprint(worker: Worker) -> int:
    """Equal on all workers, unless their boosters drifted apart."""
    return zlib.crc32(snapshot(worker))


def booster_of(worker: Worker) -> xgboost.Booster:
    booster = worker.get(Matrices).booster
    assert booster
    return booster
