"""Choosing rounds and a trial inside the training rows, so that the hold-out only reports."""

from dataclasses import replace

from ...channel.events import say
from ...errors import DataError
from ..checkpoints import Choice
from ..data.hold_out import on_every_worker, set_aside
from ..data.loading import TrainingData
from ..steps import Boosted, Encoded

_SHARE = 0.15


def within_training_rows(data: TrainingData, encoded: Encoded) -> Encoded:
    settings = data.settings
    if not (found := set_aside(data, encoded.split, _SHARE)):
        raise DataError(
            f"There are too few training rows, groups or times to set some aside for "
            f"{settings.title(settings.choosing()[0])}. Clear it."
        )
    split, profile = found[0], on_every_worker(data, *found)
    say(f"Setting aside {profile.validation.rows:,} of the training rows for {', '.join(settings.choosing())}")
    return replace(encoded, split=split, profile=profile)


def choice_of(boosted: Boosted) -> Choice:
    return Choice(boosted.fit.parameters, boosted.finished.rounds, boosted.end.trials)
