"""The score recipe."""

import dataiku
from dataiku import customrecipe

from ..errors import Problems
from ..launch.submission import run_job
from ..spec.jobs import ScoreJob
from ..spec.settings import ScoreSettings
from ..table.dss_types import DssColumn, same_storage
from .calls import ask, owner, start_logging
from .datasets import read_dialect, read_schema
from .flow import NOWHERE, Flow, input_name, output_name
from .forms import read_form, read_preset
from .outputs import WriteMode, write_mode
from .partitions import partition_to_write


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, data, scored = read_preset(config, problems), input_name("data"), output_name("scored")
    flow = Flow(cluster, problems)
    source, output, dialect, mode = flow.source("data", data), NOWHERE, None, WriteMode()
    with problems.gather():
        dataset, settings, root = flow.dataset("output", scored)
        dialect, mode = read_dialect(scored, settings), write_mode(dataset, scored, settings)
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
        declared_types={name: column["type"] for name, column in declared.items()},
        owns_output=mode.is_managed,
        appends=mode.appends,
        kept_types=mode.kept_types,
    )
    written = run_job(job, cluster, flow.providers, problems)["columns"]
    if not mode.kept_schema:
        schema = [
            _described(column, declared.get(column["name"]), bool(dialect and source.dialect)) for column in written
        ]
        ask(f"set the schema of '{scored}'", lambda: dataset.write_schema(schema))


def _described(written: DssColumn, declared: DssColumn | None, is_same_text: bool) -> DssColumn:
    """The input's entry, with its meaning and comment, as far as it is true of what was written."""
    if not declared:
        return written
    if is_same_text or declared["type"] in same_storage(written["type"], False):
        return declared
    return (declared if declared["type"] == written["type"] else {}) | written
