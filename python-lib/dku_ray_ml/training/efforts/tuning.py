"""`trials` and `early_stopping_rounds`, for the efforts that search nothing by themselves."""

from dataclasses import replace

from ...channel.events import say
from ...errors import DataError
from ...model.documents import TrialRecord
from ..config import ModelConfig
from ..context import Training
from ..data.hold_out import on_every_worker, set_aside
from ..fit import fit
from ..parameters import fixed_by_user
from ..search.budget import Budget
from ..search.portfolio import adapt_to_blocks, adapt_to_data, portfolio
from ..search.runner import Trial, TrialRunner, best_of
from ..search.tasks import Coroutine, wait_for_idle_workers
from ..search.trials import Candidate, Rung, TrialRules
from ..training_set import TrainingSet

_TRIALS_TIME_SHARE = 0.8  # the share of the budget, since a fit follows them
_OTHER_RATES = (0.3, 0.05)  # tried first: at a given number of rounds, the learning rate matters most
_VALIDATION_ROWS = 6000  # more rank the trials better, and take more folds
_EARLY_STOPPING_SHARE = 0.15


def tune(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> Coroutine[ModelConfig]:
    """Both choose inside the training rows, so that the hold-out only reports."""
    settings = rows.settings
    if settings.trials > 1:
        with training.data.context.phase("searching"):
            config = yield from training.stages.run_coroutine(
                "the trials", _best_trial(training, rows, config, budget.part(_TRIALS_TIME_SHARE))
            )
    elif settings.budget_minutes:
        say(f"{settings.title('budget_minutes')} has no effect, as this effort searches nothing")
    if not settings.early_stopping_rounds:
        return config
    yield from wait_for_idle_workers()
    return _stopped_early(training, rows, config, budget)


def _best_trial(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> Coroutine[ModelConfig]:
    """The config as it is, then other learning rates, then the portfolio at the best rate. None is pruned."""
    settings, fixed, (given,) = rows.settings, fixed_by_user(rows.settings), config.members
    rung = Rung(None, given.rounds, settings.early_stopping_rounds, _VALIDATION_ROWS)
    runner = TrialRunner(training, rows, TrialRules.of(rows), budget, settings.trials)
    if not (yield from runner.can_validate(rung)):
        raise _too_few_rows(rows, "trials")

    first = Candidate("The settings as given", config.features, given.parameters)
    rates = () if "learning_rate" in fixed else _OTHER_RATES[: max((settings.trials - 1) // 2, 1)]
    others = [first.with_parameters(f"A rate of {rate}", {"learning_rate": rate}) for rate in rates]
    trials = yield from runner.run("Trying learning rates", [first, *others], rung)
    if trials:
        base, entries = best_of(trials).candidate, portfolio(settings.trials - 1 - len(others), settings)
        others = [base.with_parameters(label, adapt_to_data(rows, parameters)) for label, parameters in entries.items()]
        trials += yield from runner.run("Trying settings", others, rung)
    if runner.is_cut_short:
        training.data.context.warn(f"The time ran out with {len(trials)} of {settings.trials} trials run.")
    if not trials:
        return config

    best = best_of(trials)
    say(f"Keeping trial {trials.index(best) + 1}")
    records = [_record(number, trial, fixed, trial is best) for number, trial in enumerate(trials, 1)]
    is_from_portfolio = best.candidate in others
    chosen = adapt_to_blocks(best.candidate.parameters, config.block_count if is_from_portfolio else 1)
    return replace(config, members=[replace(given, parameters=chosen)], trials=records)


def _record(number: int, trial: Trial, fixed: set[str], is_best: bool) -> TrialRecord:
    parameters = {name: value for name, value in trial.candidate.parameters.items() if name not in fixed}
    rounds, value = trial.result.rounds, trial.measured.value
    return TrialRecord(
        number=number, parameters=parameters, rounds=rounds, value=value, is_pruned=False, is_best=is_best
    )


def _stopped_early(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> ModelConfig:
    """With the rounds that did best on some of the training rows, in a fit on the others."""
    if not (inner := set_aside(training.data, rows.split, _EARLY_STOPPING_SHARE)):
        raise _too_few_rows(rows, "early_stopping_rounds")
    split, profile = inner[0], on_every_worker(training.data, *inner)
    say(f"Setting aside {profile.validation.rows:,} of the training rows for early stopping")
    stopping = replace(config, patience=rows.settings.early_stopping_rounds)
    return fit(training, replace(rows, split=split, profile=profile), stopping, budget).config


def _too_few_rows(rows: TrainingSet, setting: str) -> DataError:
    title = rows.settings.title(setting)
    return DataError(f"There are too few training rows, groups or times to set some aside for {title}. Clear it.")
