"""Learning what ordinary values of each column look like, so that scoring can tell a broken one."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from ..columns.arrays import Vector
from ..columns.names import mentions_a_time, names_a_code
from ..metrics.distributions import Distribution
from ..predict.encoding import Encoding
from ..predict.expectations import FAULTS, Expected, Fault, Limits
from ..predict.transforms.array import Array
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.number import Number

_MIN_GAIN = 0.01  # the share from which a model is taken to rely on a column whose faults were not tried
_LARGEST = 1e38
_COMMON = 0.1  # categories with at least this share of the rows are checked for disappearing
_FEW_VALUES = 50  # with this few distinct values, one new value may just be a new shop
_MIN_VALUES = 20  # that limits are learned from
_MIN_TREND_CORRELATION = 0.3  # the rank correlation with time, from which later values may go on past the earlier ones
_FAR_DAYS = 15 * 365


def learn_expected(
    encoding: Encoding,
    summaries: Mapping[str, Distribution],
    importance: Mapping[str, float],
    harmful: Mapping[str, list[Fault]],
    absent: Collection[str] = (),
    sample: Mapping[str, Vector] | None = None,
) -> list[Expected]:
    """`sample` has `ColumnValues` of some training rows, in the order of time. For an older run there is none.

    `harmful` has the columns whose faults training tried. Some training files lacked the `absent` columns.
    """
    found = []
    for column in encoding.inputs:
        untried = list(FAULTS) if importance[column.name] >= _MIN_GAIN else []
        expected = Expected(column.name, harmful.get(column.name, untried), column.name in absent)
        if isinstance(column, Category):
            _learn_categories(expected, column, summaries[column.name])
        elif isinstance(column, (Number, Date)) or (isinstance(column, Array) and column.holds_numbers):
            moves_on = summaries[column.name]["moves_on"]
            if sample:
                _learn_numbers(expected, column, sample[column.name].astype(np.float64), moves_on)
            elif not (moves_on or names_a_code(column.name)):
                expected.limits = _limits_from_bins(summaries[column.name]["edges"])
        if sample and "missing" in expected.harmful_faults:
            expected.missing_with = _categories_without(np.isnan(sample[column.name]), encoding, sample)
        found.append(expected)
    return found


def _categories_without(is_missing: Vector, encoding: Encoding, sample: Mapping[str, Vector]) -> dict[str, list[str]]:
    """Categories whose rows never have a value, such as a shop with no sensor. Of the column that explains most."""
    best: dict[str, list[str]] = {}
    most = 0
    for other in encoding.inputs if 0 < is_missing.mean() < 0.9 else []:
        if isinstance(other, Category):
            codes = np.nan_to_num(sample[other.name], nan=len(other.vocabulary)).astype(np.intp)
            rows, missing = np.bincount(codes), np.bincount(codes, is_missing)
            lacking = np.flatnonzero(((rows == missing) & (rows >= _MIN_VALUES))[: len(other.vocabulary)])
            if rows[lacking].sum() > most:
                best, most = {other.name: [other.vocabulary[code] for code in lacking]}, rows[lacking].sum()
    return best


def _learn_categories(expected: Expected, column: Category, summary: Distribution) -> None:
    known = np.array(summary["counts"][:-2], np.float64)
    shares = dict(zip(summary["names"], (known / max(known.sum(), 1)).tolist(), strict=False))
    others = (1 - sum(shares.values())) ** 2 / max(len(column.vocabulary) - len(shares), 1)
    expected.unseen_share = summary["usual_unseen"]
    expected.variety = 1 / (sum(share**2 for share in shares.values()) + others)
    expected.common = {name: share for name, share in shares.items() if share >= _COMMON}


def _learn_numbers(expected: Expected, column: Transform, values: Vector, moves_on: bool) -> None:
    """Zeros are left aside, since they are the same in any unit."""
    values = values[np.isfinite(values)]
    others, distinct = values[values != 0], len(np.unique(values))
    if len(others) < _MIN_VALUES or distinct < 2:
        return
    low, high, sizes = float(others.min()), float(others.max()), np.abs(others)

    def limits(low: float, high: float, smallest: float, broken_share: float, min_distinct: int) -> Limits:
        low, high = _outwards(low, high)
        found = Limits(low, high, float(f"{smallest:.1g}"), 0, broken_share, min_distinct)
        return found._replace(usual_share=float(found.are_outside(others).mean()))

    min_distinct = 2 if distinct <= _FEW_VALUES else 1
    zero_share, is_whole = 1 - len(others) / len(values), (others == np.floor(others)).all()
    if isinstance(column, Date):  # such as 1970 for a missing one, or 2066 for 1966
        expected.zero_share = float(np.mean(values == np.floor(values)))
        first, last = np.quantile(others, [0.01, 0.99])
        expected.limits = [limits(first - _FAR_DAYS, last + 2 * _FAR_DAYS, 0, 0.3, 1)]
    elif names_a_code(column.name) and is_whole:
        expected.limits = [] if moves_on or _trend(values) else [limits(2 * low - high, 2 * high - low, 0, 0.8, 3)]
    elif low == high == 1:  # a flag
        expected.limits, expected.is_flag = [limits(0, 1, 0.5, 0.3, 1)], True
    elif moves_on:  # a count of days can grow far, but milliseconds are 1,000 times seconds
        largest = 500 * float(np.quantile(sizes, 0.99))
        expected.limits = [limits(-largest, largest, np.quantile(sizes, 0.01) / 20, 0.2, 1)]
    elif mentions_a_time(column.name) or _trend(values):
        small, median, large = np.quantile(sizes, [0.01, 0.5, 0.99])
        largest = max(20 * median, 1.5 * large)
        expected.limits = [limits(-largest, largest, small / (20 if _trend(np.abs(values)) < 0 else 3), 0.2, 1)]
        expected.zero_share = 1 if is_whole and low <= 1 else zero_share  # a count of days or minutes starts at 0
        expected.always_varies = not is_whole and distinct > max(0.5 * len(others), _FEW_VALUES)
    else:
        first, last = np.quantile(others, [0.01, 0.99])
        width, span = max(last - first, 0.1 * abs(last)), max(high - low, 0.1 * abs(high))
        expected.zero_share = zero_share if distinct > _FEW_VALUES or (not zero_share and distinct > 10) else 1
        expected.always_varies = distinct > max(0.5 * len(others), _FEW_VALUES)
        is_amount = low > 0 and first < 0.1 * width  # it comes near 0 and never passes it
        expected.limits = [
            limits(
                0 if is_amount else first - width / 2, last + width / 2, np.quantile(sizes, 0.01) / 3, 0.2, min_distinct
            ),
            limits(low - 2 * span, high + 2 * span, sizes.min() / 10, 0.1, min_distinct),
        ]


def _limits_from_bins(edges: list[float]) -> list[Limits]:
    """A summary has only the deciles, and a skewed column goes far past those, so these are wide."""
    if len(edges) < 5 or not (sizes := [abs(edge) for edge in edges if abs(edge) > 1e-30]):
        return []
    return [Limits(-10 * max(sizes), 10 * max(sizes), min(sizes) / 10, 0.02, 0.5, 2)]


def _trend(values: Vector) -> int:
    """1 if the values rise with their order, -1 if they fall, and else 0."""
    _, indexes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[indexes]  # equal values share their mean rank
    correlation = np.corrcoef(ranks, np.arange(len(values)))[0, 1] if np.ptp(ranks) else 0
    return int(np.sign(correlation)) if abs(correlation) > _MIN_TREND_CORRELATION else 0


def _outwards(low: float, high: float) -> tuple[float, float]:
    """Rounded, so that the ends do not give the least and the greatest value away."""
    step = 10 ** math.floor(math.log10(((high - low) or abs(high)) / 10))
    return max(math.floor(low / step) * step, -_LARGEST), min(math.ceil(high / step) * step, _LARGEST)
