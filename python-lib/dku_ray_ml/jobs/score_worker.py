"""One worker of a scoring job: it streams pieces of the table through the model into an upload."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..errors import DataError
from ..model.predictor import Model, output_schema
from ..model.score_output import write_part
from ..spec.jobs import ScoreJob
from ..storage.credentials import Keyring
from ..storage.opening import open_store
from ..storage.streams import PartWriter
from ..table.schema import Schema
from ..table.shares import Piece
from ..table.values import decoded
from .worker import Worker


@dataclass
class Scored:
    receipts: list[str] = field(default_factory=list)
    rows: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    unparsed: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)


class ScoreWorker(Worker):
    def __init__(self, job: ScoreJob, threads: int, keyring: Keyring, tick: Callable[[], None]) -> None:
        super().__init__(job, {"data": job.data}, threads, keyring, tick)
        self._job, self._output = job, open_store("output", job.output, keyring)
        self._done: dict[str, Scored] = {}

    def prepare(self, features: dict[str, Any], booster: bytes, schema: Schema, copied: dict[str, pa.DataType]) -> None:
        self._model, self._schema, self._copied = Model(features, booster, self.threads), schema, copied

    def score(self, pieces: list[Piece], path: str, upload: str) -> Scored:
        """Fill an upload, unless this worker already has."""
        if upload not in self._done:
            job, scored, sink = self._job, Scored(), PartWriter(self._output, path, upload)
            schema = pa.schema([*self._copied.items(), *output_schema(self._model.encoding, job.settings.explain)])
            batches = self._batches(pieces, schema.names, scored)
            write_part(job, sink, schema, batches, self._schema.has_int96)
            scored.receipts = sink.finish()
            self._done[upload] = scored
        return self._done[upload]

    def _batches(self, pieces: list[Piece], names: list[str], scored: Scored) -> Iterator[pa.Table]:
        table, model, settings = self.tables["data"], self._model, self._job.settings
        size = 1000 if settings.explain else 1 << 20  # explaining is slow, and must not look like a stall
        for piece in pieces:
            for whole in table.read(piece, self._schema, list(dict.fromkeys([*self._copied, *model.columns]))):
                for raw in (whole[at : at + size] for at in range(0, len(whole), size)):
                    typed = table.typed(raw, self._schema)
                    predictions = model.predict_table(typed, settings.threshold or None, settings.explain)
                    for column in model.encoding.inputs:
                        missing, unseen = column.drift(typed[column.name])
                        scored.missing[column.name] += missing
                        scored.unseen[column.name] += unseen
                    if self._job.data.dialect:
                        scored.unparsed.update(
                            {name: typed[name].null_count - raw[name].null_count for name in raw.column_names}
                        )
                    scored.rows += len(raw)
                    self.tick()
                    yield pa.table(
                        [*(self._copy(name, raw, typed) for name in self._copied), *predictions.columns], names
                    )

    def _copy(self, name: str, raw: pa.Table, typed: pa.Table) -> pa.Array:
        kind = self._copied[name]
        if not self._schema.is_parquet and (self._job.output_dialect or kind == pa.string()):
            return raw[name]  # as it was written
        column = typed[name]
        if column.type == kind:
            return column
        try:
            return pa.nulls(len(column), kind) if column.null_count == len(column) else decoded(column).cast(kind)
        except pa.ArrowException as error:
            raise DataError(
                f"Column '{name}' has a value that its type, {kind}, cannot hold ({error}). Give it one type that "
                f"can, or leave it out of {self._job.settings.title('columns')}."
            ) from None
