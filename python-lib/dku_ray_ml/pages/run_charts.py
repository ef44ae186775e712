"""The charts of a run's metrics."""

from collections.abc import Iterator

from ..metrics.plan import label_of
from ..metrics.records import Diagnostics, Effect
from ..model.documents import RunMetrics
from .charts import Chart, Series

_STYLES = ("main", "other", "third", "fourth")


def calibration_charts(details: Diagnostics, task: str, coverage: float) -> Iterator[Chart]:
    if points := details.get("calibration"):
        before = details.get("calibration_before", [])
        ends = [(end, end) for end in (min(map(min, points + before)), max(map(max, points + before)))]
        lines = [Series("Ideal", ends, "guide"), Series("Before", before, "other")]
        lines.append(Series("After calibration" if before else "Model", points, "dots"))
        note = "Rows in groups of equal size, by prediction."
        if task == "regression":
            yield Chart("Predicted and actual", note, "Mean prediction", "Mean outcome", lines)
        else:
            across = "Probability" if task == "binary" else "Probability of the predicted class"
            yield Chart("Calibration", note, across, "Share that came true", lines)
    if len(points := details.get("coverage_by_width", [])) > 1:
        promised = [(points[0][0], coverage), (points[-1][0], coverage)]
        lines = [Series("Asked for", promised, "guide"), Series("Seen", points, "dots")]
        lines.append(Series("", [(points[0][0], max(2 * coverage - 1, 0)), (points[0][0], 1)], "hidden"))
        note = "Narrow and wide intervals should hold the same share of rows."
        yield Chart("Coverage by width", note, "Width of the interval", "Share within it", lines)


def error_charts(details: Diagnostics, is_rare: bool) -> Iterator[Chart]:
    if "roc" in details:
        share = details["positive_share"]
        roc = [Series("Chance", [(0, 0), (1, 1)], "guide"), Series("Model", details["roc"])]
        precise = [Series("Chance", [(0, share), (1, share)], "guide"), Series("Model", details["precision_recall"])]
        curves = [
            Chart("ROC", "The nearer the top left corner, the better.", "False positive rate", "Recall", roc),
            Chart("Precision and recall", "The nearer the top right, the better.", "Recall", "Precision", precise),
        ]
        yield from reversed(curves) if is_rare else curves
    if "residuals" in details:
        bars = Series("Rows", details["residuals"], "bars")
        lines = [bars, Series("No error", [(0, 0), (0, max(share for _, share in bars.points))], "guide")]
        note = "The outer bars also hold all larger errors."
        yield Chart("Residuals", note, "Actual minus predicted", "Share of rows", lines)
    if "ndcg_by_depth" in details:
        lines = [Series("Model", details["ndcg_by_depth"], "dots")]
        yield Chart("NDCG by depth", "How good the top of each list is.", "Rows from the top", "NDCG", lines)


def effect_chart(name: str, effect: Effect, up: str) -> Chart:
    """For a number or a date."""
    lines = [
        Series(label, list(zip(map(float, effect["values"]), means, strict=True)), style)
        for (label, means), style in zip(effect["lines"].items(), _STYLES, strict=False)
    ]
    return Chart(name, "", "", up, lines, is_dated=effect["kind"] == "date")


def learning_charts(metrics: RunMetrics) -> Iterator[Chart]:
    history = metrics["history"]
    note = "A gap that widens is overfitting."
    if search := metrics.get("search"):
        note = "Of the blend's first model." if len(search["members"]) > 1 else "The search chose where it ends."
    for name in dict.fromkeys([metrics["loss"], metrics["deciding"]]):
        lines = [
            Series("Training", [(at["round"], at["train"][name]) for at in history if name in at["train"]], "other"),
            Series("Validation", [(at["round"], at["validation"][name]) for at in history if name in at["validation"]]),
        ]
        if (values := [value for line in lines for _, value in line.points]) and metrics["rounds"] < len(history):
            lines.append(Series("Kept", [(metrics["rounds"], end) for end in (min(values), max(values))], "guide"))
        yield Chart(f"Learning curve: {label_of(name)}", note, "Round", label_of(name), lines)


def epoch_chart(target: str, metrics: RunMetrics) -> Chart:
    """The learning curve of a network."""
    history = metrics["history"]
    lines = [
        Series("Training", [(at["round"], at["train"]["loss"]) for at in history if at["train"]], "other"),
        Series("Early stopping", [(at["round"], at["validation"]["loss"]) for at in history if at["validation"]]),
    ]
    if values := [value for line in lines for _, value in line.points]:
        lines.append(Series("Kept", [(metrics["rounds"], end) for end in (min(values), max(values))], "guide"))
    note = "The network's own loss. The early-stopping rows are not the validation rows."
    return Chart(f"Learning curve: {target}", note, "Epoch", "Loss", lines)
