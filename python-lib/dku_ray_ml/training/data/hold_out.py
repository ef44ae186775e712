"""Choosing the validation rows, and profiling both sides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ...columns.arrays import Vector
from ...columns.values import NUMERIC
from ...errors import DataError, listed
from ...features.profile import MAX_CLASSES, Profile
from ...rows.splits import GivenSplit, NoSplit, RandomSplit, Split, TimeSplit, row_times, time_cutoff
from ...workers.worker import Worker
from ..parameters import requested_task
from .loading import HeldRows, TrainingData

_STRIPES = 16


def hold_out(data: TrainingData) -> tuple[Split, Profile]:
    """Raises unless there are training rows, and validation rows for the settings that need them."""
    settings, split = data.settings, _chosen_split(data)
    profile = profile_of(data, split)
    if isinstance(split, RandomSplit) and not settings.split_by and (spared := _spared(data, split, profile)):
        split, profile = spared, profile_of(data, spared)
    is_given = isinstance(split, GivenSplit)
    if not profile.train.rows:
        raise DataError(
            f"Every value of '{settings.split_by or settings.group}' fell into the hold-out. Lower "
            f"{settings.title('validation_fraction')}."
            if profile.validation.rows and not is_given
            else f"The target '{settings.target}' is empty in every training row. Choose another column, or fill it."
        )
    needing = settings.needing_validation() + (
        ["split_by"] if settings.split_by and settings.validation_fraction else []
    )
    if not profile.validation.rows and needing:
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


def on_every_worker(data: TrainingData, split: Split, profile: Profile) -> Profile:
    """Share the rows anew until each worker has training rows, without which XGBoost's disagree on the trees."""
    while not profile.fewest_rows:
        if data.stripes == 1 and not data.is_dealt:
            data.stripes = _STRIPES
        else:
            data.pool.keep(max(min(len(data.pool) - 1, profile.train.rows), 1))
        profile = profile_of(data, split)
    return profile


def profile_of(data: TrainingData, split: Split) -> Profile:
    def merged(profiles: Iterator[Profile]) -> Profile:
        return reduce(Profile.merge, profiles)

    return data.ask(merged, _profile, split)


def _chosen_split(data: TrainingData) -> Split:
    settings, column = data.settings, data.settings.time_column
    if "validation" in data.schemas:
        return GivenSplit()
    if not settings.validation_fraction:
        return NoSplit()
    if not column:
        return RandomSplit(settings.validation_fraction, settings.seed, settings.split_by or settings.group)
    cutoff = time_cutoff(lambda time: sum(data.ask(list, _count_from, time)), settings.validation_fraction)
    if cutoff is None:
        raise DataError(
            f"'{column}' has fewer than two distinct values, so there are no latest rows to hold out. Choose another "
            "column."
        )
    return TimeSplit(column, cutoff, data.roles.kinds[column] not in NUMERIC)


def _spared(data: TrainingData, split: RandomSplit, profile: Profile) -> Split | None:
    """A random hold-out must not take all the rows, or all of a class."""
    settings, train, validation = data.settings, profile.train, profile.validation
    if validation.rows and not train.rows:
        return NoSplit()
    has_text = data.roles.kinds[settings.target] == "text" or settings.target in settings.categorical
    task = requested_task(settings)
    is_classes = task in ("binary", "multiclass") or (task == "auto" and (has_text or len(train.counts) <= 2))
    taken = tuple(label for label in validation.counts if label not in train.counts)
    if taken and len(train.counts + validation.counts) <= MAX_CLASSES and (is_classes or len(train.counts) < 2):
        data.context.warn(
            f"The value(s) {listed(taken)} of '{settings.target}' are too rare to hold out, so all their rows are "
            "trained on."
        )
        return replace(split, spared=taken)
    return None


@dataclass
class _SortedTimes:
    values: Vector


def _count_from(worker: Worker, time: float) -> int:
    if not worker.find(_SortedTimes):
        times = np.concatenate(
            [np.empty(0), *(row_times(batch).copy() for batch in worker.get(HeldRows).rows["train"])]
        )
        worker.keep(_SortedTimes(np.sort(times[~np.isnan(times)])))
    ordered = worker.get(_SortedTimes).values
    return len(ordered) - int(np.searchsorted(ordered, time))


def _profile(worker: Worker, split: Split) -> Profile:
    worker.forget(_SortedTimes)
    held = worker.get(HeldRows)
    kinds = {name: held.roles.kinds[name] for name in held.roles.inputs}
    profile = Profile.of(held.sides(split), kinds, held.settings.max_categories)
    for rows in held.rows.values():
        profile.unlabelled += rows.unlabelled
        profile.unparsed.update(rows.unparsed)
    return profile
