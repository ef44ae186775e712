"""Having the workers learn the time column's periods, from a sample that they pass among themselves."""

import numpy as np

from ...features.examples import Outcomes
from ...features.periods import with_periods
from ...predict.encoding import Encoding
from ...predict.transforms.date import Date
from ...predict.transforms.number import Number
from ...rows.batches import LABEL, identities
from ...rows.splits import Split
from ...workers.worker import Worker
from ..parameters import monotone_columns
from .loading import HeldRows, TrainingData

_SAMPLE_ROWS = 100_000


def encode_time(data: TrainingData, split: Split, encoding: Encoding, train_rows: int) -> Encoding:
    """Unchanged unless the time column is a feature. Periods could break a monotone constraint on it."""
    name = split.keys.time_column
    is_feature = any(isinstance(column, (Date, Number)) and column.name == name for column in encoding.inputs)
    if not is_feature or name in monotone_columns(data.settings):
        return encoding
    return data.together(_learn_periods, split, encoding, _SAMPLE_ROWS / train_rows)


def _learn_periods(worker: Worker, split: Split, encoding: Encoding, chance: float) -> Encoding:
    """Only the first worker's reply counts."""
    held, name = worker.get(HeldRows), split.keys.time_column
    columns = [one for one in encoding.inputs if one.name == name or isinstance(one, Date)]
    own = [
        (identities(batch), encoding.target.encode(batch[LABEL]), *(one.apply(batch)[0] for one in columns))
        for batch in held.drawn(split, False, chance)
    ]
    parts = [part for theirs in worker.peers.gathered(own) for part in theirs]
    if worker.peers.rank:
        return encoding
    numbers, labels, *first_features = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(numbers)
    outcomes = Outcomes.of(labels[order], np.ones(len(labels)), len(encoding.target.classes))(labels[order])
    # The model's matrix is float32, and the periods must end on its very values.
    times = {
        one.name: values[order].astype(np.float32).astype(np.float64)
        for one, values in zip(columns, first_features, strict=True)
    }
    return with_periods(encoding, name, times, outcomes)
