"""What can be known to be wrong with an evaluation before it starts, and how its rows are measured."""

from collections.abc import Mapping

from ..columns.values import NUMERIC, USABLE
from ..errors import DataError, Problems, SettingsError
from ..features.hints import as_trained, evaluation_hints, scoring_hints
from ..model.runs import Run, open_run
from ..spec.jobs import EvaluateJob, Inventory
from ..spec.settings import TrainSettings
from ..storage.store import Folder, Store
from ..table.inference import Hints
from ..table.roles import check_present
from ..table.schema import Schema
from .glance import glance_at
from .scored import check_inputs

REPORT, EVALUATION = "report.html", "evaluation.json"
_MEASURING = (
    *("target", "weight", "exposure", "group", "split_by", "time_column", "segments", "categorical", "text", "loss"),
    *("xgboost_params", "metrics", "threshold", "cost_false_positive", "cost_false_negative", "coverage"),
)
_WHAT = {"data": "The dataset to evaluate on", "reference": "The reference dataset"}


def measuring_settings(job: EvaluateJob, run: Run) -> TrainSettings:
    """Those of the run that say how a row is measured."""
    kept = {name: value for name, value in run.record["settings"].items() if name in _MEASURING}
    kept["target"] = run.features["target"]["name"]
    kept |= {"segments": job.settings.segments} if job.settings.segments else {}
    split = run.record["split"]
    kept |= {"time_column": split["time_column"]} if "time_column" in split else {}
    kept |= {"split_by": split["group_column"]} if "group_column" in split and not kept.get("group") else {}
    kept |= {} if run.metrics.get("is_weighted", True) else {"weight": ""}
    return TrainSettings.model_validate(kept)


def hints_for(table: str, job: EvaluateJob, run: Run) -> Hints:
    return (
        evaluation_hints(run.features, measuring_settings(job, run)) if table == "data" else scoring_hints(run.features)
    )


def check_columns(table: str, job: EvaluateJob, run: Run, schema: Schema, is_certain: bool = True) -> TrainSettings:
    """Raises for a table that cannot serve. Gives the measuring settings, less the columns that it can do without."""
    problems, measured, columns = Problems(), measuring_settings(job, run), schema.columns
    with problems.gather():
        check_inputs(schema, run.encoding, is_certain, _WHAT[table])
    for name in job.settings.segments if table == "data" else []:
        if name not in columns:
            problems.add(job.settings.no_such_column("segments", name, columns))
    problems.raise_any()
    usable = [name for name in measured.segments if name in columns and columns[name].kind in USABLE]
    absent = {role: "" for role in ("target", "weight", "split_by") if getattr(measured, role) not in columns}
    measured = measured.model_copy(update={"segments": usable, **absent})
    if table == "data" and measured.target and is_certain:
        _check_measurable(job, measured, schema, str(run.features["target"]["kind"]))
    return measured


def _check_measurable(job: EvaluateJob, measured: TrainSettings, schema: Schema, label_kind: str) -> None:
    names = [name for name in (measured.target, measured.weight, measured.group, measured.split_by) if name]
    as_names = [*measured.read_as_text, measured.group, measured.split_by]
    check_present(schema, [*names, *measured.segments], as_names, _WHAT["data"])
    for name in job.settings.segments:
        if name not in measured.segments:
            raise DataError(
                f"{job.settings.title('segments')} names '{name}', which holds {schema.columns[name].kind} values. "
                "Choose another column."
            )
    for name in filter(None, [measured.weight, "" if label_kind == "text" else measured.target]):
        if (kind := schema.columns[name].kind) not in (*NUMERIC, "empty", "text"):  # reading text names any word in it
            raise DataError(f"Column '{name}' held numbers in training, but holds {kind} values here. Correct them.")


def check_evaluation(job: EvaluateJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, run = {}, None
    if "output" in stores:
        with problems.gather():
            check_report_folder(stores["output"])
    if "model" in stores:
        with problems.gather():
            opened = open_run(stores["model"], job.settings.run)
            opened.check_is_measured("evaluated")
            job, run = as_trained(job, opened.features), opened
    for name in (name for name in job.sources if name in stores):
        with problems.gather():
            for one in run.by_target() if run else [None]:
                hints = hints_for(name, job, one) if one else Hints()
                glance = glance_at(job.settings, stores[name], job.sources[name], hints)
                inventories[name] = glance.inventory
                if one and glance.has_all_names:
                    check_columns(name, job, one, glance.schema, glance.has_all_kinds)
    return inventories


def check_report_folder(store: Folder) -> None:
    paths = store.paths("")
    if "run.json" in paths or (REPORT in paths and EVALUATION not in paths):
        raise SettingsError(
            f"{store.url(REPORT)} is not an evaluation's report, and would be replaced. Choose another folder."
        )
