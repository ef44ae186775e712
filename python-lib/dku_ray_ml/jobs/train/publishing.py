"""Storing a trained model as a run."""

from ...channel.events import Event, say, warn
from ...cluster.driver import Driver
from ...cluster.packages import installed
from ...model.documents import FORMAT, RunMetrics, RunRecord, to_json
from ...model.findings import findings
from ...model.mlflow_export import mlflow_files
from ...model.promotion import decide_promotion
from ...model.pruning import prune_after
from ...model.runs import BEFORE_REFIT, Run
from ...pages.report import render_report
from ...spec.jobs import TrainJob
from ...training.fold_models import booster_of
from ...training.trainer import Trained
from ..provenance import provenance


def publish(job: TrainJob, driver: Driver, trained: Trained, workers: int, restarts: int) -> Event:
    """Write the run and, if it is to be used at once, `latest.json`. Returns what the submitter is told."""
    context, measured, finished = driver.context, trained.measured, trained.boosted.finished
    run, plan = Run(context.stores["output"], job.id), trained.boosted.fit.metrics
    features = trained.boosted.features()
    features |= {"styles": trained.styles, "csv_missing": job.settings.csv_missing, "left_out": trained.left_out}
    features["expected"] = trained.expected
    metrics: RunMetrics = {
        "task": plan.task,
        "search": trained.boosted.search,
        "cross_validation": trained.cross_validation,
        "is_weighted": bool(job.settings.weight) and not plan.ignores_weights,
        "promotion": "",
        "is_held_back": False,
        "restarts": restarts,
        "rows": trained.rows,
        "loss": plan.loss,
        "deciding": plan.deciding,
        "seconds": context.timings(),
        "importance": finished.importance,
        **measured.outcome,
        "warnings": context.warnings,
    }
    context.warn(*findings(plan, metrics, measured.parameters, measured.leaks, job.settings))
    is_promoted, metrics["is_held_back"], metrics["promotion"] = decide_promotion(job.settings, metrics, run.folder)
    (warn if metrics["is_held_back"] else say)(f"Run {run.id}: {metrics['promotion']}")
    record: RunRecord = {
        **provenance(job, run.folder, {name: version for name, (_, version) in installed().items()}),
        "format": FORMAT,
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
    if measured.model:
        files[f"{BEFORE_REFIT}features.json"] = to_json(measured.model["features"])
        files[f"{BEFORE_REFIT}model.ubj"] = booster_of(measured.model)
    if job.settings.export_mlflow or job.settings.saved_model:
        files |= mlflow_files(finished.model, features, is_for_dss=bool(job.settings.saved_model))
    driver.session.commit()
    run.store(files, record)
    if is_promoted:
        run.promote()
    if job.settings.keep_runs:
        prune_after(run, job.settings.keep_runs, say, warn)
    told: Event = {"is_promoted": is_promoted, "final": metrics["final"], "intervals": metrics["intervals"]}
    told["held_back"] = metrics["promotion"] if metrics["is_held_back"] else ""
    if folds := metrics["cross_validation"]:
        told["folds"] = {"mean": folds["mean"], "std": folds["std"]}
    return told | {"run": run.id, "text": f"Stored the run in {run.location}"}
