"""Models paired with rows that they were not fitted on, and their scores on those rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from ...columns.arrays import Vector
from ...metrics.scored import Scored
from ...predict.base_model import BaseScorer
from ...predict.encoding import Encoding
from ...rows.splits import Split
from ...workers.worker import Worker
from ..data.loading import HeldRows


class SentModel(Protocol):
    """A model as it is sent to the workers."""

    @property
    def encoding(self) -> Encoding: ...

    def scorer(self, worker: Worker) -> BaseScorer: ...


@dataclass(frozen=True)
class FoldModel:
    split: Split  # the model was not fitted on its validation rows
    model: SentModel


def score_out_of_fold(
    worker: Worker,
    folds: Sequence[FoldModel],
    segments: Sequence[str] = (),
    mask: Callable[[pa.Table], Vector] | None = None,
) -> Scored:
    """This worker's validation rows of each fold, or those of them in the `mask`, as that fold's model scores them."""
    parts = []
    for fold in folds:
        batches = worker.get(HeldRows).validation_rows(fold.split, mask)
        parts.append(Scored.of(fold.model.scorer(worker), batches, fold.model.encoding.target, segments))
    return Scored.concatenated(parts)
