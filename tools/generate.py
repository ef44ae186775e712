"""Writes the files that follow from the declared settings and dependencies: `make generate`."""

import json
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from dku_ray_ml.cli.arguments import flag
from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.fields import Settings
from dku_ray_ml.spec.forecast import ForecastSettings
from dku_ray_ml.spec.ludwig import LudwigSettings
from dku_ray_ml.spec.operations import (
    CheckSettings,
    PublishSettings,
    RunsSettings,
    ServeSettings,
    StatusSettings,
    StopSettings,
    WaitSettings,
)
from dku_ray_ml.spec.scripts import ScriptSettings
from dku_ray_ml.spec.settings import EvaluateSettings, JobSettings, RunSettings, ScoreSettings, TrainSettings

from .components import DESCRIPTORS

ROOT = Path(__file__).parents[1]
_NOT_IN_CODE_ENV = ("pandas", "numpy", "requests")  # DSS provides them
_EXTRAS = ("dss", "kubernetes", "delta")  # nobody can add an optional package to a plugin's code env
_INTRODUCTION = """# Settings

<!-- Written by `make generate` from python-lib/dku_ray_ml/spec. -->

A setting has one name in the form's JSON and in Python. Its flag has dashes: `max_depth` is `--max-depth`.
A list flag takes several values (`--exclude id name`), `--param KEY=VALUE` and `--header KEY=VALUE` repeat,
and a yes-or-no flag has a `--no-` form. The command and Python also take `role_arn`, an IAM role to assume.
Scripts run only as a recipe.
"""
_TABLES: list[tuple[str, type[Settings], bool]] = [
    ("Training", TrainSettings, True),
    ("Training with Ludwig", LudwigSettings, True),
    ("Scoring", ScoreSettings, True),
    ("Evaluating", EvaluateSettings, True),
    ("Forecasting", ForecastSettings, True),
    ("Training, scoring, evaluating and forecasting alike", JobSettings, True),
    ("Recipe `ray-ml-script`", ScriptSettings, False),
    ("Every recipe", RunSettings, True),
    ("The `ray-cluster` preset", Cluster, True),
    ("Publishing", PublishSettings, True),
    ("The Ray Serve application", ServeSettings, False),
    ("Macro `ray-ml-status`", StatusSettings, False),
    ("Macro `ray-ml-stop-job`", StopSettings, False),
    ("Macro `ray-ml-runs`", RunsSettings, False),
    ("Step `ray-ml-wait-for-cluster`", WaitSettings, False),
    ("Step `ray-ml-check-model`", CheckSettings, False),
]


def generated() -> dict[str, str]:
    """Each file's path and content."""
    files = {
        path: json.dumps(descriptor, indent=2, ensure_ascii=False) + "\n" for path, descriptor in DESCRIPTORS.items()
    }
    needs = [Requirement(line) for line in metadata.requires("dku-ray-ml") or []]
    in_code_env = [
        need
        for need in needs
        if need.name not in _NOT_IN_CODE_ENV
        and (not need.marker or any(need.marker.evaluate({"extra": name}) for name in _EXTRAS))
    ]
    files["code-env/python/spec/requirements.txt"] = "".join(
        sorted(f"{str(need).partition(';')[0]}\n" for need in in_code_env)
    )
    files["docs/settings.md"] = _INTRODUCTION + "".join(_table(*table) for table in _TABLES)
    return files


def _table(title: str, settings: type[Settings], has_flags: bool) -> str:
    rows = ["| setting | in the form | default | meaning |", "|---|---|---|---|"]
    for name in settings.ordered_names():
        if any(name in base.model_fields for base in (JobSettings, RunSettings) if base in settings.__mro__[1:]):
            continue
        form, default = settings.forms()[name], settings.model_fields[name].default
        notes = [form.help]
        if choices := settings.choices(name):
            notes.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
        if has_flags and (not form.is_flag or flag(name) != f"--{name.replace('_', '-')}"):
            notes.append(f"Flag: `{flag(name)}`." if form.is_flag else "No flag.")
        spelled = str(default).lower() if isinstance(default, bool) else default
        shown = "" if default in (None, "", [], {}) else f"`{spelled}`"
        rows.append(f"| `{name}` | {form.label if form.in_dss else '(not in DSS)'} | {shown} | {' '.join(notes)} |")
    return f"\n## {title}\n\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    for name, content in generated().items():
        (ROOT / name).write_text(content, encoding="utf-8")
