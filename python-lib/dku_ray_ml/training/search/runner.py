"""Running trials side by side, one on each worker, and comparing their results."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import mean
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from ...channel.events import emit, say, time_left
from ...metrics.plan import error_of
from ...model.documents import Tried
from ...workers.worker import Worker
from ..context import Training
from ..training_set import TrainingSet
from .budget import Budget
from .sample import share_sample
from .trials import Candidate, TrialResult, TrialRules, can_validate, run_trial

Reply = TypeVar("Reply")
Rest = ParamSpec("Rest")

_MIN_GAIN = 1e-4  # a smaller gain is a tie, which the earlier trial wins


class Trial(NamedTuple):
    candidate: Candidate
    result: TrialResult


class TrialRunner:
    """A trial's result follows from the sample alone, so a run that resumes looks it up instead of repeating it."""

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
        self._data, self._stages, self._sample, self._budget = training.data, training.stages, rows.sample, budget
        self._expected_trials, self._fit_seconds = expected_trials, fit_seconds
        self._results = self._stages.get("the trial results", dict[str, TrialResult]())
        self._trial_for_estimate: Trial | None = None
        self.rules = rules
        self.is_cut_short = False

    def can_validate(self) -> bool:
        return self.on_sample(can_validate, self.rules)

    def run(self, activity: str, candidates: list[Candidate]) -> list[Trial]:
        """The trials that there was time for, and whose metric is defined. `activity` is for the log."""
        while waiting := [candidate for candidate in candidates if _key(candidate) not in self._results]:
            seconds_each = mean(result.seconds for result in self._results.values()) if self._results else 0
            if self._budget.left <= seconds_each:
                self.is_cut_short = True
                break
            self._log_progress(activity, seconds_each)
            results = self._data.pool.with_recovery(partial(self._run_one_per_worker, waiting))
            self._results = self._results | dict(zip(map(_key, waiting), results, strict=False))
            self._stages.put("the trial results", self._results, progress=f"trial {len(self._results)}")
            self.is_cut_short |= not self._budget.left
        found = [(candidate, self._results.get(_key(candidate))) for candidate in candidates]
        trials = [Trial(candidate, result) for candidate, result in found if result and math.isfinite(result.value)]
        for trial in trials:
            self._trial_for_estimate = self._trial_for_estimate or trial
            say(f"{trial.candidate.label}: {self.rules.metric} {trial.result.value:.5g}")
        return trials

    def on_sample(
        self, step: Callable[Concatenate[Worker, Rest], Reply], /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Reply:
        """Call one worker, which has the sample."""

        def attempt() -> Reply:
            share_sample(self._data, self._sample)
            return self._data.pool.first(step, *args, **kwargs)

        return self._data.pool.with_recovery(attempt)

    def gain(self, value: float, before: float) -> float:
        """The share by which the error fell."""
        error, error_before = error_of(self.rules.metric, value), error_of(self.rules.metric, before)
        return 1 - error / error_before if error_before > 0 else 0

    def best(self, trials: Sequence[Trial]) -> Trial:
        """The first, unless another one is better."""
        first = trials[0]
        best = max(trials, key=lambda trial: self.gain(trial.result.value, first.result.value))
        return best if self.gain(best.result.value, first.result.value) > _MIN_GAIN else first

    def report(self, trial: Trial, compared_with: Trial, is_kept: bool) -> Tried:
        gain = self.gain(trial.result.value, compared_with.result.value)
        return {"label": trial.candidate.label, "value": trial.result.value, "gain": gain, "is_kept": is_kept}

    def _run_one_per_worker(self, waiting: list[Candidate]) -> list[TrialResult]:
        share_sample(self._data, self._sample)
        return list(self._data.pool.each(run_trial, waiting[: len(self._data.pool)], self.rules, self._budget.left))

    def _log_progress(self, activity: str, seconds_each: float) -> None:
        if self._trial_for_estimate:
            trials_each = math.ceil(max(self._expected_trials - len(self._results), 1) / len(self._data.pool))
            searching = min(trials_each * seconds_each, self._budget.left)
            activity += f", {time_left(searching + self._fit_seconds(self._trial_for_estimate))}"
        emit({"event": "progress", "text": activity})


def _key(candidate: Candidate) -> str:
    return hashlib.sha256(repr(candidate).encode()).hexdigest()[:16]
