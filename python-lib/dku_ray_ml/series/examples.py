"""The rows that the model learns from: a sample of all the series, origins and steps in a history.

Taking all would give rows times horizon examples. A hash draws them, so the number of workers does not matter.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, mix
from ..rows.batches import LABEL, ROW, WEIGHT, with_columns
from .features import FeaturePlan, Features
from .history import History, Points
from .panel import Panel
from .windows import first_known

# One example for every ten values, clipped to these bounds. On small tables, more brought no gain.
_MIN_EXAMPLES, _MAX_EXAMPLES, _VALUES_PER_EXAMPLE = 100_000, 1_000_000, 10
_MAX_STEPS_PER_VALUE = 8
_MAX_LABEL = 50  # in scales. It keeps one wild value from bending the model
_MAX_WEIGHT = 20
_RECENT_CHANGES = 8  # a series that has just begun to vary more is weighted by that


@dataclass(frozen=True)
class ExamplePlan:
    features: FeaturePlan
    end: int  # the last period that the model may see
    rates: Vector  # for each period up to it, how many examples each value gives on average


def example_rates(values_by_period: Vector, horizon: int) -> Vector:
    """Later periods are more like the future, so a period's rate grows with the square of its place in the history."""
    total = values_by_period.sum()
    wanted = min(np.clip(total / _VALUES_PER_EXAMPLE, _MIN_EXAMPLES, _MAX_EXAMPLES), total * _MAX_STEPS_PER_VALUE)
    shape = (np.cumsum(values_by_period) / max(total, 1)) ** 2
    rates: Vector = np.minimum(wanted * shape / max(shape @ values_by_period, 1), horizon)
    return rates


def examples_of(panel: Panel, plan: ExamplePlan) -> pa.Table:
    """The features, with `LABEL`, `WEIGHT`, and a hash as `ROW`."""
    history = History(panel, plan.end, plan.features.season)
    points, hashes = _drawn(panel, history, plan)
    features = Features(panel, history, points, plan.features)
    # With these weights the loss is MASE, or the square of RMSSE: each series counts alike, whatever its size.
    # They too come from before the origin. A weight that depended on the label would bias the mean.
    change = history.usual_change if plan.features.is_median else history.usual_rms_change
    error_scales = first_known(np.fmax(change(points), change(points, _RECENT_CHANGES)), features.scale)
    with np.errstate(all="ignore"):
        labels = (history.values[points.series, points.periods] - features.base) / features.scale
        weights = np.minimum(features.scale / error_scales, _MAX_WEIGHT) ** (1 if plan.features.is_median else 2)
    own = {LABEL: labels.clip(-_MAX_LABEL, _MAX_LABEL), WEIGHT: weights.astype(np.float32), ROW: hashes}
    return with_columns(features.table(), pa.table(own)).filter(np.isfinite(labels) & (weights > 0))


def _drawn(panel: Panel, history: History, plan: ExamplePlan) -> tuple[Points, Vector]:
    """A value that is drawn several times gets steps that are spread evenly over the horizon."""
    cell_hashes = mix(panel.keys[:, None] + np.arange(plan.end + 1, dtype=np.uint64))
    counts = np.where(np.isnan(history.values), 0, plan.rates + cell_hashes / 2.0**64).astype(np.int64)
    cells = np.flatnonzero(counts)
    counts = counts.ravel()[cells]
    draws = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    cells, counts = np.repeat(cells, counts), np.repeat(counts, counts)
    hashes = mix(cell_hashes.ravel()[cells])
    horizon = plan.features.horizon
    steps = 1 + ((hashes % np.uint64(horizon)).astype(np.int64) + draws * horizon // counts) % horizon
    series, periods = np.divmod(cells, plan.end + 1)
    is_possible = periods >= steps
    row_hashes = (mix(hashes + draws.astype(np.uint64)) >> np.uint64(1)).astype(np.int64)
    return Points(series, periods - steps, steps).take(is_possible), row_hashes[is_possible]
