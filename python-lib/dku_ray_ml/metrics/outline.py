"""The main metrics of an evaluation."""

from typing import TypedDict

from .records import Intervals, Metrics

PREDICTION = "prediction"


class AtTraining(TypedDict):
    metrics: Metrics
    intervals: Intervals
    is_held_out: bool


class Outline(TypedDict):
    """What a submitter is told. The job's log is no place for the categories' names."""

    run: str
    created: str
    rows: int
    labelled: int
    unlabelled: int
    learned_share: float | None  # of the labelled rows that the model learned from; None if that cannot be told
    metrics: Metrics
    intervals: Intervals
    training: AtTraining
    degraded: list[str]  # the metrics that are clearly worse than at training
    drift: dict[str, float]  # the PSI, by drift and importance together; last, the prediction's
    drifted: list[str]
    has_prediction_drifted: bool
