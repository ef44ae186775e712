"""Checking a sample's winner on more rows, since the best depth, regularisation and rounds change with the rows."""

import time
from dataclasses import dataclass, replace

import numpy as np

from ...channel.events import say
from ...model.documents import SearchRecord
from ...rows.splits import Division
from ..config import MemberConfig, ModelConfig
from ..context import Training
from ..data.blocks import choose_block_count
from ..data.hold_out import on_every_worker, set_aside
from ..fit import fit
from ..parameters import fixed_by_user
from ..search.budget import Budget
from ..search.measurement import Measurement
from ..search.portfolio import adapt_to_blocks
from ..search.runner import Trial
from ..training_set import TrainingSet
from .learning_rate import Correction, FitPlanner, total_step

_SAMPLES = 8  # the check takes up to so many times the sample's rows
_VALIDATION_SHARE = 0.1
_RATE, _MAX_ROUNDS, _PATIENCE = 0.25, 300, 12
_DEPTH_STEP, _MAX_DEPTH, _L2_FACTOR = 2, 14, 10.0


def check_on_more_rows(
    training: Training, rows: TrainingSet, winner: Trial, planner: FitPlanner, record: SearchRecord, budget: Budget
) -> tuple[Correction | None, SearchRecord]:
    """Fit the winner, deepen it while the metric improves, then raise its `lambda`. Each fit is added to the record."""
    share, fixed = min(_SAMPLES * min(rows.sample.rates), 1), fixed_by_user(rows.settings)
    two_fits_seconds = 2 * share * winner.result.rounds * planner.round_seconds(winner.result, members=1)
    if record["is_cut_short"] or budget.left < two_fits_seconds:  # the final fit then needs the time more
        return None, {**record, "is_cut_short": True}
    some = rows.split.divided(Division(seed=rows.split.next_seed, edges=(share, 1)))  # it trains on the `share`
    if not (inner := set_aside(training.data, some, _VALIDATION_SHARE)):
        return None, record
    # Like a trial, the check has its own learning rate and metric, whatever the user has set for the final fit.
    given = rows.settings.xgboost_params
    others = {name: value for name, value in given.items() if name.strip() not in ("eta", "learning_rate")}
    own = {"metrics": [record["metric"]], "learning_rate": _RATE, "xgboost_params": others}
    settings = rows.settings.model_copy(update=own)
    more = replace(rows, settings=settings, split=inner[0], profile=on_every_worker(training.data, *inner))
    check = _Check(training, more, winner, record, budget)

    correction = Correction(table_to_rows_ratio=rows.profile.train.rows / more.profile.train.rows)
    depth = int(winner.candidate.parameters["max_depth"])
    while (
        check.fit_and_keep_if_better(correction)
        and "max_depth" not in fixed
        and (depth := depth + _DEPTH_STEP) <= _MAX_DEPTH
    ):
        correction = replace(correction, more_depth=correction.more_depth + _DEPTH_STEP)
    if check.best and "lambda" not in fixed:
        check.fit_and_keep_if_better(replace(check.best.correction, l2_factor=_L2_FACTOR))
    return check.best.correction if check.best else None, check.record


@dataclass(frozen=True)
class _Fitted:
    correction: Correction  # with the step that the fit took
    measured: Measurement
    seconds: float


class _Check:
    def __init__(
        self, training: Training, rows: TrainingSet, winner: Trial, record: SearchRecord, budget: Budget
    ) -> None:
        self._training, self._rows, self._winner, self._budget = training, rows, winner, budget
        self.record = record
        self.best: _Fitted | None = None

    def fit_and_keep_if_better(self, correction: Correction) -> bool:
        """Fit the winner with the correction, and keep that if it is the best so far. False if there was no time."""
        changes = [f"{correction.more_depth} levels deeper"] if correction.more_depth else []
        changes += ["more regularised"] if correction.l2_factor > 1 else []
        described = " and ".join(changes) or "as chosen"
        if not (fitted := self._training.stages.run(f"the check, {described}", self._fit, correction)):
            self.record = {**self.record, "is_cut_short": True}
            return False
        label, value, rows = f"On more rows, {described}", fitted.measured.value, self._rows.profile.validation.rows
        say(f"{label}: {self.record['metric']} {value:.5g} on {rows:,} rows")
        is_kept = not self.best or fitted.measured.beats(self.best.measured, standard_errors=0)
        gain = fitted.measured.gain_over(self.best.measured) if self.best else 0
        lines = [*self.record["tried"]]
        lines.append({"label": label, "value": value, "gain": gain, "rows": rows, "is_kept": is_kept})
        self.record, self.best = {**self.record, "tried": lines}, fitted if is_kept else self.best
        return is_kept

    def _fit(self, correction: Correction) -> _Fitted | None:
        if self._budget.left <= (self.best.seconds if self.best else 0):
            return None
        rows, (candidate, trial), started = self._rows, self._winner, time.monotonic()
        blocks = choose_block_count(rows.settings, rows.profile, rows.encoding)
        parameters = adapt_to_blocks(correction.applied_to(candidate.parameters), blocks)
        config = ModelConfig(candidate.features, [MemberConfig(parameters, _MAX_ROUNDS)], block_count=blocks)
        config = replace(config, patience=_PATIENCE, has_flexible_rounds=True, search=self.record)
        model = fit(self._training, rows, config, self._budget)
        if not model.has_all_rounds:
            return None
        metric, rounds = self.record["metric"], model.trees.rounds
        was_still_improving = rounds > 0.9 * _MAX_ROUNDS
        step = total_step(_RATE, rounds, was_still_improving)
        assert trial.rung.learning_rate
        step_factor = step / total_step(trial.rung.learning_rate, trial.rounds, trial.was_still_improving)
        step_factor = max(step_factor, 1) if was_still_improving else step_factor
        measured = Measurement(metric, model.history[rounds - 1]["validation"][metric], jackknife=np.empty(0))
        return _Fitted(replace(correction, step_factor=step_factor), measured, time.monotonic() - started)
