"""Storing a trained model as a run."""

import time
from dataclasses import dataclass
from typing import Any

from ...cluster.packages import installed
from ...metrics.plan import Goal
from ...model.findings import findings
from ...model.mlflow_export import mlflow_files
from ...model.runs import Run, to_json
from ...pages.report import render_report
from ...predict.encoding import Encoding
from ...spec.jobs import TrainJob
from ...workers.context import Context
from ..provenance import provenance


@dataclass(frozen=True)
class Trained:
    encoding: Encoding
    styles: dict[str, str]
    left_out: dict[str, str]
    goal: Goal
    description: dict[str, Any]  # the model, its probes and its importance
    measured: dict[str, Any]
    rows: dict[str, int]
    split: dict[str, Any]
    workers: int
    restarts: int


def publish(job: TrainJob, context: Context, trained: Trained) -> dict[str, Any]:
    """Write the run and, if it is to be used at once, `latest.json`. Returns what the submitter is told."""
    run, measured = Run(context.stores["output"], job.id), dict(trained.measured)
    parameters, leaks, shared_rows = measured.pop("parameters"), measured.pop("leaks"), measured.pop("shared_rows")
    features = {
        "format": trained.encoding.format,
        **trained.encoding.to_json(),
        "threshold": measured.pop("threshold"),
        "styles": trained.styles,
        "csv_missing": job.settings.csv_missing,
        "left_out": trained.left_out,
        "probes": trained.description["probes"],
    }
    metrics = {
        "task": trained.goal.task,
        "rounds": measured["rounds"],
        "restarts": trained.restarts,
        "rows": trained.rows,
        "final": measured["final"],
        "loss": trained.goal.loss,
        "deciding": trained.goal.deciding,
        "seconds": {**context.seconds, "total": round(time.monotonic() - context.session.started, 3)},
        "importance": trained.description["importance"],
        **measured,
    }
    for finding in (*shared_rows, *findings(trained.goal, metrics, parameters, leaks)):
        context.warn(finding)
    metrics["warnings"] = context.warnings
    record = provenance(job, run.folder, {name: version for name, (_, version) in installed().items()}) | {
        "format": trained.encoding.format,
        "xgboost_parameters": parameters,
        "split": trained.split,
        "workers": trained.workers,
    }
    files = {
        "model.ubj": trained.description["model"],
        "features.json": to_json(features),
        "metrics.json": to_json(metrics),
        "report.html": render_report(run.id, features, metrics, record).encode(),
    }
    if job.settings.export_mlflow or job.settings.saved_model:
        files |= mlflow_files(files, trained.description["probes"]["xgboost"])
    context.session.commit()
    run.store(files, record)
    if job.settings.promote == "always":
        run.promote()
    return {"run": run.id, "final": metrics["final"], "text": f"Stored the run in {run.location}"}
