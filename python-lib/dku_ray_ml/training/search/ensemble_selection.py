"""Choosing a blend's members by greedy ensemble selection with replacement (Caruana et al., 2004)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...columns.arrays import Matrix
from ...metrics.plan import as_score
from ...metrics.records import Parameters
from .measurement import Measurement
from .runner import Trial, TrialRunner
from .tasks import Coroutine, TaskContext
from .trials import Rung, TrialRules, TrialValidation, threshold_of


@dataclass(frozen=True)
class Ensemble:
    members: list[int]  # indexes of trials. One may be there several times, and is then fitted with several seeds
    measured: Measurement  # of the mean of their out-of-fold margins
    first_alone: Measurement
    threshold: float | None


def select_ensemble(runner: TrialRunner, trials: list[Trial], size: int) -> Coroutine[Ensemble]:
    """The trials must all have the same features, loss and rung."""
    margins, (candidate, result) = [trial.result.margins for trial in trials], trials[0]
    return runner.run_ignoring_budget(
        "ensemble selection",
        partial(
            _select, margins=margins, parameters=candidate.parameters, size=size, rules=runner.rules, rung=result.rung
        ),
    )


def _select(
    context: TaskContext, margins: list[Matrix], parameters: Parameters, size: int, rules: TrialRules, rung: Rung
) -> Ensemble:
    validation = TrialValidation(context.sample, rules, rung, parameters, max_rows=len(margins[0]))

    def mean_margins(members: list[int]) -> Matrix:
        context.heartbeat()
        mean: Matrix = np.mean([margins[index] for index in members], axis=0)
        return mean

    def score(members: list[int]) -> float:
        return as_score(rules.metric, validation.value(validation.evaluation(mean_margins(members)), if_undefined=0))

    members: list[int] = []
    while len(members) < size:
        members.append(max(range(len(margins)), key=lambda index: score([*members, index])))
    blend = mean_margins(members)
    first_alone = validation.measure(margins[members[0]])
    return Ensemble(members, validation.measure(blend), first_alone, threshold_of(validation.evaluation(blend)))
