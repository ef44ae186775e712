"""Having the workers learn the time column's periods, from a sample that they pass among themselves."""

import numpy as np

from ...features.examples import Outcomes
from ...features.periods import with_periods
from ...predict.encoding import Encoding
from ...predict.transforms.date import Date
from ...predict.transforms.number import Number
from ...rows.splits import Split
from ...workers.worker import Worker
from ..parameters import monotone_columns
from .loading import TrainingData, gather_sample

_SAMPLE_ROWS = 100_000


def encode_time(data: TrainingData, split: Split, encoding: Encoding, train_rows: int) -> Encoding:
    """Unchanged unless the time column is a feature. Periods could break a monotone constraint on it."""
    name = split.keys.time_column
    is_feature = any(isinstance(column, (Date, Number)) and column.name == name for column in encoding.inputs)
    if not is_feature or name in monotone_columns(data.settings):
        return encoding
    return data.together(_learn_periods, split, encoding, _SAMPLE_ROWS / train_rows)


def _learn_periods(worker: Worker, split: Split, encoding: Encoding, rate: float) -> Encoding:
    """Only the first worker's reply counts."""
    name = split.keys.time_column
    dates = Encoding([one for one in encoding.inputs if one.name == name or isinstance(one, Date)], encoding.target)
    inputs, labels = gather_sample(worker, split, False, rate, dates)
    if worker.peers.rank:
        return encoding
    outcomes = Outcomes.of(labels, np.ones(len(labels)), len(encoding.target.classes))(labels)
    times = {column: inputs.matrix[:, index].astype(np.float64) for column, index in dates.places.items()}
    return with_periods(encoding, name, times, outcomes)
