"""A Ludwig config from the form, the user's YAML and a sample of the rows. Ludwig itself is not needed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import yaml

from ..columns.values import DATED, NUMERIC, USABLE
from ..errors import DataError, Problems, SettingsError, suggest
from ..spec.locations import Entry
from ..spec.scripts import LudwigSettings
from ..table.roles import check_usable, no_features
from ..table.schema import Schema
from ..table.shares import Piece
from ..table.sources.base import TableSource
from .values import cells, ludwig_values, strictly_typed

_OUTPUT_TYPES = ("number", "binary", "category", "sequence", "text", "set", "vector", "timeseries")
_TYPES = {"input_features": (*_OUTPUT_TYPES, "bag", "date", "h3"), "output_features": _OUTPUT_TYPES}
_SECTIONS = ("model_type", *_TYPES, "combiner", "trainer", "preprocessing", "defaults", "backend", "ludwig_version")
# These types are filled before Ludwig sees them.
_FILLS: dict[str, list[Any]] = {"binary": [None, "fill_with_false", "fill_with_true"], "h3": [None, "fill_with_const"]}
_SAMPLED_ROWS = 2000  # of each file in the sample
_CONFIG = LudwigSettings.title("config")

Feature = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    left_out: dict[str, str]  # the reason

    @property
    def features(self) -> list[Feature]:
        return [*self.config["input_features"], *self.config["output_features"]]


def user_config(settings: LudwigSettings) -> dict[str, Any]:
    """The YAML, with each feature's `column`. Raises for all that is wrong with it whatever the data."""
    try:
        config = yaml.safe_load(settings.config) or {}
    except yaml.YAMLError as error:
        raise SettingsError(f"{_CONFIG} is not YAML: {' '.join(str(error).split())}. Correct it.") from error
    if not isinstance(config, dict):
        raise SettingsError(f"{_CONFIG} must be a mapping, with keys such as input_features and trainer.")
    problems = Problems()
    for section, content in config.items():
        with problems.gather():
            _check_section(str(section), content)
    problems.raise_any()
    config = {section: content for section, content in config.items() if content and section != "backend"}
    for side in _TYPES:
        config[side] = [{"column": str(feature["name"]), **feature} for feature in config.get(side, [])]
    rules = [
        (
            not (settings.targets or config["output_features"]),
            f"{settings.title('targets')} is empty. Choose the columns to predict.",
        ),
        (
            "split" in config.get("preprocessing", {}),
            f"{_CONFIG} has a split of its own. Remove it, and give a validation dataset or "
            f"{settings.title('validation_fraction')}.",
        ),
        (
            settings.epochs and config.get("trainer", {}).keys() & {"epochs", "train_steps"},
            f"{settings.title('epochs')} and {_CONFIG} both say how long to train. Clear one.",
        ),
        (
            "trust_remote_code" in yaml.safe_dump(config),
            f"{_CONFIG} has trust_remote_code, which runs a stranger's code. Remove it, or use the script recipe.",
        ),
    ]
    for message in (message for is_broken, message in rules if is_broken):
        problems.add(SettingsError(message))
    problems.raise_any()
    return config


def _check_section(section: str, content: Any) -> None:
    if section not in _SECTIONS:
        raise SettingsError(
            f"{_CONFIG} has '{section}', which this recipe cannot honour. {suggest(section, _SECTIONS)}"
        )
    if section == "model_type" and content != "ecd":
        raise SettingsError(f"{_CONFIG} has the model type {content}, and only ecd is supported. Remove it.")
    if section in _TYPES and content:
        if not isinstance(content, list) or not all(isinstance(item, dict) and "name" in item for item in content):
            raise SettingsError(f"In {_CONFIG}, {section} must be a list, each entry with a name. Correct it.")
        for feature in content:
            if (given := feature.get("type")) and given not in _TYPES[section]:
                raise SettingsError(
                    f"In {_CONFIG}, '{feature['name']}' has the type {given}, which {section} cannot have here. "
                    f"{suggest(str(given), _TYPES[section])}"
                )
            if not isinstance(feature.get("preprocessing") or {}, dict):
                raise SettingsError(f"In {_CONFIG}, the preprocessing of '{feature['name']}' must be a mapping.")
    if section in ("combiner", "trainer", "preprocessing", "defaults") and not isinstance(content or {}, dict):
        raise SettingsError(f"In {_CONFIG}, {section} must be a mapping. Correct it.")


def make_plan(settings: LudwigSettings, table: TableSource, files: Sequence[Entry], schema: Schema) -> Plan:
    """A config that lists inputs gets only those, and those that the form names."""
    config, problems = user_config(settings), Problems()
    outputs, inputs = _joined(config["output_features"], settings.targets), config["input_features"]
    inputs, targets = _joined(inputs, settings.features), [feature["column"] for feature in outputs]
    named = [feature["column"] for feature in inputs]
    for name in (*targets, *named, *settings.exclude):
        if name not in schema.columns:
            problems.add(SettingsError(f"There is no column '{name}'. {suggest(name, schema.columns)}"))
        elif name in named and name in (*targets, *settings.exclude):
            problems.add(SettingsError(f"Column '{name}' is a feature, but is also a target or left out. Choose one."))
    problems.raise_any()
    left_out = {
        name: reason
        for name in schema.columns
        if name not in (*targets, *named) and (reason := _reason_to_leave_out(name, schema, settings, bool(named)))
    }
    inputs = inputs or _joined([], [name for name in schema.columns if name not in (*targets, *left_out)])
    names = list(dict.fromkeys(feature["column"] for feature in (*inputs, *outputs)))
    check_usable(schema, names, [], problems)
    problems.raise_any()
    batches = [
        strictly_typed(table, batch, schema)
        for part in table.parts(files)
        for batch in table.read(Piece(part, 0, _SAMPLED_ROWS, 0), schema, names)
    ]
    for side, features in (("input_features", inputs), ("output_features", outputs)):
        config[side] = []
        for feature in features:
            with problems.gather():
                name = feature["column"]
                sample = [batch[name] for batch in batches]
                if whole := _completed(feature, side, schema.columns[name].kind, sample, name in named, config):
                    config[side].append(whole)
                else:
                    left_out[name] = "nearly every value is different, like an identifier"
    problems.raise_any()
    if not config["input_features"]:
        raise no_features(left_out)
    if settings.epochs:
        config["trainer"] = config.get("trainer", {}) | {"epochs": settings.epochs}
    return Plan(config, left_out)


def _joined(configured: list[Feature], names: Sequence[str]) -> list[Feature]:
    known = {feature["column"] for feature in configured}
    return [*configured, *({"name": name, "column": name} for name in dict.fromkeys(names) if name not in known)]


def _reason_to_leave_out(name: str, schema: Schema, settings: LudwigSettings, are_chosen: bool) -> str:
    column = schema.columns[name]
    reasons = [
        (name in settings.exclude, "it was excluded"),
        (are_chosen, "it is not among the chosen features"),
        (not column.is_listed, "it is a partition dimension"),
        (column.kind == "empty", "it has no values"),
        (column.kind not in (*USABLE, "list"), f"it holds {column.kind} values"),
    ]
    return next((reason for applies, reason in reasons if applies), "")


def _completed(
    feature: Feature, side: str, kind: str, sample: list[pa.Array], is_named: bool, config: Mapping[str, Any]
) -> Feature | None:
    name, is_target = feature["column"], side == "output_features"
    if kind not in (*USABLE, "list") or (is_target and kind in DATED and "type" not in feature):
        raise DataError(f"Column '{name}' holds {kind} values, which Ludwig cannot take there. Choose another column.")
    seen = [cell for column in sample for cell in cells(column, name, kind) if cell is not None]
    if not (wanted := feature.get("type") or _inferred(kind, seen, is_target, is_named)):
        return None
    inherited = (config.get("defaults", {}).get(wanted) or {}).get("preprocessing") or {}
    options = inherited | (feature.get("preprocessing") or {})
    if wanted == "date":  # Ludwig would take the day of the run for a missing date
        options = {"fill_value": "1970-01-01 00:00:00"} | options
    if not is_target and (strategy := options.get("missing_value_strategy")) not in _FILLS.get(wanted, [strategy]):
        raise SettingsError(f"In {_CONFIG}, '{name}' cannot have {strategy}. Use {' or '.join(_FILLS[wanted][1:])}.")
    if wanted == "vector" and seen:
        size = Counter(len(cell.split() if isinstance(cell, str) else cell) for cell in seen).most_common(1)[0][0]
        options = {"vector_size": size, "fill_value": " ".join("0" * size)} | options
    whole = feature | {"type": wanted} | ({"preprocessing": options} if options else {})
    values = [value for column in sample for value in ludwig_values(column, kind, whole)]
    if wanted == "binary" and not is_target and False not in values:  # Ludwig's default fails if none is false
        whole["preprocessing"] = {"missing_value_strategy": "fill_with_mode"} | options
    return whole


def _inferred(kind: str, seen: list[Any], is_target: bool, is_named: bool) -> str:
    """Empty for identifiers."""
    if kind == "boolean" or (is_target and kind in NUMERIC and seen and set(seen) <= {"0", "1"}):
        return "binary"
    if kind in NUMERIC or kind in DATED:
        return "number" if kind in NUMERIC else "date"
    if kind == "list":
        items = [item for cell in seen for item in cell]
        if any(isinstance(item, float) for item in items):
            return "vector" if len(set(map(len, seen))) == 1 else "timeseries"
        return "sequence" if any(len(set(map(str, cell))) < len(cell) for cell in seen) else "set"
    distinct = len(set(seen)) / max(len(seen), 1)
    if distinct > 0.2 and sum(len(cell.split()) for cell in seen) >= 3 * len(seen):
        return "text"
    return "" if distinct > 0.95 and len(seen) >= 100 and not (is_target or is_named) else "category"
