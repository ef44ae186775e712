"""The train recipe."""

import hashlib

import dataiku
from dataiku import customrecipe

from ...channel.events import Event
from ...errors import ModelError, RayMlError
from ...metrics.records import RoundMetrics
from ...model.pruning import prune_after
from ...model.runs import Run
from ...spec.jobs import TrainJob
from ...spec.settings import TrainSettings
from ..calls import ask, logger, owner, start_logging
from ..datasets import read_schema
from ..flow import input_name, output_name
from ..folders import ManagedFolder, record_metrics
from ..forms import read_form
from ..outputs import write_rows
from ..saved_models import activate, check_saved_model, import_run, link_to_recipe
from .routing import Recipe


def run_recipe() -> None:
    start_logging()
    config, name = customrecipe.get_recipe_config(), output_name("model")
    recipe = Recipe(config)
    job = TrainJob(
        owner=owner(f"compute_{name.partition('.')[2]}"),
        settings=read_form(TrainSettings, config, recipe.problems),
        output=recipe.folder("output", name, is_output=True),
        sources=recipe.sources("train", "validation"),
    )
    with recipe.problems.gather():
        check_saved_model(job.settings, job.sources["train"], recipe.folders.get("output"))
    result = recipe.run(job)
    run, folder = Run(recipe.store("output"), result["run"]), recipe.folders["output"]
    record_and_prune(recipe, result, job.settings.keep_runs)
    if job.settings.insight:
        _publish_insight(folder, run)
    if dataset := output_name("metrics"):
        _write_history(dataset, run)
    if job.settings.saved_model:
        evaluated = input_name("validation") or input_name("train")
        if run.metrics["rows"]["refit"] or "validation" not in job.sources:
            logger.warning(
                "DSS evaluates the saved model on %s, which it was trained on. Trust the run's report instead.",
                evaluated,
            )
        import_run(
            run,
            name,
            evaluated,
            {column["name"]: column["type"] for column in read_schema(dataiku.Dataset(evaluated), evaluated)},
        )
        link_to_recipe(run)
        if result["is_promoted"]:
            activate(run)
    fail_if_held_back(result, job.settings.promote)


def record_and_prune(recipe: Recipe, result: Event, keep_runs: int) -> None:
    """The job itself prunes a folder that it reaches."""
    record_metrics(recipe.folders["output"], result["final"], {"held_back": int(bool(result["held_back"]))})
    if keep_runs and recipe.is_staged("output"):
        prune_after(Run(recipe.store("output"), result["run"]), keep_runs, logger.info, logger.warning)


def fail_if_held_back(result: Event, promote: str) -> None:
    """A recipe has no other way to change a scenario's outcome."""
    if result["held_back"] and promote == "auto":
        raise ModelError(
            f"Run {result['run']} is stored. {result['held_back']} For this recipe to succeed on such a night, set "
            f"{TrainSettings.title('promote')} to unless_worse."
        )


def _publish_insight(folder: ManagedFolder, run: Run) -> None:
    """One for each model folder, or partition of one."""
    import dataiku.insights

    id = f"ray-ml-{folder.reference.rpartition('.')[2]}"
    id += f"-{hashlib.sha256(folder.partition.encode()).hexdigest()[:8]}" if folder.partition else ""
    label = f"Model report: {run.features['target']['name']} {folder.partition}".strip()
    try:
        page = run.folder.read(f"{run.prefix}report.html")
        ask("publish the report as an insight", lambda: dataiku.insights.save_data(id, page, "text/html", label=label))
    except RayMlError as error:
        logger.warning("%s The report is in %s.", error, run.report)
    else:
        logger.info("Published the report as the insight '%s'", label)


def _write_history(name: str, run: Run) -> None:
    import pandas as pd

    def row(entry: RoundMetrics) -> dict[str, object]:
        sides = {"train": entry["train"], "validation": entry["validation"]}
        metrics = {f"{side}_{metric}": value for side in sides for metric, value in sides[side].items()}
        return {"run": run.id, "round": entry["round"], **metrics}

    rows = pd.DataFrame(map(row, run.metrics["history"]))
    write_rows(name, rows, f"the run {run.id} is stored all the same")
