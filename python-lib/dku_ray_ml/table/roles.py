"""Which column does what, and whether the settings fit the schema."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..columns.names import mentions_a_time, names_an_id
from ..columns.values import DATED, NUMERIC, USABLE
from ..errors import DataError, Problems, listed, suggest
from ..spec.settings import TrainSettings
from .schema import Schema

ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_SINGLE = ("target", "weight", "exposure", "group", "time_column", "split_by")
_SEVERAL = ("features", "exclude", "categorical", "text", "partition_columns", "segments")


class Parsed(NamedTuple):
    """What a column of text turned out to hold."""

    kind: str
    style: str = ""
    zone: str = ""


@dataclass(frozen=True)
class Roles:
    inputs: dict[str, str]  # candidate features, each read as "number", "text", "date" or "timestamp"
    left_out: dict[str, str]  # the reason
    kinds: dict[str, str]  # of the inputs, and of the columns that a row is measured by
    zones: dict[str, str]  # of the inputs whose times have one in training
    related: dict[str, str] = field(default_factory=dict)  # as `inputs`: no features, but the split may go by them
    styles: dict[str, str] = field(default_factory=dict)  # of the columns whose text is read as numbers or dates
    targets: tuple[str, ...] = ()  # all those of a Ludwig model. The settings name only one

    def with_parsed(self, parsed: Mapping[str, Parsed]) -> "Roles":
        def reformed(forms: dict[str, str]) -> dict[str, str]:
            return forms | {name: _form(one.kind) for name, one in parsed.items() if name in forms}

        return replace(
            self,
            inputs=reformed(self.inputs),
            related=reformed(self.related),
            kinds=self.kinds | {name: one.kind for name, one in parsed.items() if name in self.kinds},
            zones=self.zones | {name: one.zone for name, one in parsed.items() if one.zone},
            styles=self.styles | {name: one.style for name, one in parsed.items() if one.style},
        )

    def without(self, left_out: dict[str, str]) -> "Roles":
        inputs = {name: form for name, form in self.inputs.items() if name not in left_out}
        return replace(self, inputs=inputs, left_out=self.left_out | left_out)


def check_names(names: Iterable[str], settings: TrainSettings, problems: Problems) -> None:
    known = dict.fromkeys(names)
    for setting in _SINGLE + _SEVERAL:
        value = getattr(settings, setting)
        for name in value if setting in _SEVERAL else filter(None, [value]):
            if name not in known:
                problems.add(settings.no_such_column(setting, name, known))


def assign_roles(schema: Schema, settings: TrainSettings) -> Roles:
    """Raises one error for all the settings that the columns cannot serve."""
    problems = Problems()
    check_names(schema.columns, settings, problems)
    inputs, left_out = {}, {}
    for name, column in schema.columns.items():
        if name == settings.target:
            continue
        reason = _reason_to_leave_out(name, schema, settings)
        if not reason:
            inputs[name] = "text" if name in settings.read_as_text else _form(column.kind)
        elif name in settings.features and name not in settings.exclude:
            problems.add(
                DataError(
                    f"Column '{name}' is named in {settings.title('features')}, but cannot be one: {reason}. Remove "
                    "it from the list."
                )
            )
        else:
            left_out[name] = reason
    used = [
        name
        for name in (*inputs, *(getattr(settings, s) for s in _SINGLE), *settings.segments)
        if name in schema.columns and (name or name in inputs)
    ]
    check_usable(schema, used, [*settings.read_as_text, settings.group, settings.split_by], problems)
    allowed = {
        "target": (*NUMERIC, "text"),
        "weight": NUMERIC,
        "exposure": NUMERIC,
        "time_column": (*NUMERIC, *DATED, "text"),
        "group": USABLE,
        "split_by": USABLE,
    }
    named = [(setting, getattr(settings, setting), kinds) for setting, kinds in allowed.items()]
    for setting, name, kinds in [*named, *(("segments", name, USABLE) for name in settings.segments)]:
        if name and name in schema.columns and (kind := schema.columns[name].kind) not in kinds:
            holds = "no values" if kind == "empty" else f"{kind} values"
            problems.add(
                DataError(
                    f"{settings.title(setting)} names '{name}', which holds {holds}. Choose another column, or change "
                    "its type."
                )
            )
    if not inputs and not problems.found:
        problems.add(no_features(left_out))
    problems.raise_any()
    zones = {name: zone for name in inputs if inputs[name] == "timestamp" and (zone := schema.columns[name].zone)}
    needed = {*inputs, settings.target, settings.weight, settings.exposure, settings.group, *settings.segments}
    read = {name: schema.columns[name].kind for name in used if name in needed}
    styled = [name for name, form in inputs.items() if form != "text" and schema.columns[name].needs_style]
    return Roles(inputs, left_out, read, zones, _related(schema, left_out, settings), schema.styles(styled))


def is_readable(schema: Schema, name: str) -> bool:
    return name in schema.columns and schema.columns[name].kind in USABLE


def _form(kind: str) -> str:
    return kind if kind in (*DATED, "text") else "number"


def _related(schema: Schema, left_out: Iterable[str], settings: TrainSettings) -> dict[str, str]:
    """Leaving out a date or an id does not make the rows independent, so the split still reads it."""
    related = {}
    for name in left_out:
        column = schema.columns[name]
        may_divide = column.kind in DATED or names_an_id(name) or mentions_a_time(name)
        if name and name == settings.time_column:
            related[name] = _form(column.kind)
        elif name and name == settings.split_by:
            related[name] = "text"
        elif settings.split == "auto" and may_divide and is_readable(schema, name) and not column.problem:
            related[name] = _form(column.kind)
    return related


def no_features(left_out: dict[str, str]) -> DataError:
    reasons = "; ".join(f"'{name}': {reason}" for name, reason in list(left_out.items())[:8])
    return DataError(
        f"No column can serve as a feature ({reasons or 'there is only the target'}). Add columns of numbers, "
        "categories or dates."
    )


def check_usable(schema: Schema, names: Iterable[str], as_categories: Iterable[str], problems: Problems) -> None:
    forgiven = set(as_categories)
    for name in names:
        column = schema.columns[name]
        if column.problem and not (column.is_mixed and name in forgiven):
            problems.add(DataError(column.problem))


def check_present(schema: Schema, names: Iterable[str], as_categories: Iterable[str], what: str) -> None:
    """Check that a table to validate on or to score has these columns."""
    problems, names = Problems(), list(names)
    if absent := [name for name in names if name not in schema.columns]:
        spare = [name for name in schema.columns if name not in names]
        hint = suggest(absent[0], spare) if spare else ""
        problems.add(
            DataError(
                f"{what} lacks the column(s) {listed(absent)}. Add or rename them. "
                f"{hint if hint.startswith('Did') else ''}".strip()
            )
        )
    check_usable(schema, [name for name in names if name in schema.columns], as_categories, problems)
    problems.raise_any()


def _reason_to_leave_out(name: str, schema: Schema, settings: TrainSettings) -> str:
    column = schema.columns[name]
    is_chosen = name in settings.features or name in settings.partition_columns
    is_named = is_chosen or name in settings.read_as_text
    reasons = [
        (name and name == settings.weight, "it is the row weight"),
        (name and name == settings.exposure, "it is the exposure"),
        (name and name == settings.group, "it is the query column"),
        (name in settings.exclude, "it was excluded"),
        (settings.features and not is_chosen, "it is not among the chosen features"),
        (
            name and name == settings.split_by and not is_named,
            "it groups the rows, and new groups have none of its values",
        ),
        (
            name and name == settings.time_column and name in settings.categorical,
            "it orders the hold-out, which has none of its categories",
        ),
        (
            not column.is_listed and not is_named and (name != settings.time_column or column.kind in NUMERIC),
            "it is a partition dimension that no setting names",
        ),
        (column.is_implied and not is_named, "it is a row index, or the partition that all rows are in"),
        (column.kind == "empty", "it has no values"),
        (column.kind not in USABLE, f"it holds {column.kind} values"),
        (ROW_INDEX.fullmatch(name) and not is_named, "it has no name, like a saved row index"),
    ]
    return next((reason for applies, reason in reasons if applies), "")
