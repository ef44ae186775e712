"""Writing staged Parquet files to any dataset, through DSS's writer."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...columns.values import kind_of
from ...errors import DataError, DssError, RayMlError
from ...storage.store import Store
from ...table.dss_types import DssColumn
from ...table.parquet import ParquetFile
from ...table.sources.folder import batch_rows
from ..calls import ask, logger, takes
from ..outputs import appends
from .row_progress import RowProgress

if TYPE_CHECKING:
    import pandas as pd


def stream_out(store: Store, dataset: Any, name: str) -> None:
    """Write the staged rows in order, through one writer. Their columns must be in the order of its schema.

    DSS's writer keeps what it was given before a failure, which would look like a whole output. So that is removed.
    Appended rows cannot be removed, so all are converted once before writing. Only DSS itself can then fail midway.
    """
    progress = RowProgress("Wrote %s rows to '%s'", name)
    if appends(dataset):
        for _ in _frames(store):
            pass
    try:
        with dataset.get_writer() as writer:
            for frame in _frames(store):
                writer.write_dataframe(frame)
                progress.add(len(frame))
    except BaseException as error:
        state = _clean_up(dataset, name)
        if not isinstance(error, Exception):  # an abort
            logger.warning("Writing '%s' was stopped after %s rows. %s", name, f"{progress.rows:,}", state)
            raise
        kind = type(error) if isinstance(error, RayMlError) else DssError
        raise kind(
            f"Writing '{name}' failed after {progress.rows:,} rows: {str(error).rstrip('.')}.",
            f"{state} Mend the cause, and build it again.",
        ) from error
    progress.tell()


def _clean_up(dataset: Any, name: str) -> str:
    """Returns a sentence on what the dataset now holds."""

    def write_nothing() -> None:
        with dataset.get_writer():
            pass

    if appends(dataset):
        return "It is appended to, so up to that many rows may have been added, which you must remove first."
    try:
        ask(f"empty '{name}'", write_nothing, 10)
    except DssError as error:
        return f"{error} So it may hold only some of the rows."
    return "It was emptied, so that no part of it passes for the whole."


def _frames(store: Store) -> "Iterator[pd.DataFrame]":
    for entry in sorted(entry for entry in store.entries() if entry.path.endswith(".parquet")):
        file = ParquetFile(store, entry)
        for batch in file.batches(file.schema.names, 0, file.rows, batch_rows(len(file.schema))):
            yield _frame(batch.select(file.schema.names))


def set_schema(dataset: Any, name: str, schema: list[DssColumn], may_recreate: bool) -> None:
    """A SQL table whose columns change must be made anew, which only some versions of DSS offer here."""
    known = [option for option in ("drop_and_create", "dropAndCreate") if takes(dataset.write_schema, option)]
    options = {known[0]: True} if known and may_recreate else {}
    ask(f"set the schema of '{name}'", lambda: dataset.write_schema(schema, **options))


def _frame(batch: pa.RecordBatch) -> "pd.DataFrame":
    """In types that pandas writes unchanged: a gap must not turn whole numbers into floats."""
    import pandas as pd

    nullable = {pa.bool_(): pd.BooleanDtype()} | dict.fromkeys(
        [pa.int8(), pa.int16(), pa.int32(), pa.int64()], pd.Int64Dtype()
    )
    for field in (field for field in batch.schema if kind_of(field.type) == "binary"):
        raise DataError(
            f"Column '{field.name}' is binary, which DSS has no type for. Leave it out of the columns to keep"
        )
    columns = [_as_json(column) if pa.types.is_nested(column.type) else column for column in batch.columns]
    frame: pd.DataFrame = pa.table(columns, batch.schema.names).to_pandas(types_mapper=nullable.get)
    return frame


def _as_json(column: pa.Array) -> pa.Array:
    values = (
        dict(value) if value is not None and pa.types.is_map(column.type) else value for value in column.to_pylist()
    )
    return pa.array([None if value is None else json.dumps(value, default=str) for value in values], pa.string())
