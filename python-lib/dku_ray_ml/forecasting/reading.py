"""A worker reads its share of the rows once, and keeps them in a compact form."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, flat, hash_text, mix, to_numpy
from ..columns.values import as_names, as_numbers, normalised
from ..errors import DataError
from ..rows.rows import Share
from ..rows.spool import Spool
from ..series.columns import Covariates
from ..series.panel import SERIES, VALUE
from ..series.timeline import MAX_PERIODS
from ..spec.forecast import ForecastSettings
from ..table.schema import unparsed_warning
from ..workers.worker import Worker

MAX_CATEGORIES = 200  # with more, the trees learn each one's noise
_LARGEST_VALUE = 1e100  # its square must still be a number


@dataclass
class Seen:
    """What the driver needs to know of some rows."""

    rows: int = 0
    times: dict[str, Counter[str]] = field(default_factory=dict)  # by table: the rows with a value at each time
    blank_times: set[str] = field(default_factory=set)  # of the history's rows that have no value
    categories: dict[str, set[str]] = field(default_factory=dict)  # by column; cut off just past `MAX_CATEGORIES`
    unparsed: Counter[str] = field(default_factory=Counter)  # by column

    def merge(self, other: "Seen") -> "Seen":
        self.rows += other.rows
        self.blank_times |= other.blank_times
        self.unparsed.update(other.unparsed)
        for table, times in other.times.items():
            self.times.setdefault(table, Counter()).update(times)
        for name, values in other.categories.items():
            self.add_categories(name, values)
        return self

    def add_categories(self, name: str, values: set[str]) -> None:
        known = self.categories.setdefault(name, set())
        if len(known) <= MAX_CATEGORIES:
            known.update(sorted(values)[: MAX_CATEGORIES + 1])

    @property
    def warnings(self) -> list[str]:
        return [unparsed_warning(name, count) for name, count in self.unparsed.items() if count]


class ReadRows:
    """Batches of `SERIES`, `VALUE`, the time and the covariates. The time and all text are dictionaries of text."""

    def __init__(
        self, worker: Worker, shares: dict[str, Share], covariates: Covariates, settings: ForecastSettings
    ) -> None:
        self.shares, self._covariates, self._settings = shares, covariates, settings
        self.seen = Seen(times={table: Counter() for table in shares})
        names = {name: pa.array([], pa.string()) for name in settings.series}
        self.labels = pa.table({SERIES: pa.array([], pa.uint64()), **names})  # a row for each series
        self.batches = {table: Spool(self._read(worker, table)) for table in shares}

    def _read(self, worker: Worker, table: str) -> Iterator[pa.Table]:
        settings, source, share = self._settings, worker.tables[table], self.shares[table]
        own = [settings.target, *self._covariates.names] if table == "history" else self._covariates.known
        names = [settings.time_column, *settings.series, *own]
        for raw in (batch for piece in share.pieces for batch in source.read(piece, share.schema, names)):
            typed = source.typed(raw, share.schema)
            for name in names if source.source.dialect else ():
                self.seen.unparsed[name] += typed[name].null_count - raw[name].null_count
            self.seen.rows += len(raw)
            if len(batch := self._compact(typed, table)):
                yield batch

    def _compact(self, batch: pa.Table, table: str) -> pa.Table:
        settings, is_history = self._settings, table == "history"
        times = _as_dictionary(batch[settings.time_column], settings.time_column)
        values = self._values(batch) if is_history else np.full(len(batch), np.nan)
        is_dated = to_numpy(times.is_valid())
        if (is_lost := ~is_dated & ~np.isnan(values)).any():
            raise DataError(
                f"A row whose '{settings.target}' is {values[is_lost][0]:g} has no time in '{settings.time_column}'. "
                "Give it one, or remove such rows."
            )
        self._count_times(times, ~np.isnan(values) | (not is_history), table)
        columns = {SERIES: self._keys(batch, is_dated), VALUE: values, settings.time_column: times}
        for name in set(self._covariates.names).intersection(batch.column_names):
            if name in self._covariates.numbers:
                numbers = as_numbers(batch[name], name)
                columns[name] = np.where(np.abs(numbers) < 1e38, numbers, np.nan).astype(np.float32)
            else:
                columns[name] = texts = _as_dictionary(batch[name], name)
                self.seen.add_categories(name, set(texts.dictionary.to_pylist()) if is_history else set())
        return pa.table(columns).filter(is_dated)

    def _values(self, batch: pa.Table) -> Vector:
        name = self._settings.target
        values = as_numbers(batch[name], name).astype(np.float64)
        if (is_huge := np.abs(values) > _LARGEST_VALUE).any():
            raise DataError(f"Column '{name}' holds {values[is_huge][0]:g}, which is too large. Correct or clear it.")
        return values

    def _count_times(self, times: pa.Array, has_value: Vector, table: str) -> None:
        texts, counted = times.dictionary.to_pylist(), self.seen.times[table]
        counts = np.bincount(to_numpy(times.indices.filter(has_value).drop_null()), minlength=len(texts))
        counted.update({text: count for text, count in zip(texts, counts.tolist(), strict=True) if count})
        self.seen.blank_times.update(text for text, count in zip(texts, counts, strict=True) if not count)
        if len(counted) + len(self.seen.blank_times) > MAX_PERIODS:
            raise DataError(
                f"Column '{self._settings.time_column}' has over {MAX_PERIODS:,} different times, which is the limit. "
                "Add the rows up by day or hour in a Group recipe."
            )

    def _keys(self, batch: pa.Table, is_dated: Vector) -> Vector:
        """A hash of each row's series. The names of series that are new to this worker are added to `labels`."""
        names = {name: _as_dictionary(batch[name], name) for name in self._settings.series}
        keys = np.zeros(len(batch), np.uint64)
        for texts in names.values():
            keys = mix(keys + to_numpy(pa.array(hash_text(texts.dictionary)).take(texts.indices).fill_null(0)))
        distinct = pc.unique(pa.array(keys[is_dated]))
        new = distinct.filter(pc.invert(pc.is_in(distinct, flat(self.labels[SERIES]))))
        if len(new):
            firsts = pc.index_in(new, pa.array(keys))
            added = {name: texts.take(firsts).dictionary_decode() for name, texts in names.items()}
            self.labels = pa.concat_tables([self.labels, pa.table({SERIES: new, **added})])
            for name, texts in added.items():
                self.seen.add_categories(name, set(texts.drop_null().unique().to_pylist()))
        return keys


def _as_dictionary(column: pa.ChunkedArray, name: str) -> pa.DictionaryArray:
    """As text in one spelling, so that 7, 7.0 and " 7" are alike. Only the distinct values are converted."""
    values = flat(column)
    if isinstance(values, pa.ExtensionArray) or pa.types.is_null(values.type):
        values = as_names(values, name)
    encoded = pc.dictionary_encode(values)
    used = pc.dictionary_encode(encoded.indices)  # a file's own dictionary may have values that no row has
    texts = pc.dictionary_encode(normalised(as_names(encoded.dictionary.take(used.dictionary), name)))
    return texts.take(used.indices)


def read_rows(worker: Worker, shares: dict[str, Share], covariates: Covariates, settings: ForecastSettings) -> None:
    """Unless they are the ones held."""
    if not (held := worker.find(ReadRows)) or held.shares != shares:
        del held
        worker.forget()
        worker.keep(ReadRows(worker, shares, covariates, settings))


def seen_by(worker: Worker) -> Seen:
    return worker.get(ReadRows).seen
