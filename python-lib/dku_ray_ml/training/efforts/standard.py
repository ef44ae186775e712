"""`effort: standard` and `best`: search features and hyperparameters on a sample, then plan the fit on all the rows."""

import math
from dataclasses import dataclass, replace

from ...channel.events import say
from ...metrics.records import Parameters
from ...model.documents import SearchRecord, Tried
from ..blend import BLEND_LABEL, with_members
from ..config import ModelConfig
from ..context import Training
from ..parameters import parameters_with
from ..search.budget import Budget
from ..search.ensemble_selection import select_ensemble
from ..search.feature_search import FeatureSearch, default_derived_features
from ..search.portfolio import PORTFOLIO, adapt_to_data, portfolio
from ..search.runner import Trial, TrialRunner, best_of, tried
from ..search.tasks import Coroutine, wait_for_idle_workers
from ..search.trials import Candidate, Rung, TrialResult, TrialRules
from ..training_set import TrainingSet
from .learning_rate import FitLimits, FitPlanner
from .more_rows import check_on_more_rows

# The search's share of the budget. A table that is sampled needs more of it for the fit on all its rows.
_SEARCH_TIME_SHARE, _SAMPLED_SEARCH_TIME_SHARE = 0.55, 0.3
_CHECK_TIME_SHARE = 0.35  # of what the search leaves
_MORE_ENTRIES_IF_SAMPLED = 3  # they cost little beside the fit of a large table
_REDUCTION_FACTOR = 3  # one in so many settings goes on from the low rung to the high one


@dataclass(frozen=True)
class SearchLimits:
    """Each of these trades time for accuracy."""

    low_rung: Rung  # a small table goes straight to the high one
    high_rung: Rung
    feature_passes: int  # how often new features are generated
    screened_cells: int  # the size of the matrix in which pairs of numbers are screened
    portfolio_size: int  # how many entries of `PORTFOLIO` are tried, from its start
    checks_on_more_rows: bool  # if the trials had far fewer rows than the table
    fit: FitLimits


STANDARD = SearchLimits(
    low_rung=Rung(learning_rate=0.3, max_rounds=120, patience=7, validation_rows=4500, training_rows=25_000),
    high_rung=Rung(learning_rate=0.2, max_rounds=250, patience=10, validation_rows=12_000),
    feature_passes=1,
    screened_cells=8_000_000,
    portfolio_size=4,
    checks_on_more_rows=False,
    fit=FitLimits(min_rate=0.025, max_cell_rounds=3e9, min_round_limit=400, members=1),
)
BEST = SearchLimits(
    low_rung=Rung(learning_rate=0.2, max_rounds=250, patience=10, validation_rows=8000, training_rows=60_000),
    high_rung=Rung(learning_rate=0.1, max_rounds=1000, patience=20, validation_rows=40_000, training_rows=200_000),
    feature_passes=2,
    screened_cells=24_000_000,
    portfolio_size=len(PORTFOLIO),
    checks_on_more_rows=True,
    fit=FitLimits(min_rate=0.015, max_cell_rounds=1.5e10, min_round_limit=2000, members=6),
)


@dataclass(frozen=True)
class _Found:
    winners: list[tuple[Candidate, TrialResult | None]]  # one for each member; no result if nothing could be tried
    threshold: float | None
    record: SearchRecord


def choose(training: Training, rows: TrainingSet, budget: Budget, limits: SearchLimits) -> Coroutine[ModelConfig]:
    planner = FitPlanner(rows, limits.fit, training.data.pool, budget)
    with training.data.context.phase("searching"):
        found = yield from _search(training, rows, budget, limits, planner)
        (candidate, result), record, correction = found.winners[0], found.record, None
        if result and limits.checks_on_more_rows and (result.trained_share < 0.5 or not rows.sample.covers_all_rows):
            yield from wait_for_idle_workers()
            own_budget = budget.part(_CHECK_TIME_SHARE * budget.cluster_share)
            correction, record = check_on_more_rows(
                training, rows, Trial(candidate, result), planner, record, own_budget
            )
    members, is_cut_short = planner.members(found.winners, correction)
    rate = parameters_with(rows.settings, rows.encoding, members[0].parameters)["learning_rate"]
    say(f"Fitting on all training rows: {members[0].rounds} rounds at a rate of {rate:.2g}")
    return ModelConfig(
        candidate.features,
        members,
        found.threshold,
        planner.block_count,
        planner.early_stopping_share,
        has_flexible_rounds=True,
        search=with_members(record, members, is_cut_short),
    )


def _search(
    training: Training, rows: TrainingSet, budget: Budget, limits: SearchLimits, planner: FitPlanner
) -> Coroutine[_Found]:
    """Features first, with the portfolio's first entry. Then the other entries, with the best features."""
    size = limits.portfolio_size + (0 if rows.sample.covers_all_rows else _MORE_ENTRIES_IF_SAMPLED)
    entries = portfolio(max(min(size, len(PORTFOLIO)), rows.settings.trials), rows.settings)
    first_label, first_entry = next(iter(entries.items()))
    rungs, blend_size = _rungs(rows, limits), limits.fit.members
    search_budget = budget.part(_SEARCH_TIME_SHARE if rows.sample.covers_all_rows else _SAMPLED_SEARCH_TIME_SHARE)
    expected_trials = 2 + 10 * limits.feature_passes + len(entries)
    rules = TrialRules.of(rows, keeps_margins=blend_size > 1)
    runner = TrialRunner(training, rows, rules, search_budget, expected_trials, planner.seconds)

    features = None
    if (yield from runner.can_validate(rungs[0])):
        search = FeatureSearch(runner, rows, first_entry, rungs, limits.screened_cells)
        features = yield from search.run(limits.feature_passes)
    if not features:
        why = "the time ran out" if runner.is_cut_short else "there are too few rows, groups or times to measure on"
        say(f"Nothing could be tried, as {why}. The model has general settings")
        untried = Candidate(first_label, default_derived_features(rows), adapt_to_data(rows, first_entry))
        return _Found([(untried, None)], None, _record(rows, runner, [], 0, 0))

    first = Trial(replace(features.best.candidate, label=first_label), features.best.result)
    trials, lines = yield from _search_parameters(runner, rows, first, entries, rungs)
    best, lines = trials[0], features.tried + lines
    remaining_error = (1 - features.gain) * (1 - best.measured.gain_over(first.measured))
    validated = best.result.validation_rows
    if blend_size == 1:
        return _Found([best], best.result.threshold, _record(rows, runner, lines, 1 - remaining_error, validated))

    blend = yield from select_ensemble(runner, trials, blend_size)
    gain, value = blend.measured.gain_over(blend.first_alone), blend.measured.value
    lines.append({"label": BLEND_LABEL, "value": value, "gain": gain, "rows": validated, "is_kept": True})
    record = _record(rows, runner, lines, 1 - remaining_error * (1 - gain), validated)
    return _Found([trials[index] for index in blend.members], blend.threshold, record)


def _rungs(rows: TrainingSet, limits: SearchLimits) -> tuple[Rung, Rung]:
    low, high = limits.low_rung, limits.high_rung
    if patience := rows.settings.early_stopping_rounds:
        low, high = replace(low, patience=patience), replace(high, patience=patience)
    # The low rung saves by training on fewer rows, or by fewer folds. By time there is only one fold.
    too_few = low.training_rows if rows.split.is_by_time else low.validation_rows
    return (low if rows.profile.train.rows > (too_few or 0) else high), high


def _search_parameters(
    runner: TrialRunner, rows: TrainingSet, first: Trial, entries: dict[str, Parameters], rungs: tuple[Rung, Rung]
) -> Coroutine[tuple[list[Trial], list[Tried]]]:
    """Successive halving. Returns the trials on the rung of `first`, the winner leading, and the report's lines."""
    (low, high), features, lines = rungs, first.candidate.features, {}
    candidates = [
        Candidate(label, features, adapt_to_data(rows, entry, features.is_log_scale))
        for label, entry in entries.items()
    ]
    others = candidates[1:]
    if low != high and len(others) > 1 and (trials := (yield from runner.run("Trying settings", candidates, low))):
        lines = {trial.candidate.label: tried(trial, trials[0], is_kept=False) for trial in trials[1:]}
        ranked = sorted(trials[1:], key=lambda trial: -trial.measured.gain_over(trials[0].measured))
        ranked = ranked[: math.ceil(len(others) / _REDUCTION_FACTOR)]
        others = [one.candidate for one in ranked if runner.rules.keeps_margins or not _is_hopeless(one, trials[0])]
    trials = yield from runner.run("Checking settings", others, first.result.rung)
    best = best_of([first, *trials])
    lines |= {trial.candidate.label: tried(trial, first, is_kept=trial is best) for trial in trials}
    return [best, *(trial for trial in (first, *trials) if trial is not best)], list(lines.values())


def _is_hopeless(trial: Trial, first: Trial) -> bool:
    """Significantly worse, though it trained on all the rows and converged. It may still add to a blend."""
    had_enough = trial.result.trained_share == 1 and not trial.result.was_still_improving
    return had_enough and first.measured.beats(trial.measured, standard_errors=2)


def _record(rows: TrainingSet, runner: TrialRunner, lines: list[Tried], gain: float, validated: int) -> SearchRecord:
    return {
        "effort": rows.settings.effort,
        "metric": runner.rules.metric,
        "is_sampled": not rows.sample.covers_all_rows,
        "validated_rows": validated,
        "tried": lines,
        "gain": gain,
        "members": [],
        "is_cut_short": runner.is_cut_short,
    }
