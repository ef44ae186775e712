"""Storing a trained model as a run."""

from ...channel.events import Event, say, warn
from ...cluster.driver import Driver
from ...cluster.packages import installed
from ...model.documents import RunMetrics, RunRecord, to_json
from ...model.findings import findings, is_poor
from ...model.gate import unless_worse
from ...model.mlflow_export import mlflow_files
from ...model.pruning import prune_after
from ...model.runs import Run, id_in_use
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
        "is_weighted": bool(job.settings.weight) and not plan.ignores_weights,
        "promotion": "",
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
    if (time := job.settings.time_column) in encoding.names and is_poor(plan, metrics):
        context.warn(
            f"The model reads '{time}', and takes its last training days for all the future. Try it again with that "
            f"column in {job.settings.title('exclude')} too."
        )
    is_promoted = job.settings.promote == "always"
    if job.settings.promote == "after_check":
        say(f"Run {run.id} is not put in use until it passes the check")
    if job.settings.promote == "unless_worse":
        is_promoted, metrics["promotion"] = unless_worse(metrics, id_in_use(run.folder))
        (say if is_promoted else warn)(f"Run {run.id}: {metrics['promotion']}")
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
        "summary.json": to_json(trained.summary),
        "report.html": render_report(run.id, features, metrics, record).encode(),
    }
    if job.settings.export_mlflow or job.settings.saved_model:
        files |= mlflow_files(files, features, is_for_dss=bool(job.settings.saved_model))
    driver.session.commit()
    run.store(files, record)
    if is_promoted:
        run.promote()
    if job.settings.keep_runs:
        prune_after(run, job.settings.keep_runs, say, warn)
    told: Event = {"is_promoted": is_promoted, "final": metrics["final"], "intervals": metrics["intervals"]}
    if folds := metrics["cross_validation"]:
        told["folds"] = {"mean": folds["mean"], "std": folds["std"]}
    return told | {"run": run.id, "text": f"Stored the run in {run.location}"}
