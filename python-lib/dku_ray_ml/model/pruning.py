"""Deleting old runs and stale checkpoints. Cut short anywhere, it leaves every listed run whole."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import TypedDict

from ..errors import ModelError, NotFoundError, SettingsError
from ..storage.store import Folder
from .runs import RECORD, Run, no_such_run, read_latest, run_ids

_ID = r"\d{8}-\d{6}-[0-9a-f]{9}"
_OUR_FILE = re.compile(
    r"model\.ubj|report\.html|(features|metrics|summary)\.json|mlflow/(MLmodel|(python_env|conda)\.yaml"
    r"|requirements\.txt|input_example\.json|data/(features\.json|model\.ubj)|code/ray_ml_model_\w+/[\w/]+\.py)"
)
_LEFT_BY_A_JOB = re.compile(rf"checkpoints/(?:[0-9a-f]{{24}}/({_ID})\.(?:zip|folds\.json)|\.probe-({_ID}))")
_NOTES = "checkpoints/pruning/"  # each lists the files of a run that is going, for a later pruning to finish
_STALE = timedelta(days=7)


class Pruned(TypedDict):
    removed: list[str]
    kept: list[str]
    checkpoints: int  # how many files


def prune(folder: Folder, keep: int, spared: str = "") -> Pruned:
    """Keeps the newest runs, the one in use, the one in use before it, and the `spared`."""
    if isinstance(keep, bool) or not isinstance(keep, int) or keep < 1:
        raise SettingsError(f"The number of runs to keep is {keep!r}. Give a whole number of 1 or more.")
    if not (ids := [id for id in run_ids(folder) if re.fullmatch(_ID, id)]):
        raise no_such_run(folder, "")
    kept = {*ids[-keep:], spared, *_in_use(folder)}
    removed = [id for id in ids if id not in kept and _remove(Run(folder, id))]
    left = folder.paths("checkpoints")
    for id in (path.removeprefix(_NOTES) for path in left if re.fullmatch(_NOTES + _ID, path)):
        _finish(folder, id)
    # A checkpoint waits for the next run like its own. Once a later run is stored, that run has come or gone otherwise.
    newest = max(ids[-1], f"{datetime.now(timezone.utc) - _STALE:%Y%m%d-%H%M%S}")
    stale = [path for path in left if (found := _LEFT_BY_A_JOB.fullmatch(path)) and (found[1] or found[2]) < newest]
    folder.delete(stale)
    return {"removed": removed, "kept": [id for id in ids if id not in removed], "checkpoints": len(stale)}


def _in_use(folder: Folder) -> set[str]:
    """Now, and just before. A `latest.json` of release 0.1 tells only the first."""
    latest = read_latest(folder)
    run, previous = latest.get("run", ""), latest.get("previous")
    if run and not previous:
        with suppress(NotFoundError):
            previous = Run(folder, run).record.get("replaces")
    return {run, previous or ""}


def _remove(run: Run) -> bool:
    """The record goes first, which takes the run off the list."""
    folder, path = run.folder, run.prefix + RECORD
    try:
        record, named = folder.read(path), run.record.get("files", [])
    except (NotFoundError, ModelError):  # another pruning has it, or a later release wrote it
        return False
    names = (file.removeprefix(run.prefix) for file in folder.paths(run.prefix.rstrip("/")))
    is_ludwig = "library" in run.record and not named  # before its files were recorded, they all lay in one folder
    ours = [
        name
        for name in names
        if _OUR_FILE.fullmatch(name) or name in named or (is_ludwig and name.startswith("model/"))
    ]
    folder.write(_NOTES + run.id, json.dumps(ours).encode())
    folder.delete([path])
    if is_wanted := run.id in _in_use(folder):  # since a moment ago
        folder.write(path, record)
    _finish(folder, run.id)
    return not is_wanted


def _finish(folder: Folder, id: str) -> None:
    with suppress(NotFoundError):
        names, prefix = json.loads(folder.read(_NOTES + id)), f"runs/{id}/"
        present = folder.paths(prefix.rstrip("/"))
        if prefix + RECORD not in present:
            folder.delete([path for path in present if path.removeprefix(prefix) in names])
        folder.delete([_NOTES + id])
