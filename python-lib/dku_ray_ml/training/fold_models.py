"""Models paired with their validation rows: one for the hold-out, or one for each fold."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ..columns.arrays import Vector
from ..metrics.plan import MetricPlan
from ..metrics.scored import Scored
from ..metrics.uncertainty import Uncertainty, uncertainty
from ..model.documents import HeldOut, StoredModel
from ..predict.encoding import Features, Target
from ..predict.predictor import Model
from ..rows.splits import Split
from ..workers.worker import Worker
from .data.loading import HeldRows


@dataclass(frozen=True)
class FoldModel:
    split: Split  # it did not learn from these validation rows
    model: StoredModel


def stored_model(features: Features, booster: bytes) -> StoredModel:
    return {"features": features, "booster": base64.b64encode(booster).decode()}


def booster_of(model: StoredModel) -> bytes:
    return base64.b64decode(model["booster"])


def score_out_of_fold(
    worker: Worker,
    held: HeldRows,
    models: Sequence[FoldModel],
    target: Target,
    segments: Sequence[str] = (),
    mask: Callable[[pa.Table], Vector] | None = None,
) -> Scored:
    """Each model's validation rows, or those of them in the `mask`, as that model scores them."""
    parts = []
    for one in models:
        model = Model(one.model["features"], booster_of(one.model), worker.threads)
        batches = (batch.filter(mask(batch)) if mask else batch for batch in held.side(one.split, True))
        parts.append(Scored.of(model, filter(len, batches), target, segments))
    return Scored.concatenated(parts)


def measure_out_of_fold(
    worker: Worker, models: Sequence[FoldModel], target: Target, metrics: MetricPlan
) -> tuple[HeldOut, Uncertainty]:
    held = worker.get(HeldRows)
    scored = score_out_of_fold(worker, held, models, target, held.settings.segments)
    evaluation = scored.evaluation(metrics, worker.peers)
    figures = evaluation.figures(metrics.final)
    found = uncertainty(evaluation, figures, metrics.deciding, scored.segments)
    return {"figures": figures, "intervals": found.intervals, "rows": evaluation.rows()}, found
