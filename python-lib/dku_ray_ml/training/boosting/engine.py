"""What a fit asks of an engine: which rounds to boost, and when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from ...errors import DataError
from ...metrics.plan import MetricPlan
from ...metrics.records import Parameters, RoundMetrics
from ..data.matrix_plan import MatrixPlan
from .schedule import WINDOW, Schedule

History = list[RoundMetrics]


@dataclass(frozen=True)
class Progress:
    """A booster, and the metrics of exactly its rounds."""

    model: bytes = b""
    history: History = field(default_factory=list)


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class BoostingPlan:
    """Every answer follows from the history alone, so a fit that resumes or loses a worker takes the same course."""

    parameters: Parameters
    metrics: MetricPlan
    rounds: int  # at most
    patience: int = 0  # above 0, stop after this many rounds with no gain on the validation rows
    schedule: Schedule | None = None
    stops_early: bool = False  # stop once the loss on the early-stopping rows no longer falls
    deadline: float | None = None  # by the monotonic clock

    def scheduled_parameters(self, history: History) -> Parameters:
        """Those that the schedule sets for the next round."""
        return self.schedule.parameters(self.schedule.state(history)) if self.schedule else {}

    def matrices_after(self, matrices: MatrixPlan, history: History) -> MatrixPlan:
        """For the next round. A schedule may join the blocks into one."""
        has_left_blocks = self.schedule and not self.schedule.state(history).is_on_blocks
        return matrices.in_one_block() if has_left_blocks else matrices

    def certain_rounds(self, history: History) -> int:
        """How many more rounds are needed, whatever their metrics are."""
        done = len(history)
        limits = [self.rounds - done]
        if self.patience:
            limits.append(self.patience - (done - self.best_round(history)) if history else 1)
        if self.schedule or self.stops_early:
            limits.append(WINDOW - done % WINDOW)
        return min(limits)

    def likely_rounds(self, history: History) -> int | None:
        """An estimate, while a schedule has yet to decide the end."""
        if not self.schedule or "rounds" in self.schedule.fixed or self.is_over(history):
            return None
        return min(max(self.schedule.state(history).likely_rounds(len(history)), len(history) + 1), self.rounds)

    def is_over(self, history: History) -> bool:
        if not history or len(history) >= self.rounds:
            return bool(history)
        if self.schedule and self.schedule.state(history).is_over:
            return True
        if self.stops_early:  # a long fit and a low learning rate both call for more patience
            patience = 0.15 * self.best_round(history) + 1 / float(self.parameters["learning_rate"]) + 2 * WINDOW
            return len(history) - self.best_round(history) > patience
        return 0 < self.patience <= len(history) - self.best_round(history)

    def best_round(self, history: History) -> int:
        """The rounds that the model keeps."""
        if self.stops_early and WINDOW <= len(history) < self.rounds:
            return min(history[WINDOW - 1 :: WINDOW], key=lambda entry: entry["reading"]["watched"])["round"]
        if not self.patience:
            return len(history)
        if self.metrics.deciding not in history[0]["validation"]:
            raise DataError(
                f"{self.metrics.deciding} decides, but is undefined on the validation rows: they have one class or "
                "value. Hold out more rows, or follow another metric."
            )
        return self.metrics.best_round(history)


class Engine(Protocol):
    def fit(self, matrices: MatrixPlan, plan: BoostingPlan, start: Progress, on_progress: OnProgress) -> Progress:
        """Boost from `start` until the `plan` is over or its deadline has passed, through any loss of workers."""
