"""Agreeing on bins, and having every worker build its matrices with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost

from ...channel.events import say
from ...columns.arrays import Matrix
from ...errors import ClusterError, JobError
from ...features.profile import Profile
from ...features.sketch import Sketch, Summary, reference_matrix
from ...predict.encoding import Encoding
from ...rows.splits import Split
from ...workers.memory import release_memory
from ...workers.sizing import GB, PROCESS_BYTES
from ...workers.worker import Worker
from .loading import HeldRows, TrainingData
from .matrices import Binned, bin_rows, labels_of
from .matrix_plan import MatrixPlan, Storage


@dataclass
class Matrices:
    """A worker's binned rows."""

    plan: MatrixPlan
    train: Binned
    validation: Binned
    booster: xgboost.Booster | None = None  # it caches its predictions for them, and so goes when they do

    def side(self, is_held_out: bool) -> Binned:
        return self.validation if is_held_out else self.train


def sketch_bins(data: TrainingData, split: Split, encoding: Encoding, bins: int) -> Matrix:
    """The reference matrix."""

    def merged(replies: Iterator[list[Summary]]) -> Matrix:
        sketch = Sketch(encoding, bins)
        for summaries in replies:
            sketch.add(summaries)
        return reference_matrix(encoding, sketch.summaries(), bins)

    return data.ask(merged, _sketch, split, encoding, bins)


def plan_matrices(
    data: TrainingData, split: Split, profile: Profile, encoding: Encoding, reference: Matrix
) -> MatrixPlan:
    rows = profile.train.rows, profile.validation.rows
    return MatrixPlan(split, encoding, reference, *rows, _storage(data), _weight_scale(profile))


def build(data: TrainingData, plan: MatrixPlan) -> None:
    """See that every row is in exactly one worker's matrices. Call it within `with_recovery`."""
    data.load()
    train, validation = zip(*data.pool.all(_build, plan), strict=True)
    if (sum(train), sum(validation)) != (plan.train_rows, plan.validation_rows) or not all(train):
        raise JobError(
            f"The workers hold {train} training rows, which is not a sharing of all {plan.train_rows:,}. No model was "
            "stored; run again."
        )


def _weight_scale(profile: Profile) -> float:
    """XGBoost's regularisation is in units of weight, so weights that sum to 1 would allow no split."""
    if (mean := profile.train.weight / profile.train.rows) >= 0.1:
        return 1.0
    say(f"The weights average {mean:.3g}; training scales them to an average of 1")
    return 1 / mean


def _storage(data: TrainingData) -> Storage:
    need, limit = PROCESS_BYTES + data.pool.needed_bytes / len(data.pool), data.pool.shape.memory_limit
    if data.settings.uses_xgboost_ray:
        return "unbinned"
    if need <= limit:
        return "memory"
    sizes = f"Each worker needs about {need / GB:.1f} GB and can have {limit / GB:.1f} GB"
    if data.settings.gpus:
        raise ClusterError(f"{sizes}, and GPUs cannot train from disk. Use more workers, or no GPUs.")
    say(f"{sizes}, so the workers keep their rows on local disk (XGBoost's external memory). That is slower")
    return "disk"


def _sketch(worker: Worker, split: Split, encoding: Encoding, bins: int) -> list[Summary]:
    sketch = Sketch(encoding, bins)
    for batch in worker.get(HeldRows).side(split, False):
        sketch.observe(encoding.matrix(batch))
    return sketch.summaries()


def _build(worker: Worker, plan: MatrixPlan) -> tuple[int, int]:
    """Make the matrices, unless they are there. Returns the training and validation rows in them."""
    worker.leave_collective()
    if not (built := worker.find(Matrices)) or built.plan.token != plan.token:
        del built
        worker.forget(Matrices)
        validation = _binned(worker, plan, is_held_out=True)
        worker.keep(Matrices(plan, _binned(worker, plan, is_held_out=False), validation))
    train, held_out = worker.get(Matrices).train.matrix, worker.get(Matrices).validation.matrix
    return train.num_row() if train else 0, held_out.num_row() if held_out else 0


def _binned(worker: Worker, plan: MatrixPlan, is_held_out: bool) -> Binned:
    held, target = worker.get(HeldRows), plan.encoding.target
    batches = partial(held.side, plan.split, is_held_out)
    precision = np.float64 if is_held_out and not target.classes else np.float32
    labels = labels_of(batches(), target, bool(held.settings.weight), precision)
    if labels.weights is not None:
        labels.weights[:] *= plan.weight_scale
    binned = bin_rows(batches, labels, plan, worker.threads, not is_held_out)
    release_memory()
    return binned
