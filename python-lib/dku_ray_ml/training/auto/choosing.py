"""Choosing rounds, a trial and a threshold inside the training rows, so that the hold-out only reports."""

from dataclasses import replace

from ...channel.events import say
from ...errors import DataError
from ...rows.splits import InnerSplit, RandomSplit
from ..checkpoints import Choice
from ..data.folding import cut
from ..data.hold_out import on_every_worker, profile_of
from ..data.loading import TrainingData
from ..measuring import Judged, evaluate
from ..steps import Boosted, Encoded

_SHARE, _PERIODS = 0.15, 6


def within_training_rows(data: TrainingData, encoded: Encoded) -> Encoded:
    settings = data.settings
    if settings.time_column:  # a random few would not show what is learned of single days by heart
        target, setting = encoded.encoding.target, settings.choosing()[0]
        split = cut(data, encoded.split, encoded.profile, target, _PERIODS - 1, setting)[-1]
        profile = on_every_worker(data, split, profile_of(data, split))
    else:
        split = InnerSplit(encoded.split, RandomSplit(_SHARE, settings.seed + 1, settings.split_by or settings.group))
        profile = profile_of(data, split)
    if not (profile.fewest_rows and profile.validation.rows):
        raise DataError(
            f"There are too few training rows to set some aside for {settings.title(settings.choosing()[0])}. Clear it."
        )
    say(f"Setting aside {profile.validation.rows:,} of the training rows for {', '.join(settings.choosing())}")
    return replace(encoded, split=split, profile=profile)


def choose(data: TrainingData, boosted: Boosted) -> Choice:
    fit, history = boosted.fit, boosted.end.history
    found = evaluate(data, boosted.plan, Judged(boosted.finished.model, fit.metrics), history[fit.kept(history) - 1])
    return Choice(fit.parameters, fit.kept(history), found.threshold, boosted.end.trials)


def as_chosen(encoded: Encoded, choice: Choice) -> Encoded:
    metrics = replace(encoded.fit.metrics, threshold=choice.threshold or encoded.fit.metrics.threshold)
    return replace(encoded, fit=replace(encoded.fit, metrics=metrics).for_exactly(choice.rounds, choice.parameters))
