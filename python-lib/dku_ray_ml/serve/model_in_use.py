"""Keeping a folder's model in use in memory, through promotions and rollbacks."""

import logging
import time
from dataclasses import dataclass

from ..api import open_folder
from ..model.runs import Run, model_of, open_run
from ..predict.base_model import BaseModel
from ..spec.operations import ServeSettings

_logger = logging.getLogger("ray.serve")


@dataclass(frozen=True)
class Served:
    run: str
    model: BaseModel


def open_model(settings: ServeSettings) -> Run:
    return open_run(open_folder(settings.model, settings.role_arn))


class ModelInUse:
    """A request reads `served` once, so its prediction and its run's id always belong together."""

    def __init__(self, settings: ServeSettings) -> None:
        run = open_model(settings)
        self._folder, self._seconds = run.folder, settings.refresh_seconds
        self.served = _loaded(run)
        self.problem = ""  # why `served` may no longer be the model in use

    def refresh(self) -> None:
        try:
            if (run := open_run(self._folder)).id != self.served.run:
                self.served = _loaded(run)
                _logger.info("Now serving run %s", run.id)
            self.problem = ""
        except Exception as error:  # whatever it is, the requests must go on
            if str(error) != self.problem:
                _logger.warning("Still serving run %s. %s", self.served.run, error)
            self.problem = str(error) or type(error).__name__

    def refresh_forever(self) -> None:
        while True:
            time.sleep(self._seconds)
            self.refresh()


def _loaded(run: Run) -> Served:
    """With one thread, as a replica has one CPU."""
    return Served(run.id, model_of(run.checked_features, run.model_files, threads=1))
