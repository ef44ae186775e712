"""The sentences that open a report: what is predicted, how well and how surely, where it is weak, what to check."""

from collections.abc import Iterator

from ..metrics.plan import as_score, error_of
from ..metrics.records import Metrics
from ..model.documents import RunMetrics, RunRecord, held_out
from ..predict.encoding import Encoding
from . import rounded
from .wording import counted, joined, largest_gap, spoken

_MEANINGS = {
    "auc": "the chance that a positive row scores above a negative one",
    "average_precision": "how many flagged rows are right, on average over all thresholds",
    "accuracy": "the share of rows with the right class",
    "rmse": "the typical size of an error",
    "mae": "the mean size of an error",
    "ndcg": "1 for lists in the best order",
}
_NAMED = 3


def summary(encoding: Encoding, metrics: RunMetrics, record: RunRecord, name: str) -> dict[str, str]:
    """By heading. `name` is the metric to speak of."""
    parts = {
        "What it predicts": _what(encoding, metrics),
        "How well": _how_well(metrics, record, name),
        "How it was measured": iter([record["split"]["reason"]]),
        "Where it is weak": _weak(encoding, metrics),
        "Whether it is in use": iter([metrics["promotion"]]),
        "What to check": _to_check(metrics),
    }
    return {heading: " ".join(sentences) for heading, sentences in parts.items()}


def _what(encoding: Encoding, metrics: RunMetrics) -> Iterator[str]:
    target, classes = encoding.target, encoding.target.class_names
    what = f"predicts {target.name}"
    if target.task == "binary":
        what = f"gives the probability that {target.name} is “{classes[1]}”"
    elif classes:
        what = f"tells which of {len(classes):,} classes {target.name} is"
    elif target.task == "ranking":
        what = f"orders the rows of each query by {target.name}"
    exposure = f", in proportion to {target.exposure}" if target.exposure else ""
    yield f"The model {what}, from {counted(len(encoding.inputs), 'column')}{exposure}."
    yield f"It learned from {counted(metrics['rows']['train'], 'row')}."
    if metrics["rows"]["refit"]:
        yield f"It was then fitted again on all {metrics['rows']['refit']:,} rows; the metrics are from before that."


def _how_well(metrics: RunMetrics, record: RunRecord, name: str) -> Iterator[str]:
    validation, baseline = metrics["final"]["validation"], metrics["baseline"].get(name)
    metric_values, rows = validation or metrics["final"]["train"], "On the training rows, which flatter it"
    if validation:
        rows = f"On {counted(metrics['rows']['validation'], 'row')} that it did not learn from"
        rows += f" ({record['split']['description']})"
    meaning = f" ({_MEANINGS[name]})" if name in _MEANINGS else ""
    against = "" if baseline is None else f", against {rounded(baseline)} with one prediction for every row"
    yield f"{rows}, its {spoken(name)} is {rounded(metric_values[name])}{meaning}{against}."
    if ends := metrics["intervals"].get(name):
        verdict = ""
        if baseline is not None:
            is_better = all(as_score(name, end) > as_score(name, baseline) for end in ends)
            verdict = f", so it is {'clearly' if is_better else 'not clearly'} better than that baseline"
        yield f"The 95% interval is {rounded(ends[0])} to {rounded(ends[1])}{verdict}."
    if (simple := metrics["simple_model"]) and name in simple["metrics"]:
        yield f"One shallow tree reaches {rounded(simple['metrics'][name])} on the same rows."
    if (folds := metrics["cross_validation"]) and name in folds["mean"]:
        values = [own[name] for own in folds["folds"] if name in own]
        over = f"Over {len(values)} {'backtests' if folds['kind'] == 'time' else 'folds'}"
        average = rounded(folds["mean"][name])
        yield f"{over} it averages {average}, from {rounded(min(values))} to {rounded(max(values))}."
    if metrics["task"] == "binary" and validation.get("precision"):
        yield (
            f"At its threshold it finds {validation['recall']:.0%} of the positive rows, and "
            f"{validation['precision']:.0%} of the rows that it flags are positive."
        )
    if "width" in validation:
        share, width = validation["coverage"], rounded(validation["width"])
        yield f"Its prediction intervals hold {share:.1%} of the rows, and average {width} wide."
    if folds and "width" in folds["mean"]:
        yield f"In the folds, the intervals held {folds['mean']['coverage']:.1%}."


def _weak(encoding: Encoding, metrics: RunMetrics) -> Iterator[str]:
    name, notes = metrics["judge"], metrics["segment_notes"]
    worse: list[tuple[str, str, Metrics]] = [
        (column, value, values)
        for column, segments in metrics["segments"].items()
        for value, values in segments.items()
        if notes[column][value]["verdict"] == "worse"
    ]
    worse.sort(key=lambda one: -error_of(name, one[2][name]))
    if worse and (measured := held_out(metrics)):
        places = [f"{column} is {value} ({rounded(values[name])})" for column, value, values in worse[:_NAMED]]
        places += [f"in {len(worse) - _NAMED} more"] if len(worse) > _NAMED else []
        overall = rounded(measured["figures"][name])
        yield f"Its {spoken(name)}, {overall} over all rows, is clearly worse where {joined(places)}."
    elif divided := [column for column in notes if len(notes[column]) > 1]:
        yield f"No segment of {joined(divided, 'or')} does clearly worse than the whole."
    yield from largest_gap(metrics["segment_gaps"])
    if not notes:
        yield "No columns were named as segments, so weak groups of rows were not looked for."
    if whole := [column for column in notes if len(notes[column]) == 1]:
        yield f"The rows could not be divided by {joined(whole, 'or')}: there is one value, or all are rare."
    if few := sum(note["verdict"] == "too few rows" for column in notes.values() for note in column.values()):
        yield f"{counted(few, 'segment')} had too few rows to tell."
    if metrics["task"] == "multiclass":
        confusion = metrics["diagnostics"]["confusion"]
        found = [(row[n] / sum(row), confusion["classes"][n]) for n, row in enumerate(confusion["counts"]) if sum(row)]
        recall, number = min(found)
        if recall < 1:
            yield f"It misses “{encoding.target.class_names[number]}” most, and finds {recall:.0%} of those rows."


def _to_check(metrics: RunMetrics) -> Iterator[str]:
    if count := len(metrics["warnings"]):
        yield f"Read the {'warning' if count == 1 else f'{count} warnings'} below."
    if main := [item for item in sorted(metrics["importance"].items(), key=lambda item: -item[1])[:_NAMED] if item[1]]:
        yield (
            f"{sum(dict(main).values()):.0%} of what it learned comes from {joined(list(dict(main)))}: "
            f"make sure that {'this is' if len(main) == 1 else 'these are'} known at the time of a prediction."
        )
