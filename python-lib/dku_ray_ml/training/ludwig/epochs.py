"""Training the network on all workers, an epoch to a call, with a checkpoint after each."""

import gc
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...channel.events import Event, emit, say
from ...columns.arrays import Vector
from ...errors import JobError
from ...ludwig.batches import Batches, DistributedBatches
from ...ludwig.files import Files
from ...ludwig.model import ROWS_AT_ONCE
from ...metrics.records import RoundMetrics
from ...predict.transforms.derived import Inputs
from ...rows.sampling import is_sampled, place_hashes
from ...rows.splits import Split
from ...storage.temporary import temporary_folder
from ...workers.connections import listen
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData
from ..stages import Stages
from .encoding import NetworkEncoding

if TYPE_CHECKING:
    from ...ludwig.network import Network
    from ...ludwig.trainer import EpochTrainer

# In a column with fewer missing values than this, training hides this share of the values. Otherwise the network
# would never learn what to make of a missing one.
_FEW_MISSING, _HIDDEN_SHARE = 30, 0.01


@dataclass(frozen=True)
class Progress:
    """After an epoch."""

    files: Files = field(default_factory=dict)  # Ludwig's checkpoint; once it is over, the model with the best weights
    losses: list[dict[str, RoundMetrics]] = field(default_factory=list)  # for each epoch, by target
    best_epoch: int = 0
    expected_last_epoch: int = 0  # early stopping ends it there, unless a later epoch is better
    max_epochs: int = 0
    is_over: bool = False
    has_diverged: bool = False


@dataclass
class _Tensors:
    """A worker's rows, as the network takes them."""

    network: "Network"
    records: Vector  # of its training rows, on disk
    hashes: Vector  # of the rows' positions in the table
    early_stopping: list[Vector]  # the records of its early-stopping rows, in parts


@dataclass
class _Fitting:
    trainer: "EpochTrainer"
    rows: DistributedBatches
    early_stopping: Batches | None


def fit_network(data: TrainingData, stages: Stages, split: Split, rows: int, encoding: NetworkEncoding) -> Progress:
    """The split's validation rows decide when to stop. `rows` is the number of its training rows."""
    pool, progress = data.pool, stages.get("the epochs", Progress())

    def attempt() -> Progress:
        nonlocal progress
        with data.context.phase("preprocessing"):
            data.load()
            pool.all(_build_tensors, split, rows, encoding)
        with data.context.phase("training"):
            pool.connect()
            pool.collective(_start_trainer, progress.files)
            while not progress.is_over:
                started = time.monotonic()
                progress = _check_equal_weights(list(pool.collective(_train_epoch, progress.losses, encoding)))
                pool.note_advance()
                stages.save("the epochs", progress, f"epoch {len(progress.losses)}")
                _report_progress(progress, time.monotonic() - started)
            pool.all(_free_memory)
        return progress

    if not progress.is_over:
        pool.with_recovery(attempt)
    if progress.has_diverged:
        data.context.warn("The training diverged, and was stopped there. Lower trainer.learning_rate in the config.")
    say(f"Keeping the weights of epoch {progress.best_epoch}, which are equal on all {len(pool)} worker(s)")
    return progress


def _check_equal_weights(replies: list[tuple[str, Progress]]) -> Progress:
    if len({weights_hash for weights_hash, _ in replies}) > 1:
        raise JobError(
            "The workers ended an epoch with different weights, so no model was stored. Check that all nodes have the "
            "same PyTorch and processor type."
        )
    return replies[0][1]


def _report_progress(progress: Progress, epoch_seconds: float) -> None:
    done, latest = len(progress.losses), progress.losses[-1].values()
    end = done if progress.is_over else progress.expected_last_epoch
    sides = {
        "training loss": [one["train"] for one in latest],
        "early-stopping loss": [one["validation"] for one in latest],
    }
    event: Event = {"event": "round", "unit": "Epoch", "round": done, "rounds": end}
    event["is_estimate"] = done < end < progress.max_epochs
    event["metrics"] = {name: sum(one["loss"] for one in found) for name, found in sides.items() if all(found)}
    if not progress.is_over:
        event["seconds_left"] = round(epoch_seconds * (end - done), 1)
    emit(event)


def _build_tensors(worker: Worker, split: Split, rows: int, encoding: NetworkEncoding) -> None:
    """Convert the worker's rows once. The result is kept until the worker is given other rows."""
    from ...ludwig.network import Network, set_threads

    if worker.find(_Tensors):
        return
    held = worker.get(HeldRows)
    set_threads(worker.threads)
    network = Network.untrained(encoding.config, encoding.metadata)

    def batches(is_early_stopping: bool) -> Iterator[pa.Table]:
        for batch in held.side(split, is_early_stopping):
            for start in range(0, len(batch), ROWS_AT_ONCE):
                worker.heartbeat()
                yield batch[start : start + ROWS_AT_ONCE]

    hashes = []
    with tempfile.TemporaryFile(dir=temporary_folder()) as file:
        for batch in batches(is_early_stopping=False):
            hashes.append(place_hashes(batch))
            inputs = _with_values_hidden(encoding, encoding.columns.read(batch), hashes[-1], rows, split.seed)
            file.write((part := network.records(encoding.values(batch, inputs))).tobytes())
        file.flush()
        records = np.memmap(file, part.dtype, "r")  # it outlives the file's handle
    early_stopping = [
        network.records(encoding.values(batch, encoding.columns.read(batch)))
        for batch in batches(is_early_stopping=True)
    ]
    worker.keep(_Tensors(network, records, np.concatenate(hashes), early_stopping))


def _with_values_hidden(encoding: NetworkEncoding, inputs: Inputs, hashes: Vector, rows: int, seed: int) -> Inputs:
    for column, first in zip(encoding.columns.inputs, encoding.columns.firsts, strict=True):
        if column.missing_share * rows < _FEW_MISSING:
            hidden = np.flatnonzero(is_sampled(hashes, _HIDDEN_SHARE, seed + (first + 1 << 32)))
            inputs.matrix[hidden, first : first + len(column.feature_types)] = np.nan
            for row in hidden if first in inputs.texts else ():
                inputs.texts[first][row] = ""
    return inputs


def _start_trainer(worker: Worker, checkpoint: Files) -> None:
    """Join PyTorch's process group, and make a trainer that goes on from the checkpoint."""
    from ...ludwig.trainer import EpochTrainer, choose_device, join_group

    tensors, settings, peers = worker.get(_Tensors), worker.get(HeldRows).settings, worker.peers
    choose_device(has_gpu=settings.gpus > 0)
    _leave_process_group(worker)
    if peers.size > 1:
        peers.on_leave = lambda: _leave_process_group(worker)
        listener = None if peers.rank else listen(worker.address)
        host, port = peers.broadcast((worker.address, listener.getsockname()[1] if listener else 0), 0)
        join_group(host, port, listener, worker.address, peers.rank, peers.size, settings.stall_seconds)
    # The early-stopping rows are shared out evenly, since one worker may have read them all.
    parts = [part for theirs in peers.gathered(tensors.early_stopping) for part in theirs]
    early_stopping = None
    if parts:
        joined = np.concatenate(parts)
        early_stopping = Batches(joined[peers.rank % len(joined) :: peers.size].copy(), worker.heartbeat)
    rows = DistributedBatches(tensors.records, worker.heartbeat, tensors.hashes, settings.seed, peers.size, peers.total)
    tensors.network.reset_weights(settings.seed)
    if not checkpoint:
        tensors.network.check_loads()
    trainer = EpochTrainer(tensors.network, checkpoint, settings.seed, peers.rank)
    worker.keep(_Fitting(trainer, rows, early_stopping))


def _leave_process_group(worker: Worker) -> None:
    """Close the group's connections, or its other workers would wait for this one."""
    from ...ludwig.trainer import leave_group

    worker.forget(_Fitting)
    leave_group()
    gc.collect()  # the trainer refers to the group, and to itself


def _free_memory(worker: Worker) -> None:
    _leave_process_group(worker)
    worker.forget(_Tensors)


def _train_epoch(
    worker: Worker, losses: list[dict[str, RoundMetrics]], encoding: NetworkEncoding
) -> tuple[str, Progress]:
    """A hash of the best weights so far, and the progress. Only the first worker sends the files."""
    fitting, network, epoch = worker.get(_Fitting), worker.get(_Tensors).network, len(losses) + 1
    trainer = fitting.trainer
    tracker = trainer.train_epoch(fitting.rows, fitting.early_stopping)
    is_over = trainer.is_over or trainer.has_diverged
    if tracker.epoch != epoch and not is_over:
        raise JobError(f"Ludwig could not go on after epoch {epoch - 1}. Run again, with 'Resume' (resume) off.")

    def latest(by_output: Any, name: str) -> dict[str, float]:
        found = by_output[name]["loss"]
        _, step, loss = found[-1] if found else (0, 0, np.nan)
        is_of_this_epoch = step > (epoch - 1) * trainer.steps_per_epoch  # train_steps can end an epoch unmeasured
        return {"loss": float(loss)} if is_of_this_epoch and np.isfinite(loss) else {}

    of_epoch: dict[str, RoundMetrics] = {
        target.name: {
            "round": epoch,
            "train": latest(tracker.train_metrics, name),
            "validation": latest(tracker.validation_metrics, name),
        }
        for target, name in zip(encoding.targets, network.output_names, strict=True)
    }
    best = -(-tracker.best_eval_metric_steps // trainer.steps_per_epoch) or epoch
    stops_early = fitting.early_stopping is not None and trainer.early_stop > 0
    last = min(best + trainer.early_stop, trainer.epochs) if stops_early else trainer.epochs
    files = {} if worker.peers.rank else network.save() if is_over else trainer.checkpoint()
    progress = Progress(files, [*losses, of_epoch], best, last, trainer.epochs, is_over, trainer.has_diverged)
    return trainer.weights_hash(), progress
