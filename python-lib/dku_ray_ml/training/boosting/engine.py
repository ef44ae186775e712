"""What training asks of an engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from ...errors import DataError
from ...metrics.figures import Parameters, RoundFigures
from ...metrics.plan import MetricPlan
from ..checkpoints import Progress
from ..data.matrix_plan import MatrixPlan
from .steering import WINDOW, Steering

History = list[RoundFigures]
OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Fit:
    parameters: Parameters
    metrics: MetricPlan
    rounds: int
    patience: int = 0  # 0: no early stopping
    trials: int = 1
    trials_end: float = math.inf  # by the monotonic clock: no trial but the first starts after it
    is_hopeless: Callable[[History], bool] | None = None  # set for a trial
    steering: Steering | None = None
    is_watched: bool = False  # it ends once the loss on the watched rows no longer falls
    ends: float | None = None  # by the monotonic clock: the fit is cut short there, and tells the time that is left

    def for_exactly(self, rounds: int, parameters: Parameters) -> "Fit":
        """This fit again, once its rounds and parameters have been chosen."""
        steering = self.steering and replace(self.steering, fixed=self.steering.fixed | {"rounds"})
        return Fit(parameters, self.metrics, rounds, steering=steering)

    def steered(self, history: History) -> Parameters:
        """The parameters that are steered, as they are for the next round."""
        return self.steering.parameters(self.steering.pace(history)) if self.steering else {}

    def matrices(self, plan: MatrixPlan, history: History) -> MatrixPlan:
        """Those that the last round of `history` left for the next."""
        has_left_blocks = self.steering and not self.steering.pace(history).is_on_blocks
        return plan.in_one_block() if has_left_blocks else plan

    @property
    def stage(self) -> int:
        """A trial is judged each time it has added this many rounds."""
        return max(self.rounds // 10, 2)

    def certain_rounds(self, history: History) -> int:
        """How many more rounds are needed whatever their figures are."""
        done = len(history)
        limits = [self.rounds - done]
        if self.patience:
            limits.append(self.patience - (done - self.kept(history)) if history else 1)
        if self.is_hopeless:
            limits.append(self.stage - done % self.stage)
        if self.steering or self.is_watched:
            limits.append(WINDOW - done % WINDOW)
        return min(limits)

    def likely_rounds(self, history: History) -> int | None:
        """None unless the fit ends by itself, and has not yet."""
        if not self.steering or "rounds" in self.steering.fixed or self.is_over(history):
            return None
        return min(max(self.steering.pace(history).likely_rounds(len(history)), len(history) + 1), self.rounds)

    def is_over(self, history: History) -> bool:
        if not history or len(history) >= self.rounds:
            return bool(history)
        if self.steering and self.steering.pace(history).is_over:
            return True
        if self.is_watched:
            return len(history) > 1.15 * self.kept(history) + 1 / float(self.parameters["learning_rate"]) + 2 * WINDOW
        return bool(self.patience and len(history) - self.kept(history) >= self.patience) or bool(
            self.is_hopeless and self.is_hopeless(history)
        )

    def kept(self, history: History) -> int:
        """The rounds that the stored model has."""
        if self.is_watched and WINDOW <= len(history) < self.rounds:
            return min(history[WINDOW - 1 :: WINDOW], key=lambda entry: entry["reading"]["watched"])["round"]
        if not self.patience:
            return len(history)
        self.value(history[0])
        return self.metrics.best_round(history)

    def value(self, entry: RoundFigures) -> float:
        """The deciding metric at one round."""
        if self.metrics.deciding not in entry["validation"]:
            raise DataError(
                f"{self.metrics.deciding} decides, but is undefined on the validation rows: they have one class or "
                "value. Hold out more rows, or follow another metric."
            )
        return entry["validation"][self.metrics.deciding]


class Engine(Protocol):
    def fit(self, plan: MatrixPlan, fit: Fit, start: Progress, on_progress: OnProgress) -> Progress:
        """Boost from `start` until `fit` is over, through the loss of workers."""
