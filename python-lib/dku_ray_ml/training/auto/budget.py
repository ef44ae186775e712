"""The time that a search, and the fit after it, may take."""

import math
import time
from dataclasses import dataclass

from ...spec.jobs import TrainJob
from ...workers.context import Context

_BEST_MINUTES = 10
FOLD_SHARE = 0.6  # the time of a fold, against that of the stored model


@dataclass(frozen=True)
class Budget:
    ends: float = math.inf  # by the driver's monotonic clock

    @classmethod
    def of(cls, job: TrainJob, context: Context, folds: int) -> "Budget":
        """It leaves time to measure and store the model, which takes about as long as reading the rows did."""
        settings, now = job.settings, time.monotonic()
        usual = _BEST_MINUTES * (1 + FOLD_SHARE * folds) if settings.effort == "best" else math.inf
        seconds = 60 * (settings.budget_minutes or usual)
        # The submitter's clock for the time limit has also run while the cluster installed packages.
        spent = max(now - context.started, min(job.age_seconds, job.time_limit_seconds / 2))
        left = min(0.92 * seconds - (now - context.started), 0.85 * job.time_limit_seconds - spent)
        return cls(now + left - context.seconds.get("reading", 0))

    @property
    def left(self) -> float:
        return max(self.ends - time.monotonic(), 0)

    def part(self, share: float) -> "Budget":
        return Budget(time.monotonic() + share * self.left)
