"""The forecast recipe."""

from dataiku import customrecipe

from ...series.document import ForecastDocument
from ...spec.forecast import ForecastSettings
from ...spec.jobs import REPORT_FOLDER, ForecastJob
from ..calls import owner, start_logging
from ..flow import input_name, output_name
from ..forms import read_form
from ..outputs import log_metrics, save_metrics
from .output_dataset import OutputDataset
from .routing import Recipe


def run_recipe() -> None:
    start_logging()
    config, name, report = customrecipe.get_recipe_config(), output_name("forecast"), output_name("report")
    recipe = Recipe(config)
    report_folder = recipe.folder(REPORT_FOLDER, report, is_output=True) if report else None
    sources = recipe.sources("history", "future")
    output = OutputDataset(recipe, name, "forecast", sources["history"], input_name("history"))
    job = ForecastJob(
        owner=owner(f"compute_{name.partition('.')[2]}"),
        settings=read_form(ForecastSettings, config, recipe.problems),
        sources=sources,
        report=report_folder,
        **output.job_fields(),
    )
    metrics = _metrics(output.run(job)["forecast"])
    log_metrics(metrics)
    save_metrics(name, metrics, "They are in the log above.")


def _metrics(found: ForecastDocument) -> dict[str, float]:
    naive = {f"seasonal_naive_{name}": value for name, value in found["by_method"]["seasonal_naive"].items()}
    counts = {name: found[name] for name in ("series", "ended_series", "seasonal_naive_series")}
    return {**found["metrics"], **naive, **counts}
