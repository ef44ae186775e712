"""Progress in the output folder, for a later run with the same settings and files to take up."""

import hashlib
import io
import json
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict, TypeVar

import numpy as np
import xgboost

from .. import __version__
from ..channel.events import say, warn
from ..columns.arrays import Matrix
from ..errors import StorageError
from ..metrics.distributions import Distribution
from ..metrics.figures import Parameters, RoundFigures
from ..model.documents import Fold, Outcome, SearchRecord, StoredModel, Trial
from ..predict.encoding import Encoding
from ..predict.expectations import Fault
from ..spec.jobs import TrainJob
from ..storage.store import Store
from .parameters import fixed_by_user

Stored = TypeVar("Stored")

_MALFORMED = (KeyError, TypeError, ValueError, EOFError, NotImplementedError)


@dataclass(frozen=True)
class Progress:
    """A model and the figures of exactly its rounds."""

    model: bytes = b""
    history: list[RoundFigures] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)  # of a search, whose best so far this is


@dataclass(frozen=True)
class Measured:
    """All that the run keeps of the fit on the training rows, also when a refit replaces its model."""

    outcome: Outcome
    threshold: float | None
    parameters: Parameters
    leaks: list[str]
    harmful_faults: dict[str, list[Fault]]
    predictions: Distribution
    model: StoredModel | None  # kept if a refit follows


@dataclass(frozen=True)
class Choice:
    """What a fit inside the training rows found best."""

    parameters: Parameters
    rounds: int
    trials: list[Trial]


class Member(TypedDict):
    candidate: dict[str, Any]
    rounds: int


class Design(TypedDict):
    """What a search decided. All members have the same features."""

    members: list[Member]
    threshold: float | None
    record: SearchRecord


@dataclass
class Searched:
    """How far the efforts standard and best have come."""

    results: dict[str, Any] = field(default_factory=dict)  # of the trials
    design: Design | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # the trials' margins, and later the members' models


@dataclass(frozen=True)
class Checkpoint:
    encoding: Encoding
    reference: Matrix  # another worker count would sketch other bins, on which the trees would be wrong
    progress: Progress
    measured: Measured | None = None  # set during a refit
    choice: Choice | None = None
    searched: Searched = field(default_factory=Searched)

    @property
    def step(self) -> str:
        if self.progress.history and not self.progress.trials:
            return f"round {len(self.progress.history)}"
        return f"trial {len(self.progress.trials or self.searched.results)}"

    def to_bytes(self) -> bytes:
        content, reference = io.BytesIO(), io.BytesIO()
        np.save(reference, self.reference)
        earlier = [asdict(stage) if stage else None for stage in (self.measured, self.choice)]
        with zipfile.ZipFile(content, "w") as archive:
            state = [self.encoding.to_json(), self.progress.history, self.progress.trials, *earlier]
            archive.writestr("state.json", json.dumps(state))
            archive.writestr("reference.npy", reference.getvalue())
            archive.writestr("model.ubj", self.progress.model)
            archive.writestr("search.json", json.dumps([self.searched.results, self.searched.design]))
            for name, file in self.searched.files.items():
                archive.writestr(f"search/{name}", file)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:  # its checksums reveal a torn file
            encoding, history, trials, measured, choice = json.loads(archive.read("state.json"))
            reference = np.load(io.BytesIO(archive.read("reference.npy")))
            progress = Progress(archive.read("model.ubj"), history, trials)
            results, design = json.loads(archive.read("search.json"))
            files = {name[7:]: archive.read(name) for name in archive.namelist() if name.startswith("search/")}
        return cls(
            Encoding.from_json(encoding),
            reference,
            progress,
            Measured(**measured) if measured else None,
            Choice(**choice) if choice else None,
            Searched(results, design, files),
        )


class Checkpoints:
    def __init__(self, job: TrainJob, store: Store) -> None:
        self._store, self._settings = store, job.settings
        self._folder = f"checkpoints/{_fingerprint(job)}"
        self._path = f"{self._folder}/{job.id}.zip"
        self._folds_path = f"{self._folder}/{job.id}.folds.json"
        self.folds: list[Fold] = []  # those that are finished
        self._saved_folds = 0
        self._earlier: list[str] = []
        self._saved: Checkpoint | None = None
        self._saved_at = time.monotonic()
        self._newest: Checkpoint | None = None

    def find(self) -> Checkpoint | None:
        """The newest whole checkpoint of an earlier run like this one. It also takes up that run's folds."""
        if not self._settings.resume:
            return None
        self._earlier = self._store.paths(self._folder)
        if newest := next(self._whole(".folds.json", json.loads), None):
            path, self.folds = newest
            self._saved_folds = len(self.folds)
            say(f"Resuming after fold {len(self.folds)}, from {self._store.url(path)}")
        for path, found in self._whole(".zip", Checkpoint.from_bytes):
            stage = " of the refit" if found.measured else ""
            say(f"Resuming after {found.step}{stage}, from {self._store.url(path)}")
            return found
        return None

    def _whole(self, suffix: str, read: Callable[[bytes], Stored]) -> Iterator[tuple[str, Stored]]:
        """The newest first."""
        for path in (path for path in reversed(self._earlier) if path.endswith(suffix)):
            try:
                yield path, read(self._store.read(path))
            except (zipfile.BadZipFile, zlib.error, *_MALFORMED, StorageError):
                warn(f"Ignoring the damaged checkpoint {self._store.url(path)}")

    def offer_folds(self, folds: list[Fold]) -> None:
        """Take note of the finished folds, and store them unless checkpoints are only for a job that is stopped."""
        self.folds = folds
        if self._settings.checkpoint_seconds:
            self._save_folds()

    def _save_folds(self) -> None:
        if len(self.folds) > self._saved_folds:
            try:
                self._store.write(self._folds_path, json.dumps(self.folds).encode())
                self._saved_folds = len(self.folds)
            except StorageError as error:
                warn(f"No checkpoint was stored. {error}")

    def offer(self, checkpoint: Checkpoint) -> None:
        """Take note of progress, and store it if that is due."""
        self._newest = checkpoint
        if 0 < self._settings.checkpoint_seconds <= time.monotonic() - self._saved_at:
            self.save()

    def save(self) -> str:
        """Store the newest progress. Returns the step that the stored checkpoint has reached, if there is one."""
        self._save_folds()
        if (newest := self._newest) and newest is not self._saved:
            try:
                self._store.write(self._path, newest.to_bytes())
                self._saved = newest
            except StorageError as error:
                warn(f"No checkpoint was stored. {error}")
            self._saved_at = time.monotonic()
        return self._saved.step if self._saved else f"fold {self._saved_folds}" if self._saved_folds else ""

    def remove(self) -> None:
        try:
            self._store.delete([*self._earlier, self._path, *([self._folds_path] if self._saved_folds else [])])
        except StorageError as error:
            warn(f"A checkpoint was left behind. {error}")


def _fingerprint(job: TrainJob) -> str:
    """All that decides the model. Resources and time limits do not."""
    free = {name for name, form in job.settings.forms().items() if not form.affects_model}
    decisive = [
        __version__,
        xgboost.__version__,
        job.settings.model_dump(exclude=free),
        job.settings.gpus,
        sorted(fixed_by_user(job.settings) - free) if job.settings.searches or job.settings.effort != "manual" else [],
        {
            name: [source.origin, source.digest]
            if source.origin
            else [source.model_dump(), job.inventories[name].files]
            for name, source in job.sources.items()
        },
    ]
    return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:24]
