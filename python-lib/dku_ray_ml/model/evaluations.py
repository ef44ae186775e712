"""`evaluation.json`: a run, measured on new rows."""

from typing import Literal, TypedDict

from ..metrics.drift import Drift
from ..metrics.records import Diagnostics, Intervals, Metrics, Outline, SegmentNote


class Measures(TypedDict):
    """All empty if the rows have no labels."""

    metrics: Metrics
    intervals: Intervals
    segments: dict[str, dict[str, Metrics]]
    segment_notes: dict[str, dict[str, SegmentNote]]
    baseline: Metrics
    diagnostics: Diagnostics


class EvaluationDocument(Outline, Measures):
    judge: str  # the metric by which a segment is worse
    unknown_classes: dict[str, int]
    data: str
    compared_with: Literal["training", "reference", "missing and unseen values"]
    distributions: dict[str, Drift]
    importance: dict[str, float]
    warnings: list[str]
