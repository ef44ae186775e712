"""The workers hand one another whole series, and each keeps its own as panels on its disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector, coalesced, flat, to_numpy
from ..errors import DataError, listed
from ..rows.batches import SHUFFLE_KEY, by_query, concatenated, query_starts, shuffled
from ..rows.spool import Spool
from ..series.panel import PERIOD, SERIES, VALUE, Panel
from ..series.timeline import Timeline
from ..spec.forecast import ForecastSettings
from ..workers.memory import release_memory
from ..workers.worker import Worker
from .reading import ReadRows

# These bound a worker's memory, whatever the rows and the horizon.
_PANEL_VALUES, _PANEL_FORECASTS, _SORT_BYTES = 500_000, 50_000, 32 << 20
_SENT_ROWS = 200_000
UNSEEN = -1  # the code of a text of the future table that the history does not have


@dataclass(frozen=True)
class Layout:
    """Where a row goes in a panel."""

    settings: ForecastSettings
    timeline: Timeline
    width: int  # the periods of the history, and those to forecast
    periods: dict[str, pa.Table]  # by table: the `PERIOD` of each time that is used
    covariates: list[str]
    vocabularies: dict[str, list[str]]  # of the covariates that are text


@dataclass(frozen=True)
class Gaps:
    """What a period with no row stands for."""

    are_zero: bool = False
    covariates: dict[str, Vector] = field(default_factory=dict)  # those that all series share, by period


class HeldPanels:
    def __init__(self, worker: Worker, layout: Layout) -> None:
        """All the workers must do this together."""
        self._layout, self._heartbeat, read = layout, worker.heartbeat, worker.get(ReadRows)
        labels = pa.concat_tables([read.labels[:0], *among_workers(worker, [read.labels], SERIES)])
        self._labels = labels.take(np.unique(to_numpy(labels[SERIES]), return_index=True)[1])
        placed = (self._placed(batch, table) for table, batches in read.batches.items() for batch in batches)
        received = among_workers(worker, coalesced(placed, concatenated, _SENT_ROWS), SERIES)
        parts = by_query(coalesced(received, concatenated, _SENT_ROWS), read.seen.rows, _SORT_BYTES)
        self._spool = Spool(panel.to_table() for part in parts for panel in self._panels(part))
        release_memory()

    def panels(self, gaps: Gaps) -> Iterator[Panel]:
        for table in self._spool:
            self._heartbeat()
            panel = Panel.from_table(table)
            yield panel.with_gaps_as_zero(self._layout.timeline.last, gaps.covariates) if gaps.are_zero else panel

    def _placed(self, batch: pa.Table, table: str) -> pa.Table:
        """With each row's period, and with numbers for text."""
        layout, time_column = self._layout, self._layout.settings.time_column
        times, periods = flat(batch[time_column]), layout.periods[table]
        own_periods = flat(periods[PERIOD]).take(pc.index_in(times.dictionary, periods[time_column]))
        columns = {SERIES: batch[SERIES], PERIOD: own_periods.take(times.indices), VALUE: batch[VALUE]}
        for name in layout.covariates:
            if name not in batch.column_names:
                columns[name] = pa.nulls(len(batch), pa.float32())
            elif name in layout.vocabularies:
                texts = flat(batch[name])
                codes = pc.index_in(texts.dictionary, pa.array(layout.vocabularies[name], pa.string()))
                columns[name] = codes.fill_null(UNSEEN).cast(pa.float32()).take(texts.indices)
            else:
                columns[name] = batch[name]
        self._heartbeat()
        return pa.table(columns).filter(columns[PERIOD].is_valid())

    def _panels(self, rows: pa.Table) -> Iterator[Panel]:
        """`rows` are sorted by series."""
        layout, starts = self._layout, query_starts(rows)
        by_values = _PANEL_VALUES * 4 // (4 + len(layout.covariates)) // layout.width
        count = max(min(by_values, _PANEL_FORECASTS // (layout.width - layout.timeline.last)), 1)
        bounds = [*starts[::count], len(rows)]
        for start, stop in pairwise(bounds):
            self._heartbeat()
            yield self._panel(rows[start:stop])

    def _panel(self, rows: pa.Table) -> Panel:
        starts, width = query_starts(rows), self._layout.width
        keys = to_numpy(rows[SERIES])[starts]
        cells = np.repeat(np.arange(len(keys)) * width, np.diff(starts, append=len(rows))) + to_numpy(rows[PERIOD])
        counts = np.bincount(cells, minlength=len(keys) * width).reshape(len(keys), width)

        def matrix(name: str, dtype: type) -> Matrix:
            values: Vector = np.full(counts.size, np.nan, dtype)
            own = to_numpy(rows[name])
            values[cells] = own
            if (is_repeated := counts.ravel()[cells] > 1).any():  # the hour that comes twice when clocks go back
                values[cells[is_repeated]] = 0
                combine = np.fmax if name in self._layout.vocabularies else np.add
                combine.at(values, cells[is_repeated], own[is_repeated] / (2 if combine is np.add else 1))
            return values.reshape(counts.shape)

        labels = self._labels.take(np.searchsorted(to_numpy(self._labels[SERIES]), keys)).drop_columns(SERIES)
        covariates = {name: matrix(name, np.float32) for name in self._layout.covariates}
        panel = Panel(keys, labels, matrix(VALUE, np.float64), counts > 0, covariates)
        self._check_one_row_each(panel, counts, rows, cells)
        return panel

    def _check_one_row_each(self, panel: Panel, counts: Matrix, rows: pa.Table, cells: Vector) -> None:
        """Only the user knows whether such rows are copies, add up, or belong to different series."""
        settings, timeline = self._layout.settings, self._layout.timeline
        series, periods = np.nonzero(counts > 1)
        is_wrong = (counts[series, periods] > 2) | ~timeline.may_repeat(periods)
        if not is_wrong.any():
            return
        index, period = int(series[is_wrong][0]), int(periods[is_wrong][0])
        same = rows.filter(cells == index * counts.shape[1] + period)
        differing = [name for name in self._layout.covariates if len(pc.unique(same[name])) > 1]
        differing.sort(key=lambda name: name not in self._layout.vocabularies)  # text is likelier to name a series
        difference = f" They differ in {listed(differing, 4)}." if differing else ""
        raise DataError(
            f"The {'future table' if period > timeline.last else 'history'} has {len(same):,} rows for "
            f"{timeline.describe(period)}{f' of the series {panel.name(index)}' if settings.series else ''}, and a "
            f"forecast needs one for each series and period.{difference}",
            f"If another column tells series apart, add it to {settings.title('series')}. Otherwise remove the "
            "copies, or add the rows up in a Group recipe.",
        )


def among_workers(worker: Worker, batches: Iterable[pa.Table], key: str) -> Iterator[pa.Table]:
    """The rows of all workers whose value in the column `key` is this one's. They all must call this."""
    if worker.peers.size == 1:
        return iter(batches)
    return shuffled((batch.append_column(SHUFFLE_KEY, batch[key]) for batch in batches), worker.peers, worker.heartbeat)


def build_panels(worker: Worker, layout: Layout) -> None:
    worker.forget(HeldPanels)
    worker.keep(HeldPanels(worker, layout))
