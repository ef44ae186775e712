"""`evaluation.json`: a run, measured on new rows."""

from typing import Literal, TypedDict

from ..metrics.drift import Drift
from ..metrics.figures import Diagnostics, Figures, Intervals, SegmentNote
from ..metrics.outline import Outline


class Measures(TypedDict):
    """All empty if the rows have no labels."""

    metrics: Figures
    intervals: Intervals
    segments: dict[str, dict[str, Figures]]
    segment_notes: dict[str, dict[str, SegmentNote]]
    baseline: Figures
    diagnostics: Diagnostics


class EvaluationDocument(Outline):
    segments: dict[str, dict[str, Figures]]
    segment_notes: dict[str, dict[str, SegmentNote]]
    judge: str
    baseline: Figures
    diagnostics: Diagnostics
    unknown_classes: dict[str, int]
    data: str
    compared_with: Literal["training", "reference", "missing and unseen values"]
    distributions: dict[str, Drift]
    importance: dict[str, float]
    warnings: list[str]
