"""Choosing the validation rows, and profiling both sides."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ...channel.events import say
from ...columns.arrays import Vector
from ...errors import DataError, listed
from ...features.profile import MAX_CLASSES, Profile
from ...metrics.quantiles import rounded_start, start_of_top
from ...rows.splits import Division, Split, row_times
from ...workers.worker import Worker
from ..parameters import constrained_columns, requested_task
from .blocks import ROWS_FOR_ALL_BLOCKS
from .detection import find_structure
from .loading import HeldRows, TrainingData

_STRIPES = 16
_ATTEMPTS = 20  # with few groups, a draw can take none of them, or all


def hold_out(data: TrainingData) -> tuple[Split, Profile]:
    """Raises unless there are training rows, and validation rows for the settings that need them."""
    structure, settings = find_structure(data), data.settings
    data.split_by(structure.keys)
    constrained = constrained_columns(settings)  # the user means these to be features
    data.leaky_columns = {name: reason for name, reason in structure.left_out.items() if name not in constrained}
    whole, is_given = Split(structure.keys, settings.seed), "validation" in data.schemas
    if is_given or not settings.validation_fraction:
        split = whole.divided(Division(is_dataset=is_given))
        profile = profile_of(data, split)
    else:
        split, profile = _drawn(data, whole)
    if not profile.train.rows:
        raise DataError(
            f"The target '{settings.target}' is empty in every training row. Choose another column, or fill it."
        )
    if not profile.validation.rows and (needing := settings.needing_validation()):
        raise DataError(
            f"{settings.title(needing[0])} needs validation rows with a label, and there are none. Raise "
            f"{settings.title('validation_fraction')}, or give a validation dataset."
        )
    if not profile.validation.rows and is_given:
        raise DataError(
            f"The target '{settings.target}' is empty in every validation row. Fill it, or remove the validation "
            "dataset."
        )
    return split, on_every_worker(data, split, profile)


def set_aside(data: TrainingData, split: Split, share: float) -> tuple[Split, Profile] | None:
    """A split that validates on about that share of this one's training rows. None if it would leave a side empty."""

    def find_start(share: float) -> float | None:
        return data.together(_start_of_latest, split, share)

    for attempt in range(_ATTEMPTS if split.is_by_group or data.settings.group else 1):
        if not (inner := split.with_inner_validation(share, find_start, attempt)):
            break
        if (profile := profile_of(data, inner)).train.rows and profile.validation.rows:
            return inner, profile
    return None


def training_times(worker: Worker, split: Split) -> Vector:
    return np.concatenate(
        [np.empty(0), *(row_times(batch).copy() for batch in worker.get(HeldRows).side(split, False))]
    )


def on_every_worker(data: TrainingData, split: Split, profile: Profile) -> Profile:
    """Share the rows anew if a worker has too few training rows, as one with the latest of a sorted table may.

    With none, it would build different trees. With few, `quick` and the blocks would depend on the number of workers.
    """
    enough = min(ROWS_FOR_ALL_BLOCKS, profile.train.rows / len(data.pool) / 2)
    if profile.fewest_rows < enough and data.stripes == 1 and not data.is_shuffled:
        data.stripes = _STRIPES
        profile = profile_of(data, split)
    while not profile.fewest_rows:
        data.pool.keep(max(min(len(data.pool) - 1, profile.train.rows), 1))
        profile = profile_of(data, split)
    return profile


def profile_of(data: TrainingData, split: Split) -> Profile:
    return data.ask(lambda profiles: reduce(Profile.merge, profiles), _profile, split)


def _drawn(data: TrainingData, whole: Split) -> tuple[Split, Profile]:
    """The hold-out. A table of a few rows may get none."""
    settings = data.settings
    if found := set_aside(data, whole, settings.validation_fraction):
        return _with_rare_classes_kept(data, *found)
    split = whole.without_validation()
    profile = profile_of(data, split)
    if profile.train.rows and (whole.is_by_time or whole.keys.group_column or settings.group):
        columns = [name for name in (whole.keys.time_column, whole.keys.group_column, settings.group) if name]
        raise DataError(
            f"{listed(columns)} has too few distinct values to hold some out. Choose another column. For a "
            f"random hold-out, name none and set {settings.title('split')} to random."
        )
    return split, profile


def _with_rare_classes_kept(data: TrainingData, split: Split, profile: Profile) -> tuple[Split, Profile]:
    """A hold-out must not take all the rows of a class."""
    settings, train, validation = data.settings, profile.train, profile.validation
    has_text = data.roles.kinds[settings.target] == "text" or settings.target in settings.categorical
    task = requested_task(settings)
    is_classes = task in ("binary", "multiclass") or (task == "auto" and (has_text or len(train.counts) <= 2))
    taken = tuple(label for label in validation.counts if label not in train.counts)
    if not taken or len(train.counts + validation.counts) > MAX_CLASSES or not (is_classes or len(train.counts) < 2):
        return split, profile
    say(f"The hold-out would take every row whose '{settings.target}' is {listed(taken)}, so those are trained on")
    split = replace(split, divisions=(replace(split.divisions[0], rare_classes=taken),))
    return split, profile_of(data, split)


def _start_of_latest(worker: Worker, split: Split, share: float) -> float | None:
    start = start_of_top(times := training_times(worker, split), share, worker.peers)
    return None if start is None else rounded_start(times, start, split.keys.round_times, worker.peers)


def _profile(worker: Worker, split: Split) -> Profile:
    held = worker.get(HeldRows)
    profile = Profile.of(held.sides(split), held.roles.inputs, held.settings.max_categories)
    for rows in held.rows.values():
        profile.unlabelled += rows.unlabelled
        profile.unparsed.update(rows.unparsed)
    return profile
