"""A recipe's way to the cluster. Each input and output goes directly if it can, and else through a staging place."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import dataiku

from ...channel.events import Event
from ...checks import evaluation, forecast
from ...checks.names import check_column_names
from ...errors import DataError, DssError, Problems, RayMlError, SettingsError
from ...launch.staging.place import Staging, sweep
from ...launch.submission import checked, run_job
from ...model.runs import open_run
from ...spec.jobs import REPORT_FOLDER, VERSIONED_TABLES, EvaluateJob, ForecastJob, Job, ScoreJob, TrainingJob
from ...spec.locations import Location, Source
from ...spec.settings import JobSettings
from ...storage.backends import open_store
from ...storage.credentials import FetchingKeyring
from ...storage.store import Folder
from ...table.versions.pinning import pinned
from ..calls import ask, logger
from ..connections import Connection
from ..datasets import Dimension, dimension_kinds, kinds_of, local_times, read_dialect, read_schema, read_source
from ..flow import NOWHERE, Flow, input_name
from ..folders import ManagedFolder, recipe_folder
from ..forms import read_preset
from ..partitions import below
from . import mirroring
from .stream_in import StreamedDataset


class Recipe:
    """Ask for the model folder first, since rows are staged there."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.problems = Problems()
        self._cluster = read_preset(config, self.problems)
        self._version = JobSettings.read({"table_version": config.get("table_version")}, self.problems).table_version
        self.flow = Flow(self._cluster)
        self.folders: dict[str, ManagedFolder] = {}
        self._direct: dict[str, Location] = {}  # those folders that the cluster reaches
        self._staged: list[str] = []
        self._streamed: dict[str, StreamedDataset] = {}

    def folder(self, key: str, name: str, is_output: bool) -> Location:
        with self.problems.gather():
            if not name:
                raise SettingsError("The recipe lacks its model folder. Add it on the recipe's Input/Output tab.")
            folder = self.folders[key] = recipe_folder(name, is_output)
            try:
                self._direct[key] = below(self.flow.managed_folder(key, name)[2], folder.prefix)
            except (SettingsError, DssError) as obstacle:
                return self.staged(key, obstacle)
            return self._direct[key]
        return NOWHERE

    def sources(self, *roles: str) -> dict[str, Source]:
        """Of the first role, and of those others that have a dataset."""
        return {role: self._source(role, input_name(role)) for role in roles if role == roles[0] or input_name(role)}

    def staged(self, key: str, obstacle: RayMlError) -> Location:
        """In place of a location that the cluster cannot use."""
        if isinstance(staging := self._staging, str):
            raise type(obstacle)(f"{obstacle} Or let it go through a staging place: {staging}")
        logger.info("%s So it goes through DSS, by way of %s", obstacle.cause, staging.location(key).url)
        self._staged.append(key)
        self.flow.providers.pop(key, None)
        if staging.provider and self._cluster.credentials == "connection":
            self.flow.providers[key] = staging.provider
        return staging.location(key)

    def store(self, key: str) -> Folder:
        """A folder, by the shortest way."""
        if key in self._direct and key in self.flow.providers:
            return open_store(key, self._direct[key], FetchingKeyring(self.flow.providers))
        return self.folders[key]

    def is_staged(self, key: str) -> bool:
        return key in self._staged

    @contextmanager
    def running(self, job: Job) -> Iterator[tuple[Event, Staging | None]]:
        """The job's result. What it staged stays until the block ends."""
        if not self._staged:
            if isinstance(job, TrainingJob) and "output" in self.flow.providers and not self.problems.found:
                sweep(self.store("output"))
            yield run_job(job, self._cluster, self.flow.providers, self.problems), None
            return
        staging = self._staging
        assert isinstance(staging, Staging)
        self._check_before_staging(job)
        with staging.held():
            yield self._run_staged(job, staging), staging

    def run(self, job: Job) -> Event:
        with self.running(job) as (result, _):
            return result

    def _source(self, key: str, name: str) -> Source:
        with self.problems.gather():
            if not name:
                raise SettingsError("The recipe lacks a dataset. Add it on the recipe's Input/Output tab.")
            try:
                dataset, config, location = self.flow.dataset(key, name)
                if config.get("formatType") == "delta" and (table := self._delta(key, config, location)):
                    logger.info("The cluster reads the Delta table '%s' from S3 itself", name)
                    return table
                read_dialect(name, config)
            except RayMlError as obstacle:
                if self._version and key in VERSIONED_TABLES:  # DSS would send the current one
                    raise
                return self._to_stream(key, name, obstacle)
            logger.info("The cluster reads '%s' from S3 itself", name)
            return read_source(dataset, name, config, location)
        return Source(location=NOWHERE)

    def _delta(self, key: str, config: Mapping[str, Any], location: Location) -> Source | None:
        """None if DSS has a say in which rows it has."""
        if (config.get("partitioning") or {}).get("dimensions") or any((config.get("formatParams") or {}).values()):
            return None
        if key not in self.flow.providers:  # only the nodes can read its log
            return Source(location=location)
        keyring, wanted = FetchingKeyring(self.flow.providers), self._version if key in VERSIONED_TABLES else ""
        table = pinned(Source(location=location), lambda place: open_store(key, place, keyring), wanted)
        return table if table.version else None

    def _to_stream(self, key: str, name: str, obstacle: RayMlError) -> Source:
        location, dataset = self.staged(key, obstacle), ask(f"open dataset '{name}'", lambda: dataiku.Dataset(name))
        if not (schema := read_schema(dataset, name)):
            raise DataError(f"Dataset '{name}' is empty, or has no schema. Build it first.")
        kinds, dimensions = kinds_of(schema), _dimensions(dataset)
        # Those of a SQL table are columns too, and those of files are not.
        dimensions = [] if all(dimension["name"] in kinds for dimension in dimensions) else dimensions
        source = Source(
            location=location,
            schema_kinds=kinds,
            local_times=local_times(schema),
            dimension_kinds=dimension_kinds(dimensions),
            origin=f"dataset {name}",
        )
        self._streamed[key] = StreamedDataset(name, dataset, schema, dimensions, source)
        return source

    @cached_property
    def _staging(self) -> Staging | str:
        """The place, or what to set."""
        cluster, refusals = self._cluster, Problems()
        if (model := next(iter(self.folders), "")) in self._direct:
            with refusals.gather():
                return Staging(self._direct[model], self.flow.connections[model].credentials)
        if cluster.staging and cluster.staging_connection:
            with refusals.gather():
                connection = Connection(cluster.staging_connection)
                return Staging(connection.location(cluster.staging, needs_credentials=True), connection.credentials)
        wanted = f"have an administrator set {cluster.title('staging')} and {cluster.title('staging_connection')}"
        causes = "".join(f" {error.cause}" for error in refusals.found)
        return f"use a model or report folder on S3 that you can write to, or {wanted} in the preset.{causes}"

    def _check_before_staging(self, job: Job) -> None:
        """Streaming can take hours, so all that can be known is told first."""
        model = "output" if isinstance(job, TrainingJob) else "model"
        for key, streamed in self._streamed.items():
            names = [*kinds_of(streamed.schema), *streamed.source.dimension_kinds]
            check_column_names(job, key, names, self.store(model) if model in self.folders else None, self.problems)
        if isinstance(job, EvaluateJob) and self.is_staged("output"):
            with self.problems.gather():
                evaluation.check_report_folder(self.folders["output"])
        if isinstance(job, ForecastJob) and self.is_staged(REPORT_FOLDER):
            with self.problems.gather():
                forecast.check_report_folder(self.folders[REPORT_FOLDER])
        direct = {key: provider for key, provider in self.flow.providers.items() if key not in self._staged}
        checked(job, self._cluster, FetchingKeyring(direct), self.problems)

    def _run_staged(self, job: Job, staging: Staging) -> Event:
        output, staged = self.folders.get("output") if self.is_staged("output") else None, staging.store_at("output")
        if isinstance(job, (ScoreJob, EvaluateJob)) and self.is_staged("model"):
            mirroring.copy_run_in(open_run(self.folders["model"], job.settings.run), staging.store_at("model"))
        for key, streamed in self._streamed.items():
            job = job.with_tables({key: streamed.stage(staging.store_at(key))})
        with ExitStack() as afterwards:
            if output and isinstance(job, TrainingJob):
                afterwards.callback(
                    mirroring.copy_checkpoints_back, staged, output, mirroring.copy_history_in(output, staged)
                )
            result = run_job(job, self._cluster, self.flow.providers, self.problems)
            if output and isinstance(job, TrainingJob):
                _save_run(staging, output, result["run"])
            elif output:
                mirroring.copy_report_back(staged, output, evaluation.EVALUATION)
            elif self.is_staged(REPORT_FOLDER):
                mirroring.copy_report_back(
                    staging.store_at(REPORT_FOLDER), self.folders[REPORT_FOLDER], forecast.METRICS
                )
        return result


def _dimensions(dataset: Any) -> list[Dimension]:
    """Empty if they may not be read, as for a dataset that another project shares."""
    with suppress(DssError):
        return list((ask("describe the dataset", dataset.get_config).get("partitioning") or {}).get("dimensions") or [])
    return []


def _save_run(staging: Staging, folder: ManagedFolder, id: str) -> None:
    try:
        mirroring.copy_run_back(staging.store_at("output"), folder, id)
    except RayMlError as error:
        staging.kept = "output"
        raise DssError(
            f"{error} The run stays in {staging.location('output').url} until another stages there: copy it soon."
        ) from error
