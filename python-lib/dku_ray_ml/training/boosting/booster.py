"""The steps by which each worker grows its copy of the booster."""

import json
import math
import zlib
from dataclasses import dataclass

import numpy as np
import xgboost

from ...columns.arrays import Matrix, Vector
from ...errors import DataError
from ...metrics.evaluation import Evaluation
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan, is_reweighted
from ...metrics.records import Parameters, RoundMetrics, WindowMetrics
from ...predict.predictor import raw_scores
from ...rows.sampling import is_in_round
from ...workers.memory import release_memory, reuse_buffers
from ...workers.worker import Worker
from ..data.binning import Matrices
from ..data.loading import SplitRows
from ..data.matrices import Binned
from .schedule import WINDOW

_SAMPLING = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
# The objectives that start from the mean label, each with the bounds that it must lie within.
_MEAN_INTERCEPTS = {
    "reg:squarederror": (-math.inf, math.inf),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), (0, 1)),
    **dict.fromkeys(("count:poisson", "reg:tweedie", "reg:gamma"), (0, math.inf)),
}


@dataclass(frozen=True)
class Step:
    rounds: range  # counted from 0
    validated: set[int]  # the rounds, counted from 1, after which the validation rows are scored
    scheduled: Parameters  # the parameters that a schedule has set
    wants_snapshot: bool


def begin(worker: Worker, parameters: Parameters, model: bytes) -> None:
    """Start a booster, or take up a snapshot of one."""
    built = worker.get(Matrices)
    matrices = [binned.matrix for binned in (built.validation, built.early_stopping, *built.blocks) if binned.matrix]
    own_sampling = {"subsample": 1} if _subsamples_by_weight(parameters) else {}
    built.booster = xgboost.Booster(
        {"max_cached_hist_node": built.plan.cached_nodes, **parameters, **own_sampling, "nthread": worker.threads},
        matrices,
        bytearray(model) or None,
    )
    if built.plan.storage == "memory":
        reuse_buffers()


def boost(worker: Worker, parameters: Parameters, metrics: MetricPlan, step: Step) -> tuple[list[RoundMetrics], bytes]:
    """Every worker has the same metrics; the first also returns the model, if asked."""
    booster, built, history = booster_of(worker), worker.get(Matrices), []
    has_early_stopping_rows = built.plan.blocks.early_stopping_share > 0
    if step.scheduled:
        booster.set_param(step.scheduled)
    for number in step.rounds:
        # Reloading the config resets two things. The column sampler, whose state a snapshot lacks, so that a resumed
        # fit would differ. And the one matrix whose cached margins a round updates, which must be the current block.
        is_new_block = len(built.blocks) > 1 and number % WINDOW == 0
        if is_new_block or any((parameters | step.scheduled).get(name, 1) != 1 for name in _SAMPLING):
            booster.load_config(booster.save_config())  # the cached margins stay
        block = _block_of(built, number)
        assert block.matrix
        if has_early_stopping_rows and number % WINDOW == 0:
            built.loss_before = _loss(worker, metrics, block, number) if number else 0
        if number == 0:
            _set_intercept(worker, parameters, block)
        if _subsamples_by_weight(parameters):
            block.matrix.set_weight(_round_weights(block.actual, parameters, number))
        booster.update(block.matrix, number)
        if number < 2:
            release_memory()
        history.append(entry := round_metrics(worker, metrics, number + 1, number + 1 in step.validated))
        if has_early_stopping_rows and (number + 1) % WINDOW == 0:
            entry["reading"] = _window_metrics(worker, metrics, step.scheduled, entry)
    return history, snapshot(worker) if step.wants_snapshot and not worker.peers.rank else b""


def _set_intercept(worker: Worker, parameters: Parameters, block: Binned) -> None:
    """Set `base_score` to the mean label. XGBoost would round each worker's sum, and a last digit changes splits."""
    low, high = _MEAN_INTERCEPTS.get(str(parameters["objective"]), (0, 0))
    if low == high or "base_score" in parameters or is_reweighted(parameters):
        return
    labels, weights = worker.get(Matrices).plan.encoding.target.to_booster(block.actual.values), block.actual.weights
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    sums = [np.einsum("i,i", labels, weights, dtype=np.float64), weights.sum(dtype=np.float64)]
    total, weight = worker.peers.total(np.array(sums))
    if weight and low < (mean := float(np.float32(total / weight))) < high:
        booster_of(worker).set_param({"base_score": mean})


def _subsamples_by_weight(parameters: Parameters) -> bool:
    """XGBoost draws rows by their order on each worker, so its model would depend on the number of workers.

    So we give the unsampled rows a weight of 0. That does not work for ranking, quantiles or `num_parallel_tree`.
    """
    return (
        0 < float(parameters.get("subsample", 1)) < 1
        and parameters.get("sampling_method", "uniform") == "uniform"
        and parameters.get("num_parallel_tree", 1) == 1
        and not str(parameters["objective"]).startswith(("rank:", "reg:quantileerror", "reg:absoluteerror"))
    )


def _round_weights(actual: Labels, parameters: Parameters, number: int) -> Vector:
    """The first round is not subsampled, since XGBoost estimates the intercept there if `base_score` is unset."""
    assert actual.hashes is not None
    is_drawn = is_in_round(actual.hashes, float(parameters["subsample"]), int(parameters["seed"]), number) | (
        number == 0
    )
    weights: Vector = is_drawn if actual.weights is None else is_drawn * actual.weights
    return weights.astype(np.float32)


def _block_of(built: Matrices, number: int) -> Binned:
    """Staying on a block for a few rounds spares most of the cost of bringing its margins up to date."""
    return built.blocks[number // WINDOW % len(built.blocks)]


def _loss(worker: Worker, metrics: MetricPlan, part: Binned, rounds: int) -> float:
    return cached_evaluation(worker, metrics, [part], rounds).metrics([metrics.loss]).get(metrics.loss, 0)


def _window_metrics(worker: Worker, metrics: MetricPlan, scheduled: Parameters, entry: RoundMetrics) -> WindowMetrics:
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
        "parameters": scheduled,
        "blocks": len(built.blocks),
        "gain": max(built.loss_before - entry["train"][metrics.loss], 0),
        "watched": _loss(worker, metrics, built.early_stopping, rounds),
        "level_gains": np.bincount(np.array(depths, int), gains).tolist(),
        "hessian": min(tree["sum_hessian"][0] for tree in trees),
    }


def round_metrics(worker: Worker, metrics: MetricPlan, rounds: int, is_validated: bool = True) -> RoundMetrics:
    """The history's entry for the model's first `rounds`."""
    built = worker.get(Matrices)
    if built.plan.validation_rows:
        of_train = [] if metrics.task == "ranking" else [metrics.loss]
    else:
        of_train = metrics.each_round if worker.get(SplitRows).settings.metrics else [metrics.loss]
    block = _block_of(built, rounds - 1)
    trained = cached_evaluation(worker, metrics, [block], rounds).metrics(of_train) if of_train else {}
    if of_train and metrics.loss not in trained:
        raise DataError(
            f"Training diverged at round {rounds}. Lower the learning rate, or scale down a target that is huge."
        )
    validated = {}
    if built.plan.validation_rows and is_validated:
        validated = cached_evaluation(worker, metrics, [built.validation], rounds).metrics(metrics.each_round)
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
