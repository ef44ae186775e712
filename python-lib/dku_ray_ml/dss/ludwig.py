"""The Ludwig recipe."""

from dataiku import customrecipe

from ..errors import Problems
from ..launch.submission import run_job
from ..spec.jobs import LudwigJob
from ..spec.scripts import LudwigSettings
from .calls import owner, start_logging
from .flow import Flow, output_name
from .folders import record_figures
from .forms import read_form, read_preset


def run_recipe() -> None:
    start_logging()
    config, problems = customrecipe.get_recipe_config(), Problems()
    cluster, folder = read_preset(config, problems), output_name("model")
    flow = Flow(cluster, problems)
    job = LudwigJob(
        owner=owner(f"compute_{folder.partition('.')[2]}"),
        settings=read_form(LudwigSettings, config, problems),
        sources=flow.training_sources(),
        output=flow.folder("output", folder),
    )
    record_figures(folder, run_job(job, cluster, flow.providers, problems)["final"])
