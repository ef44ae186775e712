"""Deleting old runs and stale checkpoints. Cut short anywhere, it leaves every listed run whole."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from numbers import Integral
from typing import TypedDict

from ..errors import ModelError, NotFoundError, RayMlError, SettingsError, listed
from ..spec.jobs import ID_PATTERN
from ..storage.store import Folder
from .mlflow_export import EXPORTED_FILE
from .runs import RECORD, Run, id_in_use, id_in_use_before, no_such_run, run_ids

_OUR_FILE = re.compile(
    rf"(before_refit/)?(model\.ubj|features\.json)|report\.html|(metrics|summary)\.json|{EXPORTED_FILE}"
)
_LEFT_BY_A_JOB = re.compile(
    rf"checkpoints/(?:[0-9a-f]{{24}}/({ID_PATTERN})\.(?:zip|folds\.json)|\.probe-({ID_PATTERN}))"
)
_NOTES = "checkpoints/pruning/"  # each lists the files of a run that is going, for a later pruning to finish
_STALE_DAYS = 1, 7


class Pruned(TypedDict):
    removed: list[str]
    kept: list[str]
    checkpoints: int  # how many files


def prune(folder: Folder, keep: int, spared: str = "") -> Pruned:
    """Keeps the newest runs, the one in use, the one in use before it, and the `spared`."""
    if isinstance(keep, bool) or not isinstance(keep, Integral) or keep < 1:
        raise SettingsError(f"The number of runs to keep is {keep!r}. Give a whole number of 1 or more.")
    if not (ids := [id for id in run_ids(folder) if re.fullmatch(ID_PATTERN, id)]):
        raise no_such_run(folder, "")
    kept = {*ids[-keep:], spared, *_in_use(folder)}
    removed = [id for id in ids if id not in kept and _remove(Run(folder, id))]
    left = folder.paths("checkpoints")
    for id in (path.removeprefix(_NOTES) for path in left if re.fullmatch(_NOTES + ID_PATTERN, path)):
        _finish(folder, id)
    # A younger checkpoint's job may still run, or be run again. After a later run, that is unlikely.
    recent, old = (f"{datetime.now(timezone.utc) - timedelta(days):%Y%m%d-%H%M%S}" for days in _STALE_DAYS)
    newest = max(min(ids[-1], recent), old)
    stale = [path for path in left if (found := _LEFT_BY_A_JOB.fullmatch(path)) and (found[1] or found[2]) < newest]
    folder.delete(stale)
    return {"removed": removed, "kept": [id for id in ids if id not in removed], "checkpoints": len(stale)}


def prune_after(run: Run, keep: int, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """The run is stored, so nothing here may fail its training."""
    try:
        if removed := prune(run.folder, keep, spared=run.id)["removed"]:
            say(f"Removed the old run(s) {listed(removed)}")
    except RayMlError as error:
        warn(f"Old runs were not removed. {error}")


def _in_use(folder: Folder) -> set[str]:
    """Now, and just before."""
    return {id_in_use(folder) or "", id_in_use_before(folder)}


def _remove(run: Run) -> bool:
    """The record goes first, which takes the run off the list."""
    folder, path = run.folder, run.prefix + RECORD
    try:
        record, named = folder.read(path), run.record.get("files", [])
    except (NotFoundError, ModelError):  # another pruning has it, or a later release wrote it
        return False
    names = (file.removeprefix(run.prefix) for file in folder.paths(run.prefix.rstrip("/")))
    ours = [name for name in names if _OUR_FILE.fullmatch(name) or name in named]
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
