"""The whole config that Ludwig is given: the user's, with every feature's type and with our defaults."""

import math
import re
from collections.abc import Sequence

from ..errors import DataError, SettingsError
from ..predict.encoding import Target
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.number import Number
from ..predict.transforms.text import Text
from .config import CONFIG, Config, Feature
from .features import NetworkFeature
from .plan import Plan

_TYPE_OF_TASK = {"binary": "binary", "multiclass": "category", "regression": "number"}
# As a number, a missing binary is neither true nor false. Ludwig's own date feature takes the year unscaled.
_GIVEN_AS = {"binary": "number", "date": "vector", "missing": "binary"}
# Ludwig's default, a transformer, takes several times as long on CPUs.
COMBINER = {"type": "concat", "num_fc_layers": 2, "output_size": 128}
TEXT_ENCODER = {"type": "parallel_cnn", "embedding_size": 64, "num_filters": 64, "output_size": 64}
_BATCHES_PER_EPOCH, _MIN_BATCH, _MAX_BATCH = 150, 32, 1024
_RESERVED_NAME = re.compile(r"|items|to_list|combined|_.*")  # they would replace attributes within Ludwig


def network_config(
    plan: Plan, columns: Sequence[Transform], targets: Sequence[Target], rows: int, epochs: int
) -> tuple[Config, list[NetworkFeature], list[NetworkFeature]]:
    """The config, and what each of its input and output features is made from. `rows` are the training rows."""
    inputs = [
        (feature, NetworkFeature(column.name, _input_type(plan, column)))
        for column in columns
        for feature in _configured(plan, "input_features", column.name)
    ]
    flags = [
        ({"name": f"{column.name} is missing"}, NetworkFeature(column.name, "missing"))
        for column in columns
        if _input_type(plan, column) != "category"  # that has a category for it
    ]
    outputs = [
        (feature, NetworkFeature(target.name, _TYPE_OF_TASK.get(target.task, target.task)))
        for target in targets
        for feature in _configured(plan, "output_features", target.name)
    ]
    config: Config = {"combiner": COMBINER} | plan.config
    config["input_features"] = [_input(feature, own, config) for feature, own in inputs + flags]
    config["output_features"] = [_named(feature, own.type) for feature, own in outputs]
    if compared := config["combiner"].get("entity_1"):  # the comparator must name every input
        config["combiner"] = config["combiner"] | {"entity_1": [*compared, *(flag["name"] for flag, _ in flags)]}
    config["trainer"] = _trainer(config.get("trainer", {}), rows, epochs)
    return config, [own for _, own in inputs + flags], [own for _, own in outputs]


def has_own_scale(output: Feature) -> bool:
    """Whether the config says how a numeric target is scaled, or gives an option in the target's own unit."""
    return bool((output.get("preprocessing") or {}).get("normalization") or output.get("clip"))


def _configured(plan: Plan, side: str, column: str) -> list[Feature]:
    return [feature for feature in plan.config[side] if feature["column"] == column] or [{"name": column}]


def _input_type(plan: Plan, column: Transform) -> str:
    found = {Category: "category", Date: "date", Text: "text"}.get(type(column), "number")
    wanted = plan.types.get(column.name) or ("binary" if found == "number" and column.kind == "boolean" else found)
    has_two_values = isinstance(column, Category) and len(column.vocabulary) <= 2
    if wanted == "binary" and (has_two_values or isinstance(column, Number)):
        return wanted
    if wanted in ("number", "binary", "date") and wanted != found:
        raise DataError(
            f"Column '{column.name}' does not fit its Ludwig type, {wanted}: it was read as {found}. Correct its "
            f"values, or give it another type in {CONFIG}."
        )
    return wanted


def _input(feature: Feature, own: NetworkFeature, config: Config) -> Feature:
    defaults = config.get("defaults", {}).get(own.type) or {}
    has_encoder = feature.get("encoder") or defaults.get("encoder")
    if own.type == "date" and has_encoder:
        raise SettingsError(
            f"In {CONFIG}, the date '{own.column}' has an encoder, and Ludwig's take the year unscaled. Remove it."
        )
    if own.type in _GIVEN_AS:  # such options are for another type, and only say how to fill a missing value
        feature = {key: value for key, value in feature.items() if key != "preprocessing"}
    if own.type in ("number", "binary"):
        given = (defaults.get("preprocessing") or {}) if own.type == "number" else {}
        options = {"missing_value_strategy": "fill_with_mean"} | given | (feature.get("preprocessing") or {})
        feature = feature | {"preprocessing": options}
    if own.type == "text" and not has_encoder:
        feature = feature | {"encoder": TEXT_ENCODER}
    if own.type == "date":
        feature = feature | {"encoder": {"type": "dense", "output_size": 16}}
    return _named(feature, _GIVEN_AS.get(own.type, own.type))


def _named(feature: Feature, ludwig_type: str) -> Feature:
    name = f"column {feature['name']}" if _RESERVED_NAME.fullmatch(feature["name"]) else feature["name"]
    return feature | {"name": name, "column": name, "type": ludwig_type}


def _trainer(given: Config, rows: int, epochs: int) -> Config:
    """Ludwig would choose the batch size by timing it, and stop early by the first target's own metric."""
    trainer = given | ({"epochs": epochs} if epochs else {})
    if trainer.get("batch_size", "auto") == "auto":
        by_rows = 2 ** round(math.log2(max(rows / _BATCHES_PER_EPOCH, _MIN_BATCH)))
        limits = (trainer.get("max_batch_size"), trainer.get("effective_batch_size"))
        trainer["batch_size"] = min(by_rows, _MAX_BATCH, *(limit for limit in limits if isinstance(limit, int)))
    if not trainer.keys() & {"validation_field", "validation_metric"}:
        trainer |= {"validation_field": "combined", "validation_metric": "loss"}
    return trainer
