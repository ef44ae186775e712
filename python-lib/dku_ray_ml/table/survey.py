"""What a table's files hold, in a form that adds up across files and workers."""

import math
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from ..columns.values import kind_of
from ..spec.locations import Entry
from .evidence import Evidence
from .exact import EXACT_KINDS
from .parquet import ParquetFile


@dataclass
class Sighting:
    """What the files seen so far hold under one column name."""

    files: int = 0
    kinds: dict[str, str] = field(default_factory=dict)  # a file of each kind
    types: dict[pa.DataType, None] = field(default_factory=dict)
    types_when_empty: dict[pa.DataType, None] = field(default_factory=dict)
    zones: set[str] = field(default_factory=set)  # of stored timestamps; an empty one for those that have none
    largest: float = 0.0  # in size, of decimals and uint64
    indexes: int = 0  # files that have it as a pandas range index
    text: Evidence = field(default_factory=Evidence)
    exact_kinds: frozenset[str] = EXACT_KINDS  # that hold the text unchanged; looked into only for scoring
    is_lossy: bool = False  # its declared type cannot hold all its text; likewise
    problem: str = ""  # why it cannot be read

    @classmethod
    def of(cls, file: ParquetFile, column: pa.Field, url: str) -> "Sighting":
        """A Parquet column that has values."""
        kind, seen = kind_of(column.type), cls(1, types={column.type: None})
        if kind == "timestamp":
            seen.zones = {"UTC" if column.name in file.int96_columns else getattr(column.type, "tz", "") or ""}
        elif kind == "binary" and _are_words(file.extremes(column.name)):
            kind = "text"  # as Impala and old Hive store strings
        elif pa.types.is_decimal(column.type) or pa.types.is_uint64(column.type):
            seen.largest = float(max(map(abs, file.extremes(column.name)), default=math.inf))
        seen.kinds = {kind: url}
        return seen

    def merge(self, other: "Sighting") -> None:
        self.files += other.files
        self.kinds = self.kinds | other.kinds | self.kinds
        self.types |= other.types
        self.types_when_empty |= other.types_when_empty
        self.zones |= other.zones
        self.largest = max(self.largest, other.largest)
        self.indexes += other.indexes
        self.text.merge(other.text)
        self.exact_kinds &= other.exact_kinds
        self.is_lossy |= other.is_lossy
        self.problem = self.problem or other.problem


@dataclass
class Survey:
    """What some files hold. Surveys merge in file order."""

    rows: list[int] = field(default_factory=list)
    columns: dict[str, Sighting] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)  # a file of each format
    headers: dict[tuple[str, ...], str] = field(default_factory=dict)  # a file with each list of names
    guessed_encodings: dict[str, str] = field(default_factory=dict)  # a file in each
    separators: Counter[str] = field(default_factory=Counter)
    filled: int = 0  # files with rows
    uncut: set[Entry] = field(default_factory=set)  # files that were cut where they cannot be
    has_int96: bool = False
    is_complete: bool = True

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.formats = other.formats | self.formats
        self.headers = self.headers | other.headers | self.headers
        self.guessed_encodings = other.guessed_encodings | self.guessed_encodings
        self.separators += other.separators
        self.filled += other.filled
        self.uncut |= other.uncut
        self.has_int96 |= other.has_int96
        self.is_complete &= other.is_complete
        for name, theirs in other.columns.items():
            self.columns.setdefault(name, Sighting()).merge(theirs)


def _are_words(values: list[object]) -> bool:
    texts = [value.decode(errors="replace") for value in values if isinstance(value, bytes)]
    return any(texts) and all(text.isprintable() and "\ufffd" not in text for text in texts)
