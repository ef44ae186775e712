"""Looking for leakage: columns that give the target away, and validation rows that are also training rows."""

from dataclasses import replace

import numpy as np

from ...errors import DataError
from ...features.profile import Profile
from ...model.learned_rows import row_hashes
from ...predict.encoding import Encoding
from ...predict.transforms.number import Number
from ...rows.batches import labels_of
from ...rows.splits import Split
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData, gather_sample
from .leak_statistics import could_repeat, formula_leak, partial_leaks, shared_share

_LEAK_ROWS, _LEAK_COLUMNS = 200_000, 8
_FORMULA_ROWS, _FORMULA_COLUMNS = 2000, 100
_SHARED_ROWS = 2000


def find_leaks(
    data: TrainingData, split: Split, encoding: Encoding, rows: int, importance: dict[str, float]
) -> list[str]:
    """Warnings of columns that give the target away. `rows` is the number of training rows."""
    if encoding.target.task == "ranking" or encoding.target.is_array:
        return []
    return data.together(_find_leaks, split, rows, encoding.without_derived(), importance)


def check_no_shared_rows(data: TrainingData, split: Split, profile: Profile, encoding: Encoding) -> None:
    """Raises if the validation dataset holds training rows."""
    if "validation" not in (job := data.job).sources:
        return
    remedy = "so its metrics would flatter the model. Give rows that it does not train on, or no validation dataset."
    train, validation = (
        {f"{job.sources[name].location.url}/{file.path}".rstrip("/") for file in job.inventories[name].files}
        for name in ("train", "validation")
    )
    if validation <= train:
        raise DataError(f"The validation dataset is the training dataset, or a part of it, {remedy}")
    if share := data.together(_shared_share, split, profile.train.rows, profile.validation.rows, encoding):
        raise DataError(f"About {share:.0%} of the validation dataset's rows are also training rows, {remedy}")


def _find_leaks(worker: Worker, split: Split, rows: int, encoding: Encoding, importance: dict[str, float]) -> list[str]:
    """Only the most important columns are looked at, since a model makes much of a leak."""
    target, by_importance = encoding.target, sorted(encoding.inputs, key=lambda column: -importance[column.name])
    numbers = [replace(column, edges=[]) for column in by_importance if isinstance(column, Number)]
    if not target.classes and len(numbers) > 1:  # trees follow a sum too badly for the metrics to give it away
        terms = Encoding([*numbers[:_FORMULA_COLUMNS]], target)
        inputs, labels = gather_sample(worker, split, False, _FORMULA_ROWS / rows, terms)
        if found := formula_leak(terms.names, inputs.matrix, labels, target.name):
            return found
    leading = Encoding(by_importance[:_LEAK_COLUMNS], target)
    inputs, labels = gather_sample(worker, split, False, _LEAK_ROWS / rows, leading)
    own = {}
    for number in range(worker.peers.rank, len(leading.inputs), worker.peers.size):  # each worker takes some columns
        column = Encoding([leading.inputs[number]], target)
        own[number] = partial_leaks(column, inputs.matrix[:, np.array(leading.owners) == column.names[0]], labels)
    by_column = {number: warnings for part in worker.peers.gathered(own) for number, warnings in part.items()}
    return [warning for number in sorted(by_column) for warning in by_column[number]]


def _shared_share(worker: Worker, split: Split, train_rows: int, validation_rows: int, encoding: Encoding) -> float:
    """Counts how often each row of a sample of either side occurs among all the training rows."""
    validation, validation_labels = gather_sample(worker, split, True, _SHARED_ROWS / validation_rows, encoding)
    train, train_labels = gather_sample(worker, split, False, _SHARED_ROWS / train_rows, encoding)
    train_matrix = encoding.completed(train)
    samples = row_hashes(encoding.completed(validation).T, validation_labels), row_hashes(train_matrix.T, train_labels)
    wanted = np.unique(np.concatenate(samples))
    counts = np.zeros(len(wanted), np.int64)
    for batch in worker.get(HeldRows).side(split, False):
        hashes = row_hashes(encoding.matrix(batch).T, encoding.target.encode(labels_of(batch, encoding.target.name)))
        counts += np.bincount(np.searchsorted(wanted, hashes[np.isin(hashes, wanted)]), minlength=len(wanted))
    total = worker.peers.total(counts)
    of_validation, of_training = (total[np.searchsorted(wanted, sample)] for sample in samples)
    return shared_share(of_validation, of_training, could_repeat(train_matrix, train_rows))
