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
from ...model.expectations import learn_expected
from ...model.learned_rows import identifying_columns, in_sample, learned_rows, row_hashes, sampled_share
from ...predict.column_values import ColumnValues
from ...predict.encoding import Encoding
from ...predict.expectations import Expected, Fault
from ...predict.predictor import raw_scores
from ...rows.batches import EXPOSURE, LABEL, ROW, TIME
from ...rows.splits import Split
from ...workers.worker import Worker
from ..boosting.trees import ScoringModel
from ..data.loading import HeldRows, TrainingData
from ..data.matrix_plan import MatrixPlan
from ..fit import FittedModel

_PREDICTIONS, _OF_RARER, _MAX_PREDICTIONS = 5000, 200, 200_000  # as a rule; of a rare class among them; at most


@dataclass(frozen=True)
class ColumnSummaries:
    summary: Summary  # summary.json
    expected: list[Expected]  # what scoring checks each column against


def summarise_columns(
    data: TrainingData,
    model: FittedModel,
    predictions: Distribution,
    is_in_sample: bool,
    harmful_faults: dict[str, list[Fault]],
) -> ColumnSummaries:
    """Of the stored `model`'s training rows. The other arguments are from the evaluation, before any refit."""
    plan, encoding = model.matrices, model.matrices.encoding.without_derived()
    with data.context.phase("measuring"):
        replies = data.ask(list, _sampled_values, plan.split, encoding, sample_rows(encoding) / plan.train_rows)
        places, parts = zip(*(part for reply in replies for part in reply), strict=True)
        order = np.lexsort(np.concatenate(places, axis=1))
        sample = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
        summary: Summary = {
            "columns": of_columns(encoding, sample, plan.train_rows, [plan.split.keys.time_column]),
            "prediction": predictions,
            "is_in_sample": is_in_sample,
            "learned_rows": _learned_rows(data, plan, {name: sample[name] for name in encoding.names}),
        }
    absent = [name for name, column in data.schemas["train"].columns.items() if column.lacking_files]
    expected = learn_expected(encoding, summary["columns"], model.trees.importance, harmful_faults, absent, sample)
    return ColumnSummaries(summary, expected)


def summarise_predictions(data: TrainingData, model: FittedModel, rarest_share: float) -> Distribution:
    """Of the validation rows, if there are any: those of training rows are surer than new ones will be."""
    plan, rows = model.matrices, min(max(_PREDICTIONS, _OF_RARER / rarest_share), _MAX_PREDICTIONS)
    rate = rows / (plan.validation_rows or plan.train_rows)
    replies = data.ask(list, _sampled_predictions, plan.split, plan.validation_rows > 0, model.scoring_model, rate)
    values = np.concatenate([values for reply in replies for values in reply])
    return of_predictions(plan.encoding.target, values, model.metric_plan.threshold)


def _learned_rows(data: TrainingData, plan: MatrixPlan, sample: dict[str, Vector]) -> LearnedRows:
    names, share = identifying_columns(sample), sampled_share(plan.train_rows)
    by_name = {column.name: column for column in plan.encoding.inputs}
    encoding = Encoding([by_name[name] for name in names], plan.encoding.target)
    replies = data.ask(list, _sampled_hashes, plan.split, encoding, share)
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
        counts.update(in_sample(row_hashes(columns, encoding.target.encode(batch[LABEL])), share).tolist())
    return np.array(list(counts), np.uint64), np.array(list(counts.values()), np.int64)


def _sampled_predictions(
    worker: Worker, split: Split, is_held_out: bool, model: ScoringModel, rate: float
) -> list[Vector]:
    booster, encoding = model.scorer(worker).booster, model.encoding
    matrices = map(encoding.matrix, worker.get(HeldRows).sample(split, is_held_out, rate))
    scores = (model.adjustments.calibrated(raw_scores(booster, encoding, matrix)) for matrix in matrices)
    return [predicted_values(encoding.target, one) for one in scores]
