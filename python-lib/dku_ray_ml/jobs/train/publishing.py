"""Storing a trained model as a run."""

import math
from dataclasses import asdict
from typing import cast

from ...channel.events import Event, say
from ...cluster.driver import Driver
from ...cluster.packages import installed
from ...model.documents import FORMAT, RunMetrics, RunRecord, to_json
from ...model.findings import findings
from ...model.mlflow_export import mlflow_files
from ...model.runs import BEFORE_REFIT, Run
from ...pages.report import render_report
from ...predict.encoding import Features
from ...spec.jobs import TrainJob
from ...table.schema import Schema
from ...training.fit import FittedModel
from ...training.pipeline import TrainedRun
from ...workers.context import Context
from ..provenance import provenance
from ..storing import decide_and_record_promotion, store_run


def publish(job: TrainJob, driver: Driver, trained: TrainedRun, schema: Schema, workers: int, restarts: int) -> Event:
    """Write the run and, if it is to be used at once, `latest.json`. Returns what the submitter is told."""
    context, run = driver.context, Run(driver.context.stores["output"], job.id)
    evaluated, stored = trained.evaluated_model, trained.refitted_model or trained.evaluated_model
    names = stored.matrices.encoding.names
    features = _features(stored)
    features["styles"] = schema.styles(stored.matrices.encoding.needed)
    features["csv_missing"] = job.settings.csv_missing
    features["left_out"] = {name: why for name, why in trained.rows.left_out.items() if name not in names}
    features["expected"] = [asdict(expected) for expected in trained.columns.expected]
    _tell_if_time_ran_out(job, context, trained)
    metrics = _metrics(job, context, trained, restarts)
    context.warn(*findings(stored.metric_plan, metrics, evaluated.parameters, trained.evaluation.leaks, job.settings))
    is_promoted = decide_and_record_promotion(job.settings, metrics, run)
    record: RunRecord = {
        **provenance(job, run.folder, {name: version for name, (_, version) in installed().items()}),
        "format": FORMAT,
        "xgboost_parameters": evaluated.parameters,
        "split": trained.split,
        "workers": workers,
    }
    files = {
        "model.ubj": stored.trees.booster,
        "features.json": to_json(features),
        "metrics.json": to_json(metrics),
        "summary.json": to_json(trained.columns.summary),
        "report.html": render_report(run.id, features, metrics, record).encode(),
    }
    if trained.refitted_model:
        files[f"{BEFORE_REFIT}features.json"] = to_json(_features(evaluated))
        files[f"{BEFORE_REFIT}model.ubj"] = evaluated.trees.booster
    if job.settings.export_mlflow or job.settings.saved_model:
        files |= mlflow_files(stored.trees.booster, features, is_for_dss=bool(job.settings.saved_model))
    return store_run(driver, run, files, record, metrics, is_promoted, job.settings.keep_runs)


def _features(model: FittedModel) -> Features:
    """All that predicting needs beside the booster."""
    features: Features = {"format": FORMAT, "threshold": model.threshold, "probes": model.trees.probes}
    features.update(cast(Features, model.matrices.encoding.to_json()))
    if adjustments := model.adjustments.to_json():
        features["adjustments"] = adjustments
    return features


def _metrics(job: TrainJob, context: Context, trained: TrainedRun, restarts: int) -> RunMetrics:
    refitted, profile = trained.refitted_model, trained.rows.profile
    stored = refitted or trained.evaluated_model
    return {
        "task": stored.metric_plan.task,
        "search": stored.config.search,
        "trials": stored.config.trials,
        "cross_validation": trained.folds.summary,
        "in_use": trained.comparison,
        "is_weighted": bool(job.settings.weight) and not stored.metric_plan.ignores_weights,
        "promotion": "",
        "is_held_back": False,
        "restarts": restarts,
        "rows": {
            "train": profile.train.rows,
            "validation": profile.validation.rows,
            "dropped": profile.unlabelled,
            "refit": refitted.matrices.train_rows if refitted else 0,
        },
        "loss": stored.metric_plan.loss,
        "deciding": stored.metric_plan.deciding,
        "seconds": context.timings(),
        "importance": stored.trees.importance,
        **trained.evaluation.outcome,
        "warnings": context.warnings,
    }


def _tell_if_time_ran_out(job: TrainJob, context: Context, trained: TrainedRun) -> None:
    """A warning only if the limit is the user's."""
    tell = context.warn if job.settings.budget_minutes or math.isfinite(job.time_limit_seconds) else say
    if trained.folds.is_cut_short:
        tell("The time ran out in some folds, so their metrics may be worse than the stored model's.")
    if (trained.refitted_model or trained.evaluated_model).config.is_cut_short:
        tell("The time ran out before all could be tried or fitted. The best model so far is stored.")
