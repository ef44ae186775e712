"""The columns that scoring reads, and those that it copies."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ..errors import DataError, Problems, SettingsError, listed, suggest
from ..spec.jobs import ScoreJob
from ..table.encoding import Encoding
from ..table.roles import check_present
from ..table.schema import Column, Schema
from .predictor import output_schema

_PARSED = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}


def reading_hints(features: Mapping[str, Any]) -> dict[str, str]:
    """How a run wants a text file's columns read."""
    return dict(features["styles"])


def passed_columns(
    job: ScoreJob, schema: Schema, encoding: Encoding, is_certain: bool = True
) -> dict[str, pa.DataType]:
    """The input columns that are copied, each with the one type that holds all its values.

    Raises for a table that the model cannot score. Unless `is_certain`, only names are judged.
    """
    problems = Problems()
    needed = [column.name for column in encoding.inputs]
    categories = [column.name for column in encoding.inputs if column.encoding == "category"]
    with problems.gather():
        check_present(schema, needed, categories if is_certain else needed, "The dataset to score")
    for column in encoding.inputs if is_certain else []:
        kind = schema.columns.get(column.name, Column("empty")).kind
        if (
            kind not in ("empty", "text")
            and column.encoding != "category"
            and (kind in ("date", "timestamp")) != (column.encoding == "date")
        ):
            problems.add(
                DataError(
                    f"Column '{column.name}' is {kind}, but the model was trained on {column.kind}. Change its type."
                )
            )
    chosen = job.settings.columns or [name for name, column in schema.columns.items() if column.is_listed]
    title, types = job.settings.title("columns"), {}
    for name in chosen:
        if name not in schema.columns:
            problems.add(
                SettingsError(f"{title} names '{name}', but there is no such column. {suggest(name, schema.columns)}")
            )
        elif name in output_schema(encoding, job.settings.explain).names:
            problems.add(
                SettingsError(f"The dataset already has a column '{name}'. Rename it, or list the others in {title}.")
            )
        elif is_certain:
            with problems.gather():
                is_declared = name in job.output_types and not schema.columns[name].types
                types[name] = (
                    pa.type_for_alias(job.output_types[name])
                    if is_declared
                    else _one_type(name, schema.columns[name], title)
                )
                if job.output_dialect and schema.columns[name].kind == "binary":
                    raise DataError(
                        f"Column '{name}' is binary, which CSV cannot hold. Store the output as Parquet, or leave it "
                        f"out of {title}."
                    )
    problems.raise_any()
    return types


def _one_type(name: str, column: Column, title: str) -> pa.DataType:
    if column.problem and (column.types or not column.is_mixed):
        raise DataError(f"{column.problem} Or leave it out of {title}.")
    if not column.types:
        return pa.string() if column.is_lossy else _PARSED.get(column.kind, pa.string())
    if len(column.types) == 1:
        return column.types[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in column.types]
    try:
        return (
            pa.unify_schemas([pa.schema([(name, kind)]) for kind in plain], promote_options="permissive").field(0).type
        )
    except pa.ArrowException:
        if column.kind in ("timestamp", "text", "float"):
            return _PARSED.get(column.kind, pa.string())
        raise DataError(
            f"Column '{name}' has types that no single one can hold: {listed(plain)}. Give it one type, or leave it "
            f"out of {title}."
        ) from None
