"""A model folder's runs side by side, and putting one of them in use."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypedDict

from ..errors import DamagedError, ModelError, NotFoundError, listed
from ..metrics.records import Intervals, Metrics
from ..spec.settings import TrainSettings
from ..storage.store import Folder
from .documents import PromotionRecord, RunMetrics, held_out, of_each_target, read_document
from .runs import PROMOTIONS, Run, id_in_use, id_in_use_before, no_such_run, run_ids

PREVIOUS = "previous"  # in place of an id: the run that was in use before the present one
_MAX_PROMOTIONS = 200  # that are read


class SameRows(TypedDict):
    """A run beside the one that was in use when it was trained, both measured on its validation rows."""

    run: str
    metric: str
    own: float
    other: float
    difference: list[float]  # the 95% interval of its own less the other's
    may_have_seen: bool  # the other may have learned from those rows, which flatters it


class ListedRun(TypedDict):
    id: str
    in_use: bool
    created: str
    metrics: Metrics
    intervals: Intervals
    is_held_out: bool  # false: the metrics are of training rows
    is_comparable: bool  # they are of the same rows as those of the run in use, or else of the newest
    same_rows: SameRows | None
    promotions: list[PromotionRecord]  # each time that it was put in use, the latest first
    rows: int  # that it learned from
    changes: list[str]  # since the run before it
    held_back: str  # why it was not put in use; empty if it was, or is now
    problem: str  # why it cannot be read


def list_runs(folder: Folder, most: int | None = None) -> list[ListedRun]:
    """The newest first."""
    if not (ids := run_ids(folder)[::-1]):
        raise no_such_run(folder, "")
    runs, in_use = [Run(folder, id) for id in ids[: most and most + 1]], id_in_use(folder, may_be_damaged=True)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda run: _listed(run, run.id == in_use), runs))
    promotions = list_promotions(folder, _MAX_PROMOTIONS)
    readable = [(run, row) for run, row in zip(runs, found, strict=True) if not row["problem"]]
    reference = next((run for run, _ in readable if run.id == in_use), readable[0][0]) if readable else runs[0]
    for run, row in readable:
        row["is_comparable"] = run is reference or _measured_on(run) == _measured_on(reference)
    for row in found:
        row["promotions"] = [record for record in promotions if record["run"] == row["id"]]
    for number, (run, before) in enumerate(pairwise(runs)):
        if not (found[number]["problem"] or found[number + 1]["problem"]):
            found[number]["changes"] = list(_changes(run, before))
    return found[:most]


def list_promotions(folder: Folder, most: int) -> list[PromotionRecord]:
    """The latest first, those of pruned runs too."""
    paths = [path for path in folder.paths(PROMOTIONS) if path.endswith(".json")][::-1]
    with ThreadPoolExecutor(8) as threads:
        return list(filter(None, threads.map(lambda path: _promotion(folder, path), paths[:most])))


def _promotion(folder: Folder, path: str) -> PromotionRecord | None:
    """A damaged record must not hide the runs."""
    with suppress(ModelError, NotFoundError):
        record = read_document(folder, path, PromotionRecord)
        return record if record.keys() >= PromotionRecord.__annotations__.keys() else None
    return None


def _measured_on(run: Run) -> list[object]:
    """All that decides which rows a run's metrics are of, and what they mean."""
    settings: Mapping[str, Any] = run.record["settings"]
    split = {key: value for key, value in run.record.get("split", {}).items() if key not in ("reason", "description")}
    meaning = [settings.get(name) for name in ("target", "targets", "weight", "table_version")]
    is_dataset = "validation" in run.record["inputs"]
    rows = run.record["inputs"]["validation"] if is_dataset else [run.record["inputs"], split, settings.get("seed")]
    return [rows, run.metrics["rows"]["validation"], bool(held_out(run.metrics)), meaning]


def _same_rows(metrics: RunMetrics) -> SameRows | None:
    """Of the first target, if there are several."""
    own = next(iter(of_each_target(metrics).values()), metrics)
    if not (compared := own.get("in_use")):
        return None
    if (name := compared.get("metric", own["deciding"])) not in compared.get("difference", {}):
        return None
    return {
        "run": compared["run"],
        "metric": name,
        "own": compared.get("own", own["final"]["validation"])[name],
        "other": compared["validation"][name],
        "difference": compared["difference"][name],
        "may_have_seen": compared.get("may_have_seen", False),
    }


def damage_to_latest(folder: Folder) -> str:
    """Why no run is listed as in use, if that is the reason."""
    try:
        id_in_use(folder)
    except DamagedError as error:
        return str(error)
    return ""


def whole_run(folder: Folder, id: str) -> Run:
    """Raises unless it can be put in use. `id` may be `PREVIOUS`."""
    if id == PREVIOUS and run_ids(folder) and not (id := id_in_use_before(folder)):
        raise ModelError(f"No run of {folder.url()} was in use before the present one. Name a run by its id.")
    if id not in run_ids(folder):
        raise no_such_run(folder, id or " ")
    run = Run(folder, id)
    if lacking := run.needed_files - {path.removeprefix(run.prefix) for path in folder.paths(f"runs/{id}")}:
        raise ModelError(f"Run {id} lacks {listed(sorted(lacking))}. Restore it, or choose another run.")
    return run


def _listed(run: Run, is_in_use: bool) -> ListedRun:
    found = ListedRun(
        id=run.id,
        in_use=is_in_use,
        created="",
        metrics={},
        intervals={},
        is_held_out=False,
        is_comparable=False,
        same_rows=None,
        promotions=[],
        rows=0,
        changes=[],
        held_back="",
        problem="",
    )
    try:
        rows, measured = run.metrics["rows"], held_out(run.metrics)
        found["created"], found["rows"] = run.record["created"], rows.get("refit") or rows["train"]
        found["metrics"] = measured["figures"] if measured else run.metrics["final"]["train"]
        found["intervals"], found["is_held_out"] = measured["intervals"] if measured else {}, bool(measured)
        found["same_rows"] = _same_rows(run.metrics)
        if run.metrics.get("is_held_back") and not is_in_use:
            found["held_back"] = run.metrics["promotion"]
    except (ModelError, NotFoundError) as error:
        found["problem"] = str(error)
    except KeyError:
        found["problem"] = f"{run.location} is not a run of ray-ml's."
    return found


def _changes(run: Run, before: Run) -> Iterator[str]:
    settings: Mapping[str, Any] = run.record["settings"]
    earlier: Mapping[str, Any] = before.record["settings"]
    forms = TrainSettings.forms()
    for name, value in settings.items():
        if name in earlier and earlier[name] != value and (name not in forms or forms[name].affects_model):
            yield f"{name}: {_shown(earlier[name])} → {_shown(value)}"
    if run.record["inputs"] != before.record["inputs"]:
        now, then = _labelled_rows(run), _labelled_rows(before)
        yield "the data changed" if now == then else f"rows in the table: {then:,} → {now:,}"
    features, former = (one.metrics.get("importance", {}).keys() for one in (run, before))
    for verb, names in (("new", features - former), ("dropped", former - features)):
        if names:
            yield f"{verb} features: {listed(sorted(names), 5)}"
    for name in ("ray-ml", "torch" if run.is_ludwig else "xgboost"):
        if (old := before.record["versions"].get(name)) != (new := run.record["versions"].get(name)) and old and new:
            yield f"{name}: {old} → {new}"


def _labelled_rows(run: Run) -> int:
    """A split by time and group leaves rows on neither side, which only the refit counts."""
    rows = run.metrics["rows"]
    return rows.get("refit") or rows["train"] + rows.get("early_stopping", 0) + rows["validation"]


def _shown(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value in ({}, None) else str(value)
    return "not set" if not text else text if len(text) <= 60 else f"{text[:59]}…"
