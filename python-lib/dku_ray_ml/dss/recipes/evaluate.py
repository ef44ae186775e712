"""The evaluate recipe."""

import math
from collections.abc import Mapping

import dataiku
from dataiku import customrecipe

from ...errors import SettingsError, listed
from ...metrics.records import PREDICTION, Outline
from ...model.evaluations import fail_if_asked
from ...model.runs import Run, open_run
from ...spec.jobs import EvaluateJob
from ...spec.settings import EvaluateSettings
from ..calls import ask, logger, optional, owner, start_logging
from ..flow import input_name, output_name
from ..forms import read_form
from ..outputs import log_metrics, save_metrics, write_rows
from ..saved_models import full_version_id
from .routing import Recipe

_MOST_COLUMNS = 200  # whose drift has a column in the history; databases limit a table's width


def run_recipe() -> None:
    start_logging()
    config, dataset, report = customrecipe.get_recipe_config(), output_name("evaluation"), output_name("report")
    recipe = Recipe(config)
    if not dataset:
        recipe.problems.add(SettingsError("The recipe lacks its evaluation dataset. Add it on the Input/Output tab."))
    job = EvaluateJob(
        owner=owner(f"compute_{dataset.partition('.')[2]}"),
        settings=read_form(EvaluateSettings, config, recipe.problems),
        model=recipe.folder("model", input_name("model"), is_output=False),
        sources=recipe.sources("data", "reference"),
        output=recipe.folder("output", report, is_output=True) if report else None,
    )
    found = recipe.run(job)["evaluation"]
    metrics = _metrics(found)
    log_metrics(metrics)
    logger.info("Drifted: %s", listed(found["drifted"]) or "no column")
    _write_row(dataset, found, metrics)
    save_metrics(dataset, metrics, "They are in its row.")
    if store := job.settings.evaluation_store.strip():
        ask(
            f"add the evaluation to the store {store} (its row is written)",
            lambda: _add_to_store(store, open_run(recipe.store("model"), found["run"]), found, metrics),
        )
    fail_if_asked(found, job.settings.fail_on)


def _metrics(found: Outline) -> dict[str, float]:
    columns = [psi for name, psi in found["drift"].items() if name != PREDICTION]
    metrics = {"rows": found["rows"], "labelled_rows": found["labelled"], "learned_share": found["learned_share"] or 0}
    metrics |= found["metrics"]
    metrics |= {"degraded_metrics": len(found["degraded"]), "drifted_columns": len(found["drifted"])}
    metrics |= {"largest_psi": max(columns), "prediction_drifted": int(found["has_prediction_drifted"])}
    return metrics | ({"prediction_psi": found["drift"][PREDICTION]} if PREDICTION in found["drift"] else {})


def _write_row(dataset: str, found: Outline, metrics: Mapping[str, float]) -> None:
    """It has the same columns with labels and without, so that a history can start with either."""
    import pandas as pd

    row: dict[str, object] = {"evaluated_at": pd.Timestamp(found["created"]), "run": found["run"]}
    row |= {"prediction_psi": math.nan, **metrics, "drifted": ", ".join(found["drifted"])}
    for name in found["training"]["metrics"] | found["metrics"]:
        low, high = found["intervals"].get(name, (math.nan, math.nan))
        row |= {name: metrics.get(name, math.nan), f"{name}_low": low, f"{name}_high": high}
    columns = [name for name in found["drift"] if name != PREDICTION]
    if len(columns) <= _MOST_COLUMNS:
        row |= {f"psi_{name}": found["drift"][name] for name in sorted(columns)}
    write_rows(dataset, pd.DataFrame([row]), "the metrics are in the log above")


def _add_to_store(id: str, run: Run, found: Outline, values: Mapping[str, float]) -> None:
    store = dataiku.api_client().get_project(dataiku.default_project_key()).get_model_evaluation_store(id)
    metrics = [store.MetricDefinition(name, value) for name, value in values.items()]
    labels = [store.LabelDefinition("custom:run", found["run"])]
    name, model = f"{found['run']} at {found['created']}", optional(lambda: full_version_id(run), 60) or None
    store.add_custom_model_evaluation(metrics, name=name, labels=labels, model=model)
    for result in (store.run_checks() or {}).get("results") or []:
        value, check = result.get("value") or {}, result.get("check") or {}
        label = (check.get("meta") or {}).get("label") or check.get("name") or check.get("metricId")
        if (outcome := value.get("outcome")) != "OK":
            logger.warning("The store's check '%s' ended with %s: %s", label, outcome, value.get("message", ""))
