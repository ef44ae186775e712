"""What the train script asks of an engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ...errors import DataError
from ...metrics.plan import Goal
from ..checkpoints import Progress
from ..data.matrix_plan import Layout

History = list[dict[str, Any]]


@dataclass(frozen=True)
class Fit:
    parameters: dict[str, Any]
    goal: Goal
    rounds: int
    patience: int  # 0: no early stopping
    is_hopeless: Callable[[History], bool] | None = None  # set for a trial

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
        return min(limits)

    def is_over(self, history: History) -> bool:
        if not history or len(history) >= self.rounds:
            return bool(history)
        return bool(self.patience and len(history) - self.kept(history) >= self.patience) or bool(
            self.is_hopeless and self.is_hopeless(history)
        )

    def kept(self, history: History) -> int:
        """The rounds that the stored model has."""
        if not self.patience:
            return len(history)
        self.value(history[0])
        return self.goal.best_round(history)

    def value(self, entry: dict[str, Any]) -> float:
        """The deciding metric at one round."""
        if self.goal.deciding not in entry["validation"]:
            raise DataError(
                f"{self.goal.deciding} decides, but is undefined on the validation rows: they have one class or "
                "value. Hold out more rows, or follow another metric."
            )
        return float(entry["validation"][self.goal.deciding])


class Engine(Protocol):
    def fit(self, layout: Layout, fit: Fit, start: Progress, on_progress: Callable[[Progress], None]) -> Progress:
        """Boost from `start` until `fit` is over, through the loss of workers."""
