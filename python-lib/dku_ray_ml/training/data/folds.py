"""Cutting the training rows into folds, the same whichever workers hold them."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...columns.arrays import Vector
from ...errors import DataError
from ...features.profile import Profile
from ...metrics.curves import ordered_weights
from ...metrics.quantiles import even_starts, reaching, rounded_start
from ...predict.encoding import Target
from ...rows.splits import Division, Split
from ...workers.worker import Worker
from .hold_out import on_every_worker, profile_of, training_times
from .loading import HeldRows, TrainingData

_BACKTEST_GROUPS = 3  # by time and group, a backtest is measured on one in so many groups, and learns from the others


def make_folds(
    data: TrainingData, split: Split, profile: Profile, target: Target, count: int, setting: str
) -> list[Split]:
    """`count` folds of a split's training rows. Raises if they are too few, in the name of the `setting`."""
    settings, counts = data.settings, [profile.train.counts[label] for label in target.classes]
    title, remedy = settings.title(setting), "Lower it" if setting == "folds" else "Clear it"
    if target.task == "binary" and min(counts) < count:
        rare = target.class_names[counts.index(min(counts))]
        raise DataError(
            f"{title} needs {count} training rows of each class, but '{rare}' has {min(counts)}. {remedy}, or add rows."
        )
    parts, is_stratified = count + split.is_by_time, not (split.is_by_time or split.is_by_group or settings.group)
    order = Division(seed=split.next_seed, classes=tuple(target.classes) if is_stratified else ())
    starts = data.together(_starts, split, order, parts, counts) if profile.train.rows >= parts else None
    if starts is None:
        column = split.keys.time_column or split.keys.group_column or settings.group
        what = f"values of '{column}' in the training rows" if column else "training rows"
        if column and column not in (settings.time_column, settings.split_by, settings.group):
            remedy += f", set {settings.title('split')} to random"
        raise DataError(f"{title} needs at least {parts} {what}, and there are fewer. {remedy}, or add rows.")
    divisions = _backtests(split, starts) if split.is_by_time else _folds(order, starts, count)
    return [split.divided(division) for division in divisions]


def _folds(order: Division, starts: list[float], count: int) -> list[Division]:
    """The `starts` cut the positions into ranges, which the folds take in turn."""
    ranges = list(pairwise([-math.inf, *starts, math.inf]))
    return [replace(order, edges=tuple(edge for pair in ranges[fold::count] for edge in pair)) for fold in range(count)]


def _backtests(split: Split, starts: list[float]) -> list[Division]:
    divisions = []
    for number, period in enumerate(pairwise([*starts, math.inf])):
        first = number % _BACKTEST_GROUPS / _BACKTEST_GROUPS
        edges = (first, first + 1 / _BACKTEST_GROUPS) if split.is_by_group else ()
        divisions.append(Division(period=period, seed=split.next_seed, edges=edges))
    return divisions


def fold_profile(data: TrainingData, trained: Split, target: Target, setting: str) -> Profile:
    """Raises unless a model can be fitted on the fold's training rows."""
    profile = on_every_worker(data, trained, profile_of(data, trained))
    if not profile.train.weight or (target.classes and len(profile.train.counts) < 2):
        lack = "one class only" if profile.train.weight else "no weight"
        raise DataError(
            f"With {data.settings.title(setting)}, the rows that a fold trains on have {lack}. "
            f"{'Lower' if setting == 'folds' else 'Clear'} it, or add rows."
        )
    return profile


def _starts(worker: Worker, split: Split, order: Division, parts: int, counts: list[int]) -> list[float] | None:
    """Where each part but the first starts: a time, or a position in the `order`."""
    if split.is_by_time:
        values = np.nan_to_num(training_times(worker, split), nan=-np.inf)
    else:
        values = np.concatenate([np.empty(0), *map(order.positions, worker.get(HeldRows).side(split, False))])
    if order.classes:
        return list(reaching(*ordered_weights(values, None), _stratified(counts, parts) + 1, worker.peers).tolist())
    starts = even_starts(values, parts, worker.peers)
    if starts is not None and split.is_by_time:
        return [rounded_start(values, start, split.keys.round_times, worker.peers) for start in starts.tolist()]
    return None if starts is None else list(starts.tolist())


def _stratified(counts: list[int], parts: int) -> Vector:
    """The rank at which each class's stretch for each part starts. The parts take the odd rows in turn."""
    ends = np.cumsum([0, *counts])[:, None]
    sizes = np.diff((ends + parts - 1 - np.arange(parts)) // parts, axis=0)
    ranks: Vector = np.cumsum(sizes)[:-1]
    return ranks
