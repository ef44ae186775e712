"""`effort: standard` and `best`: search features and hyperparameters on a sample, then plan the fit on all the rows."""

from dataclasses import dataclass, replace

from ...channel.events import say
from ...model.documents import SearchRecord, Tried
from ..config import ModelConfig
from ..context import Training
from ..parameters import parameters_with
from ..search.budget import Budget
from ..search.ensemble_selection import select_ensemble
from ..search.feature_search import default_derived_features, search_features
from ..search.portfolio import PORTFOLIO, adapt_to_data, portfolio
from ..search.runner import Trial, TrialRunner
from ..search.trials import Candidate, TrialResult, TrialRules
from ..training_set import TrainingSet
from .learning_rate import FitLimits, FitPlanner

# The search's share of the budget. A table that is sampled needs more of it for the fit on all its rows.
_SEARCH_TIME_SHARE, _SAMPLED_SEARCH_TIME_SHARE = 0.55, 0.3


@dataclass(frozen=True)
class SearchLimits:
    """Each of these trades time for accuracy."""

    trial_rate: float  # the learning rate of every trial
    trial_rounds: int  # a trial ends after about this many, unless it stops early
    validation_rows: int  # a trial uses more folds, up to five, until it is measured on this many rows
    feature_passes: int  # how often new features are generated
    screened_values: int  # the size of the matrix in which pairs of numbers are screened
    portfolio_size: int  # how many entries of `PORTFOLIO` are tried, from its start
    fit: FitLimits


STANDARD = SearchLimits(
    trial_rate=0.2,
    trial_rounds=250,
    validation_rows=6000,
    feature_passes=1,
    screened_values=8_000_000,
    portfolio_size=3,
    fit=FitLimits(min_rate=0.025, max_cell_rounds=3e9, min_round_limit=400, members=1),
)
BEST = SearchLimits(
    trial_rate=0.1,
    trial_rounds=1000,
    validation_rows=30_000,
    feature_passes=2,
    screened_values=24_000_000,
    portfolio_size=len(PORTFOLIO),
    fit=FitLimits(min_rate=0.015, max_cell_rounds=1.5e10, min_round_limit=2000, members=6),
)


def choose(training: Training, rows: TrainingSet, budget: Budget, limits: SearchLimits) -> ModelConfig:
    planner = FitPlanner(rows, limits.fit, limits.trial_rate, len(training.data.pool), budget)
    with training.data.context.phase("searching"):
        found = _search(training, rows, budget, limits, planner)
    members = [planner.member(candidate, result, number) for number, (candidate, result) in enumerate(found.winners)]
    rate = parameters_with(rows.settings, rows.encoding, members[0].parameters)["learning_rate"]
    say(f"Fitting on all training rows: {members[0].rounds} rounds at a rate of {rate:.2g}")
    return ModelConfig(
        found.winners[0][0].features,
        members,
        found.threshold,
        planner.block_count,
        planner.early_stopping_share,
        has_flexible_rounds=True,
        search=found.record,
    )


@dataclass(frozen=True)
class _Found:
    winners: list[tuple[Candidate, TrialResult | None]]  # one for each member; no result if nothing could be tried
    threshold: float | None
    record: SearchRecord


def _search(training: Training, rows: TrainingSet, budget: Budget, limits: SearchLimits, planner: FitPlanner) -> _Found:
    """Features first, with the portfolio's first entry. Then the other entries, with the best features."""
    entries = portfolio(max(limits.portfolio_size, rows.settings.trials), rows.settings)
    (first_label, first_parameters), *other_entries = entries.items()
    patience = rows.settings.early_stopping_rounds or 2 / limits.trial_rate
    rules = replace(
        TrialRules.of(rows, limits.validation_rows, limits.trial_rounds, patience),
        learning_rate=limits.trial_rate,
        screened_values=limits.screened_values,
        keeps_margins=planner.member_count > 1,
    )
    search_budget = budget.part(_SEARCH_TIME_SHARE if rows.sample.covers_all_rows else _SAMPLED_SEARCH_TIME_SHARE)
    expected_trials = 2 + 4 * limits.feature_passes + len(entries)
    runner = TrialRunner(training, rows, rules, search_budget, expected_trials, planner.seconds)

    can_validate = runner.can_validate()
    features = search_features(runner, rows, first_parameters, limits.feature_passes) if can_validate else None
    if not features:
        why = "the time ran out" if runner.is_cut_short else "there are too few rows, groups or times to measure on"
        say(f"Nothing could be tried, as {why}. The model has general settings")
        untried = Candidate(first_label, default_derived_features(rows), adapt_to_data(rows, first_parameters))
        return _Found([(untried, None)], None, _record(rows, runner, [], 0, 0))

    first = Trial(replace(features.best.candidate, label=first_label), features.best.result)
    plan = first.candidate.features
    others = [Candidate(label, plan, adapt_to_data(rows, one, plan.is_log_scale)) for label, one in other_entries]
    trials = runner.run("Trying settings", others)
    best = runner.best([first, *trials])
    tried = features.tried + [runner.report(trial, first, is_kept=trial is best) for trial in trials]
    gain = runner.gain(best.result.value, features.baseline.result.value)
    if planner.member_count == 1:
        return _Found([best], best.result.threshold, _record(rows, runner, tried, gain, best.result.validation_rows))

    ranked = [best, *(trial for trial in (first, *trials) if trial is not best)]
    blend = select_ensemble(runner, ranked, planner.member_count)
    tried.append({"label": "A blend of settings", "value": blend.value, "gain": blend.gain, "is_kept": True})
    record = _record(rows, runner, tried, 1 - (1 - gain) * (1 - blend.gain), best.result.validation_rows)
    record["members"] = [ranked[index].candidate.label for index in blend.members]
    return _Found([ranked[index] for index in blend.members], blend.threshold, record)


def _record(rows: TrainingSet, runner: TrialRunner, tried: list[Tried], gain: float, validated: int) -> SearchRecord:
    return {
        "effort": rows.settings.effort,
        "metric": runner.rules.metric,
        "is_sampled": not rows.sample.covers_all_rows,
        "validated_rows": validated,
        "tried": tried,
        "gain": gain,
        "members": [],
        "is_cut_short": runner.is_cut_short,
    }
