"""Storing the stages' results in the output folder, for a later run with the same settings and files."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import xgboost

from .. import __version__
from ..channel.events import say, warn
from ..errors import StorageError
from ..spec.jobs import TrainJob
from ..storage.store import Store
from . import serialization
from .parameters import fixed_by_user


@dataclass(frozen=True)
class Checkpoint:
    results: dict[str, object] = field(default_factory=dict)  # by the stage's path, such as "fold 2/the fit"
    progress: str = ""  # the latest work, such as "round 8 of the fit". Empty until the first trial or round ends


class Checkpoints:
    def __init__(self, job: TrainJob, store: Store, other_settings: object = None) -> None:
        """`other_settings` decide the model too, as those of Ludwig do."""
        self._store, self._settings = store, job.settings
        self._folder = f"checkpoints/{_fingerprint(job, other_settings)}"
        self._path = f"{self._folder}/{job.id}.zip"
        self._earlier_paths: list[str] = []
        self._newest = self._saved = Checkpoint()
        self._saved_at = time.monotonic()

    def load(self) -> Checkpoint:
        """The newest undamaged checkpoint of an earlier run like this one, or an empty one."""
        self._earlier_paths = self._store.paths(self._folder)
        for path in reversed(self._earlier_paths) if self._settings.resume else []:
            try:
                checkpoint = serialization.loads(self._store.read(path), Checkpoint)
            except (ValueError, StorageError):
                warn(f"Ignoring the damaged checkpoint {self._store.url(path)}")
            else:
                say(f"Resuming after {checkpoint.progress}, from {self._store.url(path)}")
                return checkpoint
        return Checkpoint()

    def offer(self, checkpoint: Checkpoint) -> None:
        """Take note of the newest state, and store it if `checkpoint_seconds` have passed."""
        self._newest = checkpoint
        if 0 < self._settings.checkpoint_seconds <= time.monotonic() - self._saved_at:
            self.save()

    def save(self) -> str:
        """Store the newest state now. Returns the progress of the stored checkpoint, if there is one."""
        if self._newest.progress and self._newest is not self._saved:
            try:
                self._store.write(self._path, serialization.dumps(self._newest))
                self._saved = self._newest
            except StorageError as error:
                warn(f"No checkpoint was stored. {error}")
            self._saved_at = time.monotonic()
        return self._saved.progress

    @contextmanager
    def saved_on_failure(self) -> Iterator[None]:
        """For the whole training. If it succeeds, the checkpoints are removed."""
        try:
            yield
        except BaseException:
            if progress := self.save():
                say(f"A checkpoint of {progress} is stored; the next run with these settings and files resumes there")
            raise
        try:
            self._store.delete([*self._earlier_paths, self._path])
        except StorageError as error:
            warn(f"A checkpoint was left behind. {error}")


def _fingerprint(job: TrainJob, other_settings: object) -> str:
    """A hash of all that decides the model. Resources do not. Time limits do only for a search, which plans by them."""
    free = {name for name, form in job.settings.forms().items() if not form.affects_model} - {"budget_minutes"}
    tables = {
        name: [source.origin, source.digest] if source.origin else [source.model_dump(), job.inventories[name].files]
        for name, source in job.sources.items()
    }
    settings = [job.settings.model_dump(exclude=free), job.settings.gpus, sorted(fixed_by_user(job.settings) - free)]
    time_limit = job.time_limit_seconds if job.settings.effort_needs.searches else None
    decisive = json.dumps(
        [__version__, xgboost.__version__, settings, tables, time_limit, other_settings], sort_keys=True
    )
    return hashlib.sha256(decisive.encode()).hexdigest()[:24]
