"""A table in a store: surveying its files and reading its rows, whatever their format."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from ..storage.store import Store
from .arrays import flat
from .delimited import DelimitedFile
from .inference import tidy
from .listing import hive_values
from .parquet import ParquetFile
from .schema import Schema, Sighting, Survey
from .shares import Piece
from .spelling import parse
from .values import kind_of


def batch_rows(columns: int) -> int:
    """Rows in a batch of about two million values."""
    return max(1024, min(65_536, 2_000_000 // max(columns, 1)))


@dataclass(frozen=True)
class Table:
    store: Store
    source: Source
    settings: JobSettings
    on_progress: Callable[[], None] = lambda: None

    def survey(self, files: Sequence[Entry], is_glance: bool = False) -> Survey:
        """What `files` hold. A glance reads only the start of a text file, and estimates its rows."""
        whole = Survey()
        with ThreadPoolExecutor(8) as pool:
            for at in range(0, len(files), 256):  # in chunks, so that a bad file ends it soon
                for survey in pool.map(lambda entry: self._survey(entry, is_glance), files[at : at + 256]):
                    whole.merge(survey)
        return whole

    def read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        """The named columns as the file has them: all strings, for a text file. See `typed`."""
        from_path = hive_values(piece.file.path) | self.source.dimension_values.get(piece.file.path, {})
        for rows, stored in (self._parquet_batches if schema.is_parquet else self._text_batches)(piece, names):
            for name in set(names) - stored.keys():
                value = pa.array([from_path.get(name)], pa.string())
                if schema.is_parquet:
                    value = self._parsed(value, schema, name)
                stored[name] = pa.repeat(value[0], rows)
            self.on_progress()
            yield pa.table({name: stored[name] for name in names})

    def typed(self, batch: pa.Table, schema: Schema) -> pa.Table:
        """A batch from `read` with its text parsed."""
        if schema.is_parquet:
            return batch
        return pa.table(
            {name: self._parsed(self._tidied(flat(batch[name])), schema, name) for name in batch.column_names}
        )

    def _tidied(self, texts: pa.Array) -> pa.Array:
        """DSS's own files mean exactly what they say."""
        return texts if self.source.dialect else tidy(texts, self.settings.csv_missing)

    def _parsed(self, texts: pa.Array, schema: Schema, name: str) -> pa.Array:
        column = schema.columns[name]
        values = parse(texts, column.style) if column.style else texts
        if column.style == "integer" and self.source.dialect and values.null_count > texts.null_count:
            numbers = parse(texts, "point")  # 3.0 in a column that DSS calls int
            with suppress(pa.ArrowInvalid):
                return numbers.cast(pa.int64())
            return numbers
        return values

    def _parquet_batches(self, piece: Piece, names: Sequence[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        file = ParquetFile(self.store, piece.file)
        wanted = set(names)
        stored = {ours: own for own in file.schema.names if (ours := self._our_name(own, file.schema.names)) in wanted}
        for batch in file.batches(
            list(stored.values()) or file.schema.names[:1], piece.start, piece.stop, batch_rows(len(names))
        ):
            yield len(batch), {ours: batch[own] for ours, own in stored.items()}

    def _text_batches(self, piece: Piece, names: Sequence[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        file = DelimitedFile(self.store, piece.file, self.source, self.settings)
        places = {name: place for place, name in enumerate(file.names)}
        at = 0
        for batch in file.batches():
            self.on_progress()
            if len(part := batch[max(piece.start - at, 0) : piece.stop - at]):
                yield len(part), {name: part.column(places[name]) for name in names if name in places}
            at += len(batch)
            if at >= piece.stop:
                return

    def _our_name(self, stored: str, siblings: list[str]) -> str:
        """DSS matches a Parquet column to its schema whatever the case."""
        declared = self.source.schema_kinds or {stored: ""}
        if stored in declared:
            return stored
        return next(
            (name for name in declared if name.casefold() == stored.casefold() and name not in siblings), stored
        )

    def _survey(self, entry: Entry, is_glance: bool) -> Survey:
        self.on_progress()
        return self._survey_parquet(entry) if self._is_parquet(entry) else self._survey_text(entry, is_glance)

    def _is_parquet(self, entry: Entry) -> bool:
        if self.source.schema_kinds is not None:
            return self.source.dialect is None
        return (
            self.store.url(entry.path).endswith(".parquet")
            or self.store.read_range(entry, 0, min(4, entry.size)) == b"PAR1"
        )

    def _survey_parquet(self, entry: Entry) -> Survey:
        file, url = ParquetFile(self.store, entry), self.store.url(entry.path)
        survey = Survey([file.rows], formats={"parquet": url}, has_int96=file.has_int96)
        empty, names = file.empty_columns(), file.schema.names
        for field in file.schema if file.rows else []:
            name, kind = self._our_name(field.name, names), kind_of(field.type)
            seen = Sighting(1, repeated_in=url if name in survey.columns else "")
            if kind != "empty" and (field.name not in empty):
                seen.kinds, seen.types = {kind: url}, {field.type: None}
            else:
                seen.types_when_empty = {field.type: None}
            survey.columns[name] = seen
        return survey

    def _survey_text(self, entry: Entry, is_glance: bool) -> Survey:
        file, url = DelimitedFile(self.store, entry, self.source, self.settings), self.store.url(entry.path)
        columns = {
            name: Sighting(1, repeated_in=url if count > 1 else "") for name, count in Counter(file.names).items()
        }
        survey = Survey([0], columns, {"text": url}, Counter([file.dialect.separator]))
        for number, batch in enumerate(file.batches()):
            if is_glance and number:
                survey.rows, survey.is_complete = [max(survey.rows[0], self._estimated_rows(entry))], False
                break
            self.on_progress()
            survey.rows[0] += len(batch)
            for name, column in zip(file.names, batch.columns, strict=True):
                if not self.source.dialect:
                    columns[name].text.observe(self._tidied(column))
        if not survey.rows[0]:
            survey.columns = {}
        return survey

    def _estimated_rows(self, entry: Entry) -> int:
        head = self.store.read_range(entry, 0, min(entry.size, 1 << 19))
        text = zlib.decompressobj(31).decompress(head) if head.startswith(b"\x1f\x8b") else head
        return max(text.count(b"\n"), text.count(b"\r")) * entry.size // len(head)
