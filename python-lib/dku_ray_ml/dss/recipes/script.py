"""The script recipe."""

from contextlib import suppress
from functools import partial
from typing import Any

import dataiku
from dataiku import customrecipe

from ...errors import DataError, DssError, Problems, SettingsError
from ...launch.bundle import pack_library
from ...launch.submission import run_job
from ...spec.jobs import FlowItem, ScriptJob, item_key, new_id
from ...spec.locations import Source
from ...spec.project_library import entry_of, paths_to_send
from ...spec.scripts import ScriptSettings
from ...table.dss_types import LATER_TYPES
from ...table.sources.listing import is_hidden
from ..calls import ask, logger, optional, owner, start_logging
from ..code_envs import cluster_packages, package_lines
from ..datasets import read_dialect, read_schema, read_source
from ..flow import Flow
from ..forms import read_form, read_preset
from ..outputs import write_mode
from ..partitions import partition_to_write
from ..project_library import ProjectLibrary


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, settings = read_preset(config, problems), read_form(ScriptSettings, config, problems)
    if not cluster.allow_scripts:
        raise SettingsError("This preset does not allow scripts. Choose another, or ask an administrator.")
    flow, entry, library, requirements = Flow(cluster), "", b"", []
    inputs = _items(customrecipe.get_input_names_for_role("inputs"), False, flow, problems)
    outputs = _items(customrecipe.get_output_names_for_role("outputs"), True, flow, problems)
    with problems.gather():
        of_code_env = package_lines(settings.code_env) if settings.code_env else ""
        requirements = cluster_packages(f"{of_code_env}\n{settings.packages}", cluster.pip_lines)
    with problems.gather():
        if settings.script.strip():
            entry, library = _library(settings)
    job = ScriptJob(
        owner=owner(f"compute_{next(iter(outputs), '').partition('.')[2]}"),
        settings=settings,
        entry=entry,
        requirements=requirements,
        items=[*inputs.values(), *outputs.values()],
    )
    schemas = run_job(job, cluster, flow.providers, problems, library=library)["schemas"]
    for reference, item in outputs.items():
        if (schema := schemas.get(item.name)) and not item.kept_types:
            if any(column["type"] == "dateonly" for column in schema) and not _has_dateonly(inputs):
                schema = [column | {"type": "date"} if column["type"] == "dateonly" else column for column in schema]
            ask(f"set the schema of '{reference}'", partial(dataiku.Dataset(reference).write_schema, schema))


def _has_dateonly(inputs: dict[str, FlowItem]) -> bool:
    """DSS has that type from 13.4, which an input's schema can prove."""
    schemas = (read_schema(dataiku.Dataset(reference), reference) for reference, item in inputs.items() if item.format)
    return any(column["type"] in LATER_TYPES for schema in schemas for column in schema)


def _library(settings: ScriptSettings) -> tuple[str, bytes]:
    library = ProjectLibrary()
    entry = entry_of(settings, library.paths)
    files = library.read(paths_to_send(settings, entry, library.paths))
    logger.info("Sending %d file(s) of the library", len(files))
    return entry, pack_library(files)


def _items(references: list[str], is_output: bool, flow: Flow, problems: Problems) -> dict[str, FlowItem]:
    """By DSS's reference. A folder goes by its label, or by its id where that is taken."""
    folders = {reference: _folder_label(reference) for reference in references}
    own = {reference: reference.removeprefix(f"{dataiku.default_project_key()}.") for reference in references}
    labels = [folders[reference] or own[reference] for reference in references]
    items = {}
    for reference, label in zip(references, labels, strict=True):
        name = label if labels.count(label) == 1 else own[reference]
        with problems.gather():
            read = _folder if folders[reference] else _dataset
            fields = read(flow, item_key(name, is_output), reference, is_output)
            items[reference] = FlowItem(name=name, is_output=is_output, **fields)
    return items


def _dataset(flow: Flow, key: str, reference: str, is_output: bool) -> dict[str, Any]:
    """An input may have any format, since the script does the reading."""
    (dataset, config, root), dialect = flow.dataset(key, reference), None
    kind = str(config.get("formatType"))
    if is_output and kind != "parquet":  # DSS would read another's CSV by its own settings, and misread it in silence
        raise SettingsError(f"The output '{reference}' is {kind}. Set its format to Parquet, or write to a folder.")
    if is_output:
        location = partition_to_write(reference, getattr(dataset, "writePartition", None), config, root)
        mode = write_mode(dataset, reference, config)
        if mode.is_managed and not mode.appends:
            return {"format": kind, "source": Source(location=location)}
        own = Source(location=location.model_copy(update={"url": f"{location.url}/ray-ml-{new_id()}"}))
        return {"format": kind, "source": own, "root": location, "appends": mode.appends, "kept_types": mode.kept_types}
    with suppress(DataError):
        dialect = read_dialect(reference, config)
    source = read_source(dataset, reference, {**config, "formatType": "parquet"}, root)
    is_file = optional(lambda: dataset.get_location_info()["info"].get("isSingleFile"))
    paths = [""] if is_file else [path for path in source.paths or [] if not is_hidden(path)]
    source = source.model_copy(update={"paths": paths, "dimension_values": {}, "dialect": dialect})
    return {"format": kind, "source": source}


def _folder(flow: Flow, key: str, reference: str, is_output: bool) -> dict[str, Any]:
    label, config, root = flow.managed_folder(key, reference)
    if is_output:
        return {"format": "", "source": Source(location=partition_to_write(label, None, config, root))}
    folder, is_partitioned = dataiku.Folder(reference), (config.get("partitioning") or {}).get("dimensions")
    asked = list(getattr(folder, "read_partitions", None) or []) if is_partitioned else []
    listings = (ask(f"list folder '{label}'", partial(folder.list_paths_in_partition, one), 600) for one in asked)
    paths = sorted({path.lstrip("/") for listing in listings for path in listing}) if asked else None
    return {"format": "", "source": Source(location=root, paths=paths), "partitions": asked}


def _folder_label(reference: str) -> str:
    """Empty for a dataset. DSS names both kinds alike, and also finds a folder by a label that a dataset may have."""
    try:
        info = ask("describe a folder", lambda: dataiku.Folder(reference).get_info())
    except DssError:
        return ""
    return str(info.get("name") or info["id"]) if info["id"] == reference.partition(".")[2] else ""
