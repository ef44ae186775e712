"""Apply a stored model to a dataset on a Ray cluster."""

from dku_ray_ml.dss.recipes.score import run_recipe

run_recipe()
