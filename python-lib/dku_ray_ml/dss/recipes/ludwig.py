"""The Ludwig recipe."""

from dataiku import customrecipe

from ...spec.jobs import LudwigJob
from ...spec.scripts import LudwigSettings
from ..calls import owner, start_logging
from ..flow import output_name
from ..folders import record_metrics
from ..forms import read_form
from .routing import Recipe


def run_recipe() -> None:
    start_logging()
    config, folder = customrecipe.get_recipe_config(), output_name("model")
    recipe = Recipe(config)
    job = LudwigJob(
        owner=owner(f"compute_{folder.partition('.')[2]}"),
        settings=read_form(LudwigSettings, config, recipe.problems),
        output=recipe.folder("output", folder, is_output=True),
        sources=recipe.sources("train", "validation"),
    )
    final = recipe.run(job)["final"]
    record_metrics(recipe.folders["output"], final)
