"""`report.html`: a run on one page, with no script and nothing to fetch."""

from collections.abc import Iterator

from ..metrics.plan import METRICS
from ..model.documents import RunMetrics, RunRecord, held_out, of_each_target
from ..predict.encoding import Encoding, Features, for_target
from ..predict.transforms.arithmetic import Arithmetic
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.linear import Linear
from ..predict.transforms.target_encoder import TargetEncoder
from ..predict.transforms.text import Text
from ..predict.transforms.tfidf_ridge import TfidfRidge
from ..spec.fields import Settings
from ..spec.jobs import time_of
from ..spec.ludwig import LudwigSettings
from ..spec.settings import TrainSettings
from . import render
from .run_charts import calibration_charts, effect_chart, epoch_chart, error_charts, learning_charts
from .summary import summary

_RARE = 0.05
_LEADING = {"binary": "auc", "multiclass": "accuracy", "ranking": "ndcg"}
_TASKS = {"binary": "Two classes", "multiclass": "Multiclass", "regression": "Regression", "ranking": "Ranking"}


def render_report(run_id: str, features: Features, metrics: RunMetrics, record: RunRecord) -> str:
    encoding, is_ludwig = Encoding.from_json(features), "network" in features
    of_targets = of_each_target(metrics) or {encoding.target.name: metrics}
    types = {one["column"]: one["type"] for one in reversed(features["network"]["inputs"])} if is_ludwig else {}
    charts = [epoch_chart(name, own) for name, own in of_targets.items()] if is_ludwig else learning_charts(metrics)
    return render(
        "report.html",
        title=", ".join(of_targets),
        sections=[
            _of_one_target(run_id, for_target(features, name), own, record, is_first=not number)
            for number, (name, own) in enumerate(of_targets.items())
        ],
        started=time_of(run_id).isoformat(),
        metrics=metrics,
        record=record,
        learning_charts=list(charts),
        columns=[
            (column, _treatment(column, types.get(column.name, "")), _uses(column, encoding))
            for column in encoding.inputs
        ],
        search=metrics.get("search"),
        combined=list(_combined(encoding)),
        left_out=features["left_out"],
        settings=list(_changed_settings(record, LudwigSettings if is_ludwig else TrainSettings)),
    )


def _of_one_target(run_id: str, features: Features, metrics: RunMetrics, record: RunRecord, is_first: bool) -> str:
    """The part of the page on what is predicted and how well, as HTML."""
    encoding, details = Encoding.from_json(features), metrics["diagnostics"]
    task, values = encoding.target.task, metrics["final"]["validation"] or metrics["final"]["train"]
    is_rare = details.get("positive_share", 1) < _RARE
    leading = ["average_precision", "precision", "recall", "f1"] if is_rare else [_LEADING.get(task, metrics["loss"])]
    names = [name for name in dict.fromkeys([*leading, *values]) if name in values]
    spoken = next(name for name in names if name.partition("@")[0] in METRICS)
    coverage = features.get("adjustments", {}).get("ranges", {}).get("coverage", 0)
    predicted = "Probability" if encoding.target.classes else "Score" if task == "ranking" else "Prediction"
    return render(
        "report_target.html",
        run_id=run_id,
        is_first=is_first,
        is_ludwig="network" in features,
        target=encoding.target,
        task=_TASKS.get(task, task.capitalize()),
        threshold=features["threshold"],
        metrics=metrics,
        summary=summary(encoding, metrics, record, spoken),
        side="validation" if metrics["final"]["validation"] else "training",
        values=values,
        held_out=held_out(metrics),
        names=names,
        is_rare=is_rare,
        details=details,
        calibration_charts=list(calibration_charts(details, task, coverage)),
        error_charts=list(error_charts(details, is_rare)),
        effects=[
            (name, effect, None if effect["kind"] == "category" else effect_chart(name, effect, predicted))
            for name, effect in metrics["effects"].items()
        ],
        importance=sorted(metrics["importance"].items(), key=lambda item: -item[1])[:20],
    )


def _changed_settings(record: RunRecord, declared: type[Settings]) -> Iterator[tuple[str, object]]:
    """Those that shape the model, and are not at their defaults."""
    for name, value in record["settings"].items():
        field = declared.model_fields[name]
        is_changed = name == "effort" or value != field.get_default(call_default_factory=True)
        if is_changed and declared.forms()[name].affects_model:
            yield name, ", ".join(map(str, value)) if isinstance(value, list) else value


def _treatment(column: Transform, ludwig_type: str) -> str:
    if ludwig_type not in ("", "category"):
        return ludwig_type.capitalize()
    if isinstance(column, Date):
        return f"Date: {', '.join(column.used_parts)}"
    if isinstance(column, Text):
        return "Free text"
    if not isinstance(column, Category):
        return "Boolean" if column.kind == "boolean" else "Number"
    pooled = f"; rarer ones pooled ({column.pooled_share:.2%} of rows)" if column.pooled_share else ""
    return f"{len(column.vocabulary):,} categories{pooled}"


def _uses(column: Transform, encoding: Encoding) -> list[str]:
    """What was learned for this column alone."""
    own = [one for one in encoding.derived if {encoding.columns[n].name for n in one.sources} == {column.name}]
    words = [f"scored by {len(one.keys):,} words and pairs of words" for one in own if isinstance(one, TfidfRidge)]
    return words + ["the target's mean for each value"] * any(isinstance(one, TargetEncoder) for one in own)


def _combined(encoding: Encoding) -> Iterator[str]:
    """The features that were made from several of the columns' own, or from a number as a code."""
    for one in encoding.derived:
        names = [encoding.feature_name(source) for source in one.sources]
        if isinstance(one, Arithmetic):
            yield f" {one.operator} ".join(names)
        elif isinstance(one, Linear):
            yield f"a weighted sum of {len({encoding.columns[n].name for n in one.sources})} columns"
        elif isinstance(one, TargetEncoder) and (
            len(names) > 1 or not isinstance(encoding.columns[one.sources[0]], Category)
        ):
            yield f"the target's mean by {' and '.join(names)}"
