"""Telling a column that is plainly broken from one that has changed in an ordinary way."""

import math
from collections.abc import Iterator

from ..columns.spelling import PLACEHOLDERS
from .expectations import MAX_DISTINCT, Expected, Fault, Observed
from .transforms.base import Transform
from .transforms.category import Category
from .transforms.date import Date

MIN_ROWS_TO_STOP = 3  # with fewer rows, a fault is only a warning
_MIN_BAD_ROWS, _NEARLY_ALL = 10, 0.85  # a fault must affect this many rows, or this share of a smaller table
_MAX_P_VALUE = 1e-6
RAREST = 0.002  # what training never saw may still be on this share of the rows
_RARE_ZEROS = 0.02
# The shares of the rows from which a column counts as broken, when so many are missing, are 0, have gained or lost a
# zone, or have an unseen category.
_EMPTIED_SHARE, _ZEROED_SHARE, _ZONE_SHARE, _RECODED_SHARE = 0.1, 0.9, 0.1, 0.45
_MIN_CONSTANT_ROWS = 50
# What programs write in place of a value that they lack.
_FILLER_NUMBERS = {-1, *(sign * (10**digits - 1) for sign in (1, -1) for digits in range(1, 8))}
_FILLER_WORDS = {*map(str.casefold, PLACEHOLDERS), "unknown", "missing", "undefined", "nil", "(blank)", "(null)"}


def faults(column: Transform, expected: Expected, seen: Observed, new_rows: int) -> Iterator[tuple[Fault, str]]:
    """Each way in which the column is plainly broken, with a sentence on it. `new_rows` are of new entities."""
    usual = column.missing_share
    # A column that was often missing can be missing far more in one shop or week, so its threshold is higher.
    emptied_share = min(5 * usual + _EMPTIED_SHARE, 1 - 0.1 * (1 - usual))
    if _is_significant(seen, seen.missing - seen.expected_missing, seen.rows, usual, emptied_share):
        share = seen.missing / seen.rows
        yield (
            "missing",
            f"Column '{column.name}' is missing in {share:.0%} of the rows, against {usual:.0%} in training.",
        )
    if how := _how_values_are_unusual(column, expected, seen, new_rows):
        yield "odd", f"Column '{column.name}' {how}."


def _how_values_are_unusual(column: Transform, expected: Expected, seen: Observed, new_rows: int) -> str:
    """The rest of a sentence on the column; empty if its values are ordinary."""
    present = seen.rows - seen.missing
    if isinstance(column, Date) and seen.zone_changes > _ZONE_SHARE * present:
        if column.zone:
            return f"has times without a zone, where training had times in {column.zone}"
        return "has times with a zone, where training had none"
    if isinstance(column, Category) and _is_recoded(expected, seen):
        share = seen.unseen / seen.rows
        return f"has categories that training never saw in {share:.0%} of the rows, as if they had been recoded"
    had_few_zeros = expected.zero_share <= _RARE_ZEROS
    if (
        had_few_zeros
        and seen.rows >= _MIN_BAD_ROWS
        and _is_significant(seen, seen.zeros, present, _RARE_ZEROS, _ZEROED_SHARE)
    ):
        what = "at midnight" if isinstance(column, Date) else "0"
        return f"is {what} in {seen.zeros / seen.rows:.0%} of the rows, which it hardly ever was in training"
    if expected.is_flag and not seen.zeros and seen.outside[0] >= _MIN_BAD_ROWS:
        return "has no 0, and other values than 1, where training had only those two"
    if expected.always_varies and seen.low == seen.high != 0 and present >= _MIN_CONSTANT_ROWS:
        return "has the same value in every row, where in training hardly any two rows had"
    for index, limits in enumerate(expected.limits):
        outside, nonzero = seen.outside[index], present if isinstance(column, Date) else present - seen.zeros
        if limits is not expected.limits[-1] and outside <= new_rows:
            continue  # a new shop may be somewhat larger than any before
        is_filler = seen.unusual_values <= _FILLER_NUMBERS
        is_varied = is_filler or len(seen.unusual_values) >= min(limits.min_distinct, seen.rows)
        has_enough_rows = seen.rows >= MIN_ROWS_TO_STOP or limits is expected.limits[-1]  # else only the widest
        if (
            is_varied
            and has_enough_rows
            and _is_significant(seen, outside, nonzero, limits.usual_share, limits.broken_share)
        ):
            cause = "" if isinstance(column, Date) else ", as if its unit had changed"
            return f"lies far from its values in training in {outside / seen.rows:.0%} of the rows{cause}"
    return ""


def _is_recoded(expected: Expected, seen: Observed) -> bool:
    """A new shop brings one new value. Recoding brings about as many as there were, or one for each that is gone."""
    present, distinct, usual = seen.rows - seen.missing, len(seen.unusual_values), expected.unseen_share
    as_varied = min(0.75 * expected.variety, seen.unseen / 3, MAX_DISTINCT)
    is_filler = all(str(value).strip().casefold() in _FILLER_WORDS for value in seen.unusual_values)
    is_varied = distinct >= max(as_varied, min(2, seen.rows))
    if (is_varied or is_filler) and _is_significant(seen, seen.unseen, present, usual, usual + _RECODED_SHARE):
        return True
    gone = [share for name, share in expected.common.items() if not seen.common[name]]
    is_replaced = 0 < len(gone) <= distinct and 0.6 * sum(gone) <= seen.unseen / max(present, 1) <= 1.5 * sum(gone)
    return (
        is_replaced
        and seen.unseen < present
        and _is_significant(seen, seen.unseen, present, usual, 0)
        and present >= 50
    )


def _is_significant(seen: Observed, odd: int, rows: int, usual_share: float, broken_share: float) -> bool:
    """Whether the `odd` ones among so many `rows` reach the `broken_share`, and are too many for an accident."""
    if not odd or odd < max(broken_share * rows, min(_MIN_BAD_ROWS, _NEARLY_ALL * rows)):
        return False
    if seen.rows < MIN_ROWS_TO_STOP:
        return usual_share <= RAREST
    share, usual = odd / rows, max(usual_share, RAREST)
    if share <= usual:
        return False
    # Chernoff's bound on the chance of so many.
    divergence = share * math.log(share / usual) + (share < 1 and (1 - share) * math.log((1 - share) / (1 - usual)))
    return rows * divergence > -math.log(_MAX_P_VALUE)
