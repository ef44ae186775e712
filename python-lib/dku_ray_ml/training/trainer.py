"""A training from end to end: hold out, cross-validate, fit and measure, and fit again on all rows if asked."""

from dataclasses import dataclass, replace

from ..channel.events import say
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..metrics.distributions import Summary
from ..model.documents import CrossValidation
from ..predict.encoding import Target
from ..predict.transforms.date import Date
from ..rows.splits import NoSplit, RandomSplit, Split, SplitRecord
from .adjusting import adjust, adjusted, inner_folds
from .auto.budget import Budget
from .boosting.engine import Engine
from .checkpoints import Checkpoint, Checkpoints, Measured, Searched
from .cross_validation import cross_validate
from .data.hold_out import hold_out, profile_of
from .data.loading import TrainingData
from .fitting import Fitter
from .parameters import requested_task, user_parameters
from .steps import Boosted, Encoded, encode, measure
from .summarising import summarise_columns


@dataclass(frozen=True)
class Trained:
    boosted: Boosted  # the fit that is stored
    measured: Measured
    left_out: dict[str, str]
    styles: dict[str, str]
    rows: dict[str, int]
    split: SplitRecord
    threshold: float | None
    cross_validation: CrossValidation | None
    summary: Summary


def train(data: TrainingData, engine: Engine, checkpoints: Checkpoints) -> Trained:
    settings, context, fitter = data.settings, data.context, Fitter(data, engine, checkpoints.offer)
    with context.phase("profiling"):
        split, profile = hold_out(data)
    target = decide_target(data.label_kind, profile, settings, requested_task(settings))
    _tell_task(data, split, profile, target)
    resumed = checkpoints.find()
    budget = Budget.of(data.job, context, settings.folds - len(checkpoints.folds))
    searched, layout = resumed.searched if resumed else Searched(), None
    measured = resumed.measured if resumed else None
    if not measured:
        encoded = encode(data, split, profile, target, resumed.encoding if resumed else None)
        _tell_treatment(data, encoded)
    folds = cross_validate(fitter, split, profile, target, checkpoints, budget) if settings.folds else None
    if not measured:
        boosted = adjusted(fitter, encoded, resumed, searched, budget.part(0.6 if settings.refit else 1))
        with context.phase("measuring"):
            measured, resumed, layout = measure(data, boosted), None, _layout(encoded)
    rows = {"train": profile.train.rows, "validation": profile.validation.rows, "dropped": profile.unlabelled}
    rows["refit"] = rows["train"] + rows["validation"] if settings.refit else 0
    threshold = measured.threshold
    if settings.refit:
        extent = "" if settings.is_automatic else f" for {measured.outcome['rounds']} rounds"
        say(f"Refitting on all {rows['refit']:,} rows{extent}")
        encoded = encode(data, NoSplit(), profile_of(data, NoSplit()), target, resumed.encoding if resumed else None)
        if layout == _layout(encoded):
            searched = Searched(design=searched.design)
        elif layout and settings.is_automatic:  # a design names features by their place
            searched = Searched()
            context.warn(
                "The validation rows change which columns are used, so the refit searched again. The stored model "
                "can have other features, settings and rounds than the one that was measured."
            )
        boosted = _refit(replace(fitter, measured=measured), encoded, resumed, searched, budget)
        threshold = boosted.fit.metrics.threshold if settings.is_adjusted and threshold else threshold
    if boosted.search and boosted.search["is_cut_short"] and boosted.search["tried"]:
        context.warn("The time ran out before all could be tried or fitted. The best model so far is stored.")
    with context.phase("measuring"):
        columns = summarise_columns(data, boosted.plan)
    summary: Summary = {"columns": columns, "prediction": measured.predictions, "is_in_sample": not rows["validation"]}
    styles = data.schemas["train"].styles(encoded.encoding.needed)
    return Trained(
        boosted, measured, encoded.treatment.left_out, styles, rows, split.record(), threshold, folds, summary
    )


def _refit(fitter: Fitter, encoded: Encoded, start: Checkpoint | None, searched: Searched, budget: Budget) -> Boosted:
    data, measured = fitter.data, fitter.measured
    assert measured
    if data.settings.is_automatic:
        return adjusted(fitter, encoded, start, searched, budget)
    boosted = fitter.again(encoded, measured.outcome["rounds"], measured.parameters, start)
    if not data.settings.is_adjusted:
        return boosted
    return adjust(fitter, encoded, boosted, searched, inner_folds(data, encoded), budget)


def _layout(encoded: Encoded) -> list[tuple[str, str]]:
    return [(column.name, column.encoding) for column in encoded.encoding.columns]


def _tell_task(data: TrainingData, split: Split, profile: Profile, target: Target) -> None:
    data.context.warn(check_positive_class(target, data.settings, user_parameters(data.settings)))
    positive = f", positive class '{target.class_names[1]}'" if target.task == "binary" else ""
    say(
        f"Task: {target.task}{positive}. {profile.train.rows:,} training rows, {profile.validation.rows:,} validation "
        f"rows ({split.record()['description']})"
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
        data.context.warn(f"{settings.title('budget_minutes')} has no effect, as this effort searches nothing.")
    if settings.effort == "quick":
        fit, count = encoded.fit, encoded.blocks.count
        rows = f"one of {count} blocks of the rows" if count > 1 else "all the rows"
        if fit.steering:
            say(f"Quick: each round reads {rows}; {encoded.blocks.watched_share:.0%} are kept back to steer by")
        else:
            say(f"Quick: {fit.rounds} rounds at a rate of {fit.parameters['learning_rate']:.3g}, each on {rows}")
    dated = [column.name for column in encoded.encoding.inputs if isinstance(column, Date)]
    if dated and isinstance(encoded.split, RandomSplit) and not encoded.split.column:
        data.context.warn(
            f"The rows are dated ('{dated[0]}') but were held out at random, which flatters a model of the future. "
            f"Set {settings.title('time_column')}."
        )
