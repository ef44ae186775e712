"""Show a model's runs, and put one in use."""

from typing import Any

from dataiku.runnables import Runnable

from dku_ray_ml.dss.runs import runs_page


class Runs(Runnable):
    def __init__(self, project_key: str, config: dict[str, Any], plugin_config: dict[str, Any]) -> None:
        self.config = config

    def get_progress_target(self) -> None:
        return None

    def run(self, progress_callback: object) -> str:
        return runs_page(self.config)
