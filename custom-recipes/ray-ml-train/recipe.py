"""Train an XGBoost model on a Ray cluster."""

from dku_ray_ml.dss.recipes.train import run_recipe

run_recipe()
