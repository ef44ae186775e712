"""The last steps of any training: deciding whether its run goes in use, and storing it."""

from collections.abc import Mapping

from ..channel.events import Event, say, warn
from ..cluster.driver import Driver
from ..model.documents import RunMetrics, RunRecord, of_each_target
from ..model.promotion import decide_promotion
from ..model.pruning import prune_after
from ..model.runs import Run
from ..spec.ludwig import LudwigSettings
from ..spec.settings import TrainSettings


def decide_and_record_promotion(settings: TrainSettings | LudwigSettings, metrics: RunMetrics, run: Run) -> bool:
    """Whether the run is to go in use. The reason goes into the `metrics`, and into the log."""
    is_promoted, is_held_back, reason = decide_promotion(settings, metrics, run.folder)
    for own in (metrics, *of_each_target(metrics).values()):
        own["is_held_back"], own["promotion"] = is_held_back, reason
    (warn if is_held_back else say)(f"Run {run.id}: {reason}")
    return is_promoted


def store_run(
    driver: Driver,
    run: Run,
    files: Mapping[str, bytes],
    record: RunRecord,
    metrics: RunMetrics,
    is_promoted: bool,
    keep_runs: int,
) -> Event:
    """Returns what the submitter is told."""
    driver.session.commit()
    run.store(files, record)
    if is_promoted:
        run.promote(record["user"], metrics["promotion"])
    if keep_runs:
        prune_after(run, keep_runs, say, warn)
    told: Event = {"is_promoted": is_promoted, "final": metrics["final"], "intervals": metrics["intervals"]}
    told["held_back"] = metrics["promotion"] if metrics["is_held_back"] else ""
    if folds := metrics.get("cross_validation"):
        told["folds"] = {"mean": folds["mean"], "std": folds["std"]}
    return told | {"run": run.id, "text": f"Stored the run in {run.location}"}
