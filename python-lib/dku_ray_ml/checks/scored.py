"""The columns of a scored table, and the types that they are written with."""

import pyarrow as pa

from ..columns.values import DATED
from ..errors import DataError, Problems, SettingsError, listed
from ..predict.encoding import Encoding, Features
from ..predict.predictor import output_schema
from ..predict.transforms.date import Date
from ..spec.jobs import ScoreJob
from ..table.dss_types import ARROW_TYPES, LATER_TYPES, storable, with_leaves
from ..table.roles import check_present
from ..table.schema import Column, Schema
from .changed_columns import check_allowed_names
from .output_files import fitted_to_output

_PARSED = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
}


def scored_schema(job: ScoreJob, schema: Schema, features: Features, is_certain: bool = True) -> pa.Schema:
    """The input columns that are copied, each with the one type that holds all its values, then the predictions.

    Raises for a table that the model cannot score. Unless `is_certain`, only names are checked.
    """
    problems = Problems()
    with problems.gather():
        check_inputs(schema, Encoding.from_json(features), is_certain, "The dataset to score")
    with problems.gather():
        check_allowed_names(job.settings, Encoding.from_json(features), schema)
    added, types = output_schema(features, job.settings.explain), {}
    title = job.settings.title("columns")
    for name in copied_columns(job, schema):
        if name not in schema.columns:
            problems.add(job.settings.no_such_column("columns", name, schema.columns))
        elif name in added.names:
            problems.add(
                SettingsError(f"The dataset already has a column '{name}'. Rename it, or list the others in {title}.")
            )
        else:
            with problems.gather():
                types[name] = _written_type(job, name, schema.columns[name]) if is_certain else pa.null()
    problems.raise_any()
    types |= {field.name: field.type for field in added}
    if job.kept_types and "reasons" not in job.kept_types and job.settings.explain:  # the output keeps its columns
        del types["reasons"]
    return pa.schema(fitted_to_output(job, types, is_certain))


def copied_columns(job: ScoreJob, schema: Schema) -> list[str]:
    return job.settings.columns or [name for name, column in schema.columns.items() if column.is_listed]


def check_inputs(schema: Schema, encoding: Encoding, is_certain: bool, what: str) -> None:
    needed, problems = encoding.needed, Problems()
    categories = [column.name for column in encoding.inputs if column.reads_text]
    with problems.gather():
        check_present(schema, needed, categories if is_certain else needed, what)
    for column in encoding.inputs if is_certain else []:
        kind = schema.columns.get(column.name, Column("empty")).kind
        takes_any = column.reads_text or (isinstance(column, Date) and column.is_compact)
        takes_any |= isinstance(column, Date) and bool(column.years) and kind in ("integer", "float")
        if not takes_any and kind not in ("empty", "text", "binary") and (kind in DATED) != isinstance(column, Date):
            problems.add(
                DataError(
                    f"Column '{column.name}' is {kind}, but the model was trained on {column.kind}. Change its type."
                )
            )
    problems.raise_any()


def _written_type(job: ScoreJob, name: str, column: Column) -> pa.DataType:
    title, dialect = job.settings.title("columns"), job.output_dialect
    kind = with_leaves(_one_type(name, column, title), _with_room)
    if dialect and column.kind == "binary":
        raise DataError(
            f"Column '{name}' is binary, which CSV cannot hold. Store the output as Parquet, or leave it out of "
            f"{title}."
        )
    if job.declared_types is None:
        return kind.value_type if dialect and pa.types.is_dictionary(kind) else kind
    declared = job.declared_types.get(name, "")
    if not column.types and (column.copied_kind != "text" or column.kind == "empty"):
        kind = ARROW_TYPES.get(declared, kind)
    theirs = job.data.dialect.nested if job.data.dialect else "json"
    if dialect and column.kind in ("list", "map", "struct") and dialect.nested != theirs:
        raise SettingsError(
            f"Column '{name}' is nested, and cannot be written in the output's {dialect.nested} format for arrays. Set "
            f"that format to {theirs}, or leave the column out of {title}."
        )
    kind = storable(kind, column.largest, any(later in job.declared_types.values() for later in LATER_TYPES))
    if dialect and pa.types.is_timestamp(kind):  # which decides whether it is spelled with a Z
        return pa.timestamp(kind.unit, None if declared == "datetimenotz" else "UTC")
    return kind


def _with_room(kind: pa.DataType) -> pa.DataType:
    """Files of 100 categories each have one-byte codes, which cannot number them all."""
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered) if pa.types.is_dictionary(kind) else kind


def _one_type(name: str, column: Column, title: str) -> pa.DataType:
    if column.problem and (column.types or not column.is_mixed):
        raise DataError(f"{column.problem} Or leave it out of {title}.")
    if not column.types:
        kind = column.kind if column.style and not column.is_lossy else column.copied_kind
        return _PARSED.get(kind, pa.string())
    if len(column.types) == 1:
        return column.types[0]
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in column.types]
    try:
        return (
            pa.unify_schemas([pa.schema([(name, kind)]) for kind in plain], promote_options="permissive").field(0).type
        )
    except pa.ArrowException as error:
        if column.kind in ("timestamp", "text", "float"):
            return _PARSED.get(column.kind, pa.string())
        raise DataError(
            f"Column '{name}' has types that no single one can hold: {listed(plain)}. Give it one type, or leave it "
            f"out of {title}."
        ) from error
