"""Measuring a trained network as it will be stored, one target at a time.

A `FoldModel` is a model together with the split on whose validation rows it is scored.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...columns.arrays import Matrix
from ...ludwig.features import input_values
from ...ludwig.files import Files
from ...ludwig.model import NetworkModel
from ...metrics.arrays import constant_prediction, row_metrics
from ...metrics.baseline import baseline
from ...metrics.diagnostics import diagnostics
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan
from ...metrics.records import Diagnostics, Metrics
from ...metrics.scored import Scored
from ...metrics.uncertainty import Uncertainty, uncertainty
from ...predict.encoding import Encoding, Features
from ...rows.batches import labels_of
from ...rows.splits import Split
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData, gather_sample
from ..validation.fold_models import FoldModel, score_out_of_fold

_SHUFFLED_ROWS, _BASELINE_ROWS = 500, 5000


@dataclass(frozen=True)
class StoredNetwork:
    """What a worker needs to score rows for one target."""

    features: Features
    files: Files

    @property
    def encoding(self) -> Encoding:
        return Encoding.from_json(self.features)

    def scorer(self, worker: Worker) -> NetworkModel:
        return NetworkModel(self.features, self.files, worker.threads, worker.heartbeat)


@dataclass(frozen=True)
class Measured:
    metrics: Metrics
    baseline: Metrics
    diagnostics: Diagnostics
    uncertainty: Uncertainty


def choose_threshold(data: TrainingData, model: FoldModel, plan: MetricPlan) -> float:
    """By the rule for XGBoost, on the validation rows of the model's split."""
    return data.together(_threshold, model, plan)


def measure(data: TrainingData, model: FoldModel, plan: MetricPlan, training_rows: int) -> Measured:
    return data.together(_measure, model, plan, _BASELINE_ROWS / training_rows)


def importances(data: TrainingData, model: StoredNetwork, split: Split, training_rows: int) -> list[dict[str, float]]:
    """For each target, each column's share of the squared change in the predictions when that column is shuffled."""
    changes = data.together(_changes_by_shuffling, model, split, _SHUFFLED_ROWS / training_rows)
    shares = changes / np.maximum(changes.sum(axis=0), 1e-30)
    return [dict(zip(model.encoding.names, of_target.tolist(), strict=True)) for of_target in shares.T]


def _threshold(worker: Worker, model: FoldModel, plan: MetricPlan) -> float:
    return score_out_of_fold(worker, [model]).evaluation(plan, worker.peers).threshold


def _measure(worker: Worker, model: FoldModel, plan: MetricPlan, baseline_rate: float) -> Measured:
    held, target, peers = worker.get(HeldRows), model.model.encoding.target, worker.peers
    scored = score_out_of_fold(worker, [model], held.settings.segments)
    evaluation = scored.evaluation(plan, peers)
    metrics = evaluation.metrics(plan.final)
    if target.is_array:
        constant = _baseline_of_arrays(worker, model, scored, baseline_rate).evaluation(plan, peers).metrics(plan.final)
    else:
        trained = Labels.joined(Labels.of(batch, target) for batch in held.side(model.split, False))
        constant = baseline(plan, trained, scored.actual, len(target.classes), peers)
    resampled = uncertainty(evaluation, metrics, plan.deciding, scored.segments)
    return Measured(metrics, constant, diagnostics(evaluation), resampled)


def _baseline_of_arrays(worker: Worker, model: FoldModel, scored: Scored, rate: float) -> Scored:
    """The same validation rows, with one prediction for all."""
    held, target = worker.get(HeldRows), model.model.encoding.target
    own = [
        label for batch in held.sample(model.split, False, rate) for label in labels_of(batch, target.name).to_pylist()
    ]
    constant = constant_prediction(target, [label for theirs in worker.peers.gathered(own) for label in theirs])
    labels = [label for batch in held.side(model.split, True) for label in labels_of(batch, target.name).to_pylist()]
    # For a target of arrays, `Scored` holds each row's metrics in place of its scores.
    return replace(scored, calibrated=row_metrics(target, labels, [constant] * len(labels)))


def _changes_by_shuffling(worker: Worker, stored: StoredNetwork, split: Split, rate: float) -> Matrix:
    """The shape is (input columns, targets). Every worker has the whole sample, and shuffles some of the columns."""
    model, peers = stored.scorer(worker), worker.peers
    encoding, network = model.encoding, model.network
    inputs, _ = gather_sample(worker, split, False, rate, encoding, with_texts=True)
    records = network.records(input_values(encoding, model.input_features, inputs))
    before = network.outputs(records, worker.heartbeat)
    changes = np.zeros((len(encoding.names), len(before)))
    for index in range(peers.rank, len(changes), peers.size):
        shuffled = records.copy()
        for feature, field in zip(model.input_features, network.input_fields, strict=True):
            if feature.column == encoding.names[index]:
                shuffled[field] = np.roll(records[field], 1, axis=0)  # the sample is in random order
        for target, (old, new) in enumerate(zip(before, network.outputs(shuffled, worker.heartbeat), strict=True)):
            changes[index, target] = np.mean((new - old) ** 2 if old.dtype.kind == "f" else new != old)
    return peers.total(changes)
