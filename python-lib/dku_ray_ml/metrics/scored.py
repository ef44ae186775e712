"""A worker's rows as a model scores them, beside what they are measured against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, flat, to_numpy
from ..predict.base_model import BaseScorer, Scores
from ..predict.encoding import Target
from ..rows.batches import EXPOSURE, SEGMENT, labels_of
from .arrays import row_metrics
from .curves import Peers
from .evaluation import Evaluation
from .labels import Labels
from .plan import MetricPlan


@dataclass(frozen=True)
class Scored:
    actual: Labels
    raw: Matrix  # the model's own scores. For a target of arrays, each row's metrics
    calibrated: Matrix
    bounds: Matrix | None = None  # of each row's prediction interval
    segments: dict[str, list[pa.Array]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, scorer: BaseScorer, batches: Iterable[pa.Table], target: Target, segments: Sequence[str] = ()
    ) -> "Scored":
        """`target` numbers the classes of the labels."""

        def scores(batch: pa.Table) -> Scores:
            inputs, exposures = scorer.encoding.read(batch), to_numpy(batch[EXPOSURE]) if target.exposure else None
            return scorer.scores(inputs, scorer.encoding.completed(inputs), exposures)

        return cls.joined(scorer, ((batch, scores(batch)) for batch in batches), target, segments)

    @classmethod
    def joined(
        cls, scorer: BaseScorer, parts: Iterable[tuple[pa.Table, Scores]], target: Target, segments: Sequence[str]
    ) -> "Scored":
        raw = [row_metrics(target, [], []) if target.is_array else scorer.encoding.target.no_scores()]
        labels, bounds = [], [np.empty((0, 2))]
        columns: dict[str, list[pa.Array]] = {name: [] for name in segments}
        for batch, scores in parts:
            labels.append(Labels.of(batch, target, with_keys=True))
            texts = labels_of(batch, target.name).to_pylist() if target.is_array else []
            raw.append(row_metrics(target, texts, scores.raw.tolist()) if target.is_array else scores.raw)
            bounds += [] if scores.bounds is None else [scores.bounds]
            for name, chunks in columns.items():
                chunks.append(pa.concat_arrays([flat(batch[SEGMENT + name])]))  # a view would hold on to the batch
        joined, adjustments = np.concatenate(raw), scorer.adjustments
        both = np.concatenate(bounds) if adjustments.interval else None
        return cls(Labels.joined(labels), joined, adjustments.calibrated(joined), both, columns)

    @classmethod
    def concatenated(cls, parts: Sequence["Scored"]) -> "Scored":
        """Rows that several models have scored, as one set."""
        bounds = [part.bounds for part in parts if part.bounds is not None]
        return cls(
            Labels.joined(part.actual for part in parts),
            np.concatenate([part.raw for part in parts]),
            np.concatenate([part.calibrated for part in parts]),
            np.concatenate(bounds) if bounds else None,
            {name: [chunk for part in parts for chunk in part.segments[name]] for name in parts[0].segments},
        )

    def evaluation(self, plan: MetricPlan, peers: Peers) -> Evaluation:
        return Evaluation(plan, self.actual, self.calibrated, peers, self.bounds)

    def with_weights_times(self, scale: float) -> "Scored":
        weights = self.actual.weights
        return self if weights is None else replace(self, actual=replace(self.actual, weights=weights * scale))
