"""A worker's rows as a model scores them, beside what they are measured against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, flat
from ..predict.encoding import Target
from ..predict.predictor import Scorer, raw_scores
from ..rows.batches import SEGMENT
from .curves import Peers
from .evaluation import Evaluation
from .labels import Labels
from .plan import MetricPlan


@dataclass(frozen=True)
class Scored:
    actual: Labels
    raw: Matrix  # the booster's own scores
    calibrated: Matrix
    ranges: Matrix | None = None
    segments: dict[str, list[pa.Array]] = field(default_factory=dict)

    @classmethod
    def of(cls, scorer: Scorer, batches: Iterable[pa.Table], target: Target, segments: Sequence[str] = ()) -> "Scored":
        """`target` numbers the classes of the labels."""
        labels, raw, ranges = [], [raw_scores(scorer.booster, scorer.encoding, np.empty((0, 0)))], [np.empty((0, 2))]
        columns: dict[str, list[pa.Array]] = {name: [] for name in segments}
        for batch in batches:
            labels.append(actual := Labels.of(batch, target, with_keys=True))
            inputs = scorer.encoding.read(batch)
            scores = scorer.scores(inputs, scorer.encoding.completed(inputs), actual.exposures)
            raw.append(scores.raw)
            ranges += [] if scores.ranges is None else [scores.ranges]
            for name, chunks in columns.items():
                chunks.append(pa.concat_arrays([flat(batch[SEGMENT + name])]))  # a view would hold on to the batch
        joined, adjustments = np.concatenate(raw), scorer.adjustments
        both = np.concatenate(ranges) if adjustments.ranges else None
        return cls(Labels.joined(labels), joined, adjustments.calibrated(joined), both, columns)

    def evaluation(self, plan: MetricPlan, peers: Peers) -> Evaluation:
        return Evaluation(plan, self.actual, self.calibrated, peers, self.ranges)

    def with_weights_times(self, scale: float) -> "Scored":
        weights = self.actual.weights
        return self if weights is None else replace(self, actual=replace(self.actual, weights=weights * scale))
