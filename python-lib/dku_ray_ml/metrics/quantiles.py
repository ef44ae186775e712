"""Exact quantiles of values that lie on many workers, without moving them."""

import math
from collections.abc import Iterable

import numpy as np

from ..columns.arrays import Vector
from ..columns.privacy import MIN_ROWS
from .curves import Peers, ordered_weights

_SIGN = np.uint64(1 << 63)
_LOWEST, _HIGHEST = np.uint64(0x000F_FFFF_FFFF_FFFF), np.uint64(0xFFF0_0000_0000_0000)  # the infinities


def quantiles(values: Vector, weights: Vector | None, shares: Vector, peers: Peers) -> Vector:
    """For each share, the lowest value at or under which lies so much of the weight."""
    ordered, below = ordered_weights(values, weights)
    return reaching(ordered, below, shares * peers.total(below[-1:]), peers)


def reaching(ordered: Vector, below: Vector, amounts: Vector, peers: Peers) -> Vector:
    """As `quantiles`, for amounts of weight and the result of `ordered_weights`. It finds four bits at a time."""
    ordered, found = ordered.astype(np.float64), np.zeros(len(amounts), np.uint64)
    for shift in map(np.uint64, range(60, -1, -4)):
        ends = found[:, None] + (np.arange(1, 16, dtype=np.uint64) << shift) - np.uint64(1)
        reached = peers.total(below[np.searchsorted(ordered, _as_floats(ends), "right")])
        found += (reached < amounts[:, None]).sum(axis=1).astype(np.uint64) << shift
    return _as_floats(found) + 0.0  # not -0


def start_of_top(values: Vector, share: float, peers: Peers) -> float | None:
    """The value from which on lies the share of the values nearest to `share`. None unless two values differ."""
    ordered, below = ordered_weights(values[~np.isnan(values)], None)
    total = float(peers.total(below[-1:])[0])
    if not total:
        return None
    rank = total - math.ceil(share * total) + 1  # from this value on lies the share, or more
    lower = reaching(ordered, below, np.array([rank]), peers)[0]
    higher = np.concatenate(peers.gathered(ordered[ordered > lower][:1])).min(initial=np.inf)
    counts = peers.total(len(ordered) - np.searchsorted(ordered, [lower, higher]))
    gaps = {
        start: abs(count - share * total)
        for start, count in zip((lower, higher), counts, strict=True)
        if 0 < count < total
    }
    return float(min(gaps, key=gaps.__getitem__)) if gaps else None


def rounded_start(values: Vector, start: float, units: Iterable[float], peers: Peers) -> float:
    """A start that divides the values alike, and is a multiple of the first of the `units` that allows that.

    A start that several rows have stays as it is. Any other is the value of one row, which a run must not store.
    """
    before = np.concatenate(peers.gathered(np.array([values[values < start].max(initial=-np.inf)]))).max()
    if peers.total(np.array([np.count_nonzero(values == start)]))[0] >= MIN_ROWS or not np.isfinite(before):
        return start
    return next((rounded for unit in units if before < (rounded := start // unit * unit) <= start), start)


def even_starts(values: Vector, parts: int, peers: Peers) -> Vector | None:
    """Where each part but the first starts, if all are to be as even as ties allow; None if one would be empty."""
    ordered, below = ordered_weights(values, None)
    wanted = reaching(ordered, below, np.arange(1, parts) * peers.total(below[-1:]) // parts + 1, peers)
    distinct = np.unique(ordered)
    known = np.unique(np.concatenate([wanted, *peers.gathered(np.append(distinct[:parts], distinct[-parts:]))]))
    if len(known) < parts:
        return None
    least = np.arange(1, parts)
    slack = (np.searchsorted(known, wanted) - least).clip(0, len(known) - parts)
    starts: Vector = known[least + np.maximum.accumulate(slack)]
    return starts


def _as_floats(orders: Vector) -> Vector:
    """The floats that are in the same order as these integers."""
    orders = orders.clip(_LOWEST, _HIGHEST)
    return np.where(orders >= _SIGN, orders ^ _SIGN, ~orders).view(np.float64)
