"""The evaluation job: one pass over the new rows, for the run's metrics and for drift."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np

from ...channel.events import Event, say
from ...checks.evaluation import EVALUATION, REPORT, check_columns, hints_for, measuring_settings
from ...cluster.driver import Driver
from ...columns.values import NUMERIC
from ...errors import JobError
from ...features.hints import as_trained
from ...metrics.distributions import Summary, of_columns, of_predictions, sample_rows
from ...metrics.plan import MetricPlan
from ...metrics.records import Outline
from ...model.documents import to_json
from ...model.evaluations import EvaluationDocument, Measures
from ...model.runs import Run, open_run
from ...pages.evaluation import render_evaluation
from ...rows.keys import SplitKeys, TimeFormat
from ...spec.jobs import EvaluateJob
from ...spec.settings import TrainSettings
from ...table.roles import Parsed, Roles, is_readable
from ...workers.context import Context
from ...workers.pool import WorkerPool
from ...workers.sizing import SCORING_COST, Demand, network_demand, one_cpu_each
from ...workers.survey import SurveyedTable, survey
from .document import evaluation_of, of_all_targets
from .worker import BeforeRefit, Counted, Measuring, measure, observe, prepare, sample_reference

_ROW_BYTES, _OUTPUT_BYTES, _SEGMENT_BYTES = 150, 40, 24  # at the peak, for a labelled row
_TWICE_SCORED_ROWS = 200_000


@dataclass(frozen=True)
class _Table(SurveyedTable):
    measured: TrainSettings


def run(job: EvaluateJob, driver: Driver) -> Event:
    context = driver.context
    model = open_run(context.stores["model"], job.settings.run)
    model.check_is_measured("evaluated")
    job = as_trained(job, model.features)
    driver = driver.with_ludwig() if model.is_ludwig else driver
    with driver.start_workers(job, _demand(job, model), one_cpu_each) as pool:
        by_target = [(one.encoding.target, _evaluate(job, one, context, pool)) for one in model.by_target()]
    found = of_all_targets({target.name: own for target, own in by_target})
    text = f"Evaluated run {model.id} on {found['rows']:,} rows"
    if output := context.stores.get("output"):
        page = render_evaluation(by_target).encode()
        driver.session.commit()
        output.write(EVALUATION, to_json(found))
        output.write(REPORT, page)
        text += f"; the report is {output.url(REPORT)}"
    outline = {key: value for key, value in found.items() if key in Outline.__annotations__}
    return {"run": model.id, "evaluation": cast(Outline, outline), "text": text}


def _evaluate(job: EvaluateJob, model: Run, context: Context, pool: WorkerPool) -> EvaluationDocument:
    """For the one target of `model`."""
    tables = {name: _surveyed(job, name, model, context, pool) for name in job.sources}
    summary = (
        _of_reference(job, tables["reference"], model, pool) if "reference" in tables else model.summary_or_recorded
    )
    say(f"Evaluating run {model.id} on {sum(tables['data'].rows):,} rows, for '{model.encoding.target.name}'")
    measured = None if "reference" in tables else model.before_refit()
    earlier = BeforeRefit(*measured, _TWICE_SCORED_ROWS / sum(tables["data"].rows)) if measured else None
    counted, measures = _observed(tables["data"], model, summary, earlier, pool)
    return evaluation_of(job, model, summary, tables["data"].measured, counted, measures, context)


def _demand(job: EvaluateJob, model: Run) -> Demand:
    encoding = model.encoding
    outputs, segments = max(len(encoding.target.classes), 1), len(measuring_settings(job, model).segments)
    held = job.inventories["data"].rows * (_ROW_BYTES + _OUTPUT_BYTES * outputs + _SEGMENT_BYTES * segments)
    if model.is_ludwig:
        return replace(network_demand(job.inventories["data"].rows, is_training=False), bytes=held)
    return Demand(job.inventories["data"].rows, SCORING_COST * len(encoding.owners), held)


def _surveyed(job: EvaluateJob, name: str, model: Run, context: Context, pool: WorkerPool) -> _Table:
    table = survey(pool, job, name, context.stores[name], hints_for(name, job, model))
    measured = check_columns(name, job, model, table.schema)
    context.warn(*table.schema.warnings, *(table.schema.columns[column].warning for column in model.encoding.needed))
    return _Table(table.parts, table.rows, table.schema, measured)


def _of_reference(job: EvaluateJob, table: _Table, model: Run, pool: WorkerPool) -> Summary:
    encoding, rate = model.encoding, sample_rows(model.encoding) / sum(table.rows)

    def attempt() -> Summary:
        pool.all(prepare, model.checked_features, model.model_files)
        replies = pool.each(sample_reference, table.shares(len(pool)), table.schema, rate)
        values, predicted = zip(*(sample for reply in replies for sample in reply), strict=True)
        trained = {file["size"] for file in model.record["inputs"]["train"]["files"]}
        sample = {name: np.concatenate([part[name] for part in values]) for name in values[0]}
        return {
            **model.summary_or_recorded,
            "columns": of_columns(encoding, sample, model.trained_rows, [table.measured.time_column]),
            "prediction": of_predictions(encoding.target, np.concatenate(predicted), model.features["threshold"]),
            "is_in_sample": any(file.size in trained for file in job.inventories["reference"].files),
        }

    return pool.with_recovery(attempt)


def _observed(
    table: _Table, model: Run, summary: Summary, earlier: BeforeRefit | None, pool: WorkerPool
) -> tuple[Counted, Measures]:
    settings, measuring = table.measured, _measuring(table, model)
    deciding = model.metrics.get("judge", model.metrics["deciding"])

    def attempt() -> tuple[Counted, Measures]:
        pool.all(prepare, model.checked_features, model.model_files)
        replies = pool.each(observe, table.shares(len(pool)), table.schema, summary, measuring, earlier)
        if (counted := reduce(Counted.merge, replies)).rows != sum(table.rows):
            raise JobError(
                f"{counted.rows:,} of {sum(table.rows):,} rows were read, so nothing was written. Run again."
            )
        if not counted.labelled:
            return counted, Measures(
                metrics={}, intervals={}, segments={}, segment_notes={}, segment_gaps={}, baseline={}, diagnostics={}
            )
        pool.connect()
        plan = replace(_plan(settings, model), has_unknown_class=bool(counted.unknown))
        return counted, next(pool.collective(measure, plan, deciding, settings.segments))

    return pool.with_recovery(attempt)


def _measuring(table: _Table, model: Run) -> Measuring | None:
    settings, columns, target = table.measured, table.schema.columns, model.encoding.target
    if not settings.target or columns[settings.target].kind == "empty":
        return None
    names = filter(None, (settings.weight, settings.exposure, settings.group, settings.split_by, *settings.segments))
    label_kind = "list" if target.is_array else target.kind if target.classes else "float"
    kinds = {name: columns[name].kind for name in names} | {target.name: label_kind}
    keys = SplitKeys(group_column=settings.split_by)
    if is_readable(table.schema, time := settings.time_column) and not columns[time].problem:
        kinds[time] = columns[time].kind
        found = model.record["split"].get("time_format", "number")
        as_number: TimeFormat = "number" if found in ("date", "text") else found
        is_number = kinds[time] in NUMERIC or (kinds[time] == "text" and found not in ("date", "text"))
        keys = replace(keys, time_column=time, time_format=as_number if is_number else "text")
    roles = Roles({}, {}, kinds, {name: columns[name].zone for name in settings.segments})
    parsed = {one.name: Parsed(one.kind, one.style) for one in model.encoding.inputs if one.style and one.name in kinds}
    return Measuring(settings, roles.with_parsed(parsed), keys)


def _plan(settings: TrainSettings, model: Run) -> MetricPlan:
    """A logarithmic scale is the search's own affair, and changes no metric."""
    parameters = {} if model.features.get("is_log_scale") else model.record.get("xgboost_parameters", {})
    plan = MetricPlan.of(settings, model.metrics["task"], parameters)
    return replace(plan, threshold=model.features["threshold"] or 0.5)
