"""All that can be known to be wrong before any worker starts, from listings and a sample of the files."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import DataError, Problems, SettingsError, StorageError, suggest
from ..features.hints import as_trained, scoring_hints, training_hints
from ..ludwig.config import Plan, make_plan, user_config
from ..metrics.plan import Goal, metric_name
from ..model.runs import id_in_use, open_run
from ..predict.encoding import Encoding
from ..spec.jobs import Inventory, Job, LudwigJob, ScoreJob, TrainingJob, TrainJob, is_output
from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from ..storage.store import Store
from ..table.inference import Hints
from ..table.roles import assign_roles, check_names, check_present
from ..table.schema import Schema, reconcile
from ..table.sources.folder import Table
from ..table.sources.listing import data_files
from ..training.parameters import check_values, constrained_columns, requested_task, user_parameters
from .score_output import check_output
from .scored import scored_schema

_SAMPLED_FILES = 64


@dataclass(frozen=True)
class _Glance:
    inventory: Inventory
    schema: Schema
    has_all_names: bool
    has_all_kinds: bool


def check_settings(job: Job, problems: Problems) -> None:
    """The checks that need no data."""
    ceilings, (workers, cpus, spare) = job.ceilings, job.least_asked
    asked = [
        (workers * cpus + spare, ceilings.max_cpus, "CPUs", "max_cpus"),
        (cpus, ceilings.max_worker_cpus, "CPUs per worker", "max_worker_cpus"),
        (workers * job.settings.gpus, ceilings.max_gpus, "GPUs", "max_gpus"),
    ]
    for amount, ceiling, unit, name in asked:
        if 0 < ceiling < amount:
            problems.add(
                SettingsError(
                    f"The job asks for {amount} {unit}, but the preset allows {ceiling} ({name}). Ask for fewer, or "
                    "have an administrator raise it."
                )
            )
    if isinstance(job, LudwigJob):
        with problems.gather():
            user_config(job.settings)
    if not isinstance(job, TrainJob):
        return
    for conflict in job.settings.validation_conflicts("validation" in job.sources):
        problems.add(SettingsError(conflict))
    for name in job.settings.metrics:
        with problems.gather():
            metric_name(name)
    with problems.gather():
        check_values(job.settings)
        if (task := requested_task(job.settings)) != "auto":
            Goal.of(job.settings, task, user_parameters(job.settings))


def check_data(job: Job, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    """Check each place in `stores`, and list the tables."""
    for name in filter(is_output, stores):
        with problems.gather():
            _check_writable(job, name, stores[name])
    if (
        isinstance(job, TrainingJob)
        and "output" in stores
        and not any(isinstance(error, StorageError) for error in problems.found)
    ):
        with problems.gather():
            id_in_use(stores["output"])
    if isinstance(job, TrainJob):
        return _check_training(job, stores, problems)
    if isinstance(job, LudwigJob):
        return _check_ludwig(job, stores, problems)
    return _check_scoring(job, stores, problems) if isinstance(job, ScoreJob) else {}


def plan_ludwig(job: LudwigJob, store: Store) -> tuple[Plan, Inventory]:
    source = job.sources["train"]
    glance = _glance(JobSettings(), store, source, Hints())
    sample = _spread(glance.inventory.files, 4)
    return make_plan(job.settings, Table(store, source, JobSettings()), sample, glance.schema), glance.inventory


def _check_writable(job: Job, written: str, store: Store) -> None:
    output = job.locations[written]
    for name, location in job.locations.items():
        is_inside = name != "model" and location.holds(output)
        is_around = not isinstance(job, TrainingJob) and output.holds(location)
        if name != written and location.url and (is_inside or is_around):
            side = "output" if is_output(name) else "input"
            raise SettingsError(f"The output {output.url} overlaps the {side} {location.url}. Choose a separate place.")
    probe = f"checkpoints/.probe-{job.id}" if isinstance(job, TrainingJob) else f".probe-{job.id}"
    try:
        store.write(probe, b"")
        store.delete([probe])
    except StorageError as error:
        raise StorageError(f"The output is not writable. {error}") from None


def _check_ludwig(job: LudwigJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, needed = {}, []
    if "train" in stores:
        with problems.gather():
            plan, inventories["train"] = plan_ludwig(job, stores["train"])
            needed = [feature["column"] for feature in plan.features]
    if "validation" in stores:
        with problems.gather():
            glance = _glance(JobSettings(), stores["validation"], job.sources["validation"], Hints())
            inventories["validation"] = glance.inventory
            check_present(glance.schema, needed, [], "The validation dataset")
    return inventories


def _check_training(job: TrainJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, roles, settings = {}, None, job.settings
    if "train" in stores:
        with problems.gather():
            glance = _glance(job.settings, stores["train"], job.sources["train"], training_hints(settings))
            inventories["train"] = glance.inventory
            if glance.has_all_names:
                check_names(glance.schema.columns, settings, problems)
            if glance.has_all_kinds:
                roles = assign_roles(glance.schema, settings)
                inventories["train"] = glance.inventory.model_copy(update={"columns": len(roles.inputs)})
                for name in set(constrained_columns(settings)) - roles.inputs.keys():
                    raise SettingsError(
                        f"A constraint names '{name}', which is not a feature. {suggest(name, roles.inputs)}"
                    )
    if "validation" in stores:
        with problems.gather():
            glance = _glance(job.settings, stores["validation"], job.sources["validation"], training_hints(settings))
            inventories["validation"] = glance.inventory
            if roles and glance.has_all_names:
                # Text may yet turn out to be identifiers, which the model does without.
                needed = [name for name in roles.kinds if roles.inputs.get(name) != "text"]
                check_present(glance.schema, needed, needed, "The validation dataset")
    return inventories


def _check_scoring(job: ScoreJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, encoding, hints = {}, None, Hints()
    if "output" in stores:
        with problems.gather():
            check_output(job, stores["output"])
    if "model" in stores:
        with problems.gather():
            features = open_run(stores["model"], job.settings.run).features
            job, encoding, hints = as_trained(job, features), Encoding.from_json(features), scoring_hints(features)
            if job.settings.threshold and encoding.target.task != "binary":
                raise SettingsError(
                    f"{job.settings.title('threshold')} is for two classes, but the model is for "
                    f"{encoding.target.task}. Clear it."
                )
    if "data" in stores:
        with problems.gather():
            glance = _glance(job.settings, stores["data"], job.data, hints)
            inventories["data"] = glance.inventory
            if encoding and glance.has_all_names:
                scored_schema(job, glance.schema, encoding, is_certain=glance.has_all_kinds)
    return inventories


def _glance(settings: JobSettings, store: Store, source: Source, hints: Hints) -> _Glance:
    files = data_files(store, source)
    table = Table(store, source, settings)
    sample = _spread(files, _SAMPLED_FILES)
    survey = table.survey(sample[:1], is_glance=True)
    if "text" in survey.formats:
        sample = _spread(files, 4)
    survey.merge(table.survey(sample[1:], is_glance=True))
    is_whole = len(sample) == len(files)
    if is_whole and not any(survey.rows):
        raise no_rows(store)
    schema = reconcile(survey, files, source, settings, hints)
    rows = sum(survey.rows) * sum(entry.size for entry in files) // sum(entry.size for entry in sample)
    is_declared = source.schema_kinds is not None
    return _Glance(
        Inventory(files=files, rows=rows, columns=len(schema.columns)),
        schema,
        has_all_names=is_whole or is_declared,
        has_all_kinds=source.dialect is not None or (is_whole and survey.is_complete),
    )


def no_rows(store: Store) -> DataError:
    return DataError(
        f"{store.url()} is empty: its files have no rows. Build the dataset first, or check the filter that feeds it."
    )


def _spread(files: list[Entry], count: int) -> list[Entry]:
    """The first, the last, and others evenly between."""
    return [files[index] for index in sorted({(len(files) - 1) * step // (count - 1) for step in range(count)})]
