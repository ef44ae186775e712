"""From what the workers counted and measured to `evaluation.json`."""

import math
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import cast

import numpy as np

from ...checks.evaluation import measuring_settings
from ...columns.privacy import MIN_ROWS
from ...errors import listed
from ...metrics.diagnostics import rarest_share
from ...metrics.distributions import Summary
from ...metrics.drift import Drift, drift, has_moved_on, has_rare_share_changed
from ...metrics.plan import METRICS, as_score
from ...metrics.records import PREDICTION, AtTraining, Outline
from ...model.documents import by_target
from ...model.evaluations import EvaluationDocument, Measures
from ...model.learned_rows import learned_share
from ...model.runs import Run
from ...predict.input_check import InputCheck
from ...spec.jobs import EvaluateJob
from ...spec.settings import TrainSettings
from ...table.schema import unparsed_warning
from ...workers.context import Context
from .worker import Counted

_LEAST_IMPORTANCE = 0.01  # so that columns which the model does not use still rank by their drift
_NAMED_CLASSES = 100
_LEAST_ROWS, _LEAST_OF_RARER = 50, 10
_WIDENING = 1.5  # several metrics are tested, and one would stand out by chance


def evaluation_of(
    job: EvaluateJob,
    run: Run,
    summary: Summary,
    measured: TrainSettings,
    counted: Counted,
    measures: Measures,
    context: Context,
) -> EvaluationDocument:
    final, looks = run.metrics["final"], len(summary["columns"]) + 1
    training: AtTraining = {
        "metrics": final["validation"] or final["train"],
        "intervals": run.metrics.get("intervals", {}),
        "is_held_out": bool(final["validation"]),
    }
    weights = run.metrics["importance"] | ({measured.exposure: 0} if measured.exposure else {})
    importance = {_key(name): share for name, share in weights.items()}
    check = InputCheck(run.encoding, run.checked_features)
    # A change on a few rows matters if the class that is looked for is on as few.
    min_change = rarest_share(run.metrics.get("diagnostics", {})) / 2 if run.encoding.target.classes else 1
    relied_on = [name for name, expected in check.expected.items() if expected.harmful_faults]
    columns = {
        _key(name): drift(bins, counted.columns[name], looks, min_change if name in relied_on else 1)
        for name, bins in summary["columns"].items()
    }
    drifts = dict(sorted(columns.items(), key=lambda item: _rank(item[1], importance[item[0]]), reverse=True))
    drifted = [name for name, found in drifts.items() if found["has_drifted"]]
    if summary["prediction"]:
        drifts[PREDICTION] = drift(summary["prediction"], counted.prediction, looks)
        if classes := summary["prediction"].get("classes"):
            sides = np.array([classes, counted.classes], np.float64)
            drifts[PREDICTION]["has_drifted"] |= has_rare_share_changed(sides, looks, min_change)
        # Later dates alone move the predictions of a model that reads them.
        later = (name for name, bins in summary["columns"].items() if has_moved_on(bins, counted.columns[name]))
        may_be_time = not drifted and sum(weights[name] for name in later) > _LEAST_IMPORTANCE
        drifts[PREDICTION]["has_drifted"] &= not (summary["is_in_sample"] or may_be_time)
    has_enough = _has_enough(counted, measures)
    loss = run.metrics["loss"]
    own, trivial = measures["metrics"].get(loss), measures["baseline"].get(loss)
    if has_enough and own is not None and trivial is not None and as_score(loss, own) < as_score(loss, trivial):
        context.warn(
            f"On these rows the model is worse than their best constant: {loss} is {own:.4g}, against {trivial:.4g}."
        )
    if share := _learned_share(job, run, summary, counted):
        context.warn(
            f"The model learned from about {share:.0%} of these rows, so the metrics flatter it. To see how it does on "
            "new rows, evaluate on rows that it was not trained on."
        )
    context.warn(*check.faults(counted.seen).values(), *_of_rows(job, run, measured, counted), *_of_summary(summary))
    rows_ratio = counted.labelled / max(run.metrics["rows"]["validation"], 1)
    degraded = [
        name for name in measures["intervals"] if has_enough and _is_degraded(name, measures, training, rows_ratio)
    ]
    return {
        "run": run.id,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "data": job.sources["data"].name,
        "rows": counted.rows,
        "labelled": counted.labelled,
        "unlabelled": counted.rows - counted.labelled,
        "learned_share": share,
        "unknown_classes": _unknown_classes(counted),
        **measures,
        "judge": run.metrics.get("judge", run.metrics["deciding"]),
        "training": training,
        "degraded": degraded,
        "drift": {name: found["psi"] for name, found in drifts.items()},
        "drifted": drifted,
        "has_prediction_drifted": PREDICTION in drifts and drifts[PREDICTION]["has_drifted"],
        "compared_with": "reference"
        if "reference" in job.sources
        else "training"
        if run.summary
        else "missing and unseen values",
        "distributions": drifts,
        "importance": importance,
        "warnings": context.warnings,
    }


def of_all_targets(found: dict[str, EvaluationDocument]) -> EvaluationDocument:
    """With several, each target's own is under `targets`. The main keys sum them up, with `<target>.<metric>` names."""
    first, *others = found.values()
    if not others:
        return first
    drift = {name: max(one["drift"].get(name, 0) for one in found.values()) for name in first["drift"]}
    summed_up: Outline = {
        "run": first["run"],
        "created": first["created"],
        "rows": first["rows"],
        "labelled": max(one["labelled"] for one in found.values()),
        "unlabelled": min(one["unlabelled"] for one in found.values()),
        "learned_share": max((one["learned_share"] for one in found.values()), key=lambda share: share or 0),
        "metrics": by_target({name: one["metrics"] for name, one in found.items()}),
        "intervals": by_target({name: one["intervals"] for name, one in found.items()}),
        "training": {
            "metrics": by_target({name: one["training"]["metrics"] for name, one in found.items()}),
            "intervals": by_target({name: one["training"]["intervals"] for name, one in found.items()}),
            "is_held_out": True,
        },
        "degraded": [f"{name}.{metric}" for name, one in found.items() for metric in one["degraded"]],
        "drift": drift,
        "drifted": list(dict.fromkeys(column for one in found.values() for column in one["drifted"])),
        "has_prediction_drifted": any(one["has_prediction_drifted"] for one in found.values()),
    }
    return cast(EvaluationDocument, {**summed_up, "warnings": first["warnings"], "targets": found})


def _key(column: str) -> str:
    return f"{column} (column)" if column == PREDICTION else column


def _rank(found: Drift, importance: float) -> tuple[bool, float, float]:
    """Past a PSI of 1, all of a column has moved, and more does no more harm."""
    return found["has_drifted"], min(found["beyond_chance"], 1) * (importance + _LEAST_IMPORTANCE), found["psi"]


def _has_enough(counted: Counted, measures: Measures) -> bool:
    """On fewer rows, or fewer outside the commonest class, a bootstrap's intervals are too narrow to trust."""
    by_class = [sum(row) for row in measures["diagnostics"].get("confusion", {"counts": []})["counts"]]
    rarer = counted.labelled * (1 - max(by_class) / sum(by_class)) if by_class else math.inf
    return counted.labelled >= _LEAST_ROWS and max(rarer, counted.unknown.total()) >= _LEAST_OF_RARER


def _is_degraded(name: str, measures: Measures, training: AtTraining, rows_ratio: float) -> bool:
    """By more than both metrics' own noise. The new rows are `rows_ratio` times as many as the validation rows.

    A side that by luck has none of the model's few bad errors gets far too narrow an interval. So the side with fewer
    rows is given at least the noise that the other side shows for so many.
    """
    if not training["is_held_out"] or name not in training["metrics"] or name.partition("@")[0] not in METRICS:
        return False
    ends = measures["intervals"][name], training["intervals"].get(name, [0, 0])
    now, before = ((high - low) / 2 for low, high in ends)
    if rows_ratio > 1 or not before:
        before = max(before, now * math.sqrt(rows_ratio))
    else:
        now = max(now, before / math.sqrt(rows_ratio))
    noise = _WIDENING * math.hypot(now, before)
    return as_score(name, measures["metrics"][name]) < as_score(name, training["metrics"][name]) - noise


def _learned_share(job: EvaluateJob, run: Run, summary: Summary, counted: Counted) -> float | None:
    """By the rows' values, or else by the files that training read too. None if neither can tell."""
    learned = summary.get("learned_rows")
    if share := learned_share(learned, *counted.matches.tolist()) if learned else None:
        return share
    trained = {(file["size"], file["etag"]) for file in run.record["inputs"]["train"]["files"]}
    files, rows = job.inventories["data"].files, run.metrics["rows"]
    same = sum(file.size for file in files if (file.size, file.etag) in trained) / sum(file.size for file in files)
    is_all_learned = rows["refit"] or "validation" in run.record["inputs"]
    learned_part = 1 if is_all_learned else rows["train"] / (rows["train"] + rows["validation"])
    return (round(same * learned_part, 2) or share) if counted.labelled else 0


def _unknown_classes(counted: Counted) -> dict[str, int]:
    """The rare ones are not named, since a label of one row may single it out."""
    named = {name: rows for name, rows in counted.unknown.most_common(_NAMED_CLASSES) if rows >= MIN_ROWS}
    others = counted.unknown.total() - sum(named.values())
    return named | ({"(other)": others} if others else {})


def _of_rows(job: EvaluateJob, run: Run, measured: TrainSettings, counted: Counted) -> Iterator[str]:
    for name, count in counted.unparsed.items():
        yield unparsed_warning(name, count)
    asked = measuring_settings(job, run)
    if counted.unknown:
        yield (
            f"{counted.unknown.total():,} row(s) have a class of '{asked.target}' that the model never saw: "
            f"{listed(_unknown_classes(counted))}. They count as wrong."
        )
    if not measured.target:
        yield f"The data has no column '{asked.target}', so the model's metrics cannot be measured."
    if counted.labelled and asked.weight != measured.weight:
        yield f"The data lacks the weight '{asked.weight}', so these metrics are unweighted, unlike those at training."
    if counted.labelled and asked.split_by != measured.split_by:
        yield f"The data lacks '{asked.split_by}', so the intervals take the rows as independent and may be too narrow."


def _of_summary(summary: Summary) -> Iterator[str]:
    if not summary["prediction"]:
        yield (
            "This run has no summary of its training rows, so only missing values and unseen categories were compared. "
            "Give a reference dataset, such as the training data, to see all drift."
        )
    elif summary["is_in_sample"]:
        yield (
            "The earlier predictions are of rows that the model learned from, which are surer than new ones. So the "
            "prediction's PSI is given, but raises no alarm."
        )
