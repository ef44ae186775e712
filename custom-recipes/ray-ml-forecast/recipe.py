"""Forecast many time series on a Ray cluster."""

from dku_ray_ml.dss.recipes.forecast import run_recipe

run_recipe()
