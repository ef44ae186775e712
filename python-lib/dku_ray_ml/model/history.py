"""A model folder's runs side by side, and putting one of them in use."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypedDict

from ..errors import DamagedError, ModelError, NotFoundError, listed
from ..metrics.records import Intervals, Metrics
from ..spec.settings import TrainSettings
from ..storage.store import Folder
from .documents import held_out
from .runs import Run, id_in_use, no_such_run, run_ids


class ListedRun(TypedDict):
    id: str
    in_use: bool
    created: str
    metrics: Metrics
    intervals: Intervals
    is_held_out: bool  # false: the metrics are of training rows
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
    for number, (run, before) in enumerate(pairwise(runs)):
        if not (found[number]["problem"] or found[number + 1]["problem"]):
            found[number]["changes"] = list(_changes(run, before))
    return found[:most]


def damage_to_latest(folder: Folder) -> str:
    """Why no run is listed as in use, if that is the reason."""
    try:
        id_in_use(folder)
    except DamagedError as error:
        return str(error)
    return ""


def whole_run(folder: Folder, id: str) -> Run:
    """Raises unless it can be put in use."""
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
