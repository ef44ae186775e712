"""One worker of a scoring job: it streams pieces of the table through the model into an upload."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from ...checks.output_files import write_part
from ...checks.scored import copied_columns
from ...columns.arrays import flat
from ...columns.values import kind_of
from ...model.runs import ModelFiles, model_of
from ...predict.base_model import BaseModel
from ...predict.encoding import Features
from ...predict.input_check import Observations
from ...spec.jobs import ScoreJob
from ...spec.locations import Dialect
from ...storage.backends import open_store
from ...storage.streams import PartWriter
from ...table.schema import STYLES, Schema
from ...table.shares import Piece
from ...workers.worker import Worker


@dataclass
class Scored:
    receipts: list[str] = field(default_factory=list)
    rows: int = 0
    unparsed: Counter[str] = field(default_factory=Counter)
    seen: Observations = field(default_factory=dict)


class Assignment(NamedTuple):
    pieces: list[Piece]
    path: str
    upload: str
    dialect: Dialect | None


def prepare(
    worker: Worker, job: ScoreJob, features: Features, files: ModelFiles, schema: Schema, written: pa.Schema
) -> None:
    if not worker.find(_Scorer):
        worker.keep(_Scorer(worker, job, model_of(features, files, worker.threads, worker.heartbeat), schema, written))


def score(worker: Worker, assignment: Assignment) -> Scored:
    """Fill an upload, unless this worker already has."""
    return worker.get(_Scorer).score(*assignment)


class _Scorer:
    def __init__(self, worker: Worker, job: ScoreJob, model: BaseModel, schema: Schema, written: pa.Schema) -> None:
        self._job, self._model, self._schema, self._written = job, model, schema, written
        self._table, self._heartbeat = worker.tables["data"], worker.heartbeat
        self._output = open_store("output", job.output, worker.keyring)
        self._done: dict[str, Scored] = {}

    def score(self, pieces: list[Piece], path: str, upload: str, dialect: Dialect | None) -> Scored:
        if upload not in self._done:
            scored, sink = Scored(seen=self._model.input_check.no_rows()), PartWriter(self._output, path, upload)
            uses_int96 = self._schema.has_int96 or self._job.data.dialect is not None
            write_part(dialect, sink, self._written, self._batches(pieces, scored), uses_int96)
            scored.receipts = sink.finish()
            self._done[upload] = scored
        return self._done[upload]

    def _batches(self, pieces: list[Piece], scored: Scored) -> Iterator[pa.Table]:
        table, copied = self._table, copied_columns(self._job, self._schema)
        size = 1000 if self._job.settings.explain else 1 << 20  # explaining is slow, and must not look like a stall
        for piece in pieces:
            for whole in table.read(piece, self._schema, list(dict.fromkeys([*copied, *self._model.columns]))):
                for raw in (whole[at : at + size] for at in range(0, len(whole), size)):
                    predictions = self._predict(raw, scored)
                    columns = {name: flat(predictions[name]) for name in predictions.column_names}
                    columns |= {name: self._copy(name, flat(raw[name]), scored) for name in copied}
                    self._heartbeat()
                    yield pa.table({name: columns.get(name, pa.nulls(len(raw))) for name in self._written.names})

    def _predict(self, raw: pa.Table, scored: Scored) -> pa.Table:
        model, settings = self._model, self._job.settings
        typed = self._table.typed(raw.select(model.columns), self._schema)
        for name in model.encoding.names if self._job.data.dialect else ():
            scored.unparsed[name] += typed[name].null_count - raw[name].null_count
        scored.rows += len(raw)
        return model.predict_table(typed, settings.threshold or None, settings.explain, scored.seen)

    def _copy(self, name: str, values: pa.Array, scored: Scored) -> pa.Array:
        """Text is parsed here only if the output's type calls for it."""
        column, kind = self._schema.columns[name], self._written.field(name).type
        ours, theirs = self._job.output_dialect, self._job.data.dialect
        if ours and theirs and not (pa.types.is_timestamp(kind) and ours.dates != theirs.dates):
            return values
        if column.types or kind_of(values.type) != "text" or kind_of(kind) not in STYLES:
            return values
        style = column.style or STYLES.get(column.copied_kind) or STYLES[kind_of(kind)]
        parsed = self._table.copied(values, replace(column, style=style))
        if theirs and not column.style:
            scored.unparsed[name] += parsed.null_count - values.null_count
        return parsed
