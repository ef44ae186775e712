"""An evaluation on one page, with no script and nothing to fetch."""

from collections.abc import Iterator

import numpy as np

from ..metrics.distributions import Distribution
from ..metrics.drift import Drift
from ..metrics.records import PREDICTION
from ..model.evaluations import EvaluationDocument
from ..predict.encoding import Target
from ..predict.transforms.date import from_days
from . import render, rounded
from .run_charts import calibration_charts
from .wording import counted, joined, largest_gap, spoken

_SHOWN_COLUMNS, _NAMED = 23, 5


def render_evaluation(by_target: list[tuple[Target, EvaluationDocument]]) -> str:
    sections = [_of_one_target(*one, is_first=not number) for number, one in enumerate(by_target)]
    return render("evaluation.html", title=", ".join(target.name for target, _ in by_target), sections=sections)


def _of_one_target(target: Target, found: EvaluationDocument, is_first: bool) -> str:
    drifts = found["distributions"]
    shown = [name for name in dict.fromkeys([PREDICTION, *list(drifts)[:_SHOWN_COLUMNS]]) if name in drifts]
    parts = {"The rows": _rows(found, target), "How well": _how_well(found), "Drift": _drift(found)}
    return render(
        "evaluation_target.html",
        is_first=is_first,
        found=found,
        target=target,
        summary={heading: " ".join(sentences) for heading, sentences in parts.items()},
        charts=list(calibration_charts(found["diagnostics"] | {"coverage_by_width": []}, target.task, 0)),
        distributions={name: list(_side_by_side(drifts[name])) for name in shown},
        before="Reference" if found["compared_with"] == "reference" else "Training",
    )


def _rows(found: EvaluationDocument, target: Target) -> Iterator[str]:
    yield f"The model was applied to {counted(found['rows'], 'row')}."
    if found["unlabelled"] == found["rows"]:
        yield f"None has a value of {target.name}, so only drift can be told."
    elif found["unlabelled"]:
        yield f"{found['unlabelled']:,} have no value of {target.name} yet, and count for drift alone."


def _how_well(found: EvaluationDocument) -> Iterator[str]:
    metrics, training = found["metrics"], found["training"]
    if not metrics:
        return
    name = found["judge"] if found["judge"] in metrics else next(iter(metrics))
    ends = " (95%: {} to {})".format(*map(rounded, found["intervals"][name])) if name in found["intervals"] else ""
    before = f", against {rounded(training['metrics'][name])} at training" if name in training["metrics"] else ""
    rows = counted(found["labelled"], "labelled row")
    yield f"On {rows} its {spoken(name)} is {rounded(metrics[name])}{ends}{before}."
    if share := found["learned_share"]:
        yield f"It learned from about {share:.0%} of these rows, so it will do worse on new ones."
    if not training["is_held_out"]:
        yield "The metrics at training are of rows that it learned from, so new ones are bound to be worse."
    elif found["degraded"]:
        yield f"It is clearly worse than at training in {joined(list(map(spoken, found['degraded'])))}."
    else:
        yield "No metric can be shown to be worse than at training."
    notes = found["segment_notes"]
    if worse := [
        f"{name} is {value}" for name in notes for value in notes[name] if notes[name][value]["verdict"] == "worse"
    ]:
        yield f"It does clearly worse than overall where {joined(worse[:_NAMED])}."
    yield from largest_gap(found["segment_gaps"])


def _drift(found: EvaluationDocument) -> Iterator[str]:
    if drifted := found["drifted"]:
        names = drifted[:_NAMED] + ([f"{len(drifted) - _NAMED:,} more"] if len(drifted) > _NAMED else [])
        share = sum(found["importance"][name] for name in drifted)
        yield f"{joined(names)} {'has' if len(drifted) == 1 else 'have'} drifted, with {share:.0%} of the model's gain."
    else:
        yield "No column has drifted." if PREDICTION in found["drift"] else "Missing and unseen values are as before."
    if found["has_prediction_drifted"]:
        yield "The predictions have moved."
    if drifted:
        yield "Check how those columns are made. If the change is real, train on newer rows."


def _side_by_side(found: Drift) -> Iterator[tuple[str, float, float]]:
    """Each bin that has rows: its name, and its share before and now."""
    old, new = found["before"]["counts"], found["counts"]
    for name, before, now in zip([*_bin_names(found["before"]), "(missing)"], old, new, strict=True):
        if before or now:
            yield name, before / sum(old), now / sum(new)


def _bin_names(bins: Distribution) -> list[str]:
    if bins["kind"] == "category":
        rest = "other" if bins["names"] else "known"
        groups = [f"({rest}, part {n + 1})" for n in range(bins["groups"])] if bins["groups"] > 1 else [f"({rest})"]
        return [*bins["names"], *groups, "(unseen)"]
    if not (edges := np.array(bins["edges"], np.float32)).size:
        return ["(present)"]
    ends = [
        f"{edge:,.0f}" if 1e4 <= abs(edge) < 1e15 else f"{edge:.3g}" if abs(edge) < 1 else f"{edge:.4g}"
        for edge in edges.tolist()
    ]
    if bins["kind"] == "date":
        unit = "D" if np.ptp(edges) > 10 or (edges % 1 < 0.01).all() else "m"
        ends = [
            str(np.datetime64(int(time), "ms").astype(f"M8[{unit}]")).replace("T", " ") for time in from_days(edges)
        ]
    is_one_value = [*(np.nextafter(edges[:-1], np.float32(np.inf)) == edges[1:]), False]
    ends = [ends[n - 1] if n and is_one_value[n - 1] else end for n, end in enumerate(ends)]
    names = [f"under {ends[0]}"]
    for number, low in enumerate(ends):
        start, is_last = f"over {low}" if number and is_one_value[number - 1] else low, number + 1 == len(ends)
        last = start if start != low else f"from {low}"
        names.append(low if is_one_value[number] else last if is_last else f"{start} to {ends[number + 1]}")
    return names
