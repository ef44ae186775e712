"""Run a script of the project library on a Ray cluster."""

from dku_ray_ml.dss.recipes.script import run_recipe

run_recipe()
