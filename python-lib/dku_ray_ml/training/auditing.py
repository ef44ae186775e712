"""Asking the workers for samples of their rows, to look for what flatters a model."""

import math

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..metrics.leaks import partial_leaks, row_hashes, shared_share
from ..predict.encoding import Encoding
from ..spec.jobs import TrainJob
from .data.loading import Preparation
from .data.matrix_plan import Layout

_LEAK_ROWS, _LEAK_COLUMNS = 200_000, 8
_SHARED_ROWS = 2000


def find_leaks(data: Preparation, layout: Layout, importance: dict[str, float]) -> list[str]:
    """Only the most important columns are looked at, since a model makes much of a leak."""
    if layout.encoding.target.task == "ranking":
        return []
    top = sorted(importance, key=importance.__getitem__, reverse=True)[:_LEAK_COLUMNS]
    encoding = Encoding([column for column in layout.encoding.inputs if column.name in top], layout.encoding.target)
    return partial_leaks(encoding, *_sample(data, "train", encoding, layout.train_rows / _LEAK_ROWS))


def find_shared_rows(job: TrainJob, data: Preparation, layout: Layout) -> list[str]:
    if "validation" not in job.sources:
        return []
    remedy = "so the figures flatter the model. Validate on rows that it does not train on."
    train, validation = (
        {f"{job.sources[name].location.url}/{file.path}".rstrip("/") for file in job.inventories[name].files}
        for name in ("train", "validation")
    )
    if validation <= train:
        return [f"The validation dataset is the training dataset, or a part of it, {remedy}"]
    hashes = [
        row_hashes(*_sample(data, name, layout.encoding, rows / _SHARED_ROWS))
        for name, rows in (("validation", layout.validation_rows), ("train", layout.train_rows))
    ]
    wanted = np.unique(np.concatenate(hashes))
    counts = np.sum(data.ask(list, "count_copies", layout.encoding, wanted), axis=0)
    if share := shared_share(*(counts[np.searchsorted(wanted, side)] for side in hashes)):
        return [f"About {share:.0%} of the validation rows are also training rows, {remedy}"]
    return []


def _sample(data: Preparation, table: str, encoding: Encoding, step: float) -> tuple[Matrix, Vector]:
    parts = [part for reply in data.ask(list, "sample", table, encoding, math.ceil(step)) for part in reply]
    rows, labels = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(labels)
