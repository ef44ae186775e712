"""`report.html`: a run on one page, with no script and nothing to fetch."""

from collections.abc import Iterator

from ..metrics.plan import METRICS
from ..model.documents import RunMetrics, RunRecord, held_out
from ..predict.encoding import Encoding, Features
from ..predict.transforms.arithmetic import Arithmetic
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.linear import Linear
from ..predict.transforms.target_encoder import TargetEncoder
from ..predict.transforms.text import Text
from ..predict.transforms.tfidf_ridge import TfidfRidge
from ..spec.jobs import time_of
from ..spec.settings import TrainSettings
from . import render
from .run_charts import calibration_charts, effect_chart, error_charts, learning_charts
from .summary import summary

_RARE = 0.05
_LEADING = {"binary": "auc", "multiclass": "accuracy", "ranking": "ndcg"}
_TASKS = {"binary": "Two classes", "multiclass": "Multiclass", "regression": "Regression", "ranking": "Ranking"}


def render_report(run_id: str, features: Features, metrics: RunMetrics, record: RunRecord) -> str:
    encoding, details = Encoding.from_json(features), metrics["diagnostics"]
    task, values = encoding.target.task, metrics["final"]["validation"] or metrics["final"]["train"]
    is_rare = details.get("positive_share", 1) < _RARE
    leading = ["average_precision", "precision", "recall", "f1"] if is_rare else [_LEADING.get(task, metrics["loss"])]
    names = [name for name in dict.fromkeys([*leading, *values]) if name in values]
    spoken = next(name for name in names if name.partition("@")[0] in METRICS)
    coverage = features.get("adjustments", {}).get("ranges", {}).get("coverage", 0)
    predicted = "Probability" if encoding.target.classes else "Score" if task == "ranking" else "Prediction"
    return render(
        "report.html",
        run_id=run_id,
        started=time_of(run_id).isoformat(),
        target=encoding.target,
        task=_TASKS[task],
        threshold=features["threshold"],
        metrics=metrics,
        record=record,
        summary=summary(encoding, metrics, record, spoken),
        side="validation" if metrics["final"]["validation"] else "training",
        values=values,
        held_out=held_out(metrics),
        names=names,
        is_rare=is_rare,
        details=details,
        calibration_charts=list(calibration_charts(details, task, coverage)),
        error_charts=list(error_charts(details, is_rare)),
        learning_charts=list(learning_charts(metrics)),
        effects=[
            (name, effect, None if effect["kind"] == "category" else effect_chart(name, effect, predicted))
            for name, effect in metrics["effects"].items()
        ],
        importance=sorted(metrics["importance"].items(), key=lambda item: -item[1])[:20],
        columns=[(column, _treatment(column), _uses(column, encoding)) for column in encoding.inputs],
        search=metrics["search"],
        combined=list(_combined(encoding)),
        left_out=features["left_out"],
        settings=list(_changed_settings(record)),
    )


def _changed_settings(record: RunRecord) -> Iterator[tuple[str, object]]:
    """Those that shape the model, and are not at their defaults."""
    for name, value in record["settings"].items():
        field = TrainSettings.model_fields[name]
        is_changed = name == "effort" or value != field.get_default(call_default_factory=True)
        if is_changed and TrainSettings.forms()[name].affects_model:
            yield name, ", ".join(map(str, value)) if isinstance(value, list) else value


def _treatment(column: Transform) -> str:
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
