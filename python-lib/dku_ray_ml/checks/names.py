"""What a table's column names alone show to be wrong, before any of its rows is moved."""

from collections.abc import Iterable

from ..errors import Problems
from ..model.runs import open_run
from ..spec.jobs import EvaluateJob, Job, ScoreJob, TrainJob
from ..storage.store import Folder
from ..table.roles import check_names, check_present
from ..table.schema import Column, Schema


def check_column_names(job: Job, table: str, names: Iterable[str], model: Folder, problems: Problems) -> None:
    if isinstance(job, TrainJob) and table == "train":
        check_names(names, job.settings, problems)
    if isinstance(job, (ScoreJob, EvaluateJob)):
        with problems.gather():
            needed = open_run(model, job.settings.run).encoding.needed
            check_present(Schema(dict.fromkeys(names, Column("text")), True), needed, needed, f"The {table}")
