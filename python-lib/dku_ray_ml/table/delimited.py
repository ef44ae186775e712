"""Reading one CSV or TSV file, as strings."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from csv import Error as RowError
from csv import reader as rows_of
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..columns.arrays import is_visible_ascii, to_numpy
from ..errors import DataError
from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from ..storage.store import Store
from ..storage.streams import MIB, Reader
from .dialects import codec, sniff
from .tool_output import TOOL_LINE, BackslashQuotes, ends_in_a_field, is_tool_line

_HEAD = MIB // 2
_LINES_IN_A_FIELD = 100
_WINDOW = MIB // 16  # in which a span's first row is looked for
_GZIP = b"\x1f\x8b"
_END = "\x1e"  # a made-up row after a span, which comes out as a row only if the span did not end inside a field


class _Utf8Stream(io.RawIOBase):
    """Text as the UTF-8 bytes that pyarrow parses."""

    def __init__(self, text: io.TextIOWrapper, quotes: BackslashQuotes | None, after: str) -> None:
        self._text, self._quotes, self._after = text, quotes, after
        self._left = b""
        self.ending = b""
        self.is_stopped = False

    def read(self, size: int | None = -1) -> bytes:
        size = size or MIB
        if self.is_stopped:
            return b""
        if len(self._left) < size:
            self._left += self._rows(size).encode()
        content, self._left = self._left[:size], self._left[size:]
        self.ending = content.rstrip()[-1:] or self.ending
        return content

    def readable(self) -> bool:
        return True

    def _rows(self, size: int) -> str:
        if not (text := self._text.read(size)):
            text, self._after = self._after, ""
        if not self._quotes:
            return text
        text += self._text.readline(MIB)
        for _ in range(_LINES_IN_A_FIELD):
            if not ends_in_a_field(text):
                break
            text += self._text.readline(MIB)
        return self._quotes.rewrite(text)


class DelimitedFile:
    def __init__(self, store: Store, entry: Entry, source: Source, settings: JobSettings) -> None:
        self._store, self._entry, self._url = store, entry, store.url(entry.path)
        self._is_declared = source.dialect is not None
        if source.dialect:
            self.dialect, self.names = source.dialect, list(source.schema_kinds or {})
            return
        with self._explained():
            head = self._bytes(0, entry.size, _HEAD).read(_HEAD)
            self.dialect, self.names = sniff(
                head, len(head) < _HEAD, self._url, settings.csv_separator, settings.csv_encoding
            )

    @property
    def can_be_cut(self) -> bool:
        is_packed = self._store.read_range(self._entry, 0, 2) == _GZIP
        return not is_packed and "\n".encode(self.dialect.encoding) == b"\n"

    def batches(self, span: tuple[int, int] | None = None) -> Iterator[pa.RecordBatch]:
        """Every row that holds anything. Raises `DataError` at the first that does not fit.

        Where a span starts is a guess. It is right if the span before it was read without an error.
        """
        dialect, (start, stop) = self.dialect, map(self._row_start, span or (0, self._entry.size))
        is_open = stop < self._entry.size
        quotes = None if self._is_declared else BackslashQuotes(dialect.separator)
        ragged: list[str] = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f" \t\x1a{dialect.separator}"):
                return "skip"
            if not self._is_declared and is_tool_line(row.text, dialect.separator):
                return "skip"
            ragged.append(
                f"the row '{row.text[:120]}' has {row.actual_columns} field(s) and not {row.expected_columns}"
            )
            return "error"

        last = None
        numbered = [str(index) for index in range(len(self.names))]
        with self._explained(ragged):
            text = io.TextIOWrapper(self._bytes(start, stop, 4 * MIB), codec(dialect.encoding), newline="")
            for _ in range(0 if start else dialect.skip_before + dialect.header + dialect.skip_after):
                text.readline()
            stream = _Utf8Stream(text, quotes, f"{_END}{dialect.separator * (len(numbered) - 1)}\n" if is_open else "")
            reader = csv.open_csv(
                stream,
                csv.ReadOptions(column_names=numbered, use_threads=False, block_size=2 * MIB),
                csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(numbered, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            try:
                for batch in reader:
                    if is_open and len(batch) and batch[0][-1].as_py() == _END:
                        batch, is_open = batch[:-1], False
                    if len(batch := self._data_rows(batch, last is None and not start)):
                        yield (last := batch).rename_columns(self.names)
            finally:
                # pyarrow reads ahead in a thread that calls Python, and must not be left doing so.
                stream.is_stopped = True
                with suppress(Exception):
                    reader.read_all()
        if span and (is_open or (quotes and quotes.is_proven)):
            raise DataError(f"{self._url} can only be read from its start.")
        if last is not None and stop == self._entry.size:
            self._check_last_row(last, stream.ending)

    def _row_start(self, offset: int) -> int:
        """The first line past `offset` from which the next few rows have the header's width."""
        if offset in (0, self._entry.size):
            return offset
        window = self._store.read_range(self._entry, offset, min(offset + _WINDOW, self._entry.size))
        separator, quote, escape = self.dialect.separator, self.dialect.quote or None, self.dialect.escape or None
        starts = [found.end() for found in islice(re.finditer(b"\n", window), _LINES_IN_A_FIELD)]
        for at in starts:
            lines = io.StringIO(window[at:].decode("latin-1"), newline="")
            with suppress(RowError, ValueError):
                rows = rows_of(lines, delimiter=separator, quotechar=quote, escapechar=escape, strict=True)
                if {len(row) for row in islice(filter(None, rows), 3)} == {len(self.names)}:
                    return offset + at
        if not starts:
            raise DataError(f"{self._url} can only be read from its start.")
        return offset + starts[0]

    def _data_rows(self, batch: pa.RecordBatch, is_first: bool) -> pa.RecordBatch:
        """Drop the empty rows that spreadsheets save, the headers of files that were joined, and a database's lines."""
        if self._is_declared:
            return batch
        self._check_quotes(batch)
        batch = self._without_tool_lines(batch, is_first)
        is_empty = is_header = pa.repeat(True, len(batch))
        for name, column in zip(self.names, batch.columns, strict=True):
            cells = pc.fill_null(pc.utf8_trim(column, " \t\ufeff"), "")
            is_empty = pc.and_(is_empty, pc.equal(cells, ""))
            is_header = pc.and_(is_header, pc.equal(cells, "" if name.startswith("Unnamed: ") else name))
            if not is_empty.true_count and not is_header.true_count:
                return batch
        return batch.filter(pc.invert(pc.or_(is_empty, is_header)))

    def _without_tool_lines(self, batch: pa.RecordBatch, is_first: bool) -> pa.RecordBatch:
        """Those that have the width of a row: a rule, or a line that fills the first field alone."""
        is_suspect = pc.match_substring_regex(batch[0], rf"{TOOL_LINE}|^\s*[-=+|]+\s*$")
        if len(batch.columns) > 1:
            is_suspect = pc.and_(is_suspect, pc.match_substring_regex(pc.fill_null(batch[1], ""), r"^[-=+|\s]*$"))
        keep = np.ones(len(batch), bool)
        for row in np.flatnonzero(to_numpy(pc.fill_null(is_suspect, False))):
            first, *others = (column[row].as_py() or "" for column in batch.columns)
            line = " ".join([first, *others])
            # Further down, a row of single dashes is one of missing values.
            is_rule = not line.strip("-=+| \t") and ("---" in line or (is_first and row == 0 and line.strip() != "-"))
            keep[row] = not (is_rule or (re.match(TOOL_LINE, first) and not "".join(others).strip()))
        return batch if keep.all() else batch.filter(keep)

    def _check_quotes(self, batch: pa.RecordBatch) -> None:
        """Two stray quotes make one field of all the rows between them."""
        for column in filterfalse(is_visible_ascii, batch.columns):
            if len(cells := column.filter(pc.match_substring(column, "\n"))):
                lines, separators = (
                    to_numpy(pc.count_substring(cells, sign)) for sign in ("\n", self.dialect.separator)
                )
                if len(swallowed := cells.filter((separators >= 4) & (separators == lines * (len(self.names) - 1)))):
                    raise DataError(
                        f"{self._url} has a quote that is not closed on its row, before "
                        f"'{swallowed[0].as_py()[:40]}'. Close or double it."
                    )

    def _check_last_row(self, batch: pa.RecordBatch, ending: bytes) -> None:
        cells = [column[-1].as_py() or "" for column in batch.columns]
        if (
            self.dialect.quote
            and re.search(r"[\r\n]", cells[-1])
            and ending != self.dialect.quote.encode()
            and not self.dialect.escape
        ):
            raise DataError(
                f"{self._url} has a quote that is never closed, before '{cells[-1][:40]}'. Close or double it."
            )
        is_total = re.fullmatch(
            r"(?i)\s*(grand )?(total[es]?|totaux|totaal|sum|summe|gesamt|suma|合计|合計|итого):?\s*", cells[0]
        )
        if is_total and not self._is_declared and len(batch) > 5 and pc.equal(batch[0], cells[0]).true_count == 1:
            raise DataError(
                f"{self._url} ends with a '{cells[0]}' row, which would be taken for data. Remove that row."
            )

    def _bytes(self, start: int, stop: int, buffered: int) -> Any:
        (reader := Reader(self._store, self._entry._replace(size=stop))).seek(start)
        stream = io.BufferedReader(reader, buffered)
        return gzip.GzipFile(fileobj=stream) if not start and stream.peek(2).startswith(_GZIP) else stream

    @contextmanager
    def _explained(self, ragged: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise DataError(
                f"{self._url} is not in the expected encoding ({error}). Name its encoding with --csv-encoding, or in "
                "the dataset's format settings."
            ) from error
        except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
            if "Empty CSV file" not in str(error):
                raise DataError(
                    f"{self._url} cannot be read as CSV: {ragged[0] if ragged else error}. Correct the file, or its "
                    "separator and quoting."
                ) from error
