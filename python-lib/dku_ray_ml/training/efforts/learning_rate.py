"""The learning rate and the rounds of the fit that follows a search, and on a sampled table its depth.

What a fit learns depends mostly on its *total step*, the rate times the rounds. A trial finds the best total step
cheaply, at a high rate. The final fit takes that step again, in as many small rounds as the effort and the time allow.
On a small table, that is usually at the effort's `min_rate` (standard.py).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...metrics.plan import is_reweighted
from ...metrics.records import Parameters
from ...workers.pool import WorkerPool
from ..config import MemberConfig
from ..data.blocks import choose_block_count
from ..parameters import fixed_by_user
from ..search.budget import Budget
from ..search.portfolio import adapt_to_blocks
from ..search.runner import Trial
from ..search.trials import Candidate, TrialResult
from ..training_set import TrainingSet

_DEFAULT_TOTAL_STEP = 8.0  # the total step if no trial could run
# The final fit has more rows and a lower rate than a trial, so it overfits later. Its total step is the trial's times
# this factor, plus half of the trial's up to this limit.
_FINAL_FIT_STEP_FACTOR, _MAX_EXTRA_STEP = 1.2, 1.5
_STILL_IMPROVING_STEP_FACTOR = 1.5  # for a trial that reached its limit of rounds
_MAX_RATE = 0.3
_MAX_BLEND_RATE = 0.08  # if the time is short, fewer members at a lower rate do better
_MAX_ROUNDS, _MAX_TREES = 3000, 20_000  # more make the model large and slow to score, for hardly any gain
_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS = 0.04, 200_000


@dataclass(frozen=True)
class FitLimits:
    min_rate: float  # a lower one gains too little for its rounds
    max_cell_rounds: float  # rounds times the cells of the table, which bounds the rounds of a large one
    min_round_limit: int  # `max_cell_rounds` never limits the rounds to fewer than this. The time budget can
    members: int  # of the blend


@dataclass(frozen=True)
class Correction:
    """What did best on more rows than the sample has, relative to the sample's winner. See more_rows.py."""

    table_to_rows_ratio: float  # how many times larger the table is than those rows
    more_depth: int = 0
    l2_factor: float = 1.0
    step_factor: float = 1.0  # for the total step

    def applied_to(self, parameters: Parameters) -> Parameters:
        l2 = float(f"{float(parameters['lambda']) * self.l2_factor:.4g}")
        return parameters | {"max_depth": int(parameters["max_depth"]) + self.more_depth, "lambda": l2}


class FitPlanner:
    def __init__(self, rows: TrainingSet, limits: FitLimits, pool: WorkerPool, budget: Budget) -> None:
        self._rows, self._limits, self._pool, self._budget = rows, limits, pool, budget
        self._fixed = fixed_by_user(rows.settings)
        self.block_count = choose_block_count(rows.settings, rows.profile, rows.encoding)
        # A sample cannot tell the best rounds for all the rows, so a few rows are kept back to stop early by.
        # They are drawn at random, which would mislead if the rows are grouped or dated.
        is_random = not (rows.split.is_by_group or rows.split.is_by_time or rows.settings.group)
        may_stop = is_random and not is_reweighted(rows.parameters) and "rounds" not in self._fixed
        share = min(_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS / rows.profile.train.rows)
        self.early_stopping_share = share if may_stop and rows.sample.table_to_sample_ratio > 1 else 0

    def members(
        self, winners: Sequence[tuple[Candidate, TrialResult | None]], correction: Correction | None = None
    ) -> tuple[list[MemberConfig], bool]:
        """A member for each winner, and whether the time budget has cost any members or rounds."""
        unlimited = [self._member(*winner, correction, number, math.inf) for number, winner in enumerate(winners)]
        if not (result := winners[0][1]):
            return unlimited, False
        seconds = 0.7 * self._budget.left * self._budget.cluster_share  # the rest is a safety margin
        count, min_rounds = len(winners), self._total_step(result, correction) / _MAX_BLEND_RATE
        while count > 1 and seconds < min_rounds * self.round_seconds(result, count):
            count -= 1
        # Members that are fitted in turn can use any time that is left over, unless other folds are waiting for it.
        keeps_all_members = not self._rows.sample.covers_all_rows and self._budget.cluster_share == 1
        in_budget = [
            self._member(candidate, own, correction, number, seconds / self.round_seconds(own or result, count))
            for number, (candidate, own) in enumerate(winners if keeps_all_members else winners[:count])
        ]
        return in_budget, in_budget != unlimited

    def seconds(self, trial: Trial) -> float:
        """An estimate of the final fit's time, if this trial wins."""
        members, _ = self.members([trial] * self._limits.members)
        return min(members[0].rounds * self.round_seconds(trial.result, len(members)), self._budget.left)

    def _member(
        self,
        candidate: Candidate,
        result: TrialResult | None,
        correction: Correction | None,
        number: int,
        max_rounds: float,
    ) -> MemberConfig:
        max_rounds = min(max_rounds, self._max_rounds(candidate))
        rate, rounds = self._rate_and_rounds(self._total_step(result, correction), max_rounds)
        parameters = correction.applied_to(candidate.parameters) if correction else candidate.parameters
        parameters = parameters | {"learning_rate": rate, "seed": self._rows.settings.seed + number}
        # A sampled table: four times the rows support one more level of depth.
        if self.early_stopping_share:
            ratio = (
                correction.table_to_rows_ratio
                if correction
                else self._rows.sample.table_to_sample_ratio / self.block_count
            )
            parameters["max_depth"] = int(parameters["max_depth"]) + min(int(math.log(max(ratio, 1), 4)), 2)
        return MemberConfig(adapt_to_blocks(parameters, self.block_count), rounds, candidate.label)

    def _total_step(self, result: TrialResult | None, correction: Correction | None) -> float:
        if not result:
            return _DEFAULT_TOTAL_STEP
        assert result.rung.learning_rate
        step = total_step(result.rung.learning_rate, result.rounds, result.was_still_improving)
        ratio = self._rows.sample.table_to_sample_ratio / result.trained_share
        if correction:
            step, ratio = step * correction.step_factor, correction.table_to_rows_ratio
        step = step * _FINAL_FIT_STEP_FACTOR + min(step / 2, _MAX_EXTRA_STEP)
        # More rows support a longer fit. Without early stopping the exponent is cautious, as too long a one overfits.
        return float(step * ratio ** (0.7 if self.early_stopping_share else 0.3))

    def _max_rounds(self, candidate: Candidate) -> float:
        outputs = int(self._rows.parameters.get("num_class", 1))
        columns = len(self._rows.encoding.codes) + len(candidate.features.derived)
        rows = self._rows.profile.train.rows / self.block_count + 20_000  # a round's fixed cost, in rows
        # Trees of several classes share some of the work.
        by_work = max(self._limits.max_cell_rounds / (rows * columns * outputs**0.6), self._limits.min_round_limit)
        return float(min(by_work, _MAX_ROUNDS, max(_MAX_TREES / outputs, 100)))

    def _rate_and_rounds(self, step: float, max_rounds: float) -> tuple[float, int]:
        """If the user has set one of the two, the other follows from it."""
        if "rounds" in self._fixed:
            return _two_digits(min(step / self._rows.settings.rounds, _MAX_RATE)), self._rows.settings.rounds
        if "learning_rate" in self._fixed:
            rate = float(self._rows.parameters["learning_rate"])
            return rate, min(math.ceil(step / rate), 100_000)
        rate = _two_digits(min(max(step / max(max_rounds, 1), self._limits.min_rate), _MAX_RATE))
        return rate, math.ceil(max(min(step / rate, max_rounds), 1))

    def round_seconds(self, result: TrialResult, members: int) -> float:
        """For one round of every member. All workers together take about 1.5 times a trial's CPU time."""
        sample, cpus = self._rows.sample, len(self._pool) * self._pool.shape.cpus
        cpu_seconds = result.round_seconds * result.threads
        if not sample.covers_all_rows:
            return members * max(1.5 * cpu_seconds / min(sample.rates) / self.block_count / cpus, result.round_seconds)
        return 1.5 * max(members * cpu_seconds / cpus, result.round_seconds)


def total_step(rate: float, rounds: int, was_still_improving: bool) -> float:
    return rate * rounds * (_STILL_IMPROVING_STEP_FACTOR if was_still_improving else 1)


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
