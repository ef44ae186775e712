"""A training from end to end: hold out, cross-validate, fit and measure, and perhaps fit again on all rows."""

from dataclasses import dataclass, replace
from typing import Any

from ..channel.events import say
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..metrics.distributions import Summary
from ..model.documents import CrossValidation, SplitRecord
from ..predict.encoding import Target
from .adjusting import adjusted
from .auditing import check_no_shared_rows
from .auto.budget import Budget
from .boosting.engine import Engine
from .checkpoints import Checkpoints, Measured, Searched
from .cross_validation import cross_validate
from .data.hold_out import hold_out
from .data.loading import TrainingData
from .data.split_record import split_record
from .fitting import Fitter
from .model_in_use import target_in_use
from .parameters import requested_objective, requested_task, user_parameters
from .refit import encode_all_rows, refit, should_refit
from .steps import Boosted, Encoded, encode, measure, tell_time_ran_out
from .summarising import summarise
from .target_scale import with_scale

_FIRST_FIT_SHARE = 0.6  # of the time, if a refit follows


@dataclass(frozen=True)
class Trained:
    boosted: Boosted  # the fit that is stored
    measured: Measured
    left_out: dict[str, str]
    styles: dict[str, str]
    rows: dict[str, int]
    split: SplitRecord
    cross_validation: CrossValidation | None
    summary: Summary
    expected: list[dict[str, Any]]  # of each column, in scoring


def train(data: TrainingData, engine: Engine, checkpoints: Checkpoints) -> Trained:
    settings, context, fitter = data.settings, data.context, Fitter(data, engine, checkpoints.offer)
    with context.phase("profiling"):
        split, profile = hold_out(data)
        record = split_record(data, split)
    resumed = checkpoints.find()
    earlier = resumed.encoding.target if resumed else target_in_use(data)
    target = decide_target(data.label_kind, profile, settings, requested_task(settings), earlier)
    target = with_scale(target, profile.train, requested_objective(settings))
    _tell_task(data, record, profile, target)
    budget = Budget.of(data.job, context, settings.folds - len(checkpoints.folds))
    searched, measured = (resumed.searched, resumed.measured) if resumed else (Searched(), None)
    encoded = encode(data, split, profile, target, resumed.encoding if resumed and not measured else None)
    _tell_treatment(data, encoded)
    check_no_shared_rows(data, encoded.encoding, profile)
    is_refitted = should_refit(data, encoded)
    folds, fold_models = (
        cross_validate(fitter, split, profile, target, checkpoints, budget) if settings.folds else (None, [])
    )
    if not measured:
        boosted = adjusted(fitter, encoded, resumed, searched, budget.part(_FIRST_FIT_SHARE if is_refitted else 1))
        with context.phase("measuring"):
            measured = measure(data, boosted, fold_models, record, is_refitted)
        resumed, searched = None, Searched(design=searched.design)
    rows = {
        "train": profile.train.rows,
        "validation": profile.validation.rows,
        "dropped": profile.unlabelled,
        "refit": 0,
    }
    if is_refitted:
        encoded = encode_all_rows(data, encoded, resumed.encoding if resumed else None)
        rows["refit"] = encoded.profile.train.rows
        extent = "" if settings.is_automatic else f" for {measured.outcome['rounds']} rounds"
        say(f"Refitting on all {rows['refit']:,} rows{extent}")
        boosted = refit(replace(fitter, measured=measured), encoded, resumed, searched, budget)
    if boosted.search and boosted.search["is_cut_short"]:
        tell_time_ran_out(
            data, "The time ran out before all could be tried or fitted. The best model so far is stored."
        )
    with context.phase("measuring"):
        summary, expected = summarise(data, boosted.plan, boosted.finished.importance, measured)
    styles = data.schemas["train"].styles(encoded.encoding.needed)
    left_out = {name: why for name, why in encoded.treatment.left_out.items() if name not in encoded.encoding.names}
    return Trained(boosted, measured, left_out, styles, rows, record, folds, summary, expected)


def _tell_task(data: TrainingData, split: SplitRecord, profile: Profile, target: Target) -> None:
    data.context.warn(check_positive_class(target, data.settings, user_parameters(data.settings)))
    if split["reason"]:
        say(split["reason"])
    positive = f", positive class '{target.class_names[1]}'" if target.task == "binary" else ""
    say(
        f"Task: {target.task}{positive}. {profile.train.rows:,} training rows, {profile.validation.rows:,} validation "
        f"rows ({split['description']})"
    )
    if profile.unlabelled:
        data.context.warn(f"{profile.unlabelled:,} row(s) have no value for '{target.name}' and were dropped.")


def _tell_treatment(data: TrainingData, encoded: Encoded) -> None:
    settings = data.settings
    for name, reason in encoded.treatment.left_out.items():
        if name not in settings.exclude and name in (settings.features or [name]):
            say(f"Left out '{name}': {reason}")
    data.context.warn(*encoded.treatment.warnings)
    if settings.budget_minutes and not (settings.is_automatic or settings.searches):
        say(f"{settings.title('budget_minutes')} has no effect, as this effort searches nothing")
    if settings.effort == "quick":
        fit, count = encoded.fit, encoded.blocks.count
        rows = f"one of {count} blocks of the rows" if count > 1 else "all the rows"
        if fit.steering:
            say(f"Quick: each round reads {rows}; {encoded.blocks.watched_share:.0%} are kept back to steer by")
        else:
            say(f"Quick: {fit.rounds} rounds at a rate of {fit.parameters['learning_rate']:.3g}, each on {rows}")
