"""The learning rate and the rounds of the fit that follows a search, and on a sampled table its depth.

What a fit learns depends mostly on its *total step*, the rate times the rounds. A trial finds the best total step
cheaply, at a high rate. The final fit takes that step again, in as many small rounds as the effort and the time allow.
On a small table, that is usually at the effort's `min_rate` (standard.py).
"""

import math
from dataclasses import dataclass

from ...metrics.plan import is_reweighted
from ...metrics.records import Parameters
from ..config import MemberConfig
from ..data.blocks import choose_block_count
from ..parameters import fixed_by_user
from ..search.budget import Budget
from ..search.portfolio import adapt_to_blocks
from ..search.runner import Trial
from ..search.trials import Candidate, TrialResult
from ..training_set import TrainingSet

_DEFAULT_TOTAL_STEP = 8.0  # the total step if no trial could run
_FINAL_FIT_STEP_FACTOR = (
    1.25  # the final fit also has a trial's validation rows, and a lower rate, so it overfits later
)
_STILL_IMPROVING_STEP_FACTOR = 1.5  # for a trial that reached its limit of rounds
_MAX_RATE = 0.3
_MAX_ROUNDS, _MAX_TREES = 3000, 20_000  # more make the model large and slow to score, for hardly any gain
_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS = 0.04, 200_000


@dataclass(frozen=True)
class FitLimits:
    min_rate: float  # a lower one gains too little for its rounds
    max_cell_rounds: float  # rounds times the cells of the table, which bounds the rounds of a large one
    min_round_limit: int  # that bound is never lower than this, though the time budget can be
    members: int  # of the blend


class FitPlanner:
    def __init__(self, rows: TrainingSet, limits: FitLimits, trial_rate: float, workers: int, budget: Budget) -> None:
        self._rows, self._limits, self._trial_rate, self._workers = rows, limits, trial_rate, workers
        self._budget = budget
        self._fixed = fixed_by_user(rows.settings)
        self.member_count = limits.members if rows.sample.covers_all_rows else 1  # a member is fitted on the sample
        self.block_count = choose_block_count(rows.settings, rows.profile, rows.encoding)
        # A sample cannot tell the best rounds for all the rows, so a few rows are kept back to stop early by.
        # They are drawn at random, which would mislead if the rows are grouped or dated.
        is_random = not (rows.split.is_by_group or rows.split.is_by_time or rows.settings.group)
        may_stop = is_random and not is_reweighted(rows.parameters) and "rounds" not in self._fixed
        share = min(_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS / rows.profile.train.rows)
        self.early_stopping_share = share if may_stop and rows.sample.table_to_sample_ratio > 1 else 0

    def member(self, candidate: Candidate, result: TrialResult | None, number: int) -> MemberConfig:
        """The member `number` of the model, from the trial of its candidate."""
        rate, rounds = self._rate_and_rounds(self._total_step(result), self._max_rounds(candidate, result))
        parameters: Parameters = candidate.parameters | {
            "learning_rate": rate,
            "seed": self._rows.settings.seed + number,
        }
        # A sampled table: four times the rows support one more level of depth. A depth of 0 has no limit.
        if self.early_stopping_share and parameters["max_depth"]:
            levels = int(math.log(max(self._rows.sample.table_to_sample_ratio / self.block_count, 1), 4))
            parameters["max_depth"] = int(parameters["max_depth"]) + min(levels, 2)
        return MemberConfig(adapt_to_blocks(parameters, self.block_count), rounds, candidate.label)

    def seconds(self, trial: Trial) -> float:
        """An estimate of the final fit's time, if this trial wins."""
        return self.member(trial.candidate, trial.result, 0).rounds * self._round_seconds(trial.result)

    def _total_step(self, result: TrialResult | None) -> float:
        if not result:
            return _DEFAULT_TOTAL_STEP
        step = (
            self._trial_rate
            * result.rounds
            * _FINAL_FIT_STEP_FACTOR
            * (_STILL_IMPROVING_STEP_FACTOR if result.was_still_improving else 1)
        )
        # More rows support a longer fit. Without early stopping the exponent is cautious, as too long a one overfits.
        return float(step * self._rows.sample.table_to_sample_ratio ** (0.7 if self.early_stopping_share else 0.3))

    def _max_rounds(self, candidate: Candidate, result: TrialResult | None) -> float:
        outputs = int(self._rows.parameters.get("num_class", 1))
        columns = len(self._rows.encoding.codes) + len(candidate.features.derived)
        rows = self._rows.profile.train.rows / self.block_count + 20_000  # a round's fixed cost, in rows
        # Trees of several classes share some of the work, and 30% of the time is kept in hand.
        by_work = max(self._limits.max_cell_rounds / (rows * columns * outputs**0.6), self._limits.min_round_limit)
        by_time = 0.7 * self._budget.left / self._round_seconds(result) if result else math.inf
        return float(min(by_work, by_time, _MAX_ROUNDS, max(_MAX_TREES / outputs, 100)))

    def _rate_and_rounds(self, total_step: float, max_rounds: float) -> tuple[float, int]:
        """If the user has set one of the two, the other follows from it."""
        if "rounds" in self._fixed:
            return _two_digits(min(total_step / self._rows.settings.rounds, _MAX_RATE)), self._rows.settings.rounds
        if "learning_rate" in self._fixed:
            rate = float(self._rows.parameters["learning_rate"])
            return rate, min(math.ceil(total_step / rate), 100_000)
        rate = _two_digits(min(max(total_step / max(max_rounds, 1), self._limits.min_rate), _MAX_RATE))
        return rate, math.ceil(max(min(total_step / rate, max_rounds), 1))

    def _round_seconds(self, result: TrialResult) -> float:
        """For one round of every member. The first, boosted by all workers, takes about 1.5 times a trial's."""
        sample = self._rows.sample
        if sample.covers_all_rows:
            return result.round_seconds * (1.5 + math.ceil((self.member_count - 1) / self._workers))
        return result.round_seconds * max(1.5 / min(sample.rates) / self.block_count / self._workers, 1)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
