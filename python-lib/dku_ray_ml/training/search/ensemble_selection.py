"""Choosing a blend's members by greedy ensemble selection with replacement (Caruana et al., 2004)."""

from dataclasses import dataclass

import numpy as np

from ...columns.arrays import Matrix
from ...metrics.evaluation import Evaluation
from ...metrics.plan import as_score
from ...metrics.records import Parameters
from ...workers.worker import Worker
from .runner import Trial, TrialRunner
from .trials import TrialRules, TrialValidation, threshold_of


@dataclass(frozen=True)
class Ensemble:
    members: list[int]  # indexes of trials. One may be there several times, and is then fitted with several seeds
    value: float  # of the trials' metric, for the mean of their out-of-fold margins
    gain: float  # over the first member alone
    threshold: float | None


def select_ensemble(runner: TrialRunner, trials: list[Trial], size: int) -> Ensemble:
    """The trials must all have the same features and loss."""
    margins, parameters = [trial.result.margins for trial in trials], trials[0].candidate.parameters
    members, alone, value, threshold = runner.on_sample(_select, margins, parameters, size, runner.rules)
    return Ensemble(members, value, runner.gain(value, alone), threshold)


def _select(
    worker: Worker, margins: list[Matrix], parameters: Parameters, size: int, rules: TrialRules
) -> tuple[list[int], float, float, float | None]:
    """The members, the metric of the first alone and of all, and their threshold."""
    validation = TrialValidation(worker, rules, parameters, max_rows=len(margins[0]))

    def evaluation(members: list[int]) -> Evaluation:
        worker.heartbeat()
        return validation.evaluation(np.mean([margins[index] for index in members], axis=0))

    def value(members: list[int]) -> float:
        return validation.value(evaluation(members), if_undefined=0)

    members: list[int] = []
    while len(members) < size:
        members.append(max(range(len(margins)), key=lambda index: as_score(rules.metric, value([*members, index]))))
    return members, value(members[:1]), value(members), threshold_of(evaluation(members))
