"""One schema for files that differ."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from ..columns.matching import name_key, other_spellings
from ..columns.values import USABLE
from ..columns.zones import one_zone
from ..errors import DataError, listed
from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from .exact import exact_kind, exact_kinds
from .inference import Hints, readings
from .sources.listing import hive_values, path_columns, path_kind
from .survey import Sighting, Survey

MAX_COLUMNS = 10_000
STYLES = {"integer": "integer", "float": "point", "boolean": "boolean", "date": "iso", "timestamp": "iso"}
_WIDER = {
    frozenset({"integer", "float"}): "float",
    frozenset({"date", "timestamp"}): "timestamp",
    frozenset({"text", "binary"}): "text",
}


@dataclass(frozen=True)
class Column:
    kind: str
    style: str = ""  # how it is parsed, where it comes as text
    markers: tuple[str, ...] = ()  # what means missing there
    copied_kind: str = "text"  # what that text becomes in a scored table
    types: tuple[pa.DataType, ...] = ()  # as Parquet files have it
    largest: float = 0.0  # in size, if those are decimals or uint64
    zones: frozenset[str] = frozenset()  # of its times; an empty one for those that have none
    problem: str = ""  # why it cannot be used
    is_mixed: bool = False  # that problem goes away if it is read as categories
    is_lossy: bool = False
    needs_style: bool = False
    lacking_files: int = 0  # that do not have it
    spellings: tuple[str, ...] = ()  # set: the files have it under these names, and not only under its own
    warning: str = ""
    is_listed: bool = True  # False for a partition dimension, which only a setting brings in
    is_implied: bool = False  # by a range index or the table's own location: a feature only if a setting names it

    @property
    def zone(self) -> str:
        return one_zone(self.zones)


@dataclass(frozen=True)
class Schema:
    columns: dict[str, Column]
    is_parquet: bool
    has_int96: bool = False
    warnings: tuple[str, ...] = ()

    def styles(self, names: Iterable[str]) -> dict[str, str]:
        """How these columns are written, for reading another table's alike. An empty style stands for text."""
        return {name: column.style for name in names if (column := self.columns[name]).style or column.kind == "text"}


def unparsed_warning(name: str, count: int) -> str:
    return f"Column '{name}' has {count:,} value(s) that do not fit its type in the schema. They count as missing."


def reconcile(
    survey: Survey, files: list[Entry], source: Source, settings: JobSettings, hints: Hints | None = None
) -> Schema:
    """The schema of `files`, given the survey of all or some."""
    _check_one_table(survey, source)
    hints, is_parquet = hints or Hints(), "text" not in survey.formats
    spellings = other_spellings(hints.expected, source.schema_kinds or survey.columns, hints.others)
    hints = hints.under(spellings)
    columns = {name: _stored_column(name, seen) for name, seen in survey.columns.items()}
    if not is_parquet and not source.dialect:
        columns = _text_columns(survey, settings, hints)
    for name, seen in survey.columns.items():
        if seen.problem:  # a struct is no feature, so it only stands in the way of copying
            columns[name] = Column("struct" if "struct" in seen.kinds else "text", problem=seen.problem)

    in_paths = {} if source.version else _path_columns(source, files, hints)
    columns |= {name: column for name, column in in_paths.items() if name not in columns}
    if source.schema_kinds is not None:
        declared = {
            name: _declared_stored(columns.get(name), kind)
            if is_parquet
            else _declared_text(name, survey.columns.get(name, Sighting()), kind, source, hints)
            for name, kind in source.schema_kinds.items()
        }
        columns = declared | {name: column for name, column in columns.items() if not column.is_listed}
    warnings = tuple(
        f"{url} is no Unicode, and is read as {encoding}, which is a guess. If letters look wrong, name its encoding "
        "with --csv-encoding."
        for encoding, url in survey.guessed_encodings.items()
    )
    columns = {name: _for_role(name, column, hints) for name, column in columns.items()}
    files_with = {name: survey.columns[name].files if name in survey.columns else 0 for name in columns}
    files_with |= {name: survey.filled for name in in_paths if name not in survey.columns}
    for name, owns in spellings.items():
        # One file that has two of them has two columns, and either could be meant.
        if sum(files_with[own] for own in owns) <= survey.filled and _are_alike([columns[own] for own in owns]):
            columns[name] = replace(columns[owns[0]], spellings=tuple(owns), is_listed=name in owns)
            files_with[name] = sum(files_with[own] for own in owns)
    columns = {name: _with_lacking(name, column, files_with[name], survey.filled) for name, column in columns.items()}
    return Schema(columns, is_parquet, survey.has_int96, warnings)


def _are_alike(columns: list[Column]) -> bool:
    return len({(column.kind, column.style) for column in columns}) == 1


def _with_lacking(name: str, column: Column, files_with: int, files: int) -> Column:
    if files_with >= files:
        return column
    absent = f"Column '{name}' is absent from {files - files_with:,} of {files:,} files, where it counts as missing."
    return replace(column, lacking_files=files - files_with, warning=f"{absent} {column.warning}".strip())


def _check_one_table(survey: Survey, source: Source) -> None:
    if len(survey.formats) > 1:
        raise DataError(
            f"{survey.formats['parquet']} is Parquet but {survey.formats['text']} is not, or is corrupt. Keep one "
            "format in the folder."
        )
    if len(survey.columns) > MAX_COLUMNS:
        raise DataError(
            f"{source.name} has {len(survey.columns):,} columns, and the limit is {MAX_COLUMNS:,}. Keep the "
            "useful ones in a new dataset."
        )
    first = next(iter(survey.headers), ())
    for names, url in survey.headers.items():
        shared = len(set(map(name_key, names)) & set(map(name_key, first)))
        if not shared or ("text" in survey.formats and 2 * shared < min(len(names), len(first))):
            raise DataError(
                f"{url} starts with the columns {listed(names, 4)}, but {survey.headers[first]} with "
                f"{listed(first, 4)}. Give every part its header row, and move other files out of the folder."
            )


def _stored_column(name: str, seen: Sighting) -> Column:
    kinds = list(seen.kinds)
    column = Column(
        kinds[0] if kinds else "empty",
        types=tuple(seen.types or seen.types_when_empty),
        largest=seen.largest,
        zones=frozenset(seen.zones),
        is_implied=seen.indexes == seen.files,
    )
    if len(kinds) < 2:
        return column
    if frozenset(kinds) in _WIDER:
        return replace(column, kind=_WIDER[frozenset(kinds)])
    other = next(kind for kind in kinds[1:] if frozenset({kinds[0], kind}) not in _WIDER)
    return replace(
        column,
        kind="text",
        problem=f"Column '{name}' is {kinds[0]} in {seen.kinds[kinds[0]]} but {other} in {seen.kinds[other]}. "
        "Give it one type, leave it out, or treat it as categories.",
        is_mixed=set(kinds) <= {*USABLE, "binary"},
    )


def _text_columns(survey: Survey, settings: JobSettings, hints: Hints) -> dict[str, Column]:
    separator = max(survey.separators, key=survey.separators.__getitem__)
    evidence, columns = {name: seen.text for name, seen in survey.columns.items()}, {}
    for name, read in readings(evidence, separator, settings, hints).items():
        read = replace(read, warning="") if hints.is_verbatim(name) else read
        kind = exact_kind(survey.columns[name].exact_kinds)
        is_plain = not read.problem and read.style in ("", STYLES.get(kind))  # 1.234 may be a thousand and more
        zones = frozenset(evidence[name].zones if read.kind == "timestamp" else ())
        columns[name] = Column(**asdict(read), copied_kind=kind if is_plain else "text", zones=zones, is_mixed=True)
    return columns


def _path_columns(source: Source, files: list[Entry], hints: Hints) -> dict[str, Column]:
    columns, below = {}, {name for file in files for name in hive_values(file.path)}
    for name, values in path_columns(source, files).items():
        exact = exact_kind(exact_kinds(pa.array(values, pa.string())))
        exact = exact if exact == path_kind(values) else "text"
        kind = exact if name in hints.names else path_kind(values)
        columns[name] = Column(kind, copied_kind=exact, is_implied=name not in below)
    columns |= {name: Column(kind, copied_kind=kind) for name, kind in source.dimension_kinds.items()}
    for name, column in columns.items():
        kind = "text" if hints.styles.get(name) == "" else column.kind
        is_listed = source.schema_kinds is None or name in source.schema_kinds
        columns[name] = replace(column, kind=kind, style=STYLES.get(kind, ""), is_listed=is_listed)
    return columns


def _declared_text(name: str, seen: Sighting, kind: str, source: Source, hints: Hints) -> Column:
    """DSS reads a dataset with its own schema, whose types are often guessed from the first rows."""
    style = STYLES.get(kind, "")
    keeps_names = seen.text.keeps_names(style) or (kind == "integer" and seen.text.keeps_names("point"))
    if name in hints.names and style and not keeps_names:
        return Column("text")
    zones = frozenset(["" if name in source.local_times else "UTC"] if kind == "timestamp" else [])
    return Column(kind, style, copied_kind="text" if seen.is_lossy else kind, zones=zones, is_lossy=seen.is_lossy)


def _declared_stored(stored: Column | None, kind: str) -> Column:
    if stored is None:
        return Column("empty")
    stored = replace(stored, is_implied=False)
    if stored.kind in ("time", "list", "map", "struct", "empty") or (stored.kind, kind) in {
        ("float", "integer"),
        ("timestamp", "date"),
    }:
        return stored  # converting these would lose values, or invent them
    if stored.is_mixed and kind == "text":
        return replace(stored, problem="")
    return replace(stored, kind=kind)


def _for_role(name: str, column: Column, hints: Hints) -> Column:
    if column.kind == "binary" and (name in hints.names or name == hints.target):
        return replace(column, kind="text")
    if hints.is_verbatim(name) and not column.types and column.kind in (*USABLE, "empty"):
        return replace(column, kind="text", style="", markers=())
    return column
