"""The layout of an output folder: runs that never change, and `latest.json`, which names the one in use."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from functools import cached_property
from typing import TYPE_CHECKING

from ..errors import DamagedError, ModelError, NotFoundError, RayMlError, listed
from ..ludwig.files import FOLDER, MODEL_FILES, Files
from ..predict.encoding import Encoding, Features, Target, for_target, stored_targets
from ..spec.jobs import ID_PATTERN, new_id
from ..storage.store import Folder
from .documents import FORMAT, Latest, PromotionRecord, RunMetrics, RunRecord, of_each_target, read_document, to_json

if TYPE_CHECKING:
    from ..metrics.distributions import Summary
    from ..predict.base_model import BaseModel

ModelFiles = bytes | Files  # the booster, or Ludwig's files

LATEST = "latest.json"
PROMOTIONS = "promotions"  # a file for each, so that two at once lose nothing
LUDWIG = "ludwig"  # as the "library" of a record; XGBoost's have none
BEFORE_REFIT = "before_refit/"  # the model that was measured, for a later run to be compared with
RECORD = "run.json"  # written last: a run that has it is whole


class Run:
    """A stored run. Its files are read when first asked for."""

    def __init__(self, folder: Folder, id: str, prefix: str | None = None) -> None:
        if not re.fullmatch(r"\w[\w.-]*", id):
            raise ModelError(f"'{id}' is not a run's id. Give the name of a folder under runs/.")
        self.folder, self.id = folder, id
        self.prefix = f"runs/{id}/" if prefix is None else prefix

    def __repr__(self) -> str:
        return f"Run({self.location!r})"

    @property
    def location(self) -> str:
        return self.folder.url(self.prefix.rstrip("/"))

    @property
    def report(self) -> str:
        """Where `report.html` is."""
        return self.folder.url(f"{self.prefix}report.html")

    @cached_property
    def record(self) -> RunRecord:
        return read_document(self.folder, self.prefix + RECORD, RunRecord)

    @property
    def is_ludwig(self) -> bool:
        return self.record.get("library") == LUDWIG

    @property
    def _is_ludwig_of_format_2(self) -> bool:
        """Or of format 1. Such a run kept nothing of its rows."""
        return self.is_ludwig and "split" not in self.record

    def check_is_measured(self, verb: str) -> None:
        """Raises unless it has what an evaluation, a check or a comparison needs."""
        if self._is_ludwig_of_format_2:
            raise ModelError(
                f"Run {self.id} is a Ludwig model of ray-ml {self.record['versions']['ray-ml']}, which can score but "
                f"cannot be {verb}. Train it again."
            )

    def by_target(self) -> "list[Run]":
        """The run as if it had one target, for each of its targets."""
        names = [str(one["target"]["name"]) for one in stored_targets(self.features)]
        return [self] if len(names) == 1 else [_OneTarget(self, name) for name in names]

    @cached_property
    def metrics(self) -> RunMetrics:
        return read_document(self.folder, f"{self.prefix}metrics.json", RunMetrics)

    @cached_property
    def features(self) -> Features:
        if self._is_ludwig_of_format_2:
            from ..ludwig.format_2 import features_of

            return features_of(self.folder.read(f"{self.prefix}config.yaml"), self._ludwig_files)
        return read_document(self.folder, f"{self.prefix}features.json", Features)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding.from_json(self.features)

    @cached_property
    def summary(self) -> "Summary | None":
        """Of its training rows. Older runs have none."""
        from ..metrics.distributions import Summary

        try:
            return read_document(self.folder, f"{self.prefix}summary.json", Summary)
        except NotFoundError:
            return None

    @cached_property
    def summary_or_recorded(self) -> "Summary":
        """For a run with no summary, one of only its missing and pooled values."""
        from ..metrics.distributions import as_recorded
        from ..predict.column_values import ColumnValues

        if self.summary:
            return self.summary
        time, columns = self.record["settings"].get("time_column"), ColumnValues(self.encoding).columns
        recorded = {column.name: as_recorded(column, self.trained_rows, column.name == time) for column in columns}
        return {"columns": recorded, "prediction": None, "is_in_sample": False}

    @property
    def trained_rows(self) -> int:
        return self.metrics["rows"]["refit"] or self.metrics["rows"]["train"]

    @cached_property
    def checked_features(self) -> Features:
        """With what is `expected` of each column, which for an older run follows from its other files."""
        if "expected" in self.features:
            return self.features
        from .expectations import learn_expected

        importance, warned = self.metrics["importance"], " ".join(self.metrics["warnings"])
        absent = [name for name in importance if f"Column '{name}' is absent" in warned]
        expected = learn_expected(self.encoding, self.summary_or_recorded["columns"], importance, {}, absent)
        return {**self.features, "expected": list(map(asdict, expected))}

    @property
    def model_files(self) -> ModelFiles:
        return self._ludwig_files if self.is_ludwig else self.booster_bytes

    @cached_property
    def booster_bytes(self) -> bytes:
        return self.folder.read(f"{self.prefix}model.ubj")

    @cached_property
    def _ludwig_files(self) -> Files:
        return {name: self.folder.read(self.prefix + FOLDER + name) for name in MODEL_FILES}

    @property
    def needed_files(self) -> set[str]:
        """To predict, beside its record."""
        if not self.is_ludwig:
            return {"model.ubj", "features.json"}
        return {
            *(FOLDER + name for name in MODEL_FILES),
            "config.yaml" if self._is_ludwig_of_format_2 else "features.json",
        }

    def before_refit(self) -> tuple[Features, bytes] | None:
        """The features and the booster of the model that was measured, if a refit replaced it and the run kept it."""
        if not self.metrics["rows"]["refit"] or self.record["format"] < 3:
            return None
        prefix = self.prefix + BEFORE_REFIT
        return read_document(self.folder, f"{prefix}features.json", Features), self.folder.read(f"{prefix}model.ubj")

    @cached_property
    def model(self) -> "BaseModel":
        return model_of(self.checked_features, self.model_files)

    def store(self, files: Mapping[str, bytes], record: RunRecord) -> None:
        for name, content in {**files, RECORD: to_json({"format": FORMAT, "id": self.id, **record})}.items():
            self.folder.write(self.prefix + name, content)

    def promote(self, user: str = "", reason: str = "") -> None:
        """Make this the model in use, and record that. It also repairs a damaged `latest.json`."""
        before = read_latest(self.folder, may_be_damaged=True)
        recorded = self._record_promotion(before.get("run"), user, reason)  # first, so that no change goes unrecorded
        try:
            self._write_latest(before)
        except RayMlError:
            with suppress(RayMlError):
                self.folder.delete(recorded)
            raise

    def _write_latest(self, before: Latest) -> None:
        latest = Latest(format=1, run=self.id)
        previous = before.get("previous") if before.get("run") == self.id else before.get("run")
        if previous and previous != self.record.get("replaces"):
            latest["previous"] = previous
        self.folder.write(LATEST, json.dumps(latest).encode())
        try:  # pruning deletes the record and then reads the above, so one of the two sees the other
            self.folder.read(self.prefix + RECORD)
        except NotFoundError as error:
            if before:
                self.folder.write(LATEST, json.dumps(before).encode())
            else:
                self.folder.delete([LATEST])
            raise ModelError(f"Run {self.id} was pruned just now, so it was not put in use. Choose another.") from error

    def _record_promotion(self, replaced: str | None, user: str, reason: str) -> list[str]:
        """Returns the record's path, unless this run is in use already."""
        if replaced == self.id:
            return []
        record: PromotionRecord = {
            "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            "kind": "rollback" if replaced and _age_order(self.id) < _age_order(replaced) else "promotion",
            "run": self.id,
            "previous": replaced,
            "user": user,
            "reason": reason,
        }
        self.folder.write(path := f"{PROMOTIONS}/{new_id()}.json", to_json(record))
        return [path]


class _OneTarget(Run):
    def __init__(self, run: Run, name: str) -> None:
        super().__init__(run.folder, run.id, run.prefix)
        self._run, self._name = run, name
        self.record, self.features = run.record, for_target(run.features, name)

    @cached_property
    def metrics(self) -> RunMetrics:
        return of_each_target(self._run.metrics)[self._name]

    @cached_property
    def summary(self) -> "Summary | None":
        whole = self._run.summary
        return whole and {**whole, **whole["other_targets"].get(self._name, whole)}

    @property
    def model_files(self) -> ModelFiles:
        return self._run.model_files


def model_of(
    features: Features, files: ModelFiles, threads: int = 0, heartbeat: Callable[[], None] = lambda: None
) -> "BaseModel":
    """A network calls `heartbeat` as it goes, since it is slow."""
    if isinstance(files, bytes):
        from ..predict.predictor import Model

        return Model(features, files, threads)
    from ..ludwig.format_2 import Format2Model
    from ..ludwig.model import NetworkModel

    return (Format2Model if "format_2_inputs" in features["network"] else NetworkModel)(
        features, files, threads, heartbeat
    )


def run_ids(folder: Folder) -> list[str]:
    """The whole runs, oldest first. A copy under another name counts as older than all."""
    ids = (found[1] for path in folder.paths("runs") if (found := re.fullmatch(rf"runs/([^/]+)/{RECORD}", path)))
    return sorted(ids, key=_age_order)


def _age_order(id: str) -> tuple[bool, str]:
    return bool(re.fullmatch(ID_PATTERN, id)), id


def read_latest(folder: Folder, may_be_damaged: bool = False) -> Latest:
    """Empty if no run is in use, or if the file is damaged and `may_be_damaged`."""
    try:
        latest = read_document(folder, LATEST, Latest)
        if isinstance(run := latest.get("run"), str) and run:
            return latest
    except NotFoundError:
        return {}
    except DamagedError:
        pass
    if may_be_damaged:
        return {}
    raise DamagedError(
        f"{folder.url(LATEST)} is damaged, so the model in use is not known.",
        "Put a run in use, with dku-ray use or the macro 'Runs of a model'.",
    )


def target_in_use(folder: Folder, name: str) -> Target | None:
    try:
        return next(
            (one.encoding.target for one in open_run(folder).by_target() if one.encoding.target.name == name), None
        )
    except (ModelError, NotFoundError):
        return None


def id_in_use(folder: Folder, may_be_damaged: bool = False) -> str | None:
    return read_latest(folder, may_be_damaged).get("run")


def id_in_use_before(folder: Folder) -> str:
    """Of the run that was in use before the present one; empty if there was none."""
    latest = read_latest(folder)
    if "run" in latest and "previous" not in latest:
        with suppress(NotFoundError):
            return Run(folder, latest["run"]).record.get("replaces") or ""
    return latest.get("previous", "")


def open_run(folder: Folder, id: str = "") -> Run:
    """The named run, else the one in use, else the folder itself if it is a single run."""
    try:
        chosen = id or id_in_use(folder)
        run = Run(folder, chosen) if chosen else Run(folder, read_document(folder, RECORD, RunRecord)["id"], prefix="")
        run.record  # noqa: B018 (it raises unless the run is whole)
        return run
    except NotFoundError:
        pass
    raise no_such_run(folder, chosen or "")


def no_such_run(folder: Folder, id: str) -> ModelError:
    if not (known := run_ids(folder)):
        return ModelError(f"{folder.url()} holds no trained model. Train one into it first, or check the path.")
    lacks = f"no whole run '{id}'" if id else "no model in use, as none has passed the check"
    return ModelError(f"{folder.url()} has {lacks}. Name one of its runs: {listed(reversed(known), 5)}.")
