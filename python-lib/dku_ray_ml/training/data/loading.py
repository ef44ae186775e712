"""Getting each row onto exactly one worker. The driver sees counts, summaries and samples, never the table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa

from ...channel.events import say
from ...columns.arrays import Vector, mix, to_numpy
from ...columns.values import DATED, decoded
from ...columns.zones import zone_warning
from ...features.hints import training_hints, validation_hints
from ...predict.encoding import Encoding
from ...predict.transforms.derived import Inputs
from ...rows.batches import QUERY, ROW, concatenated, labels_of
from ...rows.keys import SplitKeys
from ...rows.label_columns import label_kind
from ...rows.rows import Rows, Share
from ...rows.sampling import is_sampled, place_hashes
from ...rows.splits import TRAIN, VALIDATION, Split
from ...spec.jobs import TrainJob
from ...spec.settings import TrainSettings
from ...table.inference import Hints
from ...table.roles import Parsed, Roles, assign_roles, check_present
from ...table.schema import Column, Schema
from ...workers.context import Context
from ...workers.memory import release_memory
from ...workers.pool import WorkerPool
from ...workers.survey import SurveyedTable, survey
from ...workers.worker import Worker
from ..parameters import user_parameters

Result = TypeVar("Result")
Reply = TypeVar("Reply")
Rest = ParamSpec("Rest")

# XGBoost sets these objectives' leaves to the mean of the workers' quantiles, so their rows must be alike.
_NEEDS_SHUFFLED_ROWS = ("reg:quantileerror", "reg:absoluteerror")


class WorkerData(ABC):
    """The driver's view of the rows that the workers hold. Binning and boosting need no more than this."""

    def __init__(self, context: Context, pool: WorkerPool) -> None:
        self.context, self.pool = context, pool

    @abstractmethod
    def load(self) -> None:
        """See that every worker holds its share. Call it within `with_recovery`."""

    def ask(
        self,
        combine: Callable[[Iterator[Reply]], Result],
        step: Callable[Concatenate[Worker, Rest], Reply],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Result:
        """Call every loaded worker. `combine` takes one reply at a time, so that they are never all in memory."""

        def attempt() -> Result:
            self.load()
            return combine(self.pool.all(step, *args, **kwargs))

        return self.pool.with_recovery(attempt)

    def together(
        self, step: Callable[Concatenate[Worker, Rest], Reply], /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Reply:
        """Call every loaded worker, in one collective. They all come to the same reply."""

        def attempt() -> Reply:
            self.load()
            self.pool.connect()
            return next(self.pool.collective(step, *args, **kwargs))

        return self.pool.with_recovery(attempt)


class TrainingData(WorkerData):
    """The rows of a training table, and perhaps of a validation table."""

    def __init__(
        self,
        job: TrainJob,
        context: Context,
        pool: WorkerPool,
        roles_of: Callable[[Schema, TrainSettings], Roles] = assign_roles,
    ) -> None:
        super().__init__(context, pool)
        self.job, self.settings = job, job.settings
        self.schemas: dict[str, Schema] = {}
        self._surveyed: dict[str, SurveyedTable] = {}
        trained = self._survey("train", training_hints(job.settings))
        self.roles = roles_of(trained, job.settings)
        self.absent: list[str] = []  # from the validation table; they may yet turn out to be no features
        if "validation" in job.sources:
            schema = self._survey("validation", validation_hints(job.settings, trained, self.roles))
            lacking = self.roles.inputs.keys() - {*schema.columns, *job.settings.segments}
            self.absent = [name for name, form in self.roles.inputs.items() if form == "text" and name in lacking]
            schema = replace(schema, columns=schema.columns | dict.fromkeys(self.absent, Column("empty")))
            check_present(schema, self.roles.kinds, job.settings.read_as_text, "The validation dataset")
            self.schemas["validation"] = schema
        self.label_kind = label_kind(self.roles, job.settings.target, job.settings)
        for schema in self.schemas.values():
            for name in self.roles.targets or [job.settings.target]:
                if (self.roles.kinds[name], schema.columns[name].kind) == ("integer", "float"):
                    self.roles.kinds[name] = "float"
            context.warn(*schema.warnings, *self._column_warnings(schema))
        self.is_shuffled = (
            bool(job.settings.group) or user_parameters(job.settings).get("objective") in _NEEDS_SHUFFLED_ROWS
        )
        self.is_shuffled |= bool(job.settings.folds and job.settings.time_column)  # every period needs all the workers
        self.stripes = 1
        self.keys: SplitKeys | None = None  # until the rows have been looked at
        self.leaky_columns: dict[str, str] = {}  # the columns that are left out for that, each with its reason
        self.shared_samples: set[tuple[int, str]] = set()  # that all workers hold: the pool's generation, and a token
        self._loaded: object = None
        self._keyed: object = None

    def split_by(self, keys: SplitKeys) -> None:
        """From now on, the rows carry these keys."""
        self.keys = keys
        self.is_shuffled |= bool(self.settings.folds and keys.time_column)

    def parse_text(self, parsed: dict[str, Parsed]) -> None:
        """From now on, these columns of text are numbers or dates. The workers read their rows again."""
        self.roles, self._loaded, self._keyed = self.roles.with_parsed(parsed), None, None
        if self.settings.target in parsed:
            self.label_kind = "float"

    @property
    def table_rows(self) -> int:
        """Of the training table, with or without a label."""
        return sum(self._surveyed["train"].rows)

    def load(self) -> None:
        if (state := (self.pool.generation, self.stripes, self.is_shuffled)) != self._loaded:
            shares = {name: self._shares(name) for name in self.schemas}
            own = [{name: shares[name][rank] for name in shares} for rank in range(len(self.pool))]
            if self.is_shuffled:
                self.pool.connect()
            if not all(self.pool.each(_load, own, self.roles, self.settings)):
                self.context.warn(
                    "A worker's disk has no room for its rows, so they are read from the source several times. That "
                    "is slower. Point the nodes' TMPDIR at a disk, not a tmpfs, of which over 15% stays free."
                )
            self._loaded = state
        if self.keys and (state, self.keys) != self._keyed:
            self.pool.all(_set_keys, self.keys)
            self._keyed = state, self.keys

    def _column_warnings(self, schema: Schema) -> Iterator[str]:
        yield from (schema.columns[name].warning for name in self.roles.kinds)
        for name, form in self.roles.inputs.items():
            if form == "timestamp" and (column := schema.columns[name]).kind in DATED:
                has_local = "" in column.zones or not column.zone
                yield zone_warning(name, self.roles.zones.get(name, ""), bool(column.zone), has_local)

    def _survey(self, name: str, hints: Hints) -> Schema:
        files, source = self.job.inventories[name].files, self.job.sources[name]
        table = self._surveyed[name] = survey(self.pool, self.job, name, self.context.stores[name], hints)
        self.schemas[name] = table.schema
        version = f", {source.version.format} version {source.version.id}" if source.version else ""
        say(f"Reading {sum(table.rows):,} rows in {len(files):,} file(s) from {source.name}{version}")
        return table.schema

    def _shares(self, name: str) -> list[Share]:
        schema, count = self.schemas[name], len(self.pool)
        shares = self._surveyed[name].shares(count, self.stripes)
        return [Share(schema, pieces, self.is_shuffled and count > 1) for pieces in shares]


class SplitRows:
    """A worker's labelled rows by table, as a `Split` divides them."""

    def __init__(self, rows: Mapping[str, Iterable[pa.Table]], settings: TrainSettings) -> None:
        self.rows, self.settings = rows, settings

    def sides(self, split: Split, wanted: tuple[bool, ...] = (False, True)) -> Iterator[tuple[bool, pa.Table]]:
        """The batches on the wanted sides of the split, each with whether it is held out."""
        for batch, sides in self._with_sides(split, wanted):
            for is_held_out in wanted:
                if (chosen := sides == (VALIDATION if is_held_out else TRAIN)).any():
                    yield is_held_out, batch if chosen.all() else batch.filter(chosen)

    def picked(self, split: Split, is_picked: Vector) -> Iterator[pa.Table]:
        """Some of the training rows. `is_picked` has a value for each of those."""
        at = 0
        for batch, sides in self._with_sides(split, (False,)):
            indexes = np.flatnonzero(sides == TRAIN)
            if len(indexes := indexes[is_picked[at : (at := at + len(indexes))]]):
                yield batch if len(indexes) == len(batch) else batch.take(indexes)

    def sample(self, split: Split, is_held_out: bool, rate: float) -> Iterator[pa.Table]:
        """A random share `rate` of one side's rows."""
        for batch, sides in self._with_sides(split, (is_held_out,)):
            is_on_side = sides == (VALIDATION if is_held_out else TRAIN)
            if len(indexes := np.flatnonzero(is_sampled(place_hashes(batch), rate, split.seed) & is_on_side)):
                yield batch.take(indexes)

    def validation_rows(self, split: Split, mask: Callable[[pa.Table], Vector] | None) -> Iterator[pa.Table]:
        return filter(len, (batch.filter(mask(batch)) if mask else batch for batch in self.side(split, True)))

    def _with_sides(self, split: Split, wanted: tuple[bool, ...]) -> Iterator[tuple[pa.Table, Vector]]:
        for name, rows in self.rows.items():
            if any(split.reads(name, VALIDATION if is_held_out else TRAIN) for is_held_out in wanted):
                yield from ((batch, split.sides(batch, name)) for batch in rows)

    def side(self, split: Split, is_held_out: bool) -> Iterator[pa.Table]:
        return (batch for _, batch in self.sides(split, (is_held_out,)))


class HeldRows(SplitRows):
    """Those that the worker has read from the job's tables."""

    rows: dict[str, Rows]

    def __init__(self, worker: Worker, shares: dict[str, Share], roles: Roles, settings: TrainSettings) -> None:
        self.shares, self.roles = shares, roles
        rows = {
            n: Rows(worker.tables[n], share, roles, settings, worker.peers, worker.heartbeat)
            for n, share in shares.items()
        }
        super().__init__(rows, settings)
        self.keys: SplitKeys | None = None

    def set_keys(self, keys: SplitKeys) -> None:
        if keys != self.keys:
            for rows in self.rows.values():
                rows.set_keys(keys)
            self.keys = keys


def gather_sample(
    worker: Worker, split: Split, is_held_out: bool, rate: float, encoding: Encoding, with_texts: bool = False
) -> tuple[Inputs, Vector]:
    """The encoded rows and labels of a sample of one side, in random order. All workers call it, and get the same."""
    own = []
    for batch in worker.get(HeldRows).sample(split, is_held_out, rate):
        inputs = encoding.read(batch) if with_texts else Inputs(encoding.read(batch).matrix, {})
        own.append((place_hashes(batch), inputs, encoding.target.encode(labels_of(batch, encoding.target.name))))
    hashes, parts, labels = zip(*(part for theirs in worker.peers.gathered(own) for part in theirs), strict=True)
    order = np.argsort(np.concatenate(hashes))
    return Inputs.joined(list(parts)).take(order), np.concatenate(labels)[order]


def gather_rows(worker: Worker, split: Split, is_held_out: bool, rate: float) -> pa.Table | None:
    """As `gather_sample`, with the rows as they are and with whole queries. None if no row was drawn."""
    held, own = worker.get(HeldRows), []
    if held.settings.group:
        for batch in held.side(split, is_held_out):
            own.append(batch.filter(is_sampled(mix(to_numpy(batch[QUERY])), rate, split.seed)))
    else:
        own += held.sample(split, is_held_out, rate)
    # Without their dictionaries, which hold the values of all the batch's rows.
    plain = [pa.table([decoded(column) for column in batch.columns], batch.column_names) for batch in filter(len, own)]
    if not (parts := [part for theirs in worker.peers.gathered(plain) for part in theirs]):
        return None
    return concatenated(parts).sort_by(
        [(name, "ascending") for name in ([QUERY] if held.settings.group else []) + [ROW]]
    )


def _set_keys(worker: Worker, keys: SplitKeys) -> None:
    worker.get(HeldRows).set_keys(keys)


def _load(worker: Worker, shares: dict[str, Share], roles: Roles, settings: TrainSettings) -> bool:
    """Read the shares, unless they are the ones held. False if the disk had no room to keep them."""
    if shares["train"].is_shuffled:
        worker.forget()  # a new worker needs its rows from all the others
    if not (held := worker.find(HeldRows)) or (held.shares, held.roles) != (shares, roles):
        del held
        worker.forget()
        worker.keep(HeldRows(worker, shares, roles, settings))
        release_memory()
    return all(rows.spool.is_local for rows in worker.get(HeldRows).rows.values())
