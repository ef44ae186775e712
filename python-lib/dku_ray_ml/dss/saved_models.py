"""A run as a version of a DSS saved model."""

from collections.abc import Mapping
from typing import Any

import dataiku

from ..errors import DssError, SettingsError, listed
from ..model.runs import Run
from ..spec.locations import Source
from ..spec.settings import TrainSettings
from .calls import ask, logger
from .folders import ManagedFolder

_PREDICTION_TYPES = {"binary": "BINARY_CLASSIFICATION", "multiclass": "MULTICLASS", "regression": "REGRESSION"}
_IMPORT_SECONDS = 1800
_ROLE = "saved_model"


def check_saved_model(settings: TrainSettings, source: Source, folder: ManagedFolder | None) -> None:
    if settings.saved_model and folder and folder.partition:
        raise SettingsError(
            f"The folder has a model for each partition, and a saved model has no partitions. "
            f"Clear {settings.title('saved_model')}."
        )
    # DSS hands a saved model the dataset's columns, and a partition dimension is none.
    named = [*settings.features, *settings.partition_columns, *([] if settings.features else settings.categorical)]
    if source.dimension_kinds.get(settings.time_column) in ("date", "timestamp", "text") and not settings.features:
        named.append(settings.time_column)
    unseen = [name for name in dict.fromkeys(named) if name not in (*(source.schema_kinds or named), *settings.exclude)]
    if settings.saved_model and (dimensions := [name for name in unseen if name in source.dimension_kinds]):
        raise SettingsError(
            f"The partition dimension(s) {listed(dimensions)} would be features, which DSS cannot give to a saved "
            f"model. Leave them out, make them columns with a Prepare recipe, or clear {settings.title('saved_model')}."
        )


def version_id(run: Run) -> str:
    """DSS takes no dash in one."""
    return run.id.replace("-", "_")


def import_run(run: Run, folder: str, dataset: str, declared_types: Mapping[str, str]) -> None:
    """Add the run as an inactive version, and have DSS evaluate it on `dataset`."""
    settings, encoding = run.record["settings"], run.encoding
    name, target = settings["saved_model"], encoding.target

    def add_version() -> None:
        kind = _PREDICTION_TYPES[target.task]
        model = _find(run) or _project().create_mlflow_pyfunc_model(name, kind)
        if (theirs := model.get_settings().prediction_type) != kind:
            raise ValueError(f"it predicts {theirs}, and this run {kind}")
        version = model.import_mlflow_version_from_managed_folder(
            version_id(run),
            folder,
            f"{run.prefix}mlflow",
            code_env_name=settings["saved_model_code_env"],
            container_exec_config_name="NONE",
            set_active=False,
            binary_classification_threshold=run.features["threshold"] or 0.5,
        )
        features = [{"name": column, "type": declared_types.get(column, "string")} for column in encoding.needed]
        version.set_core_metadata(
            target.name, target.class_names or None, features_list=features, container_exec_config_name="NONE"
        )
        version.evaluate(
            dataset.removeprefix(f"{run.record['project']}."),
            container_exec_config_name="NONE",
            selection={"samplingMethod": "FULL"},  # left to itself, DSS may take only the first rows
            use_optimal_threshold=False,
        )

    try:
        ask(f"import it into the saved model '{name}'", add_version, _IMPORT_SECONDS)
    except DssError as error:
        raise DssError(
            f"The run is stored in {run.location}, but {error} Check the saved model, and that its code env has "
            "MLflow 2 and the packages in the run's mlflow/requirements.txt."
        ) from error
    logger.info(
        "Imported version %s of the saved model '%s', evaluated on all rows of %s", version_id(run), name, dataset
    )


def full_version_id(run: Run) -> str | None:
    """As an evaluation store names a model. None unless the run is a version of this project's saved model."""
    model = _find(run) if run.record["settings"].get("saved_model") else None
    if not model or version_id(run) not in [version["id"] for version in model.list_versions()]:
        return None
    return f"S-{model.project_key}-{model.sm_id}-{version_id(run)}"


def activate(run: Run) -> None:
    """Make a promoted run the active version, if it was to be imported."""
    if name := run.record["settings"].get("saved_model"):

        def switch() -> None:
            model = _find(run)
            known = [version["id"] for version in model.list_versions()] if model else []
            if version_id(run) not in known:
                raise ValueError("it has no such version, so it still serves another model than the folder")
            model.set_active_version(version_id(run))

        ask(f"activate version {version_id(run)} of the saved model '{name}'", switch)


def link_to_recipe(run: Run) -> None:
    """Make the saved model an output of the running recipe, so that the Flow shows where it comes from."""

    def link() -> None:
        from dataiku.core.flow import FLOW

        project, activity = _project(), FLOW["currentActivityId"]
        settings, id = project.get_recipe(activity.removesuffix("_NP")).get_settings(), _find(run).sm_id
        linked = [item["ref"] for item in settings.get_recipe_outputs().get(_ROLE, {}).get("items", [])]
        if id not in linked:
            if linked:
                settings.replace_output(linked[0], id)
            else:
                settings.add_output(_ROLE, id)
            settings.save()

    try:
        ask("link the saved model to this recipe in the Flow", link)
    except DssError as error:
        logger.warning("%s It works all the same.", error)


def _project() -> Any:
    return dataiku.api_client().get_project(dataiku.default_project_key())


def _find(run: Run) -> Any:
    name, project = run.record["settings"]["saved_model"], _project()
    ids = [model["id"] for model in project.list_saved_models() if model["name"] == name]
    if len(ids) > 1:
        raise ValueError("several saved models have that name, so rename all but one")
    return project.get_saved_model(ids[0]) if ids else None
