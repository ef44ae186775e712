"""Whether new rows have moved from a summary, by the population stability index (PSI)."""

import math
from typing import TypedDict

import numpy as np
from scipy.special import chdtrc, xlogy

from ..columns.arrays import Matrix, Vector
from .distributions import Distribution

ALARM = 0.1  # of the PSI, beyond what chance gives
_FALSE_ALARMS = 0.001  # for a whole evaluation
_LATER_SHARE = 0.01
_RARE_FACTOR = 2.5
_PRIOR_ROWS, _LEAST_SHARE = 2, 1e-4  # an empty bin would make the index infinite


class Drift(TypedDict):
    psi: float
    beyond_chance: float  # the PSI, less what two samples of these sizes from one source have on average
    has_drifted: bool
    before: Distribution
    counts: list[int]  # of the new rows, in its bins


def drift(before: Distribution, counts: Vector, columns: int, min_change: float = 1) -> Drift:
    """The more `columns` are looked at, the less likely a difference must be to count.

    `min_change` is as in `has_rare_share_changed`.
    """
    sides = np.array(_comparable(before, counts))
    sides = sides[:, sides.any(axis=0)]
    rows, pooled, freedom = sides.sum(axis=1, keepdims=True), sides.sum(axis=0) / sides.sum(), sides.shape[1] - 1
    old, new = np.maximum((sides + _PRIOR_ROWS * pooled) / (rows + _PRIOR_ROWS), _LEAST_SHARE)
    psi = float(((new - old) * np.log(new / old)).sum())
    beyond = max(psi - freedom * float((1 / rows).sum()), 0)
    has_drifted = beyond > ALARM and _chance(sides) < _FALSE_ALARMS / columns
    has_drifted |= not before["moves_on"] and has_rare_share_changed(sides, columns, min_change)
    return {
        "psi": psi,
        "beyond_chance": beyond,
        "has_drifted": has_drifted,
        "before": before,
        "counts": counts.tolist(),
    }


def has_rare_share_changed(sides: Matrix, columns: int, min_change: float) -> bool:
    """Whether a bin's share has grown or shrunk several times over, and by over `min_change` of all the rows.

    The PSI hardly moves when a flag goes from 0.5% of the rows to 3%. `sides` has the counts before, and those now.
    """
    rows = sides.sum(axis=1)
    for counts in sides.T:
        smaller, larger = sorted(counts / rows)
        is_large = larger >= _RARE_FACTOR * smaller and larger - smaller > min_change
        if is_large and _chance(np.column_stack([counts, rows - counts])) < _FALSE_ALARMS / columns / sides.shape[1]:
            return True
    return False


def _chance(sides: Matrix) -> float:
    """Of two rows of counts differing so much if they had one source, by the G-test."""
    expected = sides.sum(axis=1, keepdims=True) * sides.sum(axis=0) / sides.sum()
    return float(chdtrc(max(sides.shape[1] - 1, 1), max(2 * xlogy(sides, sides / expected).sum(), 0)))


def has_moved_on(before: Distribution, counts: Vector) -> bool:
    """Some of its values are later than any before. One that stays within its old range is compared as a number is."""
    if not (before["moves_on"] and before["edges"]):
        return False
    usual = before["counts"][-2] / sum(before["counts"][:-1])
    return bool(counts[-2] > (_LATER_SHARE + 2 * usual) * counts[:-1].sum())


def _comparable(before: Distribution, counts: Vector) -> tuple[Vector, Vector]:
    """Both sides' counts, without the differences that time brings by itself."""
    old, new = np.array(before["counts"], np.float64), counts.astype(np.float64)
    if usual := before["usual_unseen"]:
        groups = slice(len(before["names"]), -2)
        shares = (old[groups] + 1) / (old[groups] + 1).sum()
        for side in (old, new):
            expected = usual * side.sum()
            moved = min(side[-2], expected + 3 * math.sqrt(expected * (1 + side.sum() / old.sum())))
            side[groups] += moved * shares
            side[-2] -= moved
    if has_moved_on(before, counts):
        as_before = old[:-1].cumsum() * new[:-1].sum() / old[:-1].sum()
        new[:-1] = np.diff(np.maximum(new[:-1].cumsum(), as_before), prepend=0)
    return old, new
