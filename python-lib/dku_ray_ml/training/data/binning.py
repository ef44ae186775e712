"""Agreeing on bins, and having every worker build its matrices with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost

from ...channel.events import say
from ...columns.arrays import Matrix, Vector, to_numpy
from ...errors import JobError
from ...features.out_of_fold import OutOfFold, training_matrix
from ...features.profile import Profile
from ...features.sketch import Sketch, Summary, reference_matrix
from ...metrics.labels import Labels
from ...predict.encoding import Encoding
from ...rows.batches import QUERY, ROW
from ...rows.splits import Split
from ...workers.memory import release_memory
from ...workers.sizing import GB
from ...workers.worker import Worker
from .blocks import EVERY, WATCHED, Blocks
from .loading import HeldRows, TrainingData
from .matrices import Binned, bin_rows
from .matrix_plan import MatrixPlan
from .room import find_room

_LEAST_MEAN_WEIGHT = 0.1


@dataclass
class Matrices:
    """A worker's binned rows."""

    plan: MatrixPlan
    blocks: list[Binned]  # of the training rows
    watched: Binned  # the rest of them
    train_rows: int
    validation: Binned
    booster: xgboost.Booster | None = None  # it caches its predictions for them, and so goes when they do
    loss_before: float = 0  # of a steered fit, on the block that it is reading


def sketch_bins(data: TrainingData, split: Split, encoding: Encoding, versions: OutOfFold | None, bins: int) -> Matrix:
    """The reference matrix."""

    def merged(replies: Iterator[list[Summary]]) -> Matrix:
        sketch = Sketch(encoding, bins)
        for summaries in replies:
            sketch.add(summaries)
        return reference_matrix(encoding, sketch.summaries(), bins)

    return data.ask(merged, _sketch, split, encoding, versions, bins)


def plan_matrices(
    data: TrainingData, split: Split, profile: Profile, encoding: Encoding, reference: Matrix, blocks: Blocks
) -> MatrixPlan:
    rows, room = (profile.train.rows, profile.validation.rows), find_room(data)
    if (scale := _weight_scale(profile)) != 1:
        say(f"The weights average {1 / scale:.3g}; training scales them to an average of 1")
    return MatrixPlan(
        split,
        encoding,
        reference,
        *rows,
        room.storage,
        scale,
        _cached_nodes(room.spare_bytes, encoding, reference),
        blocks,
    )


def build(data: TrainingData, plan: MatrixPlan) -> None:
    """See that every row is in exactly one worker's matrices. Call it within `with_recovery`."""
    data.load()
    train, validation = zip(*data.pool.all(_build, plan), strict=True)
    if (sum(train), sum(validation)) != (plan.train_rows, plan.validation_rows) or not all(train):
        raise JobError(
            f"The workers hold {train} training rows, which is not a sharing of all {plan.train_rows:,}. No model was "
            "stored; run again."
        )


def weight_unit(profile: Profile) -> float:
    """The mean of the weights that XGBoost is given."""
    train = profile.train
    return train.weight / (train.rows if _weight_scale(profile) == 1 else train.given_weight)


def _weight_scale(profile: Profile) -> float:
    """XGBoost's regularisation is in units of weight, so weights that sum to 1 would allow no split."""
    return 1.0 if (mean := profile.train.given_weight / profile.train.rows) >= _LEAST_MEAN_WEIGHT else 1 / mean


def _cached_nodes(spare: float, encoding: Encoding, reference: Matrix) -> int:
    """Left alone, XGBoost keeps a histogram for every node of a deep tree, whatever memory there is."""
    return max(int(min(spare / 8, GB) / (16 * (np.isfinite(reference).sum() + sum(encoding.codes)))), 64)


def _sketch(worker: Worker, split: Split, encoding: Encoding, versions: OutOfFold | None, bins: int) -> list[Summary]:
    sketch = Sketch(encoding, bins)
    for batch in worker.get(HeldRows).side(split, False):
        sketch.observe(training_matrix(encoding, versions, batch))
    return sketch.summaries()


def _build(worker: Worker, plan: MatrixPlan) -> tuple[int, int]:
    """Make the matrices, unless they are there. Returns the training and validation rows in them."""
    worker.leave_collective()
    if not (built := worker.find(Matrices)) or built.plan.token != plan.token:
        del built
        worker.forget(Matrices)
        validation = _validation_matrix(worker, plan)
        worker.keep(Matrices(plan, *_training_matrices(worker, plan), validation))
    return worker.get(Matrices).train_rows, worker.get(Matrices).validation.rows


def _validation_matrix(worker: Worker, plan: MatrixPlan) -> Binned:
    def encoded() -> Iterator[Matrix]:
        return map(plan.encoding.matrix, worker.get(HeldRows).side(plan.split, True))

    return bin_rows(encoded, _labels(worker, plan, is_held_out=True)[0], plan, worker.threads, False)


def _training_matrices(worker: Worker, plan: MatrixPlan) -> tuple[list[Binned], Binned, int]:
    """The blocks, the watched rows, and how many rows they hold, each counted once."""
    actual, numbers = _labels(worker, plan, is_held_out=False)
    watched, *blocks = (
        _block(worker, plan, *plan.blocks.labels(actual, numbers, number))
        for number in (WATCHED, *range(plan.blocks.count))
    )
    repeats = (len(blocks) - 1) * int((numbers == EVERY).sum())
    return blocks, watched, sum(block.rows for block in (watched, *blocks)) - repeats


def _block(worker: Worker, plan: MatrixPlan, is_in: Vector, actual: Labels) -> Binned:
    def encoded() -> Iterator[Matrix]:
        batches = worker.get(HeldRows).picked(plan.split, is_in) if is_in.any() else iter(())
        return (np.ascontiguousarray(plan.training_matrix(batch)) for batch in batches)

    # XGBoost reads the rows three times, and a small share of them can be kept meanwhile.
    kept = list(encoded()) if plan.storage == "memory" and is_in.mean() < 0.3 else None
    binned = bin_rows(encoded if kept is None else partial(iter, kept), actual, plan, worker.threads, kept is None)
    del kept
    release_memory()
    return binned


def _labels(worker: Worker, plan: MatrixPlan, is_held_out: bool) -> tuple[Labels, Vector]:
    """With each row's block."""
    target, parts, numbers = plan.encoding.target, [], [np.empty(0, np.int8)]
    precision = np.float64 if target.offset or (is_held_out and not target.classes) else np.float32
    for batch in worker.get(HeldRows).side(plan.split, is_held_out):
        parts.append(actual := Labels.of(batch, target, precision))
        if actual.weights is not None:
            actual.weights[:] *= plan.weight_scale
        numbers.append(plan.blocks.deal(actual, to_numpy(batch[QUERY if QUERY in batch.column_names else ROW])))
    return Labels.joined(parts), np.concatenate(numbers)
