"""Asking the workers for samples of their rows, to look for what flatters a model."""

import math
from dataclasses import replace

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..errors import DataError
from ..features.profile import Profile
from ..model.learned_rows import row_hashes
from ..predict.encoding import Encoding
from ..predict.transforms.number import Number
from ..rows.batches import LABEL
from ..workers.worker import Worker
from .data.loading import HeldRows, TrainingData
from .data.matrix_plan import MatrixPlan
from .leaks import could_repeat, formula_leak, partial_leaks, shared_share

_LEAK_ROWS, _LEAK_COLUMNS = 200_000, 8
_FORMULA_ROWS, _FORMULA_COLUMNS = 2000, 100
_SHARED_ROWS = 2000


def find_leaks(data: TrainingData, plan: MatrixPlan, importance: dict[str, float]) -> list[str]:
    """Only the most important columns are looked at, since a model makes much of a leak."""
    if plan.encoding.target.task == "ranking":
        return []
    top = sorted(importance, key=importance.__getitem__, reverse=True)[:_LEAK_COLUMNS]
    encoding = Encoding([column for column in plan.encoding.inputs if column.name in top], plan.encoding.target)
    found = partial_leaks(encoding, *_sample_of(data, "train", encoding, plan.train_rows / _LEAK_ROWS))
    return _formula_leak(data, plan, importance) or found


def _formula_leak(data: TrainingData, plan: MatrixPlan, importance: dict[str, float]) -> list[str]:
    """Trees follow a sum of many columns too badly for the figures to give it away."""
    target = plan.encoding.target
    numbers = [replace(column, edges=[]) for column in plan.encoding.inputs if isinstance(column, Number)]
    if target.classes or len(numbers) < 2:
        return []
    numbers.sort(key=lambda column: -importance[column.name])
    encoding = Encoding([*numbers[:_FORMULA_COLUMNS]], target)
    rows, labels = _sample_of(data, "train", encoding, plan.train_rows / _FORMULA_ROWS)
    return formula_leak(encoding.names, rows, labels, target.name)


def check_no_shared_rows(data: TrainingData, encoding: Encoding, profile: Profile) -> None:
    """Raises if the validation dataset holds training rows."""
    if "validation" not in (job := data.job).sources:
        return
    remedy = "so its figures would flatter the model. Give rows that it does not train on, or no validation dataset."
    train, validation = (
        {f"{job.sources[name].location.url}/{file.path}".rstrip("/") for file in job.inventories[name].files}
        for name in ("train", "validation")
    )
    if validation <= train:
        raise DataError(f"The validation dataset is the training dataset, or a part of it, {remedy}")
    sizes = {"validation": profile.validation.rows, "train": profile.train.rows}
    samples = [_sample_of(data, name, encoding, rows / _SHARED_ROWS) for name, rows in sizes.items()]
    hashes = [row_hashes(rows.T, labels) for rows, labels in samples]
    wanted = np.unique(np.concatenate(hashes))
    counts = np.sum(data.ask(list, _count_copies, encoding, wanted), axis=0)
    of_validation, of_training = (counts[np.searchsorted(wanted, side)] for side in hashes)
    if share := shared_share(of_validation, of_training, could_repeat(samples[1][0], profile.train.rows)):
        raise DataError(f"About {share:.0%} of the validation dataset's rows are also training rows, {remedy}")


def _sample_of(data: TrainingData, table: str, encoding: Encoding, step: float) -> tuple[Matrix, Vector]:
    replies = data.ask(list, _sample, table, encoding, math.ceil(step))
    rows, labels = zip(*(part for reply in replies for part in reply), strict=True)
    return np.concatenate(rows), np.concatenate(labels)


def _sample(worker: Worker, table: str, encoding: Encoding, step: int) -> list[tuple[Matrix, Vector]]:
    """One in `step` of a table's rows, encoded, with their labels."""
    chosen = (batch.take(np.arange(0, len(batch), step)) for batch in worker.get(HeldRows).rows[table])
    return [(encoding.matrix(batch), encoding.target.encode(batch[LABEL])) for batch in chosen]


def _count_copies(worker: Worker, encoding: Encoding, wanted: Vector) -> Vector:
    """How often each of these sorted row hashes occurs in the training dataset."""
    counts = np.zeros(len(wanted), np.int64)
    for batch in worker.get(HeldRows).rows["train"]:
        hashes = row_hashes(encoding.matrix(batch).T, encoding.target.encode(batch[LABEL]))
        counts += np.bincount(np.searchsorted(wanted, hashes[np.isin(hashes, wanted)]), minlength=len(wanted))
    return counts
