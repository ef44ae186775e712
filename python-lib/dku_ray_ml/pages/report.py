"""`report.html`: a run on one page, with no script and nothing to fetch."""

from collections.abc import Iterator

from ..metrics.plan import METRICS
from ..model.documents import RunMetrics, RunRecord
from ..predict.encoding import Encoding, Features
from ..predict.transforms.arithmetic import Arithmetic
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.linear import Linear
from ..predict.transforms.means import Means
from ..predict.transforms.text import Text
from ..predict.transforms.words import Words
from . import render
from .charts import Chart, Series

_RARE = 0.05
_TASKS = {"binary": "Two classes", "multiclass": "Multiclass", "regression": "Regression", "ranking": "Ranking"}


def render_report(run_id: str, features: Features, metrics: RunMetrics, record: RunRecord) -> str:
    encoding, details = Encoding.from_json(features), metrics["diagnostics"]
    figures = metrics["final"]["validation"] or metrics["final"]["train"]
    is_rare = details.get("positive_share", 1) < _RARE
    leading = [metrics["loss"]] if encoding.target.task == "regression" else []
    if is_rare:
        leading = ["average_precision", "precision", "recall", "f1"]
    importance = sorted(metrics["importance"].items(), key=lambda item: -item[1])
    return render(
        "report.html",
        run_id=run_id,
        target=encoding.target,
        task=_TASKS[encoding.target.task],
        threshold=features["threshold"],
        metrics=metrics,
        record=record,
        side="validation" if metrics["final"]["validation"] else "training",
        headline=[
            (_label(name), figures[name], metrics["baseline"].get(name))
            for name in dict.fromkeys([*leading, *figures])
            if name in figures
        ],
        is_rare=is_rare,
        details=details,
        charts=list(_charts(metrics, is_rare)),
        importance=importance[:20],
        columns=[(column, _treatment(column), _uses(column, encoding)) for column in encoding.inputs],
        search=metrics.get("search"),
        judge=_label((metrics.get("search") or {"metric": ""})["metric"]),
        combined=list(_combined(encoding)),
        left_out=features["left_out"],
    )


def _label(name: str) -> str:
    return METRICS[name].label if name in METRICS else name.upper() if "@" in name else name.capitalize()


def _treatment(column: Transform) -> str:
    if isinstance(column, Date):
        return f"Date: {', '.join(column.parts)}"
    if isinstance(column, Text):
        return "Free text"
    if not isinstance(column, Category):
        return "Boolean" if column.kind == "boolean" else "Number"
    pooled = f"; rarer ones pooled ({column.pooled_share:.2%} of rows)" if column.pooled_share else ""
    return f"{len(column.vocabulary):,} categories{pooled}"


def _uses(column: Transform, encoding: Encoding) -> list[str]:
    """What was learned for this column alone."""
    own = [one for one in encoding.derived if {encoding.columns[n].name for n in one.sources} == {column.name}]
    words = [f"scored by {len(one.keys):,} words and pairs of words" for one in own if isinstance(one, Words)]
    return words + ["the target's mean for each value"] * any(isinstance(one, Means) for one in own)


def _combined(encoding: Encoding) -> Iterator[str]:
    """The features that were made from several of the columns' own."""
    for one in encoding.derived:
        names = [encoding.feature_name(source) for source in one.sources]
        if isinstance(one, Arithmetic):
            yield f" {one.operator} ".join(names)
        elif isinstance(one, Linear):
            yield f"a weighted sum of {len({encoding.columns[n].name for n in one.sources})} columns"
        elif isinstance(one, Means) and len(names) > 1:
            yield f"the target's mean by {' and '.join(names)}"


def _charts(metrics: RunMetrics, is_rare: bool) -> Iterator[Chart]:
    details, history = metrics["diagnostics"], metrics["history"]
    if "roc" in details:
        share = details["positive_share"]
        curves = [
            Chart(
                "ROC",
                "The nearer the top left corner, the better.",
                "False positive rate",
                "Recall",
                [
                    Series("Chance", [(0, 0), (1, 1)], "guide"),
                    Series("Model", details["roc"]),
                ],
            ),
            Chart(
                "Precision and recall",
                "The nearer the top right, the better.",
                "Recall",
                "Precision",
                [
                    Series("Chance", [(0, share), (1, share)], "guide"),
                    Series("Model", details["precision_recall"]),
                ],
            ),
        ]
        yield from reversed(curves) if is_rare else curves
    if points := details.get("calibration"):
        ends = [(end, end) for end in (min(map(min, points)), max(map(max, points)))]
        title = "Predicted and actual" if metrics["task"] == "regression" else "Calibration"
        yield Chart(
            title,
            "Rows in groups of equal size, by prediction.",
            "Mean prediction",
            "Mean outcome",
            [
                Series("Ideal", ends, "guide"),
                Series("Model", points, "dots"),
            ],
        )
    if "residuals" in details:
        bars = Series("Rows", details["residuals"], "bars")
        yield Chart(
            "Residuals",
            "The outer bars also hold all larger errors.",
            "Actual minus predicted",
            "Share of rows",
            [
                bars,
                Series("No error", [(0, 0), (0, max(share for _, share in bars.points))], "guide"),
            ],
        )
    if "ndcg_by_depth" in details:
        yield Chart(
            "NDCG by depth",
            "How good the top of each list is.",
            "Rows from the top",
            "NDCG",
            [Series("Model", details["ndcg_by_depth"], "dots")],
        )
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
        yield Chart(f"Learning curve: {_label(name)}", note, "Round", _label(name), lines)
