"""Which columns a Ludwig training uses, and the types that the config or the first rows give them.

All other columns get their types later and from all the rows, as in an XGBoost training.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ..columns.lists import (
    SHORTENED,
    are_bracketed_labels,
    arrays_as_text,
    is_array,
    item_names,
    item_numbers,
    parse_items,
)
from ..columns.values import DATED, as_instants, as_numbers
from ..errors import DataError, Problems, SettingsError, suggest
from ..spec.locations import Entry
from ..spec.ludwig import LudwigSettings
from ..spec.settings import TrainSettings
from ..table.roles import Roles, assign_roles, check_usable
from ..table.schema import Schema
from ..table.shares import Piece
from ..table.sources.base import TableSource
from .config import CONFIG, SIDES, Config, Feature, user_config
from .features import ARRAY_TYPES, NUMBER_ARRAY_TYPES, h3_cell, require_length

_SAMPLED_ROWS = 2000  # of each file that is looked at
_SEARCHED_ROWS = 200_000  # of each such file, for a column that has no value in the sampled rows
_EMPTY_ARRAY = "[]"


@dataclass(frozen=True)
class Plan:
    config: Config  # the user's
    targets: list[str]
    features: list[str]  # empty: all that are usable
    types: dict[str, str]  # Ludwig's, by column
    arrays: dict[str, str]  # for each column of arrays in brackets, the kind of its items: integer, float or text

    def columns_of_type(self, *types: str) -> list[str]:
        return [name for name, its_type in self.types.items() if its_type in types]

    def output_feature(self, target: str) -> Feature:
        """As the config has it; empty if it does not."""
        return next((one for one in self.config["output_features"] if one["column"] == target), {})

    def train_settings(self, settings: LudwigSettings, target: str = "") -> TrainSettings:
        """For one of the targets. By default it is the one that the split goes by: the first that holds no arrays."""
        target = target or min(self.targets, key=lambda name: name in self.columns_of_type(*ARRAY_TYPES, "text"))
        tasks = {"": "auto", "binary": "binary", "category": "multiclass"}
        return settings.as_train_settings(
            target=target,
            task=tasks.get(self.types.get(target, ""), "regression"),
            positive_class=(self.output_feature(target).get("preprocessing") or {}).get("fallback_true_label") or "",
            features=self.features,
            exclude=[*settings.exclude, *(name for name in self.targets if name != target)],
            categorical=self.columns_of_type("category"),
            text=[name for name in self.columns_of_type(*ARRAY_TYPES, "text", "h3") if name not in self.targets],
        )

    def roles(self, schema: Schema, settings: TrainSettings) -> Roles:
        """As for XGBoost, with arrays read as their text, and with all the targets."""
        arrays = [name for name in self.columns_of_type(*ARRAY_TYPES) if name in schema.columns]
        as_text = {name: replace(schema.columns[name], kind="text") for name in arrays}
        roles = assign_roles(replace(schema, columns=schema.columns | as_text), settings)
        check_usable(schema, self.targets, [], problems := Problems())
        problems.raise_any()
        kinds = roles.kinds | {name: schema.columns[name].kind for name in self.targets}
        return replace(
            roles,
            kinds=kinds | {name: "list" for name in arrays if name in kinds},
            left_out={name: reason for name, reason in roles.left_out.items() if name not in self.targets},
            related={name: form for name, form in roles.related.items() if name not in self.targets},
            targets=tuple(self.targets),
        )


def make_plan(settings: LudwigSettings, table: TableSource, files: Sequence[Entry], schema: Schema) -> Plan:
    """A config that lists inputs gets only those, and those that the form names."""
    config = user_config(settings)
    features = list(dict.fromkeys([*(one["column"] for one in config["input_features"]), *settings.features]))
    targets = list(dict.fromkeys([*(one["column"] for one in config["output_features"]), *settings.targets]))
    _check_names(settings, schema, targets, features)
    types, arrays, problems = _given_types(config), {}, Problems()
    used = [*targets, *(features or (name for name in schema.columns if name not in (*targets, *settings.exclude)))]
    looked_at = [name for name in used if name in types or schema.columns[name].kind in ("list", "text")]
    first_values = _first_values(table, files, schema, looked_at, _SAMPLED_ROWS)
    empty = [name for name in looked_at if all(text == _EMPTY_ARRAY for text in first_values[name])]
    first_values |= _first_values(table, files, schema, empty, _SEARCHED_ROWS)
    for name in looked_at:
        with problems.gather():
            texts, kind = first_values[name], schema.columns[name].kind
            holds_arrays = kind == "list" or (kind == "text" and bool(texts) and all(map(is_array, texts)))
            if name not in types and kind == "text" and holds_arrays:
                holds_arrays = not are_bracketed_labels(texts)
            if kind == "list" and (not texts or _is_nested(texts)) and name not in (*targets, *features):
                continue
            if holds_arrays and types.get(name, "set") in ARRAY_TYPES:
                arrays[name] = _item_kind(texts, name)
                types.setdefault(name, _array_type(texts, arrays[name]))
            elif name in targets and name not in types and _are_sentences(texts):
                types[name] = "text"
            _check_fits(name, types.get(name, ""), kind, texts)
    problems.raise_any()
    return Plan(config, targets, features, types, arrays)


def _first_values(
    table: TableSource, files: Sequence[Entry], schema: Schema, names: list[str], rows: int
) -> dict[str, list[str]]:
    """By column, as text: a sample of the values in the first `rows` rows of each file, without the missing ones."""
    found: dict[str, list[str]] = {name: [] for name in names}
    for part in table.parts(files) if names else []:
        wanted = dict.fromkeys(names, _SAMPLED_ROWS)
        for raw in table.read(Piece(part, 0, rows, 0), schema, names):
            batch = table.typed(raw, schema)
            for name in (name for name in names if wanted[name]):
                texts = arrays_as_text(batch[name], name).drop_null().to_pylist()
                filled = [text for text in texts if text != _EMPTY_ARRAY][: wanted[name]]
                wanted[name] -= len(filled)
                found[name] += filled
                if _EMPTY_ARRAY in texts:  # one is enough to show that the lengths differ
                    found[name].append(_EMPTY_ARRAY)
            if not any(wanted.values()):
                break
    return found


def _check_names(settings: LudwigSettings, schema: Schema, targets: list[str], features: list[str]) -> None:
    problems = Problems()
    for name in (*targets, *features, *settings.exclude):
        if name not in schema.columns:
            problems.add(SettingsError(f"There is no column '{name}'. {suggest(name, schema.columns)}"))
        elif name in features and name in (*targets, *settings.exclude):
            problems.add(SettingsError(f"Column '{name}' is a feature, but is also a target or left out. Choose one."))
        elif name in targets and name in (settings.time_column, settings.split_by):
            problems.add(SettingsError(f"The target '{name}' cannot also be the time or split column. Choose another."))
        elif name in targets and (kind := schema.columns[name].kind) in (*DATED, "map", "struct", "binary"):
            problems.add(DataError(f"Column '{name}' holds {kind} values, which cannot be a target. Choose another."))
    problems.raise_any()


def _given_types(config: Config) -> dict[str, str]:
    types: dict[str, str] = {}
    for feature in (feature for side in SIDES for feature in config[side] if feature.get("type")):
        if types.setdefault(feature["column"], feature["type"]) != feature["type"]:
            raise SettingsError(f"{CONFIG} gives the column '{feature['column']}' two types. Copy the column for one.")
    return types


def _is_nested(texts: list[str]) -> bool:
    return any(isinstance(item, (list, dict)) for text in texts for item in parse_items(text))


def _item_kind(texts: list[str], name: str) -> str:
    if _is_nested(texts):
        raise DataError(f"Column '{name}' holds arrays of arrays or of objects. Flatten them, or leave it out.")
    if any(SHORTENED in parse_items(text) and f"{SHORTENED} " in text for text in texts):
        raise DataError(f"Column '{name}' holds arrays that were shortened with '...'. Save them as JSON or Parquet.")
    kinds = {type(item) for text in texts for item in parse_items(text) if item is not None}
    return "integer" if kinds == {int} else "float" if kinds and kinds <= {int, float} else "text"


def _array_type(texts: list[str], item_kind: str) -> str:
    cells = [item_names(text) for text in texts]
    if item_kind == "float":
        return "vector" if len(set(map(len, cells))) == 1 else "timeseries"
    return "sequence" if any(len(set(cell)) < len(cell) for cell in cells) else "set"


def _are_sentences(texts: list[str]) -> bool:
    """Values that repeat are classes, however many words they have."""
    unique = [text for text, rows in Counter(texts).items() if rows == 1]
    return len(unique) > 0.2 * len(texts) and sum(len(text.split()) for text in unique) >= 3 * len(unique)


def _check_fits(name: str, wanted: str, kind: str, texts: list[str]) -> None:
    """Raises for a value among the first rows that the type cannot take."""
    if kind == "list" and wanted not in ARRAY_TYPES:
        raise DataError(f"Column '{name}' holds arrays, which do not fit the type {wanted}. Change it in {CONFIG}.")
    if wanted == "h3" and kind == "float":
        raise DataError(f"Column '{name}' holds floats, which cannot keep an H3 cell. Store it as bigint or as text.")
    for text in texts if wanted == "h3" else []:
        h3_cell(text, name)
    arrays = [item_numbers(text, name) for text in texts] if wanted in NUMBER_ARRAY_TYPES else []
    for size, _ in Counter(map(len, arrays)).most_common(1) if wanted == "vector" else []:
        for array in arrays:
            require_length(array, size, name)
    has_no_digit = bool(texts) and not any(character.isdigit() for text in texts for character in text)
    if kind == "text" and wanted in ("number", "date") and has_no_digit:
        (as_numbers if wanted == "number" else as_instants)(pa.array(texts), name)
