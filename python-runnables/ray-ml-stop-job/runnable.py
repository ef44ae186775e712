"""Stop one of this project's jobs on a Ray cluster."""

from typing import Any

from dataiku.runnables import Runnable

from dku_ray_ml.dss.macros import stop_page


class StopJob(Runnable):
    def __init__(self, project_key: str, config: dict[str, Any], plugin_config: dict[str, Any]) -> None:
        self.project_key, self.config = project_key, config

    def get_progress_target(self) -> None:
        return None

    def run(self, progress_callback: object) -> str:
        return stop_page(self.project_key, self.config)
