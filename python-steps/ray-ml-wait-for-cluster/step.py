"""Wait until a Ray cluster answers and has the resources asked for."""

from dku_ray_ml.dss.steps import run_wait_step

run_wait_step()
