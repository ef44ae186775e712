"""Storing a trained model as a run."""

from ...channel.events import Event
from ...cluster.driver import Driver
from ...cluster.packages import installed
from ...model.documents import RunMetrics, RunRecord, to_json
from ...model.findings import findings
from ...model.mlflow_export import mlflow_files
from ...model.runs import Run
from ...pages.report import render_report
from ...predict.encoding import Features
from ...spec.jobs import TrainJob
from ...training.trainer import Trained
from ..provenance import provenance


def publish(job: TrainJob, driver: Driver, trained: Trained, workers: int, restarts: int) -> Event:
    """Write the run and, if it is to be used at once, `latest.json`. Returns what the submitter is told."""
    context, measured, finished = driver.context, trained.measured, trained.boosted.finished
    run, encoding, plan = (
        Run(context.stores["output"], job.id),
        trained.boosted.plan.encoding,
        trained.boosted.fit.metrics,
    )
    adjustments = trained.boosted.adjustments
    format = 2 if trained.boosted.is_blend or adjustments.calibration else encoding.format
    features: Features = {
        "format": format,
        **encoding.to_json(),
        "threshold": trained.threshold,
        "styles": trained.styles,
        "csv_missing": job.settings.csv_missing,
        "left_out": trained.left_out,
        "probes": finished.probes,
    }
    if stored := adjustments.to_json():
        features["adjustments"] = stored
    metrics: RunMetrics = {
        "task": plan.task,
        "search": trained.boosted.search,
        "cross_validation": trained.cross_validation,
        "restarts": restarts,
        "rows": trained.rows,
        "loss": plan.loss,
        "deciding": plan.deciding,
        "seconds": context.timings(),
        "importance": finished.importance,
        **measured.outcome,
        "warnings": context.warnings,
    }
    context.warn(
        *measured.shared_rows, *findings(plan, metrics, measured.parameters, measured.leaks, job.settings.coverage)
    )
    record: RunRecord = {
        **provenance(job, run.folder, {name: version for name, (_, version) in installed().items()}),
        "format": format,
        "xgboost_parameters": measured.parameters,
        "split": trained.split,
        "workers": workers,
    }
    files = {
        "model.ubj": finished.model,
        "features.json": to_json(features),
        "metrics.json": to_json(metrics),
        "report.html": render_report(run.id, features, metrics, record).encode(),
    }
    if job.settings.export_mlflow or job.settings.saved_model:
        files |= mlflow_files(files, finished.probes["xgboost"])
    driver.session.commit()
    run.store(files, record)
    if job.settings.promote == "always":
        run.promote()
    told: Event = {"final": metrics["final"], "intervals": metrics["intervals"]}
    if folds := metrics["cross_validation"]:
        told["folds"] = {"mean": folds["mean"], "std": folds["std"]}
    return told | {"run": run.id, "text": f"Stored the run in {run.location}"}
