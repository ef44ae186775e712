"""A worker's labelled rows, in one compact form whatever the files were."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, coalesced, to_numpy
from ..columns.from_text import parse_text_columns
from ..columns.lists import arrays_as_text
from ..columns.ranks import LARGE
from ..columns.values import as_instants, as_names, as_numbers, decoded
from ..columns.zones import in_utc
from ..spec.settings import TrainSettings
from ..table.roles import Roles, is_readable
from ..table.schema import Schema
from ..table.shares import Piece
from ..table.sources.base import TableSource
from ..table.sources.folder import batch_rows
from .batches import (
    LABEL,
    QUERY,
    SHUFFLE_KEY,
    Exchange,
    by_query,
    concatenated,
    shuffled,
    with_columns,
    with_dictionaries,
)
from .keys import SplitKeys
from .label_columns import LabelColumns
from .spool import Spool


@dataclass(frozen=True)
class Share:
    """What one worker reads of one table."""

    schema: Schema
    pieces: list[Piece]
    is_shuffled: bool = False  # the workers then hand one another whole queries, or every n-th row


class Rows:
    """Iterates over batches of the inputs, of `LABEL`, `ROW` and `KEY`, and of what else the settings need."""

    def __init__(
        self,
        table: TableSource,
        share: Share,
        roles: Roles,
        settings: TrainSettings,
        peers: Exchange,
        heartbeat: Callable[[], None],
    ) -> None:
        self._table = table
        self._share = share
        self._roles = roles
        self._settings = settings
        self._heartbeat = heartbeat
        self.unlabelled = 0
        self.unparsed: dict[str, int] = {}
        self._min_rows = batch_rows(len(roles.kinds)) // 2
        batches = self._read()
        if share.is_shuffled:
            batches = coalesced(shuffled(batches, peers, heartbeat), concatenated, self._min_rows)
        if settings.group:
            batches = by_query(batches, sum(piece.stop - piece.start for piece in share.pieces))
        again = None if share.is_shuffled or settings.group else lambda: map(with_dictionaries, self._read())
        self.spool = Spool(map(with_dictionaries, batches), again)

    def set_keys(self, keys: SplitKeys) -> None:
        """They are computed once, and kept beside the rows."""
        self._keys = Spool(keys.of(batch) for batch in self.without_keys())

    def __iter__(self) -> Iterator[pa.Table]:
        for batch, keys in zip(self.without_keys(), self._keys, strict=True):
            yield with_columns(batch, keys)

    def without_keys(self) -> Iterator[pa.Table]:
        for batch in self.spool:
            self._heartbeat()
            yield batch

    def _read(self) -> Iterator[pa.Table]:
        self.unlabelled, self.unparsed = 0, {}
        batches = (batch for piece in self._share.pieces for batch in self._of_piece(piece))
        return coalesced(batches, concatenated, self._min_rows)

    def _of_piece(self, piece: Piece) -> Iterator[pa.Table]:
        at = piece.offset + piece.start
        related = [name for name in self._roles.related if is_readable(self._share.schema, name)]
        for raw in self._table.read(piece, self._share.schema, list(dict.fromkeys([*self._roles.kinds, *related]))):
            yield self._compact(self._typed(raw), np.arange(at, at := at + len(raw)))

    def _typed(self, raw: pa.Table) -> pa.Table:
        typed = self._table.typed(raw, self._share.schema)
        typed = parse_text_columns(typed, self._roles.styles)
        if self._table.source.dialect:
            for name in self._roles.kinds.keys() - self._roles.styles.keys():
                self.unparsed[name] = self.unparsed.get(name, 0) + typed[name].null_count - raw[name].null_count
        return typed

    def _compact(self, batch: pa.Table, numbers: Vector) -> pa.Table:
        settings = self._settings
        columns = {name: self._input(batch[name], name) for name in self._roles.inputs}
        columns |= {name: _related(batch, name, form) for name, form in self._roles.related.items()}
        columns |= LabelColumns(settings, self._roles).columns(batch, numbers)
        labelled = to_numpy(columns[LABEL].is_valid())
        if self._share.is_shuffled:
            columns[SHUFFLE_KEY] = columns.get(QUERY, numbers)
        self.unlabelled += int((~labelled).sum())
        return pa.table(columns) if labelled.all() else pa.table(columns).filter(labelled)

    def _input(self, column: pa.Array, name: str) -> pa.Array:
        form, zone = self._roles.inputs[name], self._roles.zones.get(name, "")
        if form == "number":
            return _narrowed(decoded(column), name)
        if form == "text":
            return arrays_as_text(column, name) if self._roles.kinds[name] == "list" else as_names(column, name)
        return in_utc(column, name, zone).cast(pa.timestamp("ms", "UTC" if zone else None))


def _related(batch: pa.Table, name: str, form: str) -> pa.Array:
    """A validation dataset may lack the column."""
    column = batch[name] if name in batch.column_names else pa.nulls(len(batch))
    if form == "number":
        return _narrowed(decoded(column), name)
    return as_names(column, name) if form == "text" else as_instants(column, name)


def _narrowed(column: pa.Array, name: str) -> pa.Array:
    """In 32 bits, unless that could merge large values."""
    numbers = as_numbers(column, name)
    is_wide = numbers.dtype != np.float32 and bool((np.abs(numbers) >= LARGE).any())
    if is_wide and pa.types.is_integer(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return pa.array(numbers if is_wide else numbers.astype(np.float32, copy=False))
