"""Show a Ray cluster's health and its jobs."""

from typing import Any

from dataiku.runnables import Runnable

from dku_ray_ml.dss.macros import status_page


class ClusterStatus(Runnable):
    def __init__(self, project_key: str, config: dict[str, Any], plugin_config: dict[str, Any]) -> None:
        self.project_key, self.config = project_key, config

    def get_progress_target(self) -> None:
        return None

    def run(self, progress_callback: object) -> str:
        return status_page(self.project_key, self.config)
