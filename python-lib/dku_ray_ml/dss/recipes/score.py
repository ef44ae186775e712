"""The score recipe."""

from dataiku import customrecipe

from ...spec.jobs import ScoreJob
from ...spec.settings import ScoreSettings
from ..calls import owner, start_logging
from ..flow import input_name, output_name
from ..forms import read_form
from .output_dataset import OutputDataset
from .routing import Recipe


def run_recipe() -> None:
    start_logging()
    config, scored = customrecipe.get_recipe_config(), output_name("scored")
    recipe = Recipe(config)
    model, source = recipe.folder("model", input_name("model"), is_output=False), recipe.sources("data")["data"]
    output = OutputDataset(recipe, scored, "scored", source, input_name("data"))
    job = ScoreJob(
        owner=owner(f"compute_{scored.partition('.')[2]}"),
        settings=read_form(ScoreSettings, config, recipe.problems),
        model=model,
        data=source,
        **output.job_fields(),
    )
    output.run(job)
