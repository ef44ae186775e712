"""Which series get a forecast, and whether the future table has all that they need."""

from dataclasses import dataclass

import numpy as np

from ..columns.arrays import Vector
from ..errors import DataError, listed
from ..series.panel import Panel
from ..series.profile import has_ended
from ..workers.worker import Worker
from .data import SeriesData, merged
from .description import Description
from .panels import UNSEEN, Gaps, HeldPanels

_MIN_PATIENCE = 3  # periods without a row, after which a series has ended. At least a week
_EXAMPLES = 3


@dataclass(frozen=True)
class Selected:
    """Counts of series, with a few of their names."""

    count: int
    ended: int
    ended_names: list[str]
    unknown: int  # they have no value in the history
    unknown_names: list[str]

    def merge(self, other: "Selected") -> "Selected":
        return Selected(
            self.count + other.count,
            self.ended + other.ended,
            sorted(self.ended_names + other.ended_names)[:_EXAMPLES],
            self.unknown + other.unknown,
            sorted(self.unknown_names + other.unknown_names)[:_EXAMPLES],
        )


def select_series(data: SeriesData, description: Description) -> Selected:
    """Raises if the future table lacks a row or a value that a forecast needs."""
    selected = data.ask(merged, _select, description, data.gaps)
    assert selected
    if selected.ended:
        data.context.warn(
            f"{selected.ended:,} series ended before the history does, such as {listed(selected.ended_names)}. They "
            "have no forecast."
        )
    if selected.unknown:
        data.context.warn(
            f"{selected.unknown:,} series have no value to go by, such as {listed(selected.unknown_names)}. They have "
            "no forecast."
        )
    return selected


def is_forecast(panel: Panel, description: Description, gaps: Gaps) -> Vector:
    """A mask. An ended series is left out, unless the future table has it, or its zeros need no future rows."""
    timeline = description.timeline
    is_ended = has_ended(panel, timeline.last, max(timeline.calendar.periods_per_week, _MIN_PATIENCE))
    is_in_future_table = panel.has_row[:, timeline.last + 1 :].any(axis=1)
    needs_no_future_rows = gaps.are_zero and not description.known
    mask: Vector = _has_values(panel, description) & (~is_ended | is_in_future_table | needs_no_future_rows)
    return mask


def _has_values(panel: Panel, description: Description) -> Vector:
    return np.asarray(~np.isnan(panel.values[:, : description.origin + 1]).all(axis=1))


def _select(worker: Worker, description: Description, gaps: Gaps) -> Selected | None:
    def of_panel(panel: Panel) -> Selected:
        is_chosen, has_values = is_forecast(panel, description, gaps), _has_values(panel, description)
        if description.known:
            _check_future(panel, is_chosen, description)
        ended, unknown = np.flatnonzero(has_values & ~is_chosen), np.flatnonzero(~has_values)
        ended_names, unknown_names = (sorted(map(panel.name, own.tolist()))[:_EXAMPLES] for own in (ended, unknown))
        return Selected(int(is_chosen.sum()), len(ended), ended_names, len(unknown), unknown_names)

    return merged(map(of_panel, worker.get(HeldPanels).panels(gaps)))


def _check_future(panel: Panel, is_chosen: Vector, description: Description) -> None:
    periods = description.periods
    lacks = {"row": ~panel.has_row[:, periods]}
    lacks |= {f"value of '{name}'": np.isnan(panel.covariates[name][:, periods]) for name in description.required}
    for name in description.vocabularies.keys() & set(description.known):
        what = f"value of '{name}' that the history has too ({listed(description.vocabularies[name], 5)})"
        lacks[what] = panel.covariates[name][:, periods] == UNSEEN
    for what, is_lacking in lacks.items():
        if len(places := np.argwhere(is_lacking & is_chosen[:, None])):
            (series, step), describe = places[0], description.timeline.describe
            of_series = f" of the series {panel.name(series)}" if panel.labels.num_columns else ""
            raise DataError(
                f"The future table has no {what} for {describe(periods[step])}{of_series}.",
                f"Give {listed(description.known)} for every series from {describe(periods[0])} to "
                f"{describe(periods[-1])}, shorten the horizon, or forecast without the future table.",
            )
