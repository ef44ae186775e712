"""What a run keeps of its rows for comparing new ones with them: counts and limits, but no row."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...columns.arrays import Vector, to_numpy
from ...metrics.distributions import (
    Distribution,
    LearnedRows,
    Summary,
    of_columns,
    of_predictions,
    predicted_values,
    sample_rows,
)
from ...metrics.plan import MetricPlan
from ...model.expectations import learn_expected
from ...model.learned_rows import identifying_columns, in_sample, learned_rows, row_hashes, sampled_share
from ...predict.column_values import ColumnValues
from ...predict.encoding import Encoding
from ...predict.expectations import Expected, Fault
from ...rows.batches import EXPOSURE, ROW, TIME, labels_of
from ...rows.splits import Split
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData
from ..validation.fold_models import FoldModel

_PREDICTIONS, _OF_RARER, _MAX_PREDICTIONS = 5000, 200, 200_000  # as a rule; of a rare class among them; at most


@dataclass(frozen=True)
class ColumnSummaries:
    summary: Summary  # summary.json
    expected: list[Expected]  # what scoring checks each column against


def summarise_columns(
    data: TrainingData,
    split: Split,
    encoding: Encoding,
    rows: int,
    importance: dict[str, float],
    predictions: Distribution,
    is_in_sample: bool,
    harmful_faults: dict[str, list[Fault]],
) -> ColumnSummaries:
    """Of the stored model's training `rows`. The last three are from the evaluation, before any refit."""
    encoding = encoding.without_derived()
    with data.context.phase("measuring"):
        replies = data.ask(list, _sampled_values, split, encoding, sample_rows(encoding) / rows)
        places, parts = zip(*(part for reply in replies for part in reply), strict=True)
        order = np.lexsort(np.concatenate(places, axis=1))
        sample = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
        summary: Summary = {
            "columns": of_columns(encoding, sample, rows, [split.keys.time_column]),
            "prediction": predictions,
            "is_in_sample": is_in_sample,
            "learned_rows": _learned_rows(data, split, encoding, rows, {name: sample[name] for name in encoding.names}),
        }
    absent = [name for name, column in data.schemas["train"].columns.items() if column.lacking_files]
    expected = learn_expected(encoding, summary["columns"], importance, harmful_faults, absent, sample)
    return ColumnSummaries(summary, expected)


def summarise_predictions(
    data: TrainingData, model: FoldModel, rows: int, is_held_out: bool, plan: MetricPlan, rarest_share: float
) -> Distribution:
    """Of the `rows` on one side of the model's split. Those of training rows are surer than new ones will be."""
    wanted = min(max(_PREDICTIONS, _OF_RARER / rarest_share), _MAX_PREDICTIONS)
    replies = data.ask(list, _sampled_predictions, model, is_held_out, wanted / rows)
    values = np.concatenate([values for reply in replies for values in reply])
    return of_predictions(model.model.encoding.target, values, plan.threshold)


def _learned_rows(
    data: TrainingData, split: Split, encoding: Encoding, rows: int, sample: dict[str, Vector]
) -> LearnedRows:
    names, share = identifying_columns(sample), sampled_share(rows)
    by_name = {column.name: column for column in encoding.inputs}
    identifying = Encoding([by_name[name] for name in names], encoding.target)
    replies = data.ask(list, _sampled_hashes, split, identifying, share)
    hashes, counts = (np.concatenate(side) for side in zip(*replies, strict=True))
    distinct, places = np.unique(hashes, return_inverse=True)
    return learned_rows(names, share, distinct, np.bincount(places, counts).astype(np.int64))


def _sampled_values(
    worker: Worker, split: Split, encoding: Encoding, rate: float
) -> list[tuple[Vector, dict[str, Vector]]]:
    """For each batch: the rows' places and times, and their values."""
    reader, exposure, parts = ColumnValues(encoding), encoding.target.exposure, []
    for batch in worker.get(HeldRows).sample(split, False, rate):
        places = np.array([to_numpy(batch[ROW]), to_numpy(batch[TIME if TIME in batch.column_names else ROW])])
        named = batch.append_column(exposure, batch[EXPOSURE]) if exposure else batch
        parts.append((places, reader.of(named, encoding.read(named))))
    return parts


def _sampled_hashes(worker: Worker, split: Split, encoding: Encoding, share: float) -> tuple[Vector, Vector]:
    """Distinct hashes, and how many rows have each."""
    counts: Counter[int] = Counter()
    for batch in worker.get(HeldRows).side(split, False):
        columns = encoding.read(batch).matrix.T[encoding.firsts]
        labels = encoding.target.encode(labels_of(batch, encoding.target.name))
        counts.update(in_sample(row_hashes(columns, labels), share).tolist())
    return np.array(list(counts), np.uint64), np.array(list(counts.values()), np.int64)


def _sampled_predictions(worker: Worker, model: FoldModel, is_held_out: bool, rate: float) -> list[Vector]:
    scorer, batches = model.model.scorer(worker), worker.get(HeldRows).sample(model.split, is_held_out, rate)
    return [predicted_values(scorer.encoding.target, scorer.calibrated_scores(batch)) for batch in batches]
