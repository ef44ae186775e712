"""All that can be known to be wrong before any worker starts, from listings and a sample of the files."""

from collections.abc import Collection, Mapping
from functools import partial

from ..errors import Problems, SettingsError, StorageError
from ..ludwig.config import user_config
from ..model.runs import id_in_use, open_run
from ..spec.jobs import (
    REPORT_FOLDER,
    VERSIONED_TABLES,
    EvaluateJob,
    ForecastJob,
    Inventory,
    Job,
    LudwigJob,
    ScoreJob,
    SomeJob,
    TableJob,
    TrainingJob,
    TrainJob,
    is_output,
)
from ..storage.backends import open_store, open_stores
from ..storage.credentials import Keyring
from ..storage.store import Store
from ..table.versions.pinning import pinned
from .evaluation import check_evaluation
from .forecast import check_forecast
from .ludwig import check_ludwig
from .scoring import check_scoring
from .training import check_train_settings, check_training


def check_settings(job: Job, problems: Problems) -> None:
    """The checks that need no data."""
    ceilings, (workers, cpus) = job.ceilings, job.least_asked
    asked = [
        (workers * cpus, ceilings.max_cpus, "CPUs", "max_cpus"),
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
    if isinstance(job, TrainJob):
        check_train_settings(job, problems)


def with_data_checked(job: SomeJob, names: Collection[str], keyring: Keyring, problems: Problems) -> SomeJob:
    """Check the locations of these names. If that is all of them, the job comes back with its tables' files."""
    usable = dict.fromkeys(names)
    for name, source in job.tables.items() if isinstance(job, TableJob) else ():
        if name in names:
            del usable[name]
            wanted = getattr(job.settings, "table_version", "") if name in VERSIONED_TABLES else ""
            with problems.gather():
                job = job.with_tables({name: pinned(source, partial(open_store, name, keyring=keyring), wanted)})
                usable[name] = None
    stores = open_stores({name: job.locations[name] for name in usable}, keyring)
    inventories = _check_data(job, stores, problems)
    found: dict[str, object] = {"inventories": inventories if len(usable) == len(job.locations) else {}}
    if isinstance(job, (ScoreJob, EvaluateJob)) and "model" in stores and not problems.found:
        found["applies_ludwig"] = open_run(stores["model"], job.settings.run).is_ludwig
    return job.model_copy(update=found)


def _check_data(job: Job, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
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
        return check_training(job, stores, problems)
    if isinstance(job, LudwigJob):
        return check_ludwig(job, stores, problems)
    if isinstance(job, EvaluateJob):
        return check_evaluation(job, stores, problems)
    if isinstance(job, ForecastJob):
        return check_forecast(job, stores, problems)
    return check_scoring(job, stores, problems) if isinstance(job, ScoreJob) else {}


def _check_writable(job: Job, written: str, store: Store) -> None:
    output = job.locations[written]
    replaces_all = not isinstance(job, (TrainingJob, EvaluateJob)) and written != REPORT_FOLDER
    if isinstance(job, ScoreJob) and job.output_file:
        output = output.model_copy(update={"url": store.url(job.output_file)})
    for name, location in job.locations.items():
        is_inside = name not in ("model", REPORT_FOLDER) and location.holds(output)
        is_around = replaces_all and output.holds(location)
        if name != written and location.url and (is_inside or is_around):
            side = "output" if is_output(name) else "input"
            raise SettingsError(f"The output {output.url} overlaps the {side} {location.url}. Choose a separate place.")
    probe = f"checkpoints/.probe-{job.id}" if isinstance(job, TrainingJob) else f".probe-{job.id}"
    try:
        store.write(probe, b"")
        store.delete([probe])
    except StorageError as error:
        raise StorageError(f"The output is not writable. {error}") from error
