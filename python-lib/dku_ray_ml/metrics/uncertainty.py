"""What resampling adds to the metrics of rows that a model did not learn from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .bootstrap import Resampled
from .evaluation import Evaluation
from .levels import within_days
from .records import Intervals, Metrics, Skill
from .segments import Segmented, by_segment

_ORDER_METRICS = {"binary": "auc", "multiclass": "auc", "regression": "correlation", "ranking": "ndcg"}


class Uncertainty(NamedTuple):
    intervals: Intervals
    segmented: Segmented
    skill: Skill | None  # None if the rows have one class, and for a target of arrays


def uncertainty(
    evaluation: Evaluation, metrics: Metrics, deciding: str, segments: Mapping[str, list[pa.Array]]
) -> Uncertainty:
    """Every worker must call this."""
    resampled = Resampled(evaluation)
    spread = resampled.spread(metrics)
    intervals = resampled.intervals(metrics, spread)
    segmented = by_segment(evaluation, spread, deciding, segments)
    return Uncertainty(intervals, segmented, skill_of(evaluation, metrics, intervals))


def skill_of(evaluation: Evaluation, metrics: Metrics, intervals: Intervals) -> Skill | None:
    """It takes the metric from the `metrics` and `intervals` if they have it. Every worker must call this."""
    if not (name := _ORDER_METRICS.get(evaluation.plan.task)):
        return None
    if (daily := within_days(evaluation)) is not evaluation or name not in metrics:
        metrics, resampled = daily.metrics([name]), Resampled(daily)
        intervals = resampled.intervals(metrics, resampled.spread(metrics))
    if name not in intervals:
        return {"value": 0, "interval": [0, 0]} if name == "correlation" else None  # constant predictions have none
    chance = 0.5 if name == "auc" else 0
    if name == "ndcg":
        tied = Evaluation(evaluation.plan, evaluation.actual, np.zeros_like(evaluation.scores), evaluation.peers)
        chance = tied.metrics([name])[name]
    value, *interval = ((metric - chance) / ((1 - chance) or 1) for metric in (metrics[name], *intervals[name]))
    return {"value": value, "interval": interval}
