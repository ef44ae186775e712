"""The score recipe."""

import re
from collections.abc import Mapping
from typing import Any

import dataiku
from dataiku import customrecipe

from ..errors import Problems, SettingsError
from ..launch.submission import run_job
from ..spec.jobs import ScoreJob
from ..spec.locations import Dialect, Location
from ..spec.settings import ScoreSettings
from .calls import ask, owner, start_logging
from .datasets import DSS_TYPES, read_dialect, read_schema
from .flow import NOWHERE, Flow, input_name, output_name
from .forms import read_form, read_preset

_ARROW_TYPES = {
    "tinyint": "int8",
    "smallint": "int16",
    "int": "int32",
    "bigint": "int64",
    "float": "float",
    "double": "double",
    "boolean": "bool",
}
_TIME_FIELDS = ("%Y", "%M", "%D", "%H")


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, data, scored = read_preset(config, problems), input_name("data"), output_name("scored")
    flow = Flow(cluster, problems)
    source, output, dialect = flow.source("data", data), NOWHERE, None
    with problems.gather():
        dataset, settings, root = flow.dataset("output", scored)
        dialect = _writable_dialect(scored, settings)
        output = _partition(scored, dataset, settings, root)
    declared = (
        {column["name"]: column for column in read_schema(dataiku.Dataset(data), data)} if source.location.url else {}
    )
    job = ScoreJob(
        owner=owner(f"compute_{scored.partition('.')[2]}"),
        settings=read_form(ScoreSettings, config, problems),
        model=flow.folder("model", input_name("model")),
        data=source,
        output=output,
        output_dialect=dialect,
        output_types={
            name: _ARROW_TYPES[column["type"]] for name, column in declared.items() if column["type"] in _ARROW_TYPES
        },
        is_dss_output=True,
    )
    kinds = run_job(job, cluster, flow.providers, problems)["columns"]
    schema = [
        declared[name]
        if name in declared.keys() & kinds["copied"].keys()
        else {"name": name, "type": DSS_TYPES.get(kind, "string")}
        for name, kind in (kinds["copied"] | kinds["added"]).items()
    ]
    ask(f"set the schema of '{scored}'", lambda: dataset.write_schema(schema))


def _writable_dialect(name: str, config: Mapping[str, Any]) -> Dialect | None:
    dialect = read_dialect(name, config)
    if dialect and (
        dialect.escape
        or dialect.quote != '"'
        or dialect.skip_before
        or dialect.skip_after
        or dialect.encoding.lower().replace("-", "") != "utf8"
    ):
        raise SettingsError(
            f"Dataset '{name}' has CSV settings that cannot be written. Choose Parquet, or CSV in the Excel style and "
            "UTF-8 with no skipped rows."
        )
    return dialect


def _partition(name: str, dataset: Any, config: Mapping[str, Any], root: Location) -> Location:
    """The folder of the partition that DSS asks for."""
    partitioning = config.get("partitioning") or {}
    if not (dimensions := partitioning.get("dimensions")):
        return root
    pattern, values = (
        partitioning.get("filePathPattern", ""),
        _partition_values(dataset, dimensions),
    )
    if len(values) != len(dimensions) or not all(values):
        raise SettingsError(f"DSS named no partition of '{name}' to write. Choose one in the recipe's run options.")
    fields: dict[str, str] = {}
    for dimension, value in zip(dimensions, values, strict=True):
        fields |= (
            dict(zip(_TIME_FIELDS, value.split("-"), strict=False))
            if dimension.get("type") == "time"
            else {f"%{{{dimension['name']}}}": value}
        )
    field = re.compile("|".join(map(re.escape, fields)))
    is_plain = re.fullmatch(r"[\w =/-]*/\.\*", field.sub("", pattern)) and all(key in pattern for key in fields)
    if not is_plain or any("/" in value or value in (".", "..") for value in values):
        raise SettingsError(
            f"The partition pattern of '{name}', {pattern}, does not give each partition a folder. Use one such as "
            f"%Y/%M/%D/%{{country}}/.*"
        )
    folder = field.sub(lambda found: fields[found[0]], pattern).removesuffix(".*").strip("/")
    return root.model_copy(update={"url": f"{root.url}/{folder}"})


def _partition_values(dataset: Any, dimensions: list[Mapping[str, Any]]) -> list[str]:
    if partition := getattr(dataset, "writePartition", None):
        return str(partition).split("|")
    variables = ask("name the partition to write", lambda: dataiku.get_flow_variables() or {})
    return [str(variables.get(f"DKU_DST_{dimension['name']}", "")) for dimension in dimensions]
