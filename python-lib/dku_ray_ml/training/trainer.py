"""A training from end to end: hold out, search or choose, fit and measure, and fit again on all rows if asked."""

from dataclasses import dataclass, replace

import numpy as np

from ..channel.events import say
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..predict.encoding import Target
from ..predict.transforms.date import Date
from ..rows.splits import NoSplit, RandomSplit, Split, SplitRecord
from .auto.blending import blend
from .auto.budget import Budget
from .auto.choosing import as_chosen, choose, within_training_rows
from .auto.deriving import with_words
from .auto.designing import Designer
from .boosting.engine import Engine
from .checkpoints import Checkpoint, Checkpoints, Choice, Measured, Progress, Searched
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
    settings, context, fitter = data.settings, data.context, _Fitter(data, engine, checkpoints)
    with context.phase("profiling"):
        split, profile = hold_out(data)
    target = decide_target(data.label_kind, profile, settings, requested_task(settings))
    _tell_task(data, split, profile, target)
    resumed, budget = checkpoints.find(), Budget.of(data.job, context)
    searched, layout = resumed.searched if resumed else Searched(), None
    if resumed and resumed.measured:
        measured = resumed.measured
    else:
        encoded = encode(data, split, profile, target, resumed.encoding if resumed else None)
        _tell_treatment(data, encoded)
        if settings.is_automatic:
            boosted = fitter.search_and_fit(encoded, resumed, searched, budget.part(0.6 if settings.refit else 1))
        else:
            boosted = fitter.choose_and_fit(encoded, resumed)
        with context.phase("measuring"):
            measured, resumed, layout = measure(data, boosted), None, _layout(encoded)
    rows = {"train": profile.train.rows, "validation": profile.validation.rows, "dropped": profile.unlabelled}
    rows["refit"] = rows["train"] + rows["validation"] if settings.refit else 0
    if settings.refit:
        extent = "" if settings.is_automatic else f" for {measured.outcome['rounds']} rounds"
        say(f"Refitting on all {rows['refit']:,} rows{extent}")
        encoded = encode(data, NoSplit(), profile_of(data, NoSplit()), target, resumed.encoding if resumed else None)
        if settings.is_automatic:
            if layout == _layout(encoded):
                searched = Searched(design=searched.design)
            elif layout:  # a design names features by their place
                searched = Searched()
                context.warn(
                    "The validation rows change which columns are used, so the refit searched again. The stored model "
                    "can have other features, settings and rounds than the one that was measured."
                )
            boosted = fitter.search_and_fit(encoded, resumed, searched, budget, measured)
        else:
            encoded = with_words(data, encoded)
            again = encoded.fit.for_exactly(measured.outcome["rounds"], measured.parameters)
            boosted = fitter.fit(replace(encoded, fit=again), resumed, measured)
    if boosted.search and boosted.search["is_cut_short"] and boosted.search["tried"]:
        context.warn("The time ran out before all could be tried or fitted. The best model so far is stored.")
    styles = data.schemas["train"].styles(encoded.encoding.names)
    return Trained(boosted, measured, encoded.treatment.left_out, styles, rows, split.record())


@dataclass(frozen=True)
class _Fitter:
    """Fits that go on from a checkpoint, and leave new ones."""

    data: TrainingData
    engine: Engine
    checkpoints: Checkpoints

    def fit(
        self,
        encoded: Encoded,
        start: Checkpoint | None,
        measured: Measured | None = None,
        choice: Choice | None = None,
        searched: Searched | None = None,
    ) -> Boosted:
        with self.data.context.phase("binning"):
            plan = bin_columns(self.data, encoded, start.reference if start else None)

        def offer(progress: Progress) -> None:
            stages = measured, choice, searched or Searched()
            self.checkpoints.offer(Checkpoint(plan.encoding.without_derived(), plan.reference, progress, *stages))

        with self.data.context.phase("refitting" if measured else "boosting"):
            return boost(self.data, self.engine, plan, encoded.fit, start.progress if start else Progress(), offer)

    def choose_and_fit(self, encoded: Encoded, start: Checkpoint | None) -> Boosted:
        data, choice = self.data, start.choice if start else None
        if data.settings.effort != "manual" and data.settings.choosing() and not choice:
            choice, start = choose(data, self.fit(with_words(data, within_training_rows(data, encoded)), start)), None
        encoded = with_words(data, encoded)
        if not choice:
            return self.fit(encoded, start)
        boosted = self.fit(as_chosen(encoded, choice), start, choice=choice)
        return replace(boosted, end=replace(boosted.end, trials=choice.trials))

    def search_and_fit(
        self,
        encoded: Encoded,
        start: Checkpoint | None,
        searched: Searched,
        budget: Budget,
        measured: Measured | None = None,
    ) -> Boosted:
        designer, phase = Designer(self.data, encoded, budget), self.data.context.phase
        reference, progress = np.empty(0), Progress()

        def save() -> None:
            self.checkpoints.offer(Checkpoint(encoded.encoding, reference, progress, measured, None, searched))

        with phase("searching"):
            if not searched.design:
                searched.design, searched.files = designer.search(searched, save), {}
                save()
            designed = designer.encoded(searched.design)
        boosted = self.fit(designed, start if start and start.progress.history else None, measured, None, searched)
        boosted = replace(boosted, search=searched.design["record"])
        if len(searched.design["members"]) == 1:
            return boosted
        reference, progress = boosted.plan.reference, boosted.end
        with phase("blending"):
            return blend(self.data, designer, boosted, searched, save, budget)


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
