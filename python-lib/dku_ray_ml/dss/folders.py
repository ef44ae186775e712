"""A managed folder through DSS itself, which needs no right on its connection."""

import io
import re
from collections.abc import Mapping, Sequence
from functools import partial

import dataiku

from ..errors import DssError, ModelError, NotFoundError, SettingsError
from ..metrics.records import FinalMetrics
from ..model.runs import run_ids
from .calls import ask, logger
from .partitions import Partitioning, built_partition, partition_folder


class ManagedFolder:
    """The whole folder, or one `partition` of it."""

    def __init__(self, reference: str, partition: str = "") -> None:
        self.reference, self.partition = reference, partition
        self._folder = ask(f"open folder {reference}", lambda: dataiku.Folder(reference))
        self.prefix = self._prefix() if partition else ""

    def partitioning(self) -> Partitioning | None:
        """None for a shared folder whose settings are closed."""
        info = ask(f"describe folder {self.reference}", self._folder.get_info)
        folder = dataiku.api_client().get_project(info["projectKey"]).get_managed_folder(info["id"])
        try:
            found = ask(f"describe folder {self.reference}", lambda: folder.get_settings().get_raw())
        except DssError:
            if info["projectKey"] == dataiku.default_project_key():
                raise
            return None
        return {"dimensions": []} | (found.get("partitioning") or {})

    def _prefix(self) -> str:
        """Without the pattern, the partition's own runs show where it lies."""
        if partitioning := self.partitioning():
            return f"{partition_folder(self.reference, self.partition, partitioning)}/"
        runs = (re.fullmatch(r"(.+/)runs/[^/]+/run\.json", path) for path in self._listed())
        return next((found[1] for found in runs if found), f"{self.partition}/")

    def _listed(self) -> list[str]:
        listed = ask(f"list folder {self.reference}", partial(self._folder.list_paths_in_partition, self.partition))
        return [path.lstrip("/") for path in listed]

    @property
    def read_partitions(self) -> list[str]:
        return [partition for partition in getattr(self._folder, "read_partitions", None) or [] if partition != "NP"]

    def url(self, path: str = "") -> str:
        return f"folder {self.reference}/{self.prefix}{path}".rstrip("/")

    def paths(self, folder: str) -> list[str]:
        start = self.prefix + f"{folder}/".lstrip("/")
        return sorted(path.removeprefix(self.prefix) for path in self._listed() if path.startswith(start))

    def read(self, path: str) -> bytes:
        def download() -> bytes:
            with self._folder.get_download_stream(self.prefix + path) as stream:
                return bytes(stream.read())

        try:
            return ask(f"read {self.url(path)}", download)
        except DssError as error:
            if path in self.paths(""):
                raise
            raise NotFoundError(f"{self.url(path)} does not exist.") from error

    def write(self, path: str, content: bytes) -> None:
        ask(f"write {self.url(path)}", lambda: self._folder.upload_stream(self.prefix + path, io.BytesIO(content)), 600)

    def delete(self, paths: Sequence[str]) -> None:
        for path in set(paths).intersection(self.paths("")) if paths else ():
            ask(f"delete {self.url(path)}", partial(self._folder.delete_path, self.prefix + path))

    def save_metrics(self, values: Mapping[str, float]) -> None:
        ask(
            "record the metrics on the folder", lambda: self._folder.save_external_metric_values(values, self.partition)
        )


def named_folder(reference: str, partition: str) -> ManagedFolder:
    """For a macro or a step, to which DSS names no partition."""
    whole = ManagedFolder(reference)
    if (partitioning := whole.partitioning()) and bool(partitioning["dimensions"]) != bool(partition):
        names = "|".join(dimension["name"] for dimension in partitioning["dimensions"])
        raise SettingsError(
            f"The folder has a model for each partition. Give 'Partition' (partition), as {names}."
            if names
            else "The folder is not partitioned. Clear 'Partition' (partition)."
        )
    return ManagedFolder(reference, partition) if partition else whole


def recipe_folder(reference: str, is_output: bool) -> ManagedFolder:
    """A folder, or the partition of it that DSS builds or reads. Of several, the one that is being built."""
    folder = ManagedFolder(reference)
    read = [] if is_output else folder.read_partitions
    partitioning, partition = folder.partitioning(), read[0] if len(read) == 1 else ""
    if not (partitioning["dimensions"] if partitioning else read):
        return folder
    if partitioning and not partition:
        own = "" if is_output else built_partition(partitioning, f"DKU_SRC_{folder.reference.rpartition('.')[2]}")
        partition = own or built_partition(partitioning)
    if not partition:
        raise SettingsError(
            f"The {folder.url()} is partitioned, but DSS names no one partition of it. Partition the recipe's output "
            "in the same way, and choose one in the run options."
        )
    chosen = ManagedFolder(folder.reference, partition)
    if not is_output and not run_ids(chosen):
        raise ModelError(f"The partition {partition} of {folder.url()} has no model. Build that partition first.")
    return chosen


def record_metrics(folder: ManagedFolder, final: FinalMetrics, more: Mapping[str, float] | None = None) -> None:
    """Log a run's final metrics, and make them and some `more` the folder's metrics."""
    train = final.get("train", {})
    logger.info("%s", ", ".join(f"{name} {value:.5g}" for name, value in (final["validation"] or train).items()))
    try:
        of_train = {f"train_{name}": value for name, value in train.items()}
        folder.save_metrics({**of_train, **final["validation"], **(more or {})})
    except DssError as error:
        logger.warning("%s They are in the run's metrics.json.", error)
