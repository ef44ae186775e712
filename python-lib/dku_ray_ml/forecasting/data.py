"""The driver's view of the series that the workers hold. It sees times, counts and sums, never the rows."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

import numpy as np

from ..channel.events import say
from ..errors import JobError
from ..rows.batches import ROW, WEIGHT
from ..rows.rows import Share
from ..rows.spool import Spool
from ..series.columns import find_covariates, future_hints, history_hints
from ..series.examples import ExamplePlan, examples_of
from ..spec.jobs import ForecastJob
from ..spec.settings import TrainSettings
from ..training.data.loading import SplitRows, WorkerData
from ..workers.context import Context
from ..workers.pool import WorkerPool
from ..workers.survey import survey
from ..workers.worker import Worker
from .panels import Gaps, HeldPanels, Layout, among_workers, build_panels
from .reading import Seen, read_rows, seen_by

_MIN_ROWS_PER_WORKER = 200

Part = TypeVar("Part", bound="Mergeable")


class Mergeable(Protocol):
    def merge(self: Part, other: Part) -> Part: ...


def merged(parts: Iterable[Part | None]) -> Part | None:
    """One at a time, so that they are never all in memory. A worker that holds no series has None."""
    whole = None
    for part in filter(None, parts):
        whole = whole.merge(part) if whole else part
    return whole


class SeriesData(WorkerData):
    """`load` reads the rows. It then builds the panels if `layout` is set, and the examples if `examples` is."""

    def __init__(self, job: ForecastJob, context: Context, pool: WorkerPool) -> None:
        super().__init__(context, pool)
        self.settings = settings = job.settings
        history = survey(pool, job, "history", context.stores["history"], history_hints(settings))
        self.tables = {"history": history}
        if "future" in job.sources:
            hints = future_hints(settings, history.schema)
            self.tables["future"] = survey(pool, job, "future", context.stores["future"], hints)
        future = self.tables["future"].schema if "future" in self.tables else None
        self.covariates = find_covariates(settings, history.schema, future)
        read = [settings.target, settings.time_column, *self.covariates.names]
        for schema in (table.schema for table in self.tables.values()):
            context.warn(*schema.warnings, *(schema.columns[name].warning for name in read if name in schema.columns))
        say(f"Reading {sum(history.rows):,} rows from {job.sources['history'].name}")
        pool.keep(max(sum(history.rows) // _MIN_ROWS_PER_WORKER, 1))
        self.layout: Layout | None = None
        self.gaps = Gaps()
        self.examples: ExamplePlan | None = None
        self._read_in = self._panels_in = self._examples_in = -1  # the pool's generation

    def seen(self) -> Seen:
        seen = self.ask(merged, seen_by)
        assert seen
        if seen.rows != (rows := sum(sum(table.rows) for table in self.tables.values())):
            raise JobError(f"{seen.rows:,} of {rows:,} rows were read, so nothing was written. Run again.")
        return seen

    def use_examples(self, plan: ExamplePlan | None) -> None:
        self.examples, self._examples_in = plan, -1

    def load(self) -> None:
        pool = self.pool
        if self._read_in != pool.generation:
            pieces = {name: table.shares(len(pool)) for name, table in self.tables.items()}
            shares = [
                {name: Share(table.schema, pieces[name][rank]) for name, table in self.tables.items()}
                for rank in range(len(pool))
            ]
            pool.each(read_rows, shares, self.covariates, self.settings)
            self._read_in = pool.generation
        if self.layout and self._panels_in != pool.generation:
            pool.connect()
            pool.collective(build_panels, self.layout)
            self._panels_in = pool.generation
        if self.examples and self._examples_in != pool.generation:
            pool.connect()
            pool.collective(_make_examples, self.examples, self.gaps)
            self._examples_in = pool.generation


def _make_examples(worker: Worker, plan: ExamplePlan, gaps: Gaps) -> None:
    """They are shuffled, so that every worker has about as many, even if the table is one series."""
    own = (examples_of(panel, plan) for panel in worker.get(HeldPanels).panels(gaps))
    examples = Spool(filter(len, among_workers(worker, own, ROW)))
    worker.keep(SplitRows({"train": examples}, TrainSettings()))


def count_examples(worker: Worker) -> tuple[int, float]:
    """And the sum of their weights."""
    weights = [batch[WEIGHT].to_numpy() for batch in worker.get(SplitRows).rows["train"]]
    return sum(map(len, weights)), sum(float(one.sum(dtype=np.float64)) for one in weights)
