"""Recognising a file's format, and the layout of a text file as people save it."""

import codecs
import csv
import io
import re
from collections import Counter

from ..columns.spelling import PLACEHOLDERS
from ..errors import DataError, listed
from ..spec.locations import Dialect
from .tool_output import BackslashQuotes, is_tool_line

_SEPARATORS = "\t;|,"  # a tie goes to the one less likely to stand inside a value
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip or Excel",
    b"\xd0\xcf\x11\xe0": "an Excel",
    b"ORC\n": "an ORC",
    b"ORC\x11": "an ORC",
    b"Obj\x01": "an Avro",
    b"BZh9": "a bzip2",
    b"\x28\xb5\x2f\xfd": "a Zstandard",
}


def codec(encoding: str) -> str:
    """Python's name for a dialect's encoding, which also drops a byte-order mark."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def sniff(head: bytes, is_whole: bool, url: str, separator: str, encoding: str) -> tuple[Dialect, list[str]]:
    """The dialect and the column names of the text that starts with `head`."""
    for magic, name in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise DataError(f"{url} is {name} file. Convert it to Parquet or CSV, or move it out of the folder.")
    encoding = encoding or _encoding(head)
    text = codecs.getincrementaldecoder(codec(encoding))().decode(head, is_whole)
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text):
        raise DataError(f"{url} is a JSON file. Convert it to Parquet or CSV, or move it out of the folder.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(
            f"{url} has a NUL character (a zero byte) on line {line}. Remove it if the file is text. Otherwise the "
            "file is corrupt or of another format: write it again, or move it out of the folder."
        )
    if declared := re.match(r'"?sep=(.)', text):
        separator = separator or declared[1]
    candidates = "\t" if separator in ("tab", "\\t") else separator or _SEPARATORS
    rows_by = {candidate: _rows(text, candidate, is_whole) for candidate in candidates}
    separator = max(candidates, key=lambda candidate: _usual_width(rows_by[candidate])[1])
    rows = rows_by[separator]
    width = _usual_width(rows)[0]
    used = max((index + 1 for _, row in rows if len(row) == width for index, cell in enumerate(row) if cell), default=1)
    for line, row in rows:
        # A title fills a cell or two. A header fills nearly all, though the index's name may be empty.
        is_filled = all(row[1:used]) or sum(map(bool, row)) > 0.7 * used
        if used <= len(row) <= width and is_filled and not (declared and line == 1):
            names = [cell or f"Unnamed: {index}" for index, cell in enumerate(row + [""] * (width - len(row)))]
            _check_units([cells for number, cells in rows if number > line and len(cells) == width], url)
            return Dialect(separator=separator, encoding=encoding, header=False, skip_before=line), names
    raise DataError(f"{url} has no header row. Put the column names on its first line.")


def _check_units(rows: list[list[str]], url: str) -> None:
    """A first row that has words wherever the others have numbers is a second header."""
    above_numbers = [
        first
        for first, *others in zip(*rows, strict=True)
        if first not in ("", *PLACEHOLDERS) and sum(map(_is_numeric, others)) > max(0.9 * len(others), 4)
    ]
    if len(above_numbers) > 1 and not any(re.search(r"\d|^-?inf", cell) for cell in above_numbers):
        raise DataError(
            f"{url} has a row with {listed(above_numbers, 3)} under its header, where the other rows have numbers. "
            "Remove it if it holds units or more names."
        )


def _is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+.,\d]*\d", cell))


def _encoding(head: bytes) -> str:
    import chardet  # a cluster needs it only for such files

    # A table is mostly digits and repeats, which would drown its few telling letters. UTF-16 has no such cells.
    cells = dict.fromkeys(cell for cell in re.split(rb'[\n,;\t"]', head) if not cell.isascii())
    found = chardet.detect(head if b"\0" in head else b" ".join(cells), encoding_era=chardet.EncodingEra.MODERN_WEB)
    name = codecs.lookup(found["encoding"] or "ascii").name
    return "utf-8" if name in ("ascii", "utf-8-sig") else name  # the rest of the file may be more than ASCII


def _rows(text: str, separator: str, is_whole: bool) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the number of its last line."""
    text = BackslashQuotes(separator).rewrite(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != " ")
    rows = []
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]) and not is_tool_line(separator.join(cells), separator):
                rows.append((reader.line_num, cells))
            if len(rows) == 200:
                return rows
    except csv.Error:
        return rows  # the real parser will name the fault
    return rows if is_whole or len(rows) < 2 else rows[:-1]


def _usual_width(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """The commonest number of fields above one, and how many rows have it."""
    widths = Counter(len(row) for _, row in rows if len(row) > 1).most_common(1)
    return widths[0] if widths and widths[0][1] >= min(len(rows) / 3, 3) else (1, 0)
