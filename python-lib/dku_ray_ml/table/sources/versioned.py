"""One version of a Delta or an Iceberg table: its Parquet files, less their deleted rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector
from ...columns.values import kind_of
from ...spec.locations import Entry
from ..schema import Schema
from ..shares import Part, Piece
from ..survey import Sighting, Survey
from ..versions.columns import PROBLEM, plain_type, unpacked
from ..versions.deletes import Deletes
from ..versions.files import TableFile
from .folder import FolderSource, batch_rows


@dataclass(frozen=True)
class VersionedSource(FolderSource):
    """A piece's `start` and `stop` count only the rows that are not deleted."""

    @cached_property
    def _columns(self) -> pa.Schema:
        assert self.source.version
        return unpacked(self.source.version.columns)

    @cached_property
    def _deletes(self) -> Deletes:
        return Deletes(self.store, self.on_progress)

    def parts(self, files: Sequence[Entry]) -> list[Part]:
        source = self.source
        return [
            Part(
                file,
                source.dimension_values.get(file.path, {}),
                deletes=tuple(source.delete_files[index] for index in source.deletes.get(file.path, [])),
            )
            for file in files
        ]

    def _read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        file, fields = self._open(piece.part), [self._columns.field(name) for name in names]
        start, stop, is_live = piece.start, piece.stop, None
        if piece.part.deletes:
            is_live = self._deletes.live_rows(file, piece.part)
            start, stop = _span_of(is_live, start, stop)
        for batch in file.batches(fields, start, stop, batch_rows(len(names))):
            self.on_progress()
            live = batch if is_live is None else batch.filter(is_live[start : start + len(batch)])
            start += len(batch)
            if len(live):
                yield live

    def _is_parquet(self, entry: Entry) -> bool:
        return True

    def _survey(self, part: Part, is_glance: bool) -> Survey:
        """A glance counts deleted rows too."""
        self.on_progress()
        file = self._open(part)
        parquet, stored = file.parquet, file.stored_names(list(self._columns))
        rows = int(self._deletes.live_rows(file, part).sum()) if part.deletes and not is_glance else parquet.rows
        survey = Survey([rows], formats={"parquet": file.url}, has_int96=bool(parquet.int96_columns), filled=1)
        for field in self._columns:
            kind = kind_of(field.type)
            seen = survey.columns[field.name] = Sighting(1, {kind: file.url}, {plain_type(field.type): None})
            seen.problem = field.metadata.get(PROBLEM, b"").decode()
            if kind == "timestamp":
                seen.zones = {field.type.tz or ""}
            elif pa.types.is_decimal(field.type):
                extremes = parquet.extremes(stored[field.name]) if field.name in stored else []
                seen.largest = float(max(map(abs, extremes), default=math.inf))
        return survey

    def _open(self, part: Part) -> TableFile:
        file = TableFile(self.store, part.file, part.values)
        file.check_columns_can_be_matched(list(self._columns))
        return file


def _span_of(is_live: Vector, start: int, stop: int) -> tuple[int, int]:
    """Where the live rows `start` to `stop` lie among all of a file's rows."""
    live_so_far = np.cumsum(is_live, dtype=np.min_scalar_type(len(is_live)))
    wanted = np.array([start, stop]).clip(max=len(is_live)).astype(live_so_far.dtype)
    first, last = np.searchsorted(live_so_far, wanted, "right").tolist()
    return first, last
