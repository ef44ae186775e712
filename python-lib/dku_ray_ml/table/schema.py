"""One schema for files that differ."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace

import pyarrow as pa

from ..errors import DataError
from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from .inference import Evidence, readings
from .listing import hive_kinds
from .values import USABLE

MAX_COLUMNS = 10_000
_STYLES = {"integer": "integer", "float": "point", "boolean": "boolean", "date": "iso", "timestamp": "iso"}
_WIDER = {frozenset({"integer", "float"}): "float", frozenset({"date", "timestamp"}): "timestamp"}


@dataclass
class Sighting:
    """What the files seen so far hold under one column name."""

    files: int = 0
    kinds: dict[str, str] = field(default_factory=dict)  # a file of each kind
    types: dict[pa.DataType, None] = field(default_factory=dict)
    types_when_empty: dict[pa.DataType, None] = field(default_factory=dict)
    text: Evidence = field(default_factory=Evidence)
    repeated_in: str = ""


@dataclass
class Survey:
    """What some files hold. Surveys merge in file order."""

    rows: list[int] = field(default_factory=list)
    columns: dict[str, Sighting] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)  # a file of each format
    separators: Counter[str] = field(default_factory=Counter)
    has_int96: bool = False
    is_complete: bool = True

    def merge(self, other: "Survey") -> None:
        self.rows += other.rows
        self.formats = other.formats | self.formats
        self.separators += other.separators
        self.has_int96 |= other.has_int96
        self.is_complete &= other.is_complete
        for name, theirs in other.columns.items():
            ours = self.columns.setdefault(name, Sighting())
            ours.files += theirs.files
            ours.kinds = ours.kinds | theirs.kinds | ours.kinds
            ours.types |= theirs.types
            ours.types_when_empty |= theirs.types_when_empty
            ours.repeated_in = ours.repeated_in or theirs.repeated_in
            ours.text.merge(theirs.text)


@dataclass(frozen=True)
class Column:
    kind: str
    style: str = ""  # how it is parsed, where it comes as text
    types: tuple[pa.DataType, ...] = ()  # as Parquet files have it
    problem: str = ""  # why it cannot be used
    is_mixed: bool = False  # that problem goes away if it is read as categories
    is_lossy: bool = False
    warning: str = ""
    is_listed: bool = True  # False for a partition dimension, which only a setting brings in


@dataclass(frozen=True)
class Schema:
    columns: dict[str, Column]
    is_parquet: bool
    has_int96: bool = False

    def styles(self, names: Iterable[str]) -> dict[str, str]:
        """How these columns are written, for reading another table's alike. An empty style stands for text."""
        return {name: column.style for name in names if (column := self.columns[name]).style or column.kind == "text"}


def reconcile(
    survey: Survey, files: list[Entry], source: Source, settings: JobSettings, trained: Mapping[str, str]
) -> Schema:
    """The schema of `files`, given the survey of all or some. `trained` is as for `readings`."""
    if len(survey.formats) > 1:
        raise DataError(
            f"{survey.formats['parquet']} is Parquet but {survey.formats['text']} is not, or is corrupt. Keep one "
            "format in the folder."
        )
    if len(survey.columns) > MAX_COLUMNS:
        raise DataError(
            f"{source.location.url} has {len(survey.columns):,} columns, and the limit is {MAX_COLUMNS:,}. Keep the "
            "useful ones in a new dataset."
        )
    is_parquet = "text" not in survey.formats
    columns = {name: _stored_column(name, seen) for name, seen in survey.columns.items()}
    if not is_parquet and not source.dialect:
        separator = max(survey.separators, key=survey.separators.__getitem__)
        evidence = {name: seen.text for name, seen in survey.columns.items()}
        for name, read in readings(evidence, separator, settings, trained).items():
            columns[name] = Column(**asdict(read), is_mixed=True)
    filled = sum(map(bool, survey.rows))
    for name, seen in survey.columns.items():
        if seen.repeated_in:
            columns[name] = Column("text", problem=f"{seen.repeated_in} has two columns named '{name}'. Rename one.")
        elif seen.files < filled and not columns[name].warning:
            columns[name] = replace(
                columns[name],
                warning=(
                    f"Column '{name}' is absent from {filled - seen.files:,} of {filled:,} files, where it counts as "
                    "missing."
                ),
            )
    for name, kind in (hive_kinds(files) | source.dimension_kinds).items():
        if name not in columns:
            is_listed = source.schema_kinds is None or name in source.schema_kinds
            kind = "text" if trained.get(name) == "" else kind
            columns[name] = Column(kind, _STYLES.get(kind, ""), is_listed=is_listed)
    if source.schema_kinds is not None:
        declared = {name: _declared(columns.get(name), kind, is_parquet) for name, kind in source.schema_kinds.items()}
        columns = declared | {name: column for name, column in columns.items() if not column.is_listed}
    return Schema(columns, is_parquet, survey.has_int96)


def _stored_column(name: str, seen: Sighting) -> Column:
    kinds, types = list(seen.kinds), tuple(seen.types or seen.types_when_empty)
    if len(kinds) < 2:
        return Column(kinds[0] if kinds else "empty", types=types)
    if frozenset(kinds) in _WIDER:
        return Column(_WIDER[frozenset(kinds)], types=types)
    other = next(kind for kind in kinds[1:] if frozenset({kinds[0], kind}) not in _WIDER)
    return Column(
        "text",
        types=types,
        problem=f"Column '{name}' is {kinds[0]} in {seen.kinds[kinds[0]]} but {other} in {seen.kinds[other]}. "
        "Give it one type, leave it out, or treat it as categories.",
        is_mixed=set(kinds) <= set(USABLE),
    )


def _declared(stored: Column | None, kind: str, is_parquet: bool) -> Column:
    """DSS reads a dataset with its own schema, whatever the files say."""
    if not is_parquet:
        return Column(kind, _STYLES.get(kind, ""))
    if stored is None:
        return Column("empty")
    if stored.kind in ("time", "list", "map", "struct", "empty") or (stored.kind, kind) in {
        ("float", "integer"),
        ("timestamp", "date"),
    }:
        return stored  # converting these would lose values, or invent them
    if stored.is_mixed and kind == "text":
        return replace(stored, problem="")
    return replace(stored, kind=kind)
