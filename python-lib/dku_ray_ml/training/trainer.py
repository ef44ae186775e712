"""A training from end to end: hold out, fit and measure, and fit again on all rows if asked."""

from dataclasses import dataclass, replace

from ..channel.events import say
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..predict.encoding import Target
from ..predict.transforms.date import Date
from ..rows.splits import NoSplit, RandomSplit, Split, SplitRecord
from .auto.choosing import as_chosen, choose, within_training_rows
from .boosting.engine import Engine
from .checkpoints import Checkpoint, Checkpoints, Choice, Measured, Progress
from .data.hold_out import hold_out, profile_of
from .data.loading import TrainingData
from .parameters import requested_task, user_parameters
from .steps import Boosted, Encoded, bin_columns, boost, encode, measure


@dataclass(frozen=True)
class Trained:
    boosted: Boosted  # the fit that is stored
    measured: Measured
    left_out: dict[str, str]
    styles: dict[str, str]
    rows: dict[str, int]
    split: SplitRecord


def train(data: TrainingData, engine: Engine, checkpoints: Checkpoints) -> Trained:
    settings, context = data.settings, data.context

    def fit(
        encoded: Encoded, start: Checkpoint | None, measured: Measured | None = None, choice: Choice | None = None
    ) -> Boosted:
        with context.phase("binning"):
            plan = bin_columns(data, encoded, start.reference if start else None)

        def offer(progress: Progress) -> None:
            checkpoints.offer(Checkpoint(plan.encoding, plan.reference, progress, measured, choice))

        with context.phase("refitting" if measured else "boosting"):
            return boost(data, engine, plan, encoded.fit, start.progress if start else Progress(), offer)

    with context.phase("profiling"):
        split, profile = hold_out(data)
    target = decide_target(data.label_kind, profile, settings, requested_task(settings))
    _tell_task(data, split, profile, target)
    resumed = checkpoints.find()
    if resumed and resumed.measured:
        measured = resumed.measured
    else:
        encoded = encode(data, split, profile, target, resumed.encoding if resumed else None)
        _tell_treatment(data, encoded)
        choice = resumed.choice if resumed else None
        if settings.effort != "manual" and settings.choosing() and not choice:
            choice, resumed = choose(data, fit(within_training_rows(data, encoded), resumed)), None
        boosted = fit(as_chosen(encoded, choice) if choice else encoded, resumed, choice=choice)
        with context.phase("measuring"):
            measured, resumed = measure(data, boosted), None
        if choice:
            measured.outcome["trials"] = choice.trials
    rows = {"train": profile.train.rows, "validation": profile.validation.rows, "dropped": profile.unlabelled}
    rows["refit"] = rows["train"] + rows["validation"] if settings.refit else 0
    if settings.refit:
        say(f"Refitting on all {rows['refit']:,} rows for {measured.outcome['rounds']} rounds")
        encoded = encode(data, NoSplit(), profile_of(data, NoSplit()), target, resumed.encoding if resumed else None)
        again = encoded.fit.for_exactly(measured.outcome["rounds"], measured.parameters)
        boosted = fit(replace(encoded, fit=again), resumed, measured)
    styles = data.schemas["train"].styles(encoded.encoding.owners)
    return Trained(boosted, measured, encoded.treatment.left_out, styles, rows, split.record())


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
