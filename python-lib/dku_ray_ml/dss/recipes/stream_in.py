"""Staging any dataset's rows as Parquet files, from DSS's own stream, a chunk at a time."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...columns.arrays import coalesced
from ...columns.spelling import parse
from ...columns.values import kind_of
from ...errors import DataError, DssError, listed
from ...spec.locations import Source
from ...storage.store import Store
from ...table.dss_types import ARROW_TYPES, DATE_TYPES, DssColumn
from ...table.schema import STYLES
from ...table.sources.folder import batch_rows
from ..calls import ask, logger, takes
from ..datasets import Dimension, partition_values
from .row_progress import RowProgress

if TYPE_CHECKING:
    import pandas as pd

_PART_BYTES, _CHUNK_SECONDS = 32 << 20, 3600
# What pandas takes for missing unless it is told otherwise.
_MISSING_FOR_PANDAS = pa.array(
    "#N/A,#N/A N/A,#NA,-1.#IND,-1.#QNAN,-NaN,-nan,1.#IND,1.#QNAN,<NA>,N/A,NA,NULL,NaN,None,n/a,nan,null".split(",")
)


@dataclass
class StreamedDataset:
    name: str
    dataset: Any
    schema: list[DssColumn]
    dimensions: list[Dimension]  # the partition dimensions; empty unless the stream lacks some of them
    source: Source
    _as_text: bool = False  # pandas is asked for text, although it then takes NA and the like for missing
    _maybe_rounded: set[str] = field(default_factory=set)
    _has_na_strings: bool = False

    def stage(self, store: Store) -> Source:
        """Stage all the rows that DSS asks for."""
        if len(self.schema) == 1:
            logger.warning("'%s' has one column, so DSS may skip its empty rows. Add one, such as an id.", self.name)
        staged = self._staged(store)
        if not self._maybe_rounded:
            return staged
        if self._has_na_strings or not hasattr(self.dataset, "iter_dataframes_forced_types"):
            raise DataError(
                f"The column(s) {listed(sorted(self._maybe_rounded))} of '{self.name}' hold whole numbers past 2^53, "
                "which this DSS's stream may have rounded. Declare them as strings, or sync the dataset to S3."
            )
        logger.info("Reading '%s' again as text, since its largest whole numbers may have been rounded", self.name)
        store.delete(store.paths(""))
        self._as_text = True
        return self._staged(store)

    def _staged(self, store: Store) -> Source:
        progress = RowProgress("Read %s rows of '%s'", self.name)
        values: dict[str, dict[str, str | None]] = {}
        digests: dict[str, str] = {}
        for partition in self._partitions():
            digest, rows_before = hashlib.sha256(), progress.rows
            for part in coalesced(filter(len, self._tables(progress)), pa.concat_tables, min_bytes=_PART_BYTES):
                pq.write_table(part, content := io.BytesIO(), row_group_size=4 * batch_rows(len(self.schema)))
                digest.update(content.getbuffer())
                store.write(path := f"part-{len(values):06d}.parquet", content.getvalue())
                values[path] = partition_values(self.dimensions, partition) if partition else {}
            digests |= {partition: digest.hexdigest()} if progress.rows > rows_before else {}
        if not progress.rows:
            raise DataError(
                f"Dataset '{self.name}' is empty. Build it first, or check the partitions that the recipe reads."
            )
        if len(digests) > 1 and len(set(digests.values())) == 1:
            raise DssError(
                f"DSS sent the same rows for each partition of '{self.name}', so their partitions cannot be told. Make "
                "the dimensions columns with a Prepare recipe, or sync the dataset to S3."
            )
        progress.tell()
        whole = hashlib.sha256(repr(digests).encode()).hexdigest()
        return self.source.model_copy(update={"digest": whole, "dimension_values": values if self.dimensions else {}})

    def _partitions(self) -> Iterator[str]:
        """Selects each partition in turn, since the stream does not say which a row is from."""
        if not self.dimensions:
            yield ""
            return
        asked = getattr(self.dataset, "read_partitions", None)
        try:
            for partition in asked or ask(f"list the files of '{self.name}'", self._all_partitions, 600):
                self.dataset.read_partitions = [partition]
                yield partition
        finally:
            self.dataset.read_partitions = asked

    def _all_partitions(self) -> list[str]:
        return sorted(self.dataset.get_files_info(partitions=[])["pathsByPartition"])

    def _tables(self, progress: RowProgress) -> Iterator[pa.Table]:
        """DSS tells of a broken stream only after the last chunk, so this goes on to the very end."""
        chunks, what = self._chunks(), f"send all the rows of '{self.name}' under its schema's types, so none was used"
        while (chunk := ask(what, lambda: next(chunks, None), _CHUNK_SECONDS)) is not None:
            columns = {one["name"]: pa.array(chunk[str(one["name"])], from_pandas=True) for one in self.schema}
            self._maybe_rounded |= {name for name, values in columns.items() if _may_be_rounded(values)}
            texts = (values.cast(pa.string()) for values in columns.values() if kind_of(values.type) == "text")
            self._has_na_strings |= any(pc.is_in(values, _MISSING_FOR_PANDAS).true_count for values in texts)
            progress.add(len(chunk))
            yield pa.table({one["name"]: _typed(columns[one["name"]], one, self.name) for one in self.schema})

    def _chunks(self) -> "Iterator[pd.DataFrame]":
        """As text where this DSS allows that, and else with the schema's types, but never with guessed ones."""
        names, size = [column["name"] for column in self.schema], batch_rows(len(self.schema)) // 4
        missing = {
            one["name"]: ["", "NaN", "nan"] if one["type"] in ("float", "double") else [""] for one in self.schema
        }
        as_written = {"keep_default_na": False, "na_values": missing}
        forced = getattr(self.dataset, "iter_dataframes_forced_types", None)
        if forced and (self._as_text or takes(forced, "keep_default_na")):
            yield from forced(
                names, dict.fromkeys(names, str), False, chunksize=size, **({} if self._as_text else as_written)
            )
            return
        option = "use_nullable_integers"
        yield from self.dataset.iter_dataframes(
            chunksize=size,
            infer_with_pandas=False,
            parse_dates=False,
            bool_as_str=True,
            float_precision="round_trip",
            **as_written,
            **({option: True} if takes(self.dataset.iter_dataframes, option) else {}),
        )


def _may_be_rounded(values: pa.Array) -> bool:
    """pandas reads a whole chunk through floats if it has a value such as 5.0, or in some versions a gap.

    If every integer past 2^53 is exactly a float64, which few are by chance, the chunk was probably rounded.
    """
    if not pa.types.is_int64(values.type):
        return False
    large = values.filter(pc.or_(pc.greater_equal(values, 2**53), pc.less_equal(values, -(2**53)))).to_pylist()
    return bool(large) and all(int(float(value)) == value for value in large)


def _typed(values: pa.Array, column: DssColumn, name: str) -> pa.Array:
    kind = (ARROW_TYPES | DATE_TYPES).get(column["type"], pa.string())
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
