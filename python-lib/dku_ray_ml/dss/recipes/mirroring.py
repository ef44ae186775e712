"""A folder that the cluster cannot reach: what a job needs of it is staged, and what the job leaves is copied back."""

import json
import re

from ...checks.evaluation import REPORT
from ...errors import RayMlError
from ...ludwig.files import FOLDER, MODEL_FILES
from ...model.runs import BEFORE_REFIT, LATEST, RECORD, Run, id_in_use
from ...storage.store import Folder
from ..calls import logger

_CHECKPOINT = re.compile(r"checkpoints/[0-9a-f]{24}/[^/]+")
_TO_PREDICT = (
    "model.ubj",
    "features.json",
    "metrics.json",
    "summary.json",
    RECORD,
    "config.yaml",
    *(FOLDER + name for name in MODEL_FILES),
)


def copy_run_in(run: Run, staged: Folder) -> None:
    """As the one in use there."""
    for path in run.folder.paths(run.prefix.rstrip("/")):
        if (name := path.removeprefix(run.prefix)).removeprefix(BEFORE_REFIT) in _TO_PREDICT:
            staged.write(f"runs/{run.id}/{name}", run.folder.read(path))
    staged.write(LATEST, json.dumps({"format": 1, "run": run.id}).encode())


def copy_history_in(folder: Folder, staged: Folder) -> list[str]:
    """For a training: the model in use, to compare with, and the checkpoints, whose paths it returns."""
    if id := id_in_use(folder):
        copy_run_in(Run(folder, id), staged)
    checkpoints = list(filter(_CHECKPOINT.fullmatch, folder.paths("checkpoints")))
    for path in checkpoints:
        staged.write(path, folder.read(path))
    return checkpoints


def copy_checkpoints_back(staged: Folder, folder: Folder, copied_in: list[str]) -> None:
    try:
        left = set(filter(_CHECKPOINT.fullmatch, staged.paths("checkpoints")))
        for path in left.difference(copied_in):
            folder.write(path, staged.read(path))
        folder.delete([path for path in copied_in if path not in left])
    except RayMlError as error:
        logger.warning("The checkpoints were not copied to %s. %s", folder.url(), error)


def copy_run_back(staged: Folder, folder: Folder, id: str) -> None:
    """Its record goes last, since that makes it whole."""
    for path in sorted(staged.paths(f"runs/{id}"), key=lambda path: path == f"runs/{id}/{RECORD}"):
        folder.write(path, staged.read(path))
    if id_in_use(staged) == id:
        run = Run(folder, id)
        run.promote(run.record["user"], run.metrics["promotion"])
    logger.info("Copied the run to %s", folder.url(f"runs/{id}"))


def copy_report_back(staged: Folder, folder: Folder, figures: str) -> None:
    """The page, and the file of `figures` beside it."""
    for path in (figures, REPORT):
        folder.write(path, staged.read(path))
    logger.info("Copied the report to %s", folder.url(REPORT))
