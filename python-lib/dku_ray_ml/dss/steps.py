"""The scenario steps."""

from typing import Any

from dataiku import customstep, scenario

from ..errors import ModelError, Problems
from ..launch.waiting import wait_for_cluster
from ..model.gate import check, checked_metrics
from ..spec.operations import CheckSettings, WaitSettings
from .calls import ask, logger, owner, start_logging
from .folders import named_folder
from .forms import read_form, read_preset
from .saved_models import activate


def run_wait_step() -> None:
    config, problems = _config(), Problems()
    cluster, settings = read_preset(config, problems), read_form(WaitSettings, config, problems)
    problems.raise_any()
    wait_for_cluster(cluster, settings, owner("wait for cluster"))


def run_check_step() -> None:
    problems = Problems()
    settings = read_form(CheckSettings, _config(), problems)
    problems.raise_any()
    verdict = check(named_folder(settings.folder, settings.partition.strip()), settings, owner("check model").user)
    run, in_use, message = verdict.run, verdict.in_use, verdict.message
    variables = {
        "run": run.id,
        "run_in_use": in_use or "",
        "passed": not verdict.faults,
        "message": message,
        **checked_metrics(run),
    }
    named = {f"ray_ml_{name.replace('@', '_at_').replace('.', '_')}": value for name, value in variables.items()}
    ask("set the scenario variables", lambda: scenario.Scenario().set_scenario_variables(**named))
    if verdict.faults:
        raise ModelError(message)
    logger.info("%s", message)
    if verdict.promotes:
        activate(run)


def _config() -> dict[str, Any]:
    """Only the plugin's config has the step's presets resolved."""
    start_logging()
    return dict((customstep.get_plugin_config() or {}).get("config") or customstep.get_step_config())
