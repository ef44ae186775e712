"""The score recipe."""

from typing import Any

import dataiku
from dataiku import customrecipe

from ...errors import RayMlError, SettingsError
from ...spec.jobs import ScoreJob
from ...spec.locations import Dialect, Location
from ...spec.settings import ScoreSettings
from ...table.dss_types import DssColumn, same_storage
from ..calls import ask, owner, start_logging
from ..datasets import read_dialect, read_schema
from ..flow import NOWHERE, input_name, output_name
from ..forms import read_form
from ..outputs import WriteMode, appends, write_mode
from ..partitions import partition_to_write
from .routing import Recipe
from .stream_out import set_schema, stream_out


def run_recipe() -> None:
    start_logging()
    config, data, scored = customrecipe.get_recipe_config(), input_name("data"), output_name("scored")
    recipe = Recipe(config)
    model, source = recipe.folder("model", input_name("model"), is_output=False), recipe.sources("data")["data"]
    output, dialect, mode = NOWHERE, None, WriteMode()
    with recipe.problems.gather():
        output, dialect, mode = _output(recipe, scored)
    declared = (
        {column["name"]: column for column in read_schema(dataiku.Dataset(data), data)} if source.location.url else {}
    )
    job = ScoreJob(
        owner=owner(f"compute_{scored.partition('.')[2]}"),
        settings=read_form(ScoreSettings, config, recipe.problems),
        model=model,
        data=source,
        output=output,
        output_dialect=dialect,
        declared_types={name: column["type"] for name, column in declared.items()},
        owns_output=mode.is_managed,
        appends=mode.appends and not recipe.is_staged("output"),
        kept_types=_as_staged(mode.kept_types) if source.origin and recipe.is_staged("output") else mode.kept_types,
    )
    with recipe.running(job) as (result, staging):
        dataset, is_staged = dataiku.Dataset(scored), recipe.is_staged("output")
        if not mode.kept_schema:
            is_text = bool(dialect and source.dialect), bool(source.origin and (is_staged or dialect))
            schema = [_described(column, declared.get(column["name"]), *is_text) for column in result["columns"]]
            set_schema(dataset, scored, schema, is_staged and _may_recreate(dataset, scored, schema))
        if staging and is_staged:
            stream_out(staging.store_at("output"), dataset, scored)


def _output(recipe: Recipe, name: str) -> tuple[Location, Dialect | None, WriteMode]:
    if not name:
        raise SettingsError("The recipe lacks its scored dataset. Add it on the recipe's Input/Output tab.")
    try:
        dataset, config, root = recipe.flow.dataset("output", name)
        dialect = read_dialect(name, config)
        location = partition_to_write(name, getattr(dataset, "writePartition", None), config, root)
    except RayMlError as obstacle:
        dataset = ask(f"open dataset '{name}'", lambda: dataiku.Dataset(name))
        kept = read_schema(dataset, name) if appends(dataset) else []
        return recipe.staged("output", obstacle), None, WriteMode(True, appends(dataset), tuple(kept))
    return location, dialect, write_mode(dataset, name, config)


def _as_staged(types: dict[str, str]) -> dict[str, str]:
    """An array comes from DSS as its JSON text, and goes back as that."""
    return {name: "string" if kind in same_storage("string", True) else kind for name, kind in types.items()}


def _may_recreate(dataset: Any, name: str, schema: list[DssColumn]) -> bool:
    """Only what DSS owns, and only if no earlier rows or other partitions would go with it."""
    config = ask(f"describe dataset '{name}'", dataset.get_config)
    is_whole = not (appends(dataset) or (config.get("partitioning") or {}).get("dimensions"))
    return is_whole and config.get("managed") is not False and read_schema(dataset, name) != schema


def _described(written: DssColumn, declared: DssColumn | None, is_same_text: bool, is_json: bool) -> DssColumn:
    """The input's entry, with its meaning and comment, as far as it is true of what was written."""
    if not declared:
        return written
    if is_same_text or declared["type"] in same_storage(written["type"], is_json):
        return declared
    return (declared if declared["type"] == written["type"] else {}) | written
