"""A table that is a file, or a folder of files: surveying its files and reading its rows, whatever their format."""

import dataclasses
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import flat
from ...columns.extensions import with_type
from ...columns.spelling import MISSING, parse
from ...columns.values import kind_of, tidy
from ...errors import DataError
from ...spec.locations import Entry, Source
from ...spec.settings import JobSettings, ScoreSettings
from ...storage.store import Store
from ..delimited import DelimitedFile
from ..exact import exact_kinds, loses_values
from ..parquet import ParquetFile
from ..schema import Column, Schema
from ..shares import Part, Piece
from ..survey import Sighting, Survey
from .listing import hive_values, root_values


def batch_rows(columns: int) -> int:
    """Rows in a batch of about two million values."""
    return max(1024, min(65_536, 2_000_000 // max(columns, 1)))


@dataclass(frozen=True)
class FolderSource:
    store: Store
    source: Source
    settings: JobSettings
    on_progress: Callable[[], None] = lambda: None
    _cut_files: dict[Entry, DelimitedFile] = dataclasses.field(default_factory=dict)

    def parts(self, files: Sequence[Entry]) -> list[Part]:
        known = self.source.dimension_values
        return [
            Part(file, root_values(self.source, file) | hive_values(file.path) | known.get(file.path, {}))
            for file in files
        ]

    def cut(self, part: Part, size: int) -> list[Part]:
        count = part.file.size // size
        if count < 2 or self._is_parquet(part.file) or not self._text_file(part).can_be_cut:
            return [part]
        return [part._replace(span=span) for span in pairwise(part.file.size * n // count for n in range(count + 1))]

    def survey(self, parts: Sequence[Part], is_glance: bool = False) -> Survey:
        whole = Survey()
        for part in parts:
            if part.span:
                self._text_file(part)  # so that a file's head is read once, and not by each thread
        with ThreadPoolExecutor(8) as pool:
            for at in range(0, len(parts), 256):  # in chunks, so that a bad file ends it soon
                for survey in pool.map(lambda part: self._survey(part, is_glance), parts[at : at + 256]):
                    whole.merge(survey)
        return whole

    def read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        spellings = {name: schema.columns[name].spellings or (name,) for name in names}
        for batch in self._read(piece, schema, list(dict.fromkeys(chain.from_iterable(spellings.values())))):
            # A file has one of a column's spellings, and the others are empty there.
            filled = (min((batch[own] for own in owns), key=attrgetter("null_count")) for owns in spellings.values())
            yield pa.table(list(filled), list(spellings))

    def _read(self, piece: Piece, schema: Schema, names: Sequence[str]) -> Iterator[pa.Table]:
        for rows, stored in (self._parquet_batches if schema.is_parquet else self._text_batches)(piece, names):
            for name in set(names) - stored.keys():
                value = pa.array([piece.part.values.get(name)], pa.string())
                if schema.is_parquet:
                    value = self._parsed(value, schema.columns[name])
                stored[name] = pa.repeat(value[0], rows)
            self.on_progress()
            yield pa.table({name: stored[name] for name in names})

    def typed(self, batch: pa.Table, schema: Schema) -> pa.Table:
        columns = {name: flat(batch[name]) for name in batch.column_names}
        for name, values in columns.items():
            column = schema.columns[name]
            if not schema.is_parquet:
                if column.style == "iso" and column.zone and "" in column.zones:
                    columns[name] = self._tidied(values)  # only the text tells which values have a zone
                    continue
                values = self._parsed(self._tidied(values, column.markers), column)
            if column.zone and "" not in column.zones and pa.types.is_timestamp(values.type) and not values.type.tz:
                values = values.cast(pa.timestamp(values.type.unit, "UTC"))
            columns[name] = values
        return pa.table(columns)

    def copied(self, texts: pa.Array, column: Column) -> pa.Array:
        return self._parsed(self._tidied(texts, MISSING), column)

    def _parsed(self, texts: pa.Array, column: Column) -> pa.Array:
        values = parse(texts, column.style) if column.style else texts
        if column.style == "integer" and self.source.dialect and values.null_count > texts.null_count:
            whole = pc.replace_substring_regex(texts, r"\.0*$", "")  # 3.0 in a column that DSS calls int
            values, numbers = parse(whole, "integer"), parse(texts, "point")
            if numbers.null_count < values.null_count:
                with suppress(pa.ArrowInvalid):
                    return numbers.cast(pa.int64())
                return numbers
        return values

    def _tidied(self, texts: pa.Array, markers: Sequence[str] = ()) -> pa.Array:
        """DSS's own files mean exactly what they say."""
        return texts if self.source.dialect else tidy(texts, [*self.settings.csv_missing, *markers])

    def _parquet_batches(self, piece: Piece, names: Sequence[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        file = ParquetFile(self.store, piece.part.file)
        wanted = set(names)
        stored = {ours: own for own in file.schema.names if (ours := self._our_name(own, file.schema.names)) in wanted}
        ranges, at = {name: values for name, values in file.ranges.items() if name in wanted}, piece.start
        for batch in file.batches(
            list(stored.values()) or file.schema.names[:1], piece.start, piece.stop, batch_rows(len(names))
        ):
            columns = {ours: with_type(batch[own], file.schema.field(own).type) for ours, own in stored.items()}
            numbers = np.arange(at, at := at + len(batch))
            yield len(batch), columns | {name: pa.array(r.start + r.step * numbers) for name, r in ranges.items()}

    def _text_batches(self, piece: Piece, names: Sequence[str]) -> Iterator[tuple[int, dict[str, pa.Array]]]:
        file = self._text_file(piece.part)
        indexes = {name: index for index, name in enumerate(file.names)}
        at = 0
        for batch in file.batches(piece.part.span):
            self.on_progress()
            if len(part := batch[max(piece.start - at, 0) : piece.stop - at]):
                yield len(part), {name: part.column(indexes[name]) for name in names if name in indexes}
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

    def _text_file(self, part: Part) -> DelimitedFile:
        file = self._cut_files.get(part.file) or DelimitedFile(self.store, part.file, self.source, self.settings)
        return self._cut_files.setdefault(part.file, file) if part.span else file

    def _survey(self, part: Part, is_glance: bool) -> Survey:
        self.on_progress()
        if not part.span:
            return (
                self._survey_parquet(part.file) if self._is_parquet(part.file) else self._survey_text(part, is_glance)
            )
        try:
            return self._survey_text(part, is_glance)
        except DataError:  # which reading the whole file raises again, if the cut is not to blame
            return Survey([0], uncut={part.file})

    def _is_parquet(self, entry: Entry) -> bool:
        if self.source.schema_kinds is not None:
            return self.source.dialect is None
        return (
            self.store.url(entry.path).endswith(".parquet")
            or self.store.read_range(entry, 0, min(4, entry.size)) == b"PAR1"
        )

    def _survey_parquet(self, entry: Entry) -> Survey:
        file, url = ParquetFile(self.store, entry), self.store.url(entry.path)
        survey = Survey(
            [file.rows], formats={"parquet": url}, has_int96=bool(file.int96_columns), filled=min(file.rows, 1)
        )
        if not file.rows:
            return survey
        empty, names = file.empty_columns(), file.schema.names
        for field in file.schema:
            name, is_empty = self._our_name(field.name, names), kind_of(field.type) == "empty" or field.name in empty
            seen = Sighting(1, types_when_empty={field.type: None}) if is_empty else Sighting.of(file, field, url)
            survey.columns[name] = replace(seen, problem=_named_twice(name, url) if name in survey.columns else "")
        for name in file.ranges:
            survey.columns[name] = Sighting(1, {"integer": url}, {pa.int64(): None}, indexes=1)
        survey.headers = {tuple(survey.columns): url}
        return survey

    def _survey_text(self, part: Part, is_glance: bool) -> Survey:
        file, entry, url = self._text_file(part), part.file, self.store.url(part.file.path)
        files = 0 if part.span and part.span[0] else 1
        columns = {
            name: Sighting(files, problem=_named_twice(name, url) if count > 1 else "")
            for name, count in Counter(file.names).items()
        }
        survey = Survey([0], columns, {"text": url}, {tuple(file.names): url}, filled=files)
        survey.separators[file.dialect.separator] += 1
        if not (self.source.dialect or self.settings.csv_encoding or file.dialect.encoding.startswith("utf")):
            survey.guessed_encodings = {file.dialect.encoding: url}
        for number, batch in enumerate(file.batches(part.span)):
            if is_glance and number:
                survey.rows, survey.is_complete = [max(survey.rows[0], self._estimated_rows(entry))], False
                break
            self.on_progress()
            survey.rows[0] += len(batch)
            for name, column in zip(file.names, batch.columns, strict=True):
                self._observe(columns[name], column, name)
        if not survey.rows[0] and not part.span:
            survey.columns, survey.filled = {}, 0
        return survey

    def _observe(self, seen: Sighting, texts: pa.Array, name: str) -> None:
        holds_names, is_scored = name in self.settings.name_columns, isinstance(self.settings, ScoreSettings)
        if holds_names or not self.source.dialect:
            seen.text.observe(self._tidied(texts), holds_names)
        if is_scored and self.source.dialect:
            seen.is_lossy = seen.is_lossy or loses_values(texts, (self.source.schema_kinds or {})[name])
        elif is_scored:
            seen.exact_kinds = exact_kinds(texts, seen.exact_kinds)

    def _estimated_rows(self, entry: Entry) -> int:
        head = self.store.read_range(entry, 0, min(entry.size, 1 << 19))
        text = zlib.decompressobj(31).decompress(head) if head.startswith(b"\x1f\x8b") else head
        return max(text.count(b"\n"), text.count(b"\r")) * entry.size // len(head)


def _named_twice(name: str, url: str) -> str:
    return f"{url} has two columns named '{name}'. Rename one."
