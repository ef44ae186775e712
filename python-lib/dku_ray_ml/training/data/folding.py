"""Cutting the training rows into folds, the same whichever workers hold them."""

import numpy as np

from ...columns.arrays import Vector
from ...errors import DataError
from ...features.profile import Profile
from ...metrics.curves import ordered_weights
from ...metrics.quantiles import even_starts, reaching
from ...predict.encoding import Target
from ...rows.parts import FoldSplit, Order
from ...rows.splits import InnerSplit, Split
from ...workers.worker import Worker
from .hold_out import on_every_worker, profile_of
from .loading import HeldRows, TrainingData


def cut(
    data: TrainingData, split: Split, profile: Profile, target: Target, count: int, setting: str
) -> list[InnerSplit]:
    """So many folds of a split's training rows. Raises if they are too few, in the name of the `setting`."""
    settings, counts = data.settings, [profile.train.counts[label] for label in target.classes]
    column, title = settings.time_column or settings.split_by or settings.group, settings.title(setting)
    order = Order(settings.seed, bool(settings.time_column), () if column else tuple(target.classes))
    parts, remedy = count + order.is_by_time, "Lower it" if setting == "folds" else "Clear it"
    if target.task == "binary" and min(counts) < count:
        rare = target.class_names[counts.index(min(counts))]
        raise DataError(
            f"{title} needs {count} training rows of each class, but '{rare}' has {min(counts)}. {remedy}, or add rows."
        )
    starts = data.together(_starts, split, order, parts, counts) if profile.train.rows >= parts else None
    if starts is None:
        what = f"values of '{column}' in the training rows" if column else "training rows"
        raise DataError(f"{title} needs at least {parts} {what}, and there are fewer. {remedy}, or add rows.")
    return [InnerSplit(split, FoldSplit(order, starts, parts, part)) for part in range(parts - count, parts)]


def fold_profile(data: TrainingData, trained: Split, target: Target, setting: str) -> Profile:
    """Raises unless a fold's training rows can teach a model."""
    profile = on_every_worker(data, trained, profile_of(data, trained))
    if not profile.train.weight or (target.classes and len(profile.train.counts) < 2):
        lack = "one class only" if profile.train.weight else "no weight"
        raise DataError(
            f"With {data.settings.title(setting)}, the rows that a fold trains on have {lack}. "
            f"{'Lower' if setting == 'folds' else 'Clear'} it, or add rows."
        )
    return profile


def _starts(worker: Worker, split: Split, order: Order, parts: int, counts: list[int]) -> tuple[float, ...] | None:
    places = np.concatenate([np.empty(0), *map(order.places, worker.get(HeldRows).side(split, False))])
    if order.classes:
        return tuple(reaching(*ordered_weights(places, None), _stratified(counts, parts) + 1, worker.peers).tolist())
    starts = even_starts(places, parts, worker.peers)
    return None if starts is None else tuple(starts.tolist())


def _stratified(counts: list[int], parts: int) -> Vector:
    """The rank at which each class's stretch for each part starts. The parts take the odd rows in turn."""
    ends = np.cumsum([0, *counts])[:, None]
    sizes = np.diff((ends + parts - 1 - np.arange(parts)) // parts, axis=0)
    ranks: Vector = np.cumsum(sizes)[:-1]
    return ranks
