"""A worker's labelled rows, in one compact form whatever the files were."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, hash_text, mix, to_numpy
from ..columns.ranks import LARGE
from ..columns.values import (
    DATED,
    LABEL_TYPES,
    NUMERIC,
    as_float32,
    as_names,
    as_numbers,
    as_text,
    composed,
    decoded,
    kind_of,
    milliseconds,
    normalised,
)
from ..columns.zones import in_utc
from ..errors import DataError
from ..spec.settings import TrainSettings
from ..table.roles import Roles
from ..table.schema import Schema
from ..table.shares import Piece
from ..table.sources.base import TableSource
from ..table.sources.folder import batch_rows
from .batches import (
    EXPOSURE,
    GIVEN_WEIGHT,
    HAND,
    KEY,
    LABEL,
    QUERY,
    ROW,
    SEGMENT,
    TIME,
    WEIGHT,
    Exchange,
    by_query,
    dealt,
    regrouped,
    with_dictionaries,
)
from .spool import Spool


@dataclass(frozen=True)
class Share:
    """What one worker reads of one table."""

    schema: Schema
    pieces: list[Piece]
    is_dealt: bool = False  # the workers then hand one another whole queries, or every n-th row


class Rows:
    """Iterates over batches of the inputs, of `LABEL` and `KEY`, and of the other columns that the settings need."""

    def __init__(
        self,
        table: TableSource,
        share: Share,
        roles: Roles,
        settings: TrainSettings,
        peers: Exchange,
        tick: Callable[[], None],
    ) -> None:
        self._table, self._share, self._roles, self._settings, self._tick = table, share, roles, settings, tick
        self.unlabelled = 0
        self.unparsed: dict[str, int] = {}
        self._least_rows = batch_rows(len(roles.kinds)) // 2
        batches = self._read()
        if share.is_dealt:
            batches = regrouped(dealt(batches, peers, tick), self._least_rows)
        if settings.group:
            batches = by_query(batches, sum(piece.stop - piece.start for piece in share.pieces))
        again = None if share.is_dealt or settings.group else lambda: map(with_dictionaries, self._read())
        self.spool = Spool(map(with_dictionaries, batches), again)

    def __iter__(self) -> Iterator[pa.Table]:
        for batch in self.spool:
            self._tick()
            yield batch

    def _read(self) -> Iterator[pa.Table]:
        self.unlabelled, self.unparsed = 0, {}
        return regrouped((batch for piece in self._share.pieces for batch in self._of_piece(piece)), self._least_rows)

    def _of_piece(self, piece: Piece) -> Iterator[pa.Table]:
        at = piece.offset + piece.start
        for raw in self._table.read(piece, self._share.schema, list(self._roles.kinds)):
            yield self._compact(self._typed(raw), np.arange(at, at := at + len(raw)))

    def _typed(self, raw: pa.Table) -> pa.Table:
        typed = self._table.typed(raw, self._share.schema)
        if self._table.source.dialect:
            for name in raw.column_names:
                self.unparsed[name] = self.unparsed.get(name, 0) + typed[name].null_count - raw[name].null_count
        return typed

    def _compact(self, batch: pa.Table, numbers: Vector) -> pa.Table:
        settings = self._settings
        columns = {name: self._input(batch[name], name) for name in self._roles.inputs}
        columns[LABEL] = self._labels(batch[settings.target])
        labelled = to_numpy(columns[LABEL].is_valid())
        columns[KEY] = mix(numbers)
        if settings.split_by or settings.group:
            columns[ROW] = columns[KEY]
        if settings.split_by:
            keys = composed(as_text(batch[settings.split_by], settings.split_by))
            columns[KEY] = np.where(to_numpy(keys.is_valid()), hash_text(keys), columns[KEY])
        if settings.group:
            queries = composed(as_text(batch[settings.group], settings.group))
            if queries.filter(labelled).null_count:
                raise DataError(
                    f"The query column '{settings.group}' has missing values. Fill them, or filter those rows out."
                )
            numbers = columns[QUERY] = hash_text(queries)
            columns[KEY] = columns[KEY] if settings.split_by else numbers
        if settings.weight:
            columns[WEIGHT] = self._weights(batch[settings.weight], labelled)
        if settings.exposure and not pa.types.is_string(columns[LABEL].type):
            columns |= self._as_rates(batch[settings.exposure], columns, labelled)
        columns |= {SEGMENT + name: self._segment(batch[name], name) for name in settings.segments}
        if settings.time_column:
            name = settings.time_column
            convert = as_numbers if self._roles.kinds[name] in NUMERIC else milliseconds
            columns[TIME] = convert(columns[name] if name in self._roles.zones else batch[name], name).astype(
                np.float64
            )
        if self._share.is_dealt:
            columns[HAND] = numbers
        self.unlabelled += int((~labelled).sum())
        return pa.table(columns) if labelled.all() else pa.table(columns).filter(labelled)

    def _input(self, column: pa.Array, name: str) -> pa.Array:
        form, zone = self._roles.inputs[name], self._roles.zones.get(name, "")
        if form == "number":
            return _narrowed(decoded(column), name)
        if form == "text":
            return as_names(column, name)
        return in_utc(column, name, zone).cast(pa.timestamp("ms", "UTC" if zone else None))

    def _labels(self, column: pa.Array) -> pa.Array:
        name = self._settings.target
        kind, column = label_kind(self._roles, self._settings), decoded(column)
        if kind == "text":
            return composed(as_text(column, name))
        try:
            if kind_of(column.type) == kind != "float":
                return column.cast(LABEL_TYPES[kind])
            numbers = as_numbers(column, name).astype(np.float64)
            is_missing = ~(np.abs(numbers) <= np.finfo(np.float32).max)
            return pa.array(numbers, mask=is_missing).cast(LABEL_TYPES[kind])
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The target '{name}' is {kind} in the training data, but some values do not fit that type. Give it "
                "one type."
            ) from error

    def _weights(self, column: pa.Array, labelled: Vector) -> Vector:
        weights = as_float32(column, self._settings.weight)
        if len(bad := weights[labelled & ~((weights >= 0) & np.isfinite(weights))]):
            what = f"the negative weight {bad[0]:g}" if bad[0] < 0 else "a missing or infinite weight"
            raise DataError(
                f"The weight column '{self._settings.weight}' holds {what}. Give every row a weight of 0 or more."
            )
        return weights

    def _as_rates(self, column: pa.Array, columns: dict[str, Any], labelled: Vector) -> dict[str, Any]:
        """These give XGBoost the very gradients that an offset of log(exposure) would."""
        name, weights = self._settings.exposure, columns.get(WEIGHT, np.ones(len(column), np.float32))
        exposures = np.where(labelled, as_numbers(column, name).astype(np.float64), 1)
        if len(bad := exposures[~((exposures > 0) & np.isfinite(exposures))]):
            raise DataError(
                f"The exposure column '{name}' holds {'a missing value' if np.isnan(bad[0]) else f'{bad[0]:g}'}. Give "
                "every row an exposure above 0, or filter those rows out."
            )
        return {
            LABEL: pa.array(to_numpy(columns[LABEL]) / exposures, mask=~labelled),
            WEIGHT: (weights * exposures ** (2 - self._settings.variance_power)).astype(np.float32),
            GIVEN_WEIGHT: weights,
            EXPOSURE: exposures,
        }

    def _segment(self, column: pa.Array, name: str) -> pa.Array:
        """Text, instants or float64."""
        kind = self._roles.kinds[name]
        if kind in ("text", "boolean") or name in self._settings.read_as_text:
            return normalised(as_names(column, name))
        if kind in DATED:
            return in_utc(column, name, self._roles.zones.get(name, "")).cast(pa.timestamp("ms"))
        numbers = as_numbers(column, name).astype(np.float64)
        if kind == "integer" and (np.abs(numbers) > 2**53).any():
            raise DataError(
                f"The segment column '{name}' has numbers too large for ranges. Name it in "
                f"{self._settings.title('categorical')}."
            )
        return pa.array(numbers, mask=~np.isfinite(numbers))


def label_kind(roles: Roles, settings: TrainSettings) -> str:
    kind = roles.kinds[settings.target]
    return "float" if kind == "time" or (settings.exposure and kind != "text") else kind


def _narrowed(column: pa.Array, name: str) -> pa.Array:
    """In 32 bits, unless that could merge large values."""
    numbers = as_numbers(column, name)
    is_wide = numbers.dtype != np.float32 and bool((np.abs(numbers) >= LARGE).any())
    if is_wide and pa.types.is_integer(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    return pa.array(numbers if is_wide else numbers.astype(np.float32, copy=False))
