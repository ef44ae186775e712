"""The Ludwig recipe."""

from dataiku import customrecipe

from ...spec.jobs import LudwigJob
from ...spec.ludwig import LudwigSettings
from ..calls import owner, start_logging
from ..flow import output_name
from ..forms import read_form
from .routing import Recipe
from .train import fail_if_held_back, record_and_prune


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
    result = recipe.run(job)
    record_and_prune(recipe, result, job.settings.keep_runs)
    fail_if_held_back(result, job.settings.promote)
