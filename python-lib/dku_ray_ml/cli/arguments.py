"""Flags, made from the declared settings."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, get_origin

from .. import __version__
from ..errors import SettingsError
from ..spec.cluster import Cluster
from ..spec.fields import Settings
from ..spec.forecast import ForecastSettings
from ..spec.ludwig import LudwigSettings
from ..spec.operations import CheckSettings, PublishSettings
from ..spec.settings import EvaluateSettings, RunSettings, ScoreSettings, TrainSettings
from .short_help import SHORT_HELP, ShortHelp

_SHORT = {"xgboost_params": "--param", "headers": "--header"}
_REACHING = ("address", "ca_certificate", "headers", "kubernetes", "kubeconfig", "kube_context", "kube_namespace")
_PLACES = "an s3:// URL or, for a cluster on this machine, a path"


def flag(name: str) -> str:
    return _SHORT.get(name, f"--{name.replace('_', '-')}")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dku-ray",
        description="Train and apply models on a Ray cluster. The cluster's token is read from RAY_AUTH_TOKEN.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, usage: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            usage=f"dku-ray {name} {usage}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            add_help=name not in SHORT_HELP,
        )
        if name in SHORT_HELP:
            added.add_argument("-h", "--help", action=ShortHelp, nargs=0, help="Show examples and the common flags.")
            added.add_argument("--help-all", action="help", help="Show every flag.")
        return added

    train = command("train", "Train a model.", "DATA OUTPUT --target COLUMN [options]")
    ludwig = command("train-ludwig", "Train a neural network.", "DATA OUTPUT --targets COLUMN ... [options]")
    retrain = command("retrain", "Train again with the settings of the run in use.", "MODEL DATA [options]")
    retrain.add_argument("model", metavar="MODEL", help="An output folder of train. It receives the run.")
    for training in (train, ludwig, retrain):
        training.add_argument("data", metavar="DATA", help=f"A Parquet or CSV file or folder: {_PLACES}.")
        if training is not retrain:
            training.add_argument("output", metavar="OUTPUT", help="The folder that receives the run.")
        training.add_argument(
            "--validation", metavar="DATA", help="Rows to measure the model on, in place of a hold-out."
        )
    score = command("score", "Apply a model to a table.", "MODEL DATA OUTPUT [options]")
    score.add_argument("model", metavar="MODEL", help="An output folder of train, or one run in it.")
    score.add_argument("data", metavar="DATA", help=f"A Parquet or CSV file or folder: {_PLACES}.")
    score.add_argument(
        "output", metavar="OUTPUT", help="The folder that receives Parquet files, or one file that ends in .csv."
    )
    evaluate = command("evaluate", "Measure a model on new rows, and see their drift.", "MODEL DATA OUTPUT [options]")
    evaluate.add_argument("model", metavar="MODEL", help="An output folder of train, or one run in it.")
    evaluate.add_argument("data", metavar="DATA", help=f"The new rows, with or without the target: {_PLACES}.")
    evaluate.add_argument("output", metavar="OUTPUT", help="The folder that receives report.html and evaluation.json.")
    evaluate.add_argument("--reference", metavar="DATA", help="Rows to compare with, in place of the training rows.")
    forecast = command(
        "forecast", "Forecast many series.", "HISTORY OUTPUT --target COLUMN --time-column COLUMN [options]"
    )
    forecast.add_argument("history", metavar="HISTORY", help=f"A row for each series and period: {_PLACES}.")
    forecast.add_argument("output", metavar="OUTPUT", help="The folder that receives the forecast and its report.")
    forecast.add_argument("--future", metavar="DATA", help="Columns that are known in advance, such as price.")
    _add_run_commands(command)
    for subparser, settings in (
        (train, TrainSettings),
        (ludwig, LudwigSettings),
        (retrain, TrainSettings),
        (score, ScoreSettings),
        (evaluate, EvaluateSettings),
        (forecast, ForecastSettings),
    ):
        subparser.add_argument("--role-arn", metavar="ARN", help="An IAM role to assume for S3.")
        _add_flags(subparser, settings, settings.ordered_names())
        _add_flags(subparser, Cluster, Cluster.ordered_names())
    _add_flags(retrain, LudwigSettings, ["targets", "epochs", "config"])
    status = command("status", "Show the cluster's health and its jobs.", "[--address URL] [--json]")
    status.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")
    doctor = command(
        "doctor",
        "Try all that a training needs, with one small job.",
        "[--address URL] [--data DATA] [--output FOLDER]",
    )
    doctor.add_argument("--data", metavar="DATA", help=f"A table for the workers to read: {_PLACES}.")
    doctor.add_argument("--output", metavar="FOLDER", help="A folder for them to write in. Nothing stays there.")
    doctor.add_argument("--role-arn", metavar="ARN", help="An IAM role to assume for S3.")
    doctor.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")
    _add_flags(doctor, RunSettings, ["wait_seconds"])
    _add_flags(doctor, Cluster, Cluster.ordered_names())
    stop = command("stop", "Stop a job, and confirm that it ended.", "JOB [--address URL]")
    stop.add_argument("job", metavar="JOB", help="The job's id, as status shows it.")
    for subparser in (status, stop):
        _add_flags(subparser, Cluster, _REACHING)
    demo = command("demo", "Train and score on flight data, with a local S3 and Ray.", "[--output FOLDER]")
    demo.add_argument("--output", metavar="FOLDER", help="Where the run is kept. Default: demo-output.")
    return parser


def _add_run_commands(command: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    """None needs a cluster."""
    runs = command("runs", "List a model's runs, the newest first.", "MODEL [--json]")
    check = command(
        "check",
        "Check the newest run, and put it in use if it waits for that. Exits with 1 if it fails.",
        "MODEL [--at-least METRIC=VALUE ...]",
    )
    use = command("use", "Put a run in use.", "MODEL RUN [--reason TEXT]")
    publish = command("publish", "Copy the model in use to a folder of its own, for serving.", "MODEL OUTPUT")
    prune = command("prune", "Delete old runs and stale checkpoints.", "MODEL --keep N")
    for parser in (runs, check, use, publish, prune):
        parser.add_argument("model", metavar="MODEL", help="An output folder of train.")
        parser.add_argument("--role-arn", metavar="ARN", help="An IAM role to assume for S3.")
    runs.add_argument("--json", dest="as_json", action="store_true", help="Print JSON.")
    check.add_argument(
        "--at-least",
        metavar="METRIC=VALUE",
        action="extend",
        nargs="+",
        help="At least as good as this: auc=0.85 allows no less, and logloss=0.4 no more.",
    )
    _add_flags(check, CheckSettings, ["compare", "metric", "tolerance"])
    use.add_argument("run", metavar="RUN", help="Its id, as runs shows it; or previous, for the one in use before.")
    use.add_argument("--reason", metavar="TEXT", help="Why. It is recorded, and runs shows it.")
    publish.add_argument("output", metavar="OUTPUT", help="An empty folder, or one that was published to.")
    _add_flags(publish, PublishSettings, ["run"])
    prune.add_argument(
        "--keep", metavar="N", type=int, required=True, help="So many of the newest stay, and the last two in use."
    )


def parse_arguments(arguments: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    values = vars(build_parser().parse_args(arguments))
    for name in {*_SHORT, "at_least"} & values.keys():
        if not all("=" in pair for pair in values[name]):
            raise SettingsError(f"{flag(name)} takes KEY=VALUE. Give one pair to each {flag(name)}.")
        values[name] = dict(pair.split("=", 1) for pair in values[name])
    if "ca_certificate" in values and "-----BEGIN" not in values["ca_certificate"]:
        try:
            values["ca_certificate"] = Path(values["ca_certificate"]).read_text(errors="replace")
        except OSError as error:
            raise SettingsError(
                f"--ca-certificate cannot be read: {error.strerror}. Give a PEM file or its text."
            ) from error
    for name in {"config", "kube_head_template", "kube_worker_template"} & values.keys():
        if os.path.isfile(values[name]):
            values[name] = Path(values[name]).read_text("utf-8-sig", errors="replace")
    return values.pop("command"), values


def _add_flags(parser: argparse.ArgumentParser, settings: type[Settings], names: Iterable[str]) -> None:
    groups: dict[str, Any] = {"": parser}
    forms = settings.forms()
    for name in names:
        form, field = forms[name], settings.model_fields[name]
        if not form.is_flag:
            continue
        if form.section not in groups:
            groups[form.section] = parser.add_argument_group(form.section.removesuffix("?"))
        origin = get_origin(field.annotation)
        options: dict[str, Any] = {
            "metavar": "COLUMN"
            if form.widget.startswith("COLUMN")
            else "N"
            if field.annotation in (int, float)
            else "VALUE"
        }
        if field.annotation in (bool, bool | None):
            options = {"action": argparse.BooleanOptionalAction}
        elif origin is list:
            options |= {"action": "extend", "nargs": "+"}
        elif origin is dict:
            options = {"action": "append", "metavar": "KEY=VALUE"}
        elif choices := settings.choices(name):
            options["metavar"] = "|".join(choices)
        default = f" Default: {field.default}." if field.default not in (None, "", [], {}, 0) else ""
        groups[form.section].add_argument(
            flag(name), dest=name, help=f"{form.help}{default}".replace("%", "%%"), **options
        )
