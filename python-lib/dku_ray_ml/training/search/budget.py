"""The time that a search, and the fit after it, may take."""

import time
from dataclasses import dataclass, replace
from math import inf

from ...spec.jobs import TrainJob
from ...workers.context import Context

FOLD_TIME_RATIO = 0.6  # a fold's time, relative to the stored model's


@dataclass(frozen=True)
class Budget:
    deadline: float = inf  # by this process's monotonic clock
    cluster_share: float = 1.0  # under 1 for a fold that runs beside others, and has the same deadline

    @classmethod
    def of(cls, job: TrainJob, context: Context) -> "Budget":
        """It leaves time to evaluate and store the model, which takes about as long as reading the rows did."""
        settings, now = job.settings, time.monotonic()
        default_minutes = settings.effort_needs.default_budget_minutes * (1 + FOLD_TIME_RATIO * settings.folds)
        # Both keep a margin for what cannot be timed. The time limit stops the job, so its margin is wider.
        by_budget = 0.92 * 60 * (settings.budget_minutes or default_minutes) - (now - context.started)
        # The submitter's clock for the time limit has also run while the cluster installed packages.
        spent = max(now - context.started, min(job.age_seconds, job.time_limit_seconds / 2))
        by_time_limit = 0.85 * job.time_limit_seconds - spent
        return cls(now + min(by_budget, by_time_limit) - context.seconds.get("reading", 0))

    @classmethod
    def of_seconds(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        """In seconds."""
        return max(self.deadline - time.monotonic(), 0)

    def part(self, share: float) -> "Budget":
        """That share of the time that is left now."""
        return replace(self, deadline=time.monotonic() + share * self.left)
