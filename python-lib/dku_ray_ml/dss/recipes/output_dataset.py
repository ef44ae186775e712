"""The output dataset of a recipe whose job writes a table."""

from typing import Any

import dataiku

from ...channel.events import Event
from ...errors import RayMlError, SettingsError
from ...spec.jobs import WritingJob
from ...spec.locations import Dialect, Location, Source
from ...table.dss_types import DssColumn, same_storage
from ..calls import ask
from ..datasets import read_dialect, read_schema
from ..flow import NOWHERE
from ..outputs import WriteMode, appends, write_mode
from ..partitions import partition_to_write
from .routing import Recipe
from .stream_out import set_schema, stream_out


class OutputDataset:
    def __init__(self, recipe: Recipe, name: str, role: str, source: Source, source_name: str) -> None:
        """`source` is the input whose columns it repeats."""
        self._recipe, self._name, self._source = recipe, name, source
        self._location, self._dialect, self._mode = NOWHERE, None, WriteMode()
        with recipe.problems.gather():
            if not name:
                raise SettingsError(f"The recipe lacks its {role} dataset. Add it on the recipe's Input/Output tab.")
            self._location, self._dialect, self._mode = _output(recipe, name)
        schema = read_schema(dataiku.Dataset(source_name), source_name) if source.location.url else []
        self._declared = {column["name"]: column for column in schema}

    def job_fields(self) -> dict[str, Any]:
        """Those of a `WritingJob`."""
        mode, is_staged = self._mode, self._recipe.is_staged("output")
        return {
            "output": self._location,
            "output_dialect": self._dialect,
            "declared_types": {name: column["type"] for name, column in self._declared.items()},
            "owns_output": mode.is_managed,
            "appends": mode.appends and not is_staged,
            "kept_types": _as_staged(mode.kept_types) if self._source.origin and is_staged else mode.kept_types,
        }

    def run(self, job: WritingJob) -> Event:
        """Run the job, set the dataset's schema, and pass on any staged rows."""
        name, source, is_staged = self._name, self._source, self._recipe.is_staged("output")
        with self._recipe.running(job) as (result, staging):
            dataset = dataiku.Dataset(name)
            if not self._mode.kept_schema:
                # Only scoring copies text as it is.
                is_same_text = bool(self._dialect and source.dialect) and job.kind == "score"
                is_json = bool(source.origin and (is_staged or self._dialect))
                schema = [
                    _described(column, self._declared.get(column["name"]), is_same_text, is_json)
                    for column in result["columns"]
                ]
                set_schema(dataset, name, schema, is_staged and _may_recreate(dataset, name, schema))
            if staging and is_staged:
                stream_out(staging.store_at("output"), dataset, name)
        return result


def _output(recipe: Recipe, name: str) -> tuple[Location, Dialect | None, WriteMode]:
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
