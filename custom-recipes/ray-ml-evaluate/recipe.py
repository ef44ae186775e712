"""Measure a stored model on new rows, and see their drift, on a Ray cluster."""

from dku_ray_ml.dss.recipes.evaluate import run_recipe

run_recipe()
