"""Agreeing on bins, and having every worker build its matrices with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost

from ...channel.events import say
from ...columns.arrays import Matrix, Vector
from ...errors import JobError
from ...features.out_of_fold import OutOfFold, training_matrix
from ...features.profile import Profile
from ...features.sketch import Summary, count_values, merge, reference_matrix
from ...metrics.labels import Labels
from ...predict.encoding import Encoding
from ...rows.splits import Split
from ...workers.memory import release_memory
from ...workers.worker import Worker
from .blocks import EARLY_STOPPING, EVERY_BLOCK, Blocks
from .loading import SplitRows, TrainingData, WorkerData
from .matrices import Binned, bin_rows
from .matrix_plan import MatrixPlan
from .memory import sized_for_workers

# The sample that bin edges come from. A larger one evens out the bins, and passes more through the driver.
_SAMPLE_CELLS, _MIN_ROWS_PER_BIN, _MAX_ROWS_PER_BIN = 4_000_000, 16, 256


@dataclass
class Matrices:
    """A worker's binned rows."""

    plan: MatrixPlan
    blocks: list[Binned]  # subsets of the training rows; each round trains on one
    early_stopping: Binned  # training rows that are held back to decide when to stop
    train_rows: int
    validation: Binned
    booster: xgboost.Booster | None = None  # it caches its predictions for them, and so goes when they do
    loss_before: float = 0  # on the current block, at the start of the schedule's window


def sketch_bins(
    data: WorkerData, split: Split, rows: int, encoding: Encoding, out_of_fold: OutOfFold | None, bins: int
) -> Matrix:
    """The reference matrix, whose values are every worker's bin edges. `rows` is the number of training rows."""
    numeric = [index for index, kind in enumerate(encoding.feature_types) if kind == "q"]
    size = np.clip(_SAMPLE_CELLS / max(len(numeric), 1), _MIN_ROWS_PER_BIN * bins, _MAX_ROWS_PER_BIN * bins)
    rate, few = min(size / rows, 1), 4 * bins
    replies = data.ask(list, _sample_for_bins, split, encoding, out_of_fold, numeric, rate)
    summaries = dict(zip(numeric, map(count_values, np.concatenate(replies).T), strict=True))
    if rate < 1 and (discrete := [index for index, (values, _) in summaries.items() if len(values) <= few]):
        counted = data.ask(partial(_merged, 2 * few), _count_values, split, encoding, out_of_fold, discrete, 2 * few)
        for index, (values, counts) in zip(discrete, counted, strict=True):
            # If not every value could be counted, those that were are added to the sample, at its scale.
            is_complete = len(values) < 2 * few
            summaries[index] = (values, counts) if is_complete else merge([summaries[index], (values, counts * rate)])
    return reference_matrix(encoding, list(summaries.values()), bins)


def plan_matrices(
    data: TrainingData,
    split: Split,
    profile: Profile,
    encoding: Encoding,
    out_of_fold: OutOfFold | None,
    reference: Matrix,
    blocks: Blocks,
) -> MatrixPlan:
    train, validation = profile.train, profile.validation
    if train.weight_scale != 1:
        say(f"The weights average {1 / train.weight_scale:.3g}; training scales them to an average of 1")
    plan = MatrixPlan(split, encoding, out_of_fold, reference, train.rows, validation.rows, blocks, train.weight_scale)
    return sized_for_workers(data, plan)


def build(data: WorkerData, plan: MatrixPlan) -> None:
    """Build each worker's matrices, and check the totals of their rows. Call it within `with_recovery`."""
    data.load()
    train, validation = zip(*data.pool.all(_build, plan), strict=True)
    if (sum(train), sum(validation)) != (plan.train_rows, plan.validation_rows) or not all(train):
        raise JobError(
            f"The workers hold {train} training and {validation} validation rows, where {plan.train_rows:,} and "
            f"{plan.validation_rows:,} were counted. No model was stored; run again."
        )


def _sample_for_bins(
    worker: Worker, split: Split, encoding: Encoding, out_of_fold: OutOfFold | None, features: list[int], rate: float
) -> Matrix:
    batches = worker.get(SplitRows).sample(split, False, rate)
    parts = [training_matrix(encoding, out_of_fold, batch)[:, features] for batch in batches]
    return np.concatenate([np.empty((0, len(features)), np.float32), *parts])


def _count_values(
    worker: Worker, split: Split, encoding: Encoding, out_of_fold: OutOfFold | None, features: list[int], most: int
) -> list[Summary]:
    matrices = (training_matrix(encoding, out_of_fold, batch) for batch in worker.get(SplitRows).side(split, False))
    return _merged(most, ([count_values(matrix[:, index]) for index in features] for matrix in matrices))


def _merged(most: int, parts: Iterator[list[Summary]]) -> list[Summary]:
    """Feature by feature. A worker with no training rows has an empty part."""
    total: list[Summary] = []
    for part in filter(None, parts):
        total = [merge(same, most) for same in zip(*([total, part] if total else [part]), strict=True)]
    return total


def _build(worker: Worker, plan: MatrixPlan) -> tuple[int, int]:
    """Make the matrices, unless they are there. Returns the training and validation rows in them."""
    if not (built := worker.find(Matrices)) or built.plan.token != plan.token:
        del built
        worker.leave_collective()
        worker.forget(Matrices)
        validation = _validation_matrix(worker, plan)
        worker.keep(Matrices(plan, *_training_matrices(worker, plan), validation))
    return worker.get(Matrices).train_rows, worker.get(Matrices).validation.rows


def _validation_matrix(worker: Worker, plan: MatrixPlan) -> Binned:
    def encoded() -> Iterator[Matrix]:
        return map(plan.encoding.matrix, worker.get(SplitRows).side(plan.split, True))

    return bin_rows(encoded, _labels(worker, plan, is_held_out=True)[0], plan, worker.threads, False)


def _training_matrices(worker: Worker, plan: MatrixPlan) -> tuple[list[Binned], Binned, int]:
    """The blocks, the early-stopping rows, and how many rows they hold, each counted once."""
    actual, numbers = _labels(worker, plan, is_held_out=False)
    early_stopping, *blocks = (
        _block(worker, plan, *plan.blocks.labels(actual, numbers, number))
        for number in (EARLY_STOPPING, *range(plan.blocks.count))
    )
    repeats = (len(blocks) - 1) * int((numbers == EVERY_BLOCK).sum())
    return blocks, early_stopping, sum(block.rows for block in (early_stopping, *blocks)) - repeats


def _block(worker: Worker, plan: MatrixPlan, is_in: Vector, actual: Labels) -> Binned:
    def encoded() -> Iterator[Matrix]:
        batches = worker.get(SplitRows).picked(plan.split, is_in) if is_in.any() else iter(())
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
    for batch in worker.get(SplitRows).side(plan.split, is_held_out):
        parts.append(actual := Labels.of(batch, target, precision, with_hashes=not is_held_out))
        if actual.weights is not None:
            actual.weights[:] *= plan.weight_scale
        numbers.append(plan.blocks.assign(batch, actual))
    return Labels.joined(parts), np.concatenate(numbers)
