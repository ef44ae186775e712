"""What a table's column names alone show to be wrong, before any of its rows is moved."""

from collections.abc import Iterable

from ..columns.matching import other_spellings
from ..errors import Problems
from ..model.runs import open_run
from ..predict.encoding import other_columns
from ..series import columns as series_columns
from ..spec.jobs import EvaluateJob, ForecastJob, Job, ScoreJob, TrainJob
from ..storage.store import Folder
from ..table.roles import check_names, check_present
from ..table.schema import Column, Schema


def check_column_names(job: Job, table: str, names: Iterable[str], model: Folder | None, problems: Problems) -> None:
    if isinstance(job, TrainJob) and table == "train":
        check_names(names, job.settings, problems)
    if isinstance(job, ForecastJob) and table == "history":
        series_columns.check_names(names, job.settings, problems)
    if isinstance(job, (ScoreJob, EvaluateJob)) and model:
        with problems.gather():
            run, present = open_run(model, job.settings.run), list(names)
            needed = run.encoding.needed
            present += other_spellings(needed, present, other_columns(run.features))
            check_present(Schema(dict.fromkeys(present, Column("text")), True), needed, needed, f"The {table}")
