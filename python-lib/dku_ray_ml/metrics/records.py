"""The types of the metrics that a run or an evaluation stores."""

from typing import Literal, TypedDict

Metrics = dict[str, float]  # by metric
Parameters = dict[str, float | str]  # of XGBoost
Points = list[list[float]]
Intervals = dict[str, list[float]]  # by metric, the low and the high end

PREDICTION = "prediction"  # its name among the columns that may drift
RATES = ("flagged", "false_positive_rate", "false_negative_rate")  # that a segment has, with two classes


class FinalMetrics(TypedDict):
    train: Metrics
    validation: Metrics  # empty if no row was held out


class Skill(TypedDict):
    """How well a model orders rows, from 0 for chance to 1: its AUC, correlation or NDCG, rescaled.

    A shift in the target's level leaves it as it is, and labels that were mixed up take it to 0.
    """

    value: float
    interval: list[float]


class WindowMetrics(TypedDict):
    """Of the last few rounds of a fit that has early-stopping rows."""

    parameters: Parameters  # those that a schedule set for these rounds
    blocks: int
    gain: float  # how far the loss fell on the rows that they were grown on
    watched: float  # the loss on the early-stopping rows
    level_gains: list[float]  # of the splits at each depth
    hessian: float  # of all the rows that a tree was grown on


class _WithWindow(TypedDict, total=False):
    reading: WindowMetrics


class RoundMetrics(FinalMetrics, _WithWindow):
    round: int


class Confusion(TypedDict):
    classes: list[int]
    counts: list[list[float]]  # actual classes down, predicted ones across


class Diagnostics(TypedDict, total=False):
    """The points behind the report's charts. Which there are depends on the task."""

    confusion: Confusion
    calibration: Points
    calibration_before: Points  # of a model that was calibrated
    thresholds: list[Metrics]
    coverage_by_width: Points
    positive_share: float
    roc: Points
    precision_recall: Points
    alerts: list[Metrics]
    residuals: Points
    ndcg_by_depth: Points


class SegmentNote(TypedDict, total=False):
    verdict: Literal["", "worse", "too few rows"]
    interval: list[float]  # of the deciding metric
    rate_intervals: Intervals  # of its `RATES`


class SegmentGap(TypedDict):
    """Between the two segments of a column that differ most in one of the `RATES`."""

    highest: str
    lowest: str
    gap: float
    interval: list[float]


class Effect(TypedDict):
    """The mean prediction of some rows, as they are all given each of a column's values in turn."""

    kind: Literal["number", "date", "category"]
    values: list[float] | list[str]  # a date is in milliseconds
    lines: dict[str, list[float]]  # by class; one, with no name, for a number


class AtTraining(TypedDict):
    metrics: Metrics
    intervals: Intervals
    is_held_out: bool


class Outline(TypedDict):
    """The main metrics of an evaluation, which a submitter is told. They hold no category's name, unlike the rest."""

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
