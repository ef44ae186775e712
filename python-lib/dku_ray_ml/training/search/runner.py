"""The driver's side of one search: asking for trials, keeping their results, and telling how far it is."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import mean
from typing import Any, NamedTuple, TypeVar

from ...channel.events import emit, say, time_left
from ...model.documents import Tried
from ..context import Training
from ..training_set import TrainingSet
from .budget import Budget
from .measurement import Measurement
from .tasks import Coroutine, Task, TaskContext, result_of, side_by_side
from .trials import Candidate, Rung, TrialResult, TrialRules, can_validate, run_trial

Result = TypeVar("Result")


class Trial(NamedTuple):
    candidate: Candidate
    result: TrialResult

    @property
    def measured(self) -> Measurement:
        return self.result.measured


class TrialRunner:
    """A result follows from the sample alone, so a run that resumes looks it up instead of repeating its task."""

    def __init__(
        self,
        training: Training,
        rows: TrainingSet,
        rules: TrialRules,
        budget: Budget,
        expected_trials: int,
        fit_seconds: Callable[[Trial], float] = lambda _: 0,
    ) -> None:
        """`expected_trials` and `fit_seconds`, the time of the fit that would follow a trial, are for the log."""
        self._pool, self._stages, self._sample, self._budget = training.data.pool, training.stages, rows.sample, budget
        self._expected_trials, self._fit_seconds = expected_trials, fit_seconds
        self._results = self._stages.get("the trial results", dict[str, Any]())
        self._latest: Trial | None = None
        self.rules = rules
        self.is_cut_short = False

    def can_validate(self, rung: Rung) -> Coroutine[bool]:
        return self.run_ignoring_budget("can validate", partial(can_validate, rung=rung))

    def run(self, activity: str, candidates: Sequence[Candidate], rung: Rung) -> Coroutine[list[Trial]]:
        """The trials that there was time for, and whose metric is defined. `activity` is for the log."""
        if candidates:
            self._log_progress(activity)
        trials = yield from side_by_side(*(self._run_one(candidate, rung) for candidate in candidates))
        return [trial for trial in trials if trial]

    def run_ignoring_budget(self, name: str, function: Callable[[TaskContext], Result]) -> Coroutine[Result]:
        """For a short task that the search cannot do without."""
        result: Result = yield from result_of(Task(name, self._sample, function))
        return result

    def run_cached(
        self, name: str, function: Callable[[TaskContext], Result], min_seconds: float = 0
    ) -> Coroutine[Result | None]:
        """A task whose result is kept under its `name`. None if the budget has no more than `min_seconds` left."""
        if (key := _key(name)) not in self._results:
            result = yield from result_of(Task(key, self._sample, function, self._budget, min_seconds + 1e-9))
            self.is_cut_short |= result is None or not self._budget.left
            if result is None:
                return None
            self._results = self._results | {key: result}
            self._stages.put("the trial results", self._results, progress=f"trial {len(self._results)}")
        found: Result = self._results[key]
        return found

    def _run_one(self, candidate: Candidate, rung: Rung) -> Coroutine[Trial | None]:
        function = partial(run_trial, candidate=candidate, rules=self.rules, rung=rung)
        is_new = _key(name := repr((candidate, rung))) not in self._results
        result = yield from self.run_cached(name, function, self._mean_seconds(rung))
        if not result or not math.isfinite(result.measured.value):
            return None
        self.is_cut_short |= result.is_cut_short
        if result.is_cut_short and self._latest:  # not comparable, so it counts only if there is no other trial
            return None
        self._latest = Trial(candidate, result)
        if is_new:
            fold = "".join(f"In {name}: " for name in self._stages.running if name.startswith("fold"))
            value = f"{self.rules.metric} {result.measured.value:.5g}"
            say(f"{fold}{candidate.label}: {value} on {result.validation_rows:,} rows")
        return self._latest

    def _mean_seconds(self, rung: Rung | None = None) -> float:
        """Of the trials so far, on that rung or on any."""
        trials = [one for one in self._results.values() if isinstance(one, TrialResult)]
        return mean([one.seconds for one in trials if rung in (None, one.rung)] or [0])

    def _log_progress(self, activity: str) -> None:
        if self._latest:
            cpus = max(len(self._pool) * self._pool.shape.cpus * self._budget.cluster_share, 1)
            trials_each = math.ceil(max(self._expected_trials - len(self._results), 1) / min(cpus, 4))
            searching = min(trials_each * self._mean_seconds(), self._budget.left)
            activity += f", {time_left(searching + self._fit_seconds(self._latest))}"
        emit({"event": "progress", "text": activity})


def _key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def best_of(trials: Sequence[Trial]) -> Trial:
    """The first, unless another one is better."""
    first = trials[0]
    best = max(trials, key=lambda trial: trial.measured.gain_over(first.measured))
    return best if best.measured.beats(first.measured, standard_errors=0) else first


def tried(trial: Trial, compared_with: Trial, is_kept: bool) -> Tried:
    """Its line in the report."""
    return {
        "label": trial.candidate.label,
        "value": trial.measured.value,
        "gain": trial.measured.gain_over(compared_with.measured),
        "rows": trial.result.validation_rows,
        "is_kept": is_kept,
    }
