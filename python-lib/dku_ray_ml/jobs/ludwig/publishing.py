"""Storing a trained Ludwig network as a run."""

from dataclasses import asdict, replace
from typing import Any, cast

import yaml

from ...channel.events import Event
from ...cluster.driver import Driver
from ...cluster.packages import installed
from ...ludwig.files import FOLDER
from ...metrics.distributions import Summary
from ...model.documents import RunMetrics, RunRecord, by_target, to_json
from ...model.findings import findings
from ...model.runs import LUDWIG, Run
from ...pages.report import render_report
from ...predict.expectations import FAULTS, Expected
from ...spec.jobs import LudwigJob
from ...training.data.loading import TrainingData
from ...training.ludwig.pipeline import TrainedNetwork, TrainedTarget
from ..provenance import provenance
from ..storing import decide_and_record_promotion, store_run


def publish(job: LudwigJob, driver: Driver, data: TrainingData, trained: TrainedNetwork, workers: int) -> Event:
    """Write the run and, if it is to be used at once, `latest.json`. Returns what the submitter is told."""
    context, run = driver.context, Run(driver.context.stores["output"], job.id)
    features = trained.features
    features["styles"] = data.schemas["train"].styles(trained.encoding.columns.needed)
    features["csv_missing"] = job.settings.csv_missing
    features["left_out"] = trained.left_out
    features["expected"] = list(map(asdict, _expected_values(trained)))
    of_targets = {one.target.name: _metrics(data, trained, one) for one in trained.targets}
    for one in trained.targets:
        found = findings(one.metric_plan, of_targets[one.target.name], {}, one.leaks, data.settings)
        context.warn(*(f"For '{one.target.name}': {text}" if len(of_targets) > 1 else text for text in found))
    metrics = _of_all_targets(of_targets)
    is_promoted = decide_and_record_promotion(job.settings, metrics, run)
    versions = {name: version for name, (_, version) in installed().items()} | trained.encoding.versions
    files = {FOLDER + name: content for name, content in trained.progress.files.items()}
    files["config.yaml"] = yaml.safe_dump(trained.encoding.config, sort_keys=False, allow_unicode=True).encode()
    record: RunRecord = {
        **provenance(job, run.folder, versions),
        "library": LUDWIG,
        "files": sorted(files),
        "split": trained.split,
        "workers": workers,
    }
    files |= {
        "features.json": to_json(features),
        "metrics.json": to_json(metrics),
        "summary.json": to_json(_summary(trained)),
        "report.html": render_report(run.id, features, metrics, record).encode(),
    }
    return store_run(driver, run, files, record, metrics, is_promoted, job.settings.keep_runs)


def _expected_values(trained: TrainedNetwork) -> list[Expected]:
    """What scoring checks each column against. A fault stops it if it would harm any target.

    Numbers outside the limits ("odd") always count as harmful, since they move even a network that hardly uses them.
    """
    found = []
    for of_targets in zip(*(one.columns.expected for one in trained.targets), strict=True):
        harmful = {fault for expected in of_targets for fault in expected.harmful_faults}
        harmful |= {"odd"} if of_targets[0].limits else set()
        found.append(replace(of_targets[0], harmful_faults=[fault for fault in FAULTS if fault in harmful]))
    return found


def _metrics(data: TrainingData, trained: TrainedNetwork, one: TrainedTarget) -> RunMetrics:
    return {
        "task": one.target.task,
        "search": None,
        "trials": [],
        "cross_validation": None,
        "in_use": one.comparison,
        "is_weighted": False,
        "promotion": "",
        "is_held_back": False,
        "restarts": data.pool.restarts,
        "rows": trained.rows,
        "loss": one.metric_plan.loss,
        "deciding": one.metric_plan.deciding,
        "seconds": data.context.timings(),
        "importance": one.importance,
        **one.outcome,
        "warnings": data.context.warnings,
    }


def _of_all_targets(of_targets: dict[str, RunMetrics]) -> RunMetrics:
    """With several, each target's own are under `targets`, and the main metrics are repeated as `<target>.<metric>`."""
    first, *others = of_targets.values()
    if not others:
        return first
    own: dict[str, Any] = dict(first)
    shared = {
        key: own[key] for key in ("promotion", "is_held_back", "restarts", "rows", "rounds", "seconds", "warnings")
    }
    validation = by_target({name: one["final"]["validation"] for name, one in of_targets.items()})
    return cast(
        RunMetrics,
        {
            **shared,
            "final": {"train": {}, "validation": validation},
            "intervals": by_target({name: one["intervals"] for name, one in of_targets.items()}),
            "baseline": by_target({name: one["baseline"] for name, one in of_targets.items()}),
            "importance": {
                column: sum(one["importance"][column] for one in of_targets.values()) / len(of_targets)
                for column in first["importance"]
            },
            "in_use": first["in_use"] and {"run": first["in_use"]["run"]},
            "targets": of_targets,
        },
    )


def _summary(trained: TrainedNetwork) -> Summary:
    summary = trained.targets[0].columns.summary
    of_others = {
        one.target.name: {key: value for key, value in one.columns.summary.items() if key != "columns"}
        for one in trained.targets[1:]
    }
    return cast(Summary, {**summary, "other_targets": of_others})
