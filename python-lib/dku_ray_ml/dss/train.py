"""The train recipe."""

import dataiku
from dataiku import customrecipe

from ..errors import Problems, RayMlError
from ..launch.submission import run_job
from ..metrics.figures import RoundFigures
from ..model.runs import Run
from ..spec.jobs import TrainJob
from ..spec.settings import TrainSettings, effort_of
from ..storage.backends import open_store
from ..storage.credentials import FetchingKeyring
from .calls import ask, logger, owner, start_logging
from .datasets import read_schema
from .flow import Flow, input_name, output_name
from .folders import ManagedFolder, record_figures
from .forms import read_form, read_preset
from .outputs import write_rows
from .saved_models import activate, check_features, import_run, link_to_recipe


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, folder = read_preset(config, problems), output_name("model")
    flow = Flow(cluster, problems)
    job = TrainJob(
        owner=owner(f"compute_{folder.partition('.')[2]}"),
        settings=read_form(TrainSettings, config, problems, effort=effort_of(config)),
        sources=flow.training_sources(),
        output=flow.folder("output", folder),
    )
    with problems.gather():
        check_features(job.settings, job.sources["train"])
    result = run_job(job, cluster, flow.providers, problems)
    store = (
        open_store("output", job.output, FetchingKeyring(flow.providers)) if flow.providers else ManagedFolder(folder)
    )
    run = Run(store, result["run"])
    record_figures(folder, result["final"])
    if job.settings.insight:
        _publish_insight(folder, run)
    if dataset := output_name("metrics"):
        _write_history(dataset, run)
    if job.settings.saved_model:
        evaluated = input_name("validation") or input_name("train")
        if job.settings.refit or "validation" not in job.sources:
            logger.warning(
                "DSS evaluates the saved model on %s, which it was trained on. Trust the run's report instead.",
                evaluated,
            )
        import_run(
            run,
            folder,
            evaluated,
            {column["name"]: column["type"] for column in read_schema(dataiku.Dataset(evaluated), evaluated)},
        )
        link_to_recipe(run)
        if result["is_promoted"]:
            activate(run)


def _publish_insight(folder: str, run: Run) -> None:
    """One for each model folder."""
    import dataiku.insights

    id, label = f"ray-ml-{folder.rpartition('.')[2]}", f"Model report: {run.features['target']['name']}"
    try:
        page = run.folder.read(f"{run.prefix}report.html")
        ask("publish the report as an insight", lambda: dataiku.insights.save_data(id, page, "text/html", label=label))
    except RayMlError as error:
        logger.warning("%s The report is in %s.", error, run.report)
    else:
        logger.info("Published the report as the insight '%s'", label)


def _write_history(name: str, run: Run) -> None:
    import pandas as pd

    def row(entry: RoundFigures) -> dict[str, object]:
        sides = {"train": entry["train"], "validation": entry["validation"]}
        figures = {f"{side}_{metric}": value for side in sides for metric, value in sides[side].items()}
        return {"run": run.id, "round": entry["round"], **figures}

    rows = pd.DataFrame(map(row, run.metrics["history"]))
    write_rows(name, rows, f"the run {run.id} is stored all the same")
