"""Run a script of the project library on a Ray cluster."""

from dku_ray_ml.dss.script import run_recipe

run_recipe()
