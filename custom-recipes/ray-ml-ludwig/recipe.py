"""Train a Ludwig model on a Ray cluster."""

from dku_ray_ml.dss.recipes.ludwig import run_recipe

run_recipe()
