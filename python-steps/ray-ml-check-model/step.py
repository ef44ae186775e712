"""Check the newest run, and put it in use if it passes."""

from dku_ray_ml.dss.steps import run_check_step

run_check_step()
