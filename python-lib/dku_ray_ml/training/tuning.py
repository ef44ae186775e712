"""Searching hyperparameters with Optuna, on the matrices that the workers already hold."""

import time
from dataclasses import replace

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from ..channel.events import say
from ..metrics.plan import merit
from ..model.documents import Trial
from ..spec.settings import TrainSettings
from .boosting.engine import Engine, Fit, History, OnProgress
from .checkpoints import Progress
from .data.matrix_plan import MatrixPlan
from .parameters import TUNED, open_to_tuning


def tune(
    engine: Engine, plan: MatrixPlan, fit: Fit, settings: TrainSettings, start: Progress, on_progress: OnProgress
) -> tuple[Fit, Progress]:
    """The best trial's fit and model, with the record of all trials. The first has the settings as given."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {name: _distribution(name) for name in open_to_tuning(settings)}
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=6),
        # Not sooner than a tenth of the way: the first rounds mostly reward a high learning rate.
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=fit.stage, reduction_factor=3),
    )
    study.enqueue_trial({name: fit.parameters.get(name, TUNED[name][0]) for name in space})
    best = start
    for number in range(settings.trials):
        if number >= max(len(start.trials), 1) and time.monotonic() > fit.trials_end:
            say(f"The time budget is spent after {number} trial(s)")
            break
        judge = _Judge(study.ask(space), fit)
        if number < len(start.trials):  # resumed: Optuna is told what it was told before
            record = start.trials[number]
            for entry in record["judged"]:
                judge.hear(*entry)
        else:
            chosen = judge.trial.params
            end = engine.fit(
                plan,
                replace(fit, parameters=fit.parameters | chosen, is_hopeless=judge.is_hopeless),
                Progress(),
                lambda _: None,
            )
            value = fit.value(end.history[fit.kept(end.history) - 1])
            record = {
                "number": number + 1,
                "parameters": chosen,
                "rounds": len(end.history),
                "value": value,
                "is_pruned": judge.is_pruned,
                "judged": judge.judged,
            }
            trials = [*best.trials, record]
            best = replace(end if _best_trial(trials, fit) is record else best, trials=trials)
            on_progress(best)
            outcome = (
                f"pruned at round {len(end.history)}" if judge.is_pruned else f"{fit.metrics.deciding} {value:.5g}"
            )
            say(
                f"Trial {number + 1} of {settings.trials}: {outcome} "
                f"({', '.join(f'{k} {v:.3g}' for k, v in chosen.items())})"
            )
        if record["is_pruned"]:
            study.tell(judge.trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(judge.trial, merit(fit.metrics.deciding, record["value"]))
    winner, trials = _best_trial(best.trials, fit), [trial.copy() for trial in best.trials]
    say(f"Keeping trial {winner['number']}")
    for trial in trials:
        trial["is_best"] = trial["number"] == winner["number"]
    return replace(fit, parameters=fit.parameters | winner["parameters"]), replace(best, trials=trials)


def _best_trial(trials: list[Trial], fit: Fit) -> Trial:
    return max(
        (trial for trial in trials if not trial["is_pruned"]),
        key=lambda trial: merit(fit.metrics.deciding, trial["value"]),
    )


def _distribution(name: str) -> BaseDistribution:
    _, low, high, is_logarithmic = TUNED[name]
    return (
        IntDistribution(int(low), int(high))
        if isinstance(low, int)
        else FloatDistribution(low, high, log=is_logarithmic)
    )


class _Judge:
    """Hears of each round once, although a recovery repeats some."""

    def __init__(self, trial: optuna.Trial, fit: Fit) -> None:
        self.trial, self._fit = trial, fit
        self.judged: list[tuple[int, float]] = []
        self.is_pruned = False

    def hear(self, done: int, value: float) -> None:
        self.judged.append((done, value))
        self.trial.report(value, done)
        self.is_pruned = self.trial.should_prune()

    def is_hopeless(self, history: History) -> bool:
        if len(history) == self._fit.stage * (len(self.judged) + 1):
            self.hear(len(history), merit(self._fit.metrics.deciding, self._fit.value(history[-1])))
        return self.is_pruned and len(history) >= self.judged[-1][0]
