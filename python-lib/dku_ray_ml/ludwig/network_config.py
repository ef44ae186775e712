"""The whole config that Ludwig is given: the user's, with every feature's type and with our defaults."""

import copy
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
# The features that Ludwig gets as another type. As a number, a missing binary is neither true nor false.
# Ludwig's date encoders do not scale the year.
_LUDWIG_TYPE_FOR = {"binary": "number", "date": "vector", "missing": "number"}
_ALREADY_SCALED = {"normalization": None, "missing_value_strategy": "fill_with_const", "fill_value": 0}
_MAX_SERIES_LENGTH = 10_000  # Ludwig's default would drop the values after the 256th
# Ludwig's default, a transformer, takes several times as long on CPUs.
COMBINER = {"type": "concat", "num_fc_layers": 2, "output_size": 128}
TEXT_ENCODER = {"type": "parallel_cnn", "embedding_size": 64, "num_filters": 64, "output_size": 64}
_BATCHES_PER_EPOCH, _MIN_BATCH, _MAX_BATCH = 150, 32, 1024
_RESERVED_NAME = re.compile(r"|items|to_list|combined|_.*")  # Ludwig uses these for its own attributes and losses


def network_config(
    plan: Plan, columns: Sequence[Transform], targets: Sequence[Target], rows: int, epochs: int
) -> tuple[Config, list[NetworkFeature], list[NetworkFeature]]:
    """The config, and what each of its input and output features is made from. `rows` are the training rows."""
    inputs = [
        (feature, _network_input(plan, column, feature))
        for column in columns
        for feature in _configured(plan, "input_features", column.name)
    ]
    flags = [
        ({"name": f"{column.name} is missing"}, NetworkFeature(column.name, "missing"))
        for column in columns
        if _input_type(plan, column) != "category"  # a category has the value MISSING in place of a flag
    ]
    outputs = [
        (feature, _network_output(plan, target, feature))
        for target in targets
        for feature in _configured(plan, "output_features", target.name)
    ]
    config: Config = {"combiner": COMBINER} | plan.config
    config["input_features"] = [_input(feature, source, config) for feature, source in inputs + flags]
    config["output_features"] = [_with_type(feature, source.type, config) for feature, source in outputs]
    _rename_for_ludwig([*config["output_features"], *config["input_features"]])
    if compared := config["combiner"].get("entity_1"):  # the comparator combiner must list every input
        flag_names = [flag["name"] for flag in config["input_features"][len(inputs) :]]
        config["combiner"] = config["combiner"] | {"entity_1": [*compared, *flag_names]}
    config["trainer"] = _trainer(config.get("trainer", {}), rows, epochs)
    return config, [source for _, source in inputs + flags], [source for _, source in outputs]


def has_own_scale(output: Feature, ludwig_type: str, config: Config) -> bool:
    """Whether the config says how a numeric target is scaled, or has an option that needs its unscaled values."""
    options = output | (_defaults(config, ludwig_type).get("decoder") or {}) | (output.get("decoder") or {})
    return bool(
        (output.get("preprocessing") or {}).get("normalization") or options.get("clip") or options.get("softmax")
    )


def without_normalization(feature: Feature) -> Feature:
    """A numeric input whose values we scale, so that the options for filling and scaling them no longer apply."""
    return feature | {"preprocessing": (feature.get("preprocessing") or {}) | _ALREADY_SCALED}


def has_percentage_loss(output: Feature, config: Config) -> bool:
    loss = output.get("loss") or _defaults(config, "number").get("loss") or {}
    return "percentage" in str(loss)


def _defaults(config: Config, ludwig_type: str) -> Feature:
    return config.get("defaults", {}).get(ludwig_type) or {}


def _preprocessing(feature: Feature, ludwig_type: str, config: Config) -> Feature:
    """The user's options, for the type and for the feature."""
    return (_defaults(config, ludwig_type).get("preprocessing") or {}) | (feature.get("preprocessing") or {})


def _network_input(plan: Plan, column: Transform, feature: Feature) -> NetworkFeature:
    input_type = _input_type(plan, column)
    is_unscaled = input_type == "number" and "normalization" in _preprocessing(feature, "number", plan.config)
    return NetworkFeature(column.name, input_type, is_unscaled=is_unscaled)


def _network_output(plan: Plan, target: Target, feature: Feature) -> NetworkFeature:
    output_type = _TYPE_OF_TASK.get(target.task, target.task)
    return NetworkFeature(target.name, output_type, is_unscaled=has_own_scale(feature, output_type, plan.config))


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


def _input(feature: Feature, source: NetworkFeature, config: Config) -> Feature:
    has_encoder = feature.get("encoder") or _defaults(config, source.type).get("encoder")
    if source.type == "date" and has_encoder:
        raise SettingsError(
            f"In {CONFIG}, the date '{source.column}' has an encoder. Ludwig's date encoders do not scale the year, so "
            "dates are encoded for it. Remove the encoder."
        )
    if source.type == "number" and source.is_unscaled:
        options = {"missing_value_strategy": "fill_with_mean"} | _preprocessing(feature, "number", config)
        feature = feature | {"preprocessing": options}
    elif source.type == "number":
        feature = without_normalization(feature)
    elif source.type in ("binary", "missing"):  # the user's options are for Ludwig's binary type, which is not used
        feature = feature | {"preprocessing": _ALREADY_SCALED | {"outlier_strategy": None}}
    elif source.type == "date":
        feature = feature | {"preprocessing": {}, "encoder": {"type": "dense", "output_size": 16}}
    elif source.type == "text" and not has_encoder:
        feature = feature | {"encoder": TEXT_ENCODER}
    return _with_type(feature, _LUDWIG_TYPE_FOR.get(source.type, source.type), config)


def _with_type(feature: Feature, ludwig_type: str, config: Config) -> Feature:
    typed = copy.deepcopy(feature) | {"type": ludwig_type}
    if ludwig_type == "timeseries" and "timeseries_length_limit" not in _preprocessing(feature, ludwig_type, config):
        typed["preprocessing"] = (feature.get("preprocessing") or {}) | {"timeseries_length_limit": _MAX_SERIES_LENGTH}
    return typed


def _rename_for_ludwig(features: list[Feature]) -> None:
    """Make the names unreserved, and unique even after Ludwig has replaced their punctuation."""
    new_names: dict[str, str] = {}
    taken = set()
    for feature in features:
        name = f"column {feature['name']}" if _RESERVED_NAME.fullmatch(feature["name"]) else feature["name"]
        while (without_punctuation := re.sub(r"\W", "_", name)) in taken:
            name += "_"
        taken.add(without_punctuation)
        new_names.setdefault(feature["name"], name)
        feature |= {"name": name, "column": name}
    for feature in features:
        if isinstance(tied := feature.get("tied"), str):
            feature["tied"] = new_names.get(tied, tied)
        if isinstance(dependencies := feature.get("dependencies"), list):
            feature["dependencies"] = [new_names.get(str(name), name) for name in dependencies]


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
