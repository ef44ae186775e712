"""What resampling adds to the figures of rows that a model did not learn from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .bootstrap import Resampled
from .evaluation import Evaluation
from .figures import Figures, Intervals, Skill
from .segments import Segmented, by_segment

_ORDER_METRICS = {"binary": "auc", "multiclass": "auc", "regression": "correlation", "ranking": "ndcg"}


class Uncertainty(NamedTuple):
    intervals: Intervals
    segmented: Segmented
    skill: Skill | None  # None if the rows have one class


def uncertainty(
    evaluation: Evaluation, figures: Figures, deciding: str, segments: Mapping[str, list[pa.Array]]
) -> Uncertainty:
    """Every worker must call this."""
    name, resampled = _ORDER_METRICS[evaluation.plan.task], Resampled(evaluation)
    rank_figure = {name: figures[name]} if name in figures else evaluation.figures([name])
    spread = resampled.spread(figures | rank_figure)
    skill = _skill(evaluation, name, rank_figure, resampled.intervals(rank_figure, spread))
    return Uncertainty(resampled.intervals(figures, spread), by_segment(evaluation, spread, deciding, segments), skill)


def _skill(evaluation: Evaluation, name: str, rank_figure: Figures, intervals: Intervals) -> Skill | None:
    if name not in intervals:
        return {"value": 0, "interval": [0, 0]} if name == "correlation" else None  # constant predictions have none
    chance = 0.5 if name == "auc" else 0
    if name == "ndcg":
        tied = Evaluation(evaluation.plan, evaluation.actual, np.zeros_like(evaluation.scores), evaluation.peers)
        chance = tied.figures([name])[name]
    value, *interval = ((figure - chance) / ((1 - chance) or 1) for figure in (rank_figure[name], *intervals[name]))
    return {"value": value, "interval": interval}
