"""The functions of `dku_ray_ml`."""

import getpass
import logging
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from .channel.events import Event
from .errors import Problems, SettingsError
from .model import gate, history, pruning, publishing, retraining
from .model.evaluations import fail_if_asked
from .model.runs import Run, open_run
from .spec.checkup import Finding
from .spec.cluster import Cluster
from .spec.forecast import ForecastSettings
from .spec.jobs import REPORT_FOLDER, EvaluateJob, ForecastJob, LudwigJob, Owner, ScoreJob, TableJob, TrainJob
from .spec.locations import Location, Source, normal_url
from .spec.ludwig import LudwigSettings
from .spec.operations import CheckSettings
from .spec.settings import EvaluateSettings, ScoreSettings, TrainSettings
from .storage.backends import open_store
from .storage.credentials import FetchingKeyring, Provider
from .storage.store import Store

if TYPE_CHECKING:
    from .launch.follower import Listener
    from .launch.staging.place import Staging
    from .predict.base_model import BaseModel

PathOrUrl = str | os.PathLike[str]


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data = PathOrUrl | Frame


def train(
    data: Data,
    output: PathOrUrl,
    *,
    validation: Data | None = None,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> Run:
    """Train on `data`, a file, a folder or a table in memory, and return the run stored in `output`.

    `settings` are the training settings (`target` is required) and the cluster preset's fields. With no
    `address`, RAY_ADDRESS or `kubernetes`, a Ray is started for the job. `listen` is given each event of the job,
    in place of the `dku_ray_ml` logger. Raises `RayMlError`.
    """
    problems = Problems()
    cluster, rest = read_cluster(settings, problems)
    tables = {"train": data} | ({} if validation is None else {"validation": validation})
    job = TrainJob(
        owner=_owner(),
        settings=TrainSettings.read(rest, problems),
        sources={name: _source(given, problems) for name, given in tables.items()},
        output=_location(output, problems),
    )
    if job.settings.saved_model:
        problems.add(
            SettingsError("Only the DSS recipe can import a saved model. Use export_mlflow to get the MLflow model.")
        )
    if job.settings.insight:
        problems.add(SettingsError("Only the DSS recipe can publish an insight. The run's report.html is that page."))
    return Run(_store(job.output, role_arn), _run(job, tables, cluster, role_arn, problems, listen)["run"])


def train_ludwig(
    data: Data,
    output: PathOrUrl,
    *,
    validation: Data | None = None,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> Run:
    """As `train`, for a neural network. It takes the Ludwig settings, such as `targets`; `config` may be a dict."""
    problems = Problems()
    cluster, rest = read_cluster(settings, problems)
    tables = {"train": data} | ({} if validation is None else {"validation": validation})
    job = LudwigJob(
        owner=_owner(),
        settings=LudwigSettings.read(rest, problems),
        sources={name: _source(given, problems) for name, given in tables.items()},
        output=_location(output, problems),
    )
    return Run(_store(job.output, role_arn), _run(job, tables, cluster, role_arn, problems, listen)["run"])


def retrain(
    model: PathOrUrl,
    data: Data,
    *,
    validation: Data | None = None,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> Run:
    """Train on `data` into the folder `model`, with the settings of its run in use. `settings` override those."""
    if not (in_use := open_run(open_folder(model, role_arn))).prefix:
        raise SettingsError(f"{in_use.location} is one run, which never changes. Give the model folder that holds it.")
    function = train_ludwig if in_use.is_ludwig else train
    repeated = retraining.settings_of(in_use, settings)
    run = function(data, model, validation=validation, role_arn=role_arn, listen=listen, **repeated)
    if name := in_use.record["settings"].get("saved_model"):
        logging.getLogger("dku_ray_ml").warning("Only the DSS recipe can add a run to the saved model '%s'.", name)
    return run


def score(
    model: PathOrUrl | Run,
    data: Data,
    output: PathOrUrl,
    *,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> dict[str, Any]:
    """Apply an output folder's model in use, or one run, to `data`, and write Parquet files to `output`.

    An `output` whose name ends in .csv is one CSV file.
    Takes the scoring settings and the preset's fields. Returns the `run` used, and the `rows` and `files` written.
    """
    problems = Problems()
    cluster, rest = read_cluster(settings, problems)
    job = ScoreJob(
        owner=_owner(),
        settings=ScoreSettings.read(rest, problems),
        model=_location(model.location if isinstance(model, Run) else model, problems),
        data=_source(data, problems),
        output=_location(output, problems),
    )
    result = _run(
        job.with_one_file() if job.output.url.lower().endswith(".csv") else job,
        {"data": data},
        cluster,
        role_arn,
        problems,
        listen,
    )
    return {"run": result["run"], "rows": result["rows"], "files": result["files"]}


def evaluate(
    model: PathOrUrl | Run,
    data: Data,
    output: PathOrUrl,
    *,
    reference: Data | None = None,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> dict[str, Any]:
    """Measure the model in use, or one run, on `data`, and write `report.html` and `evaluation.json` to `output`.

    Drift is against the training rows, or against `reference`. Returns the main keys of `evaluation.json`.
    With `fail_on`, it raises `RayMlError` for drift or a degraded metric, after it has written both files.
    """
    problems = Problems()
    cluster, rest = read_cluster(settings, problems)
    tables = {"data": data} | ({} if reference is None else {"reference": reference})
    job = EvaluateJob(
        owner=_owner(),
        settings=EvaluateSettings.read(rest, problems),
        model=_location(model.location if isinstance(model, Run) else model, problems),
        sources={name: _source(given, problems) for name, given in tables.items()},
        output=_location(output, problems),
    )
    if job.settings.evaluation_store:
        problems.add(
            SettingsError("Only the DSS recipe can write to a Model Evaluation Store. Clear evaluation_store.")
        )
    found = _run(job, tables, cluster, role_arn, problems, listen)["evaluation"]
    fail_if_asked(found, job.settings.fail_on)
    return dict(found)


def forecast(
    history: Data,
    output: PathOrUrl,
    *,
    future: Data | None = None,
    role_arn: str = "",
    listen: "Listener | None" = None,
    **settings: Any,
) -> dict[str, Any]:
    """Forecast the series in `history`. `output` gets the folder `forecast`, `report.html` and `metrics.json`.

    Takes the forecast settings (`target` and `time_column` are required) and the preset's fields. `future` has the
    columns that are known in advance. Returns `metrics.json` without `by_step`, and the `rows` and `files` written.
    """
    problems = Problems()
    cluster, rest = read_cluster(settings, problems)
    tables, folder = {"history": history} | ({} if future is None else {"future": future}), _location(output, problems)
    job = ForecastJob(
        owner=_owner(),
        settings=ForecastSettings.read(rest, problems),
        sources={name: _source(given, problems) for name, given in tables.items()},
        output=folder.model_copy(update={"url": folder.url and f"{folder.url}/forecast"}),
        report=folder,
    )
    result = _run(job, tables, cluster, role_arn, problems, listen)
    figures = {key: value for key, value in result["forecast"].items() if key != "by_step"}
    return figures | {"rows": result["rows"], "files": result["files"]}


def runs(model: PathOrUrl, *, role_arn: str = "") -> list[history.ListedRun]:
    """A model folder's runs, the newest first."""
    folder = open_folder(model, role_arn)
    if damage := history.damage_to_latest(folder):
        logging.getLogger("dku_ray_ml").warning(damage)
    return history.list_runs(folder)


def check(
    model: PathOrUrl, at_least: Mapping[str, float] | None = None, *, role_arn: str = "", **settings: Any
) -> gate.Verdict:
    """Check the newest run, as the scenario step does, and put it in use if it waits for that and passes.

    `at_least` has the worst value allowed for each metric, and `settings` are `compare`, `metric` and `tolerance`.
    The verdict is true if it passed, and has a `message`.
    """
    problems = Problems()
    for name in settings.keys() & {"run", "partition"}:
        problems.add(SettingsError(f"check takes no {name}: it checks the newest run of the folder that it is given."))
    read = CheckSettings.read({"thresholds": at_least, **settings, "folder": os.fspath(model)}, problems)
    problems.raise_any()
    if (verdict := gate.check(open_folder(model, role_arn), read, _owner().user)).promotes:
        _warn_of_saved_model(verdict.run)
    return verdict


def use(model: PathOrUrl, run: str | Run, *, reason: str = "", role_arn: str = "") -> Run:
    """Put one of a model folder's runs in use, or with "previous" the one that was before. `reason` is recorded."""
    chosen = history.whole_run(open_folder(model, role_arn), run.id if isinstance(run, Run) else str(run).strip())
    chosen.promote(_owner().user, reason or "It was chosen by hand.")
    _warn_of_saved_model(chosen)
    return chosen


def publish(model: PathOrUrl | Run, output: PathOrUrl, *, run: str = "", role_arn: str = "") -> Run:
    """Copy the model in use, or one run, to a folder of its own: as an MLflow model, with code for an API node."""
    chosen = model if isinstance(model, Run) else open_run(open_folder(model, role_arn), run)
    publishing.publish(chosen, open_folder(output, role_arn))
    return chosen


def prune(model: PathOrUrl, keep: int, *, role_arn: str = "") -> pruning.Pruned:
    """Delete all runs but the newest `keep`, the one in use and the one in use before it; and stale checkpoints."""
    return pruning.prune(open_folder(model, role_arn), keep)


def _warn_of_saved_model(run: Run) -> None:
    if name := run.record["settings"].get("saved_model"):
        logging.getLogger("dku_ray_ml").warning(
            "Only DSS can switch the saved model '%s' to run %s. Give that id to the macro 'Runs of a model'.",
            name,
            run.id,
        )


def doctor(
    cluster: Cluster, data: str, output: str, role_arn: str, wait_seconds: float, listen: "Listener"
) -> list[Finding]:
    from .launch.doctor import check_up

    problems = Problems()
    places = {name: _location(given, problems) for name, given in (("data", data), ("folder", output)) if given}
    problems.raise_any()
    source, providers = Source(location=places["data"]) if data else None, _providers(places, cluster, role_arn)
    return check_up(cluster, _owner(), source, places.get("folder"), providers, wait_seconds, listen)


def load_model(location: PathOrUrl | Run, *, role_arn: str = "") -> "BaseModel":
    """The model in use in an output folder, or the model of one run."""
    return location.model if isinstance(location, Run) else open_run(open_folder(location, role_arn)).model


def open_folder(given: PathOrUrl, role_arn: str) -> Store:
    problems = Problems()
    found = _location(given, problems)
    problems.raise_any()
    return _store(found, role_arn)


def read_cluster(settings: Mapping[str, Any], problems: Problems) -> tuple[Cluster, dict[str, Any]]:
    """The preset's fields among `settings`, completed from the environment; and the other settings."""
    usual = {"address": os.environ.get("RAY_ADDRESS"), "token": os.environ.get("RAY_AUTH_TOKEN")}
    given = {name: value for name, value in settings.items() if name in Cluster.model_fields and value is not None}
    others = {name: value for name, value in settings.items() if name not in Cluster.model_fields}
    return Cluster.read(given if given.get("kubernetes") else usual | given, problems), others


def _source(given: Data, problems: Problems) -> Source:
    """A table in memory has no location until it is staged."""
    return Source(location=_location(given, problems) if isinstance(given, (str, os.PathLike)) else Location(url=""))


def _run(
    job: TableJob,
    tables: Mapping[str, Data],
    cluster: Cluster,
    role_arn: str,
    problems: Problems,
    listen: "Listener | None",
) -> Event:
    from .checks.names import check_column_names
    from .launch.staging.frames import as_table, stage
    from .launch.submission import checked, log_event, run_job

    frames: dict[str, Any] = {}
    for name, given in tables.items():
        with problems.gather():
            frames |= {} if isinstance(given, (str, os.PathLike)) else {name: as_table(given)}
    with ExitStack() as stack:
        if frames:
            folder = job.locations.get("model") or job.locations.get(REPORT_FOLDER) or job.locations["output"]
            for name, table in frames.items() if folder.url else ():
                indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
                names = [*table.column_names, *(str(one["name"]) for one in indexes if isinstance(one, dict))]
                check_column_names(job, name, names, _store(folder, role_arn), problems)
            checked(job, cluster, FetchingKeyring(_providers(job.locations, cluster, role_arn)), problems)
            stack.enter_context((staging := _staging(folder, cluster, role_arn)).held())
            job = job.with_tables({name: stage(table, staging, name) for name, table in frames.items()})
        return run_job(job, cluster, _providers(job.locations, cluster, role_arn), problems, listen or log_event)


def _staging(folder: Location, cluster: Cluster, role_arn: str) -> "Staging":
    """In the model's folder, else in the preset's place. A run's own folder never changes."""
    from .launch.staging.place import Staging

    problems, root = Problems(), folder.url
    if "run.json" in _store(folder, role_arn).peek(0, ""):
        root = found[1] if (found := re.fullmatch(r"(.+)/runs/[^/]+", root)) else ""
    is_here = not (cluster.address or cluster.kubernetes) or not folder.scheme
    spare = [f"{tempfile.gettempdir()}/ray-ml-{os.getuid()}"] if is_here else []
    for url in filter(None, [root, cluster.staging, *spare]):
        with problems.gather():
            if url in spare:
                os.makedirs(url, 0o700, exist_ok=True)
            location = _location(url, problems)
            return Staging(location, _provider(role_arn) if location.scheme else None)
    causes = " ".join(map(str, problems.found))
    raise SettingsError(
        f"A table in memory must be staged on S3, and there is no place. {causes}", "Give staging='s3://bucket/prefix'."
    )


def _providers(locations: Mapping[str, Location], cluster: Cluster, role_arn: str) -> dict[str, Provider]:
    on_s3 = [name for name, location in locations.items() if location.scheme == "s3"]
    return {name: _provider(role_arn) for name in on_s3 if cluster.credentials == "connection"}


def _location(given: PathOrUrl, problems: Problems) -> Location:
    with problems.gather():
        if not (url := normal_url(given)).startswith("s3://"):
            return Location(url=url)
        from .storage.s3.ambient import ambient_location

        return ambient_location(url)
    return Location(url="")


def _provider(role_arn: str) -> Provider:
    from .storage.s3.ambient import ambient_credentials

    return partial(ambient_credentials, role_arn)


def _store(location: Location, role_arn: str) -> Store:
    return open_store("own", location, FetchingKeyring({"own": _provider(role_arn)} if location.scheme == "s3" else {}))


def _owner() -> Owner:
    with suppress(OSError, KeyError):
        return Owner(user=getpass.getuser())
    return Owner()
