"""Rows through DSS itself, a chunk at a time: from any dataset to staged Parquet files, and back."""

import hashlib
import inspect
import io
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...columns.spelling import parse
from ...columns.values import kind_of
from ...errors import DataError, DssError, RayMlError
from ...storage.store import Store
from ...table.dss_types import ARROW_TYPES, DssColumn
from ...table.parquet import ParquetFile
from ...table.schema import STYLES
from ...table.sources.folder import batch_rows
from ..calls import ask, logger

if TYPE_CHECKING:
    import pandas as pd

_TYPES = ARROW_TYPES | {"date": pa.timestamp("ms", "UTC"), "datetimenotz": pa.timestamp("ms"), "dateonly": pa.date32()}
_PART_BYTES, _CHUNK_SECONDS, _TELL_SECONDS = 32 << 20, 3600, 10
_AS_WRITTEN = {"keep_default_na": False, "na_values": [""]}


def stream_in(dataset: Any, name: str, schema: list[DssColumn], store: Store) -> str:
    """Stage all the rows that DSS asks for, and return a digest of them."""
    if len(schema) == 1:
        logger.warning("'%s' has one column, so DSS may skip its empty rows. Add a column, such as an id.", name)
    digest, progress, tables = hashlib.sha256(), _Progress("Read %s rows of '%s'", name), _tables(dataset, name, schema)
    for number, part in enumerate(_parts(tables, progress)):
        pq.write_table(part, content := io.BytesIO(), row_group_size=4 * batch_rows(len(schema)))
        digest.update(content.getbuffer())
        store.write(f"part-{number:06d}.parquet", content.getvalue())
    if not progress.rows:
        raise DataError(f"Dataset '{name}' is empty. Build it first, or check the partitions that the recipe reads.")
    progress.tell()
    return digest.hexdigest()


def stream_out(store: Store, dataset: Any, name: str) -> None:
    """Write the staged rows in order, through one writer. Their columns must be in the order of its schema."""
    progress = _Progress("Wrote %s rows to '%s'", name)
    try:
        with dataset.get_writer() as writer:
            for entry in sorted(entry for entry in store.entries() if entry.path.endswith(".parquet")):
                file = ParquetFile(store, entry)
                for batch in file.batches(file.schema.names, 0, file.rows, batch_rows(len(file.schema))):
                    writer.write_dataframe(_frame(batch.select(file.schema.names)))
                    progress.add(len(batch))
    except Exception as error:
        kind = type(error) if isinstance(error, RayMlError) else DssError
        raise kind(
            f"Writing '{name}' failed after {progress.rows:,} rows: {str(error).rstrip('.')}.",
            "It may now hold some of the rows. Mend the cause, and build it again.",
        ) from error
    progress.tell()


def set_schema(dataset: Any, name: str, schema: list[DssColumn], may_recreate: bool) -> None:
    """A SQL table whose columns change must be made anew, which only some versions of DSS offer here."""
    known = [option for option in ("drop_and_create", "dropAndCreate") if _takes(dataset.write_schema, option)]
    options = {known[0]: True} if known and may_recreate else {}
    ask(f"set the schema of '{name}'", lambda: dataset.write_schema(schema, **options))


class _Progress:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name, self._told, self.rows = text, name, time.monotonic(), 0

    def add(self, rows: int) -> None:
        self.rows += rows
        if time.monotonic() > self._told + _TELL_SECONDS:
            self.tell()

    def tell(self) -> None:
        self._told = time.monotonic()
        logger.info(self._text, f"{self.rows:,}", self._name)


def _parts(tables: Iterator[pa.Table], progress: _Progress) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in filter(len, tables):
        held.append(table)
        progress.add(len(table))
        if sum(one.nbytes for one in held) >= _PART_BYTES:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


def _tables(dataset: Any, name: str, schema: list[DssColumn]) -> Iterator[pa.Table]:
    """DSS tells of a broken stream only after the last chunk, so this goes on to the very end."""
    chunks = _chunks(dataset, [column["name"] for column in schema])
    what = f"send all the rows of '{name}' under its schema's types, so none was used"
    while (chunk := ask(what, lambda: next(chunks, None), _CHUNK_SECONDS)) is not None:
        yield pa.table({one["name"]: _typed(chunk[str(one["name"])], one, name) for one in schema})


def _chunks(dataset: Any, names: list[str]) -> "Iterator[pd.DataFrame]":
    """As text where this DSS allows that, and else with the schema's types. Never with those that pandas guesses."""
    size = batch_rows(len(names)) // 4
    if _takes(getattr(dataset, "iter_dataframes_forced_types", None), "keep_default_na"):
        yield from dataset.iter_dataframes_forced_types(
            names, dict.fromkeys(names, str), False, chunksize=size, **_AS_WRITTEN
        )
        return
    options = {"use_nullable_integers": True} if _takes(dataset.iter_dataframes, "use_nullable_integers") else {}
    yield from dataset.iter_dataframes(
        chunksize=size,
        infer_with_pandas=False,
        parse_dates=False,
        bool_as_str=True,
        float_precision="round_trip",
        **_AS_WRITTEN,
        **options,
    )


def _takes(function: Any, option: str) -> bool:
    return function is not None and option in inspect.signature(function).parameters


def _typed(series: "pd.Series[Any]", column: DssColumn, name: str) -> pa.Array:
    kind, values = _TYPES.get(column["type"], pa.string()), pa.array(series, from_pandas=True)
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    parsed = values
    if kind != pa.string() and kind_of(values.type) == "text":
        texts = values.cast(pa.string())
        parsed = parse(
            pc.replace_substring_regex(texts, r"\.0*$", "") if pa.types.is_integer(kind) else texts,
            STYLES[kind_of(kind)],
        )
    unfit = values.filter(pc.and_(values.is_valid(), parsed.is_null()))
    with suppress(pa.ArrowInvalid):
        if not len(unfit):
            return parsed.cast(kind, safe=not pa.types.is_temporal(kind))
    shown = f"'{unfit[0].as_py()[:60]}'" if len(unfit) else "a number that is too large"
    raise DataError(
        f"Column '{column['name']}' of '{name}' is a {column['type']} in its schema, but holds {shown}. Correct the "
        "value, or the column's type."
    )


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
