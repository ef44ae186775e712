"""`evaluation.json`: a run, measured on new rows."""

from typing import Literal, TypedDict

from ..errors import ModelError, listed
from ..metrics.drift import Drift
from ..metrics.records import PREDICTION, Diagnostics, Intervals, Metrics, Outline, SegmentGap, SegmentNote


class Measures(TypedDict):
    """All empty if the rows have no labels."""

    metrics: Metrics
    intervals: Intervals
    segments: dict[str, dict[str, Metrics]]
    segment_notes: dict[str, dict[str, SegmentNote]]
    segment_gaps: dict[str, dict[str, SegmentGap]]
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


def fail_if_asked(found: Outline, fail_on: str) -> None:
    """Raises for what the setting `fail_on` names. Call it once the results are written."""
    drifted = [*found["drifted"], *([PREDICTION] if found["has_prediction_drifted"] else [])]
    faults = []
    if drifted and fail_on in ("drift", "either"):
        faults.append(f"Drifted: {listed(drifted)}.")
    if found["degraded"] and fail_on in ("degraded", "either"):
        faults.append(f"Clearly worse than at training: {listed(found['degraded'])}.")
    if faults:
        raise ModelError(
            f"Run {found['run']} failed its evaluation, whose results are written. {' '.join(faults)}",
            "Mend the data if it is broken, or else retrain.",
        )
