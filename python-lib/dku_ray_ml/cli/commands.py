"""What each command does. Results go to stdout, progress to stderr."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, cast

from .. import api
from ..channel.events import Event
from ..errors import Problems, SettingsError
from ..model.history import list_promotions
from ..model.runs import Run
from ..series.document import ForecastDocument
from ..spec.checkup import STEPS
from ..spec.cluster import Cluster
from ..spec.operations import StatusSettings
from ..spec.settings import RunSettings
from .progress import Progress, printable
from .results import print_evaluation, print_forecast, print_metrics, runs_table

_SHOWN_PROMOTIONS = 10


def train(data: str, output: str, **settings: Any) -> int:
    return _train_with(api.train, data, output, settings)


def train_ludwig(data: str, output: str, **settings: Any) -> int:
    return _train_with(api.train_ludwig, data, output, settings)


def retrain(model: str, data: str, **settings: Any) -> int:
    return _train_with(lambda data, model, **given: api.retrain(model, data, **given), data, model, settings)


def _train_with(function: Callable[..., Run], data: str, output: str, settings: Mapping[str, Any]) -> int:
    result: Event = {}  # with the nodes' own role, we may be unable to read the run
    with Progress() as progress:
        run = function(data, output, listen=_recording_listener(result, progress), **settings)
    print_metrics(result)
    print(f"Run:    {run.location}\nReport: {run.report}")
    if result["held_back"]:
        print(printable(result["held_back"]))
    return 0


def _recording_listener(result: Event, progress: Progress) -> Callable[[Event], None]:
    def listen(event: Event) -> None:
        result.update(event)
        progress(event)

    return listen


def score(model: str, data: str, output: str, **settings: Any) -> int:
    with Progress() as progress:
        result = api.score(model, data, output, listen=progress, **settings)
    print(f"Scored {result['rows']:,} rows with run {result['run']} into {output}")
    return 0


def evaluate(model: str, data: str, output: str, **settings: Any) -> int:
    result: Event = {}
    try:
        with Progress() as progress:
            api.evaluate(model, data, output, listen=_recording_listener(result, progress), **settings)
    finally:  # with --fail-on, an error may follow the result
        if "evaluation" in result:
            print_evaluation(result["evaluation"])
            print(f"Report: {output.rstrip('/')}/report.html")
    return 0


def forecast(history: str, output: str, **settings: Any) -> int:
    with Progress() as progress:
        found = api.forecast(history, output, listen=progress, **settings)
    print_forecast(cast(ForecastDocument, found))
    print(f"Forecast: {output.rstrip('/')}/forecast\nReport:   {output.rstrip('/')}/report.html")
    return 0


def runs(model: str, as_json: bool = False, role_arn: str = "") -> int:
    found = api.runs(model, role_arn=role_arn)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        print(runs_table(found, list_promotions(api.open_folder(model, role_arn), _SHOWN_PROMOTIONS)))
    return 0


def check(model: str, **settings: Any) -> int:
    verdict = api.check(model, **settings)
    print(printable(verdict.message))
    return int(not verdict.passed)


def use(model: str, run: str, **options: str) -> int:
    print(f"The model in use is {api.use(model, run, **options).id}.")
    return 0


def publish(model: str, output: str, **options: str) -> int:
    print(f"Published run {api.publish(model, output, **options).id} in {output}")
    return 0


def prune(model: str, keep: int, role_arn: str = "") -> int:
    found = api.prune(model, keep, role_arn=role_arn)
    for id in found["removed"]:
        print(f"Removed {id}")
    print(f"Kept {len(found['kept'])} run(s): the newest {keep}, the one in use, and the one in use before it.")
    print(f"Removed {found['checkpoints']} stale checkpoint file(s).")
    return 0


def status(as_json: bool = False, **preset: Any) -> int:
    from ..launch.operations import status_of
    from .status_table import status_table

    found = status_of(_named_cluster(preset), StatusSettings(), None)
    print(json.dumps(asdict(found), indent=1) if as_json else status_table(found))
    return int(found.verdict == "unreachable")


def doctor(as_json: bool = False, data: str = "", output: str = "", role_arn: str = "", **settings: Any) -> int:
    problems = Problems()
    wait = RunSettings.read({"wait_seconds": settings.pop("wait_seconds", None)}, problems).wait_seconds
    problems.raise_any()
    with Progress() as progress:
        findings = api.doctor(_named_cluster(settings), data, output, role_arn, wait, progress)
    has_passed = all(finding["state"] != "failed" for finding in findings)
    if as_json:
        print(json.dumps({"passed": has_passed, "steps": findings}, indent=1))
    else:
        for finding in findings:
            remedy = f"\n{'':9}Remedy: {finding['remedy']}" if finding["remedy"] else ""
            print(
                printable(f"{finding['state'].upper():<9}{STEPS[finding['name']].title}: {finding['detail']}{remedy}")
            )
    return int(not has_passed)


def stop(job: str, **preset: Any) -> int:
    from ..launch import operations

    print(operations.stop(_named_cluster(preset), job, None))
    return 0


def _named_cluster(preset: Mapping[str, Any]) -> Cluster:
    problems = Problems()
    cluster, _ = api.read_cluster(preset, problems)
    problems.raise_any()
    if not (cluster.address or cluster.kubernetes):
        raise SettingsError("No cluster is named. Give --address or --kubernetes, or set RAY_ADDRESS.")
    return cluster


def demo(output: str = "demo-output") -> int:
    from .demo import run_demo

    run_demo(output)
    return 0
