"""The score recipe."""

from collections.abc import Mapping
from typing import Any

import dataiku
from dataiku import customrecipe

from ..errors import Problems, SettingsError
from ..launch.submission import run_job
from ..spec.jobs import ScoreJob
from ..spec.locations import Dialect
from ..spec.settings import ScoreSettings
from .calls import ask, owner, start_logging
from .datasets import ARROW_TYPES, DSS_TYPES, read_dialect, read_schema
from .flow import NOWHERE, Flow, input_name, output_name
from .forms import read_form, read_preset
from .partitions import partition_to_write


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, data, scored = read_preset(config, problems), input_name("data"), output_name("scored")
    flow = Flow(cluster, problems)
    source, output, dialect = flow.source("data", data), NOWHERE, None
    with problems.gather():
        dataset, settings, root = flow.dataset("output", scored)
        dialect = _writable_dialect(scored, settings)
        output = partition_to_write(scored, getattr(dataset, "writePartition", None), settings, root)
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
            name: ARROW_TYPES[column["type"]] for name, column in declared.items() if column["type"] in ARROW_TYPES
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
