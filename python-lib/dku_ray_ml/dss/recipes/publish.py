"""The publish recipe. It needs no cluster."""

from dataiku import customrecipe

from ...errors import Problems, SettingsError
from ...model.publishing import ENDPOINT, publish
from ...model.runs import open_run
from ...spec.operations import PublishSettings
from ..calls import logger, start_logging
from ..flow import input_name, output_name
from ..folders import recipe_folder
from ..forms import read_form


def run_recipe() -> None:
    start_logging()
    problems, model, published = Problems(), input_name("model"), output_name("published")
    settings = read_form(PublishSettings, customrecipe.get_recipe_config(), problems)
    if not (model and published):
        problems.add(SettingsError("The recipe lacks a folder. Add it on the recipe's Input/Output tab."))
    problems.raise_any()
    run = open_run(recipe_folder(model, is_output=False), settings.run)
    publish(run, folder := recipe_folder(published, is_output=True))
    logger.info("Published run %s. The code for its endpoint is in %s", run.id, folder.url(ENDPOINT))
