"""A DSS dataset's files, format and schema."""

import codecs
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import DataError
from ..spec.locations import Dialect, Location, Source
from .calls import ask, logger

if TYPE_CHECKING:  # the tutorial helpers have no pyarrow
    from ..table.dss_types import DssColumn

Dimension = Mapping[str, Any]  # of a dataset's partitioning
_KINDS = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("date", "datetimenotz"), "timestamp"),
    "boolean": "boolean",
    "dateonly": "date",
    "array": "list",
    "map": "map",
    "object": "struct",
}
_PERIODS = {"YEAR": ("integer", ""), "MONTH": ("date", "-01"), "DAY": ("date", ""), "HOUR": ("timestamp", ":00:00")}


def read_source(dataset: Any, name: str, config: Mapping[str, Any], location: Location) -> Source:
    """The files of the partitions that DSS asks for, with what it knows of them."""
    dialect = read_dialect(name, config)
    schema = read_schema(dataset, name)
    if dialect and not schema:
        raise DataError(f"Dataset '{name}' is empty, or has no schema. Build it first.")
    dimensions = (config.get("partitioning") or {}).get("dimensions") or []
    asked = list(getattr(dataset, "read_partitions", None) or []) if dimensions else []
    files = ask(f"list the files of '{name}'", lambda: dataset.get_files_info(partitions=asked), 600)
    values: dict[str, dict[str, str | None]] = {}
    if dimensions:
        by_partition = files.get("pathsByPartition") or {}
        for partition in asked or by_partition:
            if not by_partition.get(partition):
                logger.warning("Partition %s of '%s' has no files", partition, name)
            for file in filter(_has_bytes, by_partition.get(partition) or []):
                values[file["path"].lstrip("/")] = partition_values(dimensions, partition)
    return Source(
        location=location,
        paths=list(values)
        if dimensions
        else [file["path"].lstrip("/") for file in filter(_has_bytes, files.get("globalPaths") or [])],
        dialect=dialect,
        schema_kinds=kinds_of(schema) or None,
        local_times=local_times(schema),
        dimension_kinds=dimension_kinds(dimensions),
        dimension_values=values,
    )


def dimension_kinds(dimensions: Sequence[Dimension]) -> dict[str, str]:
    return {dimension["name"]: _period(dimension)[0] for dimension in dimensions}


def partition_values(dimensions: Sequence[Dimension], partition: str) -> dict[str, str | None]:
    """From a partition's id."""
    parts = zip(dimensions, partition.split("|"), strict=True)
    return {dimension["name"]: _value(dimension, part) for dimension, part in parts}


def kinds_of(schema: "list[DssColumn]") -> dict[str, str]:
    return {column["name"]: _KINDS.get(column["type"], "text") for column in schema}


def local_times(schema: "list[DssColumn]") -> list[str]:
    return [column["name"] for column in schema if column["type"] == "datetimenotz"]


def read_schema(dataset: Any, name: str) -> "list[DssColumn]":
    return [
        dict(column)
        for column in ask(f"give the schema of '{name}'", lambda: dataset.read_schema(raise_if_empty=False))
    ]


def read_dialect(name: str, config: Mapping[str, Any]) -> Dialect | None:
    """None for Parquet."""
    kind, params = config.get("formatType"), config.get("formatParams") or {}
    if kind == "parquet":
        return None
    remedy = "Store it as Parquet, in its settings or with a Sync recipe."
    if kind != "csv":
        raise DataError(f"Dataset '{name}' has the format {str(kind).title()}, and not Parquet or CSV.", remedy)
    style, compression = params.get("style") or "excel", params.get("compress") or ""
    separator = (params.get("separator") or "\t").replace("\\t", "\t").replace("\\u0001", "\x01")
    charset = params.get("charset") or "utf8"
    try:
        codecs.lookup(charset)
    except LookupError as error:
        raise DataError(f"Dataset '{name}' has the charset {charset}, which is not supported.", remedy) from error
    if (
        style not in ("excel", "unix", "escape_only_no_quote", "no_escape_no_quote")
        or compression not in ("", "gz")
        or len(separator.encode()) > 1
    ):
        raise DataError(
            f"Dataset '{name}' has a CSV style, separator or compression that is not supported ({style}, "
            f"{separator!r}, {compression or 'none'}).",
            remedy,
        )
    return Dialect(
        separator=separator,
        quote="" if style.endswith("no_quote") else params.get("quoteChar", '"'),
        escape=params.get("escapeChar", "\\") if style in ("unix", "escape_only_no_quote") else "",
        encoding=charset,
        header=bool(params.get("parseHeaderRow")),
        skip_before=int(params.get("skipRowsBeforeHeader") or 0),
        skip_after=int(params.get("skipRowsAfterHeader") or 0),
        gzip=compression == "gz",
        dates=params.get("dateSerializationFormat") or "ISO",
        nested=params.get("arrayMapFormat") or "json",
    )


def _has_bytes(file: Mapping[str, Any]) -> bool:
    return bool(file.get("size", 1))


def _period(dimension: Dimension) -> tuple[str, str]:
    return (
        _PERIODS[(dimension.get("params") or {}).get("period", "DAY")]
        if dimension.get("type") == "time"
        else ("text", "")
    )


def _value(dimension: Dimension, part: str) -> str:
    kind, completion = _period(dimension)
    return (f"{part[:10]} {part[11:]}" if kind == "timestamp" else part) + completion
