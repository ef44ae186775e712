"""Copy the model in use to a folder of its own, for an API node."""

from dku_ray_ml.dss.recipes.publish import run_recipe

run_recipe()
