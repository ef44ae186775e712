"""What the series are like, in counts that add up over panels: their gaps, their covariates and their last period."""

from dataclasses import dataclass, fields, replace

import numpy as np

from ..columns.arrays import Matrix, Vector
from .panel import Panel, latest_where

_NEAR_ZERO = 0.25  # of a series' mean
_MIN_DROP = 0.15  # in the logarithm of the total, below which a last period never counts as partly filled
_UNUSUAL_DROP = 2.5  # times the 90th percentile of the earlier errors in expecting the total


@dataclass(frozen=True)
class PanelProfile:
    series: int
    values_by_period: Vector
    gaps_by_period: Vector  # series that have started, and have no row there
    inner_gaps: int  # those between two rows of a series
    gaps_near_zero: int  # those of the inner gaps whose series could well be zero there
    zeros: int
    negatives: int
    neighbours: int  # rows whose series also has a row in the period before
    changing: Vector  # for each covariate, the series in which it changes
    blanks: Vector  # for each covariate, the rows that have no value of it
    changes: Vector  # for each covariate, the rows in which it differs from its series' row before
    lowest: Matrix  # over the series, by covariate and period
    highest: Matrix

    @classmethod
    def of(cls, panel: Panel, last: int) -> "PanelProfile":
        values, has_row = panel.values[:, : last + 1], panel.has_row[:, : last + 1]
        is_gap = np.logical_or.accumulate(has_row, axis=1) & ~has_row
        inner_gaps = (is_gap & np.logical_or.accumulate(has_row[:, ::-1], axis=1)[:, ::-1]).sum(axis=1)
        covariates = [own[:, : last + 1] for own in panel.covariates.values()]
        return cls(
            series=int(has_row.any(axis=1).sum()),
            values_by_period=(~np.isnan(values)).sum(axis=0),
            gaps_by_period=is_gap.sum(axis=0),
            inner_gaps=int(inner_gaps.sum()),
            gaps_near_zero=int(inner_gaps[_could_be_zero(values, inner_gaps)].sum()),
            zeros=int((values == 0).sum()),
            negatives=int((values < 0).sum()),
            neighbours=int((has_row[:, 1:] & has_row[:, :-1]).sum()),
            changing=np.array([(np.fmax.reduce(own, 1) > np.fmin.reduce(own, 1)).sum() for own in covariates]),
            blanks=np.array([(np.isnan(own) & has_row).sum() for own in covariates]),
            changes=np.array([_count_changes(own, has_row) for own in covariates]),
            lowest=np.array([np.fmin.reduce(_blanks_as_inf(own, has_row)) for own in covariates]),
            highest=np.array([np.fmax.reduce(_blanks_as_inf(own, has_row)) for own in covariates]),
        )

    def merge(self, other: "PanelProfile") -> "PanelProfile":
        sums = PanelProfile(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))
        return replace(sums, lowest=np.fmin(self.lowest, other.lowest), highest=np.fmax(self.highest, other.highest))

    def values_of_periods(self, covariate: int) -> Vector | None:
        """If it is the same in all series, as a holiday is, and nearly every period shows it: its value in each."""
        lowest, is_known = self.lowest[covariate], ~np.isnan(self.lowest[covariate])
        if is_known.mean() < 0.98 or (lowest != self.highest[covariate])[is_known].any():
            return None
        return np.where(np.isinf(lowest), np.nan, lowest)

    @property
    def leaves_zeros_out(self) -> bool:
        """As a table of sales does, in which a day without a sale has no row. Returns may give it a few zeros."""
        is_positive = self.negatives <= 0.05 * self.values_by_period.sum()
        return bool(is_positive and self.zeros < 0.05 * self.inner_gaps and 2 * self.gaps_near_zero > self.inner_gaps)


def _blanks_as_inf(values: Matrix, has_row: Matrix) -> Matrix:
    """So that a blank in a row counts as a value, and only a gap is NaN."""
    return np.where(np.isnan(values) & has_row, np.inf, values)


def _count_changes(values: Matrix, has_row: Matrix) -> int:
    of_rows, series = _blanks_as_inf(values, has_row)[has_row], np.nonzero(has_row)[0]
    return int(((of_rows[1:] != of_rows[:-1]) & (series[1:] == series[:-1])).sum())


def _could_be_zero(values: Matrix, inner_gaps: Vector) -> Vector:
    """A mask of the series that come near zero, or that look like the revenue of rare sales.

    That has few rows, and either varies widely or often has its lowest value, the price of one unit.
    """
    counts = np.maximum((~np.isnan(values)).sum(axis=1), 1)
    lowest, mean = np.fmin.reduce(values, axis=1), np.nansum(values, axis=1) / counts
    is_sparse = inner_gaps > 0.2 * (counts + inner_gaps)
    is_often_lowest = (values == lowest[:, None]).sum(axis=1) >= 0.1 * counts
    mask: Vector = (lowest <= _NEAR_ZERO * mean) | (lowest == 1) | (is_sparse & is_often_lowest)
    mask |= (inner_gaps > counts) & (lowest <= 0.85 * mean)
    return mask


def paired_totals(panel: Panel, last: int) -> Matrix:
    """For each period from 1, over the series with a value in both: the total of the period before, and its own."""
    before, own = panel.values[:, :last], panel.values[:, 1 : last + 1]
    has_both = ~np.isnan(before + own)
    return np.array([before.sum(axis=0, where=has_both), own.sum(axis=0, where=has_both)])


def share_of_expected(totals: Matrix, seasons: list[int]) -> float | None:
    """If the last period's total is far lower than its past makes likely: its share of the expected one.

    `totals` are those of `paired_totals`. The total is expected to change as it did a season ago, or not at all,
    whichever has been nearer.
    """
    with np.errstate(all="ignore"):
        growth = np.log(totals[1] / totals[0])
        candidates = [growth, *(growth[season:] - growth[:-season] for season in seasons if season > 1)]
    measured = []
    for surprises in candidates:
        earlier = surprises[:-1][-200:]
        finite = earlier[np.isfinite(earlier)]  # a holiday has a total of 0, or no rows
        is_rarely_zero = np.isinf(earlier).sum() <= 0.2 * len(earlier)
        if len(finite) >= 4 and is_rarely_zero and not np.isnan(surprises[-1]):
            measured.append((float(np.quantile(np.abs(finite), 0.9)), float(surprises[-1])))
    if not measured:
        return None
    usual, last = min(measured)
    return float(np.exp(last)) if last < -max(_UNUSUAL_DROP * usual, _MIN_DROP) else None


def has_ended(panel: Panel, last: int, patience: int) -> Vector:
    """A mask of the series without a value for over `patience` periods, and for over twice their longest gap."""
    has_row = (panel.has_row & ~np.isnan(panel.values))[:, : last + 1]
    latest = latest_where(has_row)
    silences = np.where(latest >= 0, np.arange(last + 1) - latest, 0)
    longest_gaps = np.where(has_row[:, 1:], silences[:, :-1], 0).max(axis=1)
    mask: Vector = silences[:, -1] > np.maximum(2 * longest_gaps, patience)
    return mask
