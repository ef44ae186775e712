"""Ludwig runs of formats 1 and 2. They have no `features.json`, and their rows were converted in another way."""

import json
import math
import re
from dataclasses import asdict
from typing import Any, cast

import numpy as np
import pyarrow as pa
import yaml

from ..columns.lists import arrays_as_text, is_array, item_numbers, parse_items
from ..columns.values import as_instants, as_numbers, as_text, kind_of
from ..errors import DataError
from ..predict.encoding import Encoding, Features, Target
from ..predict.transforms.array import Array
from ..predict.transforms.base import Transform
from ..predict.transforms.date import Date
from ..predict.transforms.derived import Inputs
from ..predict.transforms.number import Number
from .config import Feature
from .features import (
    ARRAY_TYPES,
    NO_H3_CELL,
    NUMBER_ARRAY_TYPES,
    NetworkFeature,
    Values,
    h3_cell,
    require_length,
    space_separated,
)
from .files import HYPERPARAMETERS, METADATA, Files
from .model import NetworkModel

_TRUTHS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(("0", "false", "f", "no", "n"), False)


def features_of(config_yaml: bytes, files: Files) -> Features:
    """What `features.json` would hold. Nothing is known of the training rows, so no column can count as broken."""
    config, metadata = yaml.safe_load(config_yaml), json.loads(files[METADATA])
    in_model = json.loads(files[HYPERPARAMETERS])["output_features"]
    targets = [
        {"target": asdict(_target(feature["column"], own["type"], metadata[own["name"]])), "threshold": None}
        | ({"threshold": own["threshold"]} if own["type"] == "binary" else {})
        for feature, own in zip(config["output_features"], in_model, strict=True)
    ]
    columns = {feature["column"]: _transform(feature) for feature in config["input_features"]}
    stored = Encoding(list(columns.values()), Target("", "", "")).to_json()
    outputs = [
        asdict(NetworkFeature(feature["column"], feature["type"], is_unscaled=True))
        for feature in config["output_features"]
    ]
    network = {"inputs": [], "outputs": outputs, "format_2_inputs": config["input_features"]}
    others = {"format": 2, "styles": {}, "expected": [], "network": network, "targets": targets}
    return cast(Features, {**stored, **targets[0], **others})


class Format2Model(NetworkModel):
    def _values(self, table: pa.Table, inputs: Inputs) -> list[Values]:
        return [
            _filled(_converted(table[feature["column"]], feature), feature)
            for feature in self._stored["format_2_inputs"]
        ]


def _target(name: str, ludwig_type: str, metadata: dict[str, Any]) -> Target:
    if ludwig_type == "binary":
        return Target(name, "binary", "boolean", [False, True])
    if ludwig_type == "category":
        return Target(name, "multiclass", "text", metadata["idx2str"])
    return Target(name, "regression", "float") if ludwig_type == "number" else Target(name, ludwig_type, "text")


def _transform(feature: Feature) -> Transform:
    """It only says how to parse the column. The share of missing values is unknown: NaN, so no check reports it."""
    name, options = feature["column"], feature.get("preprocessing") or {}
    if feature["type"] == "number":
        return Number(name, "float", math.nan, True)
    if feature["type"] == "date" and not options.get("datetime_format"):
        return Date(name, "timestamp", math.nan, True, parts=["instant"])
    return Array(name, "text", math.nan, True, has_brackets=False)


def _converted(column: pa.Array, feature: Feature) -> list[Any]:
    """None where missing."""
    name, wanted, options = feature["column"], feature["type"], feature.get("preprocessing") or {}
    if wanted == "number":
        return [float(number) if np.isfinite(number) else None for number in as_numbers(column, name)]
    if wanted == "date" and not (kind_of(column.type) == "text" and options.get("datetime_format")):
        pattern = options.get("datetime_format") or "%Y-%m-%d %H:%M:%S"
        return [instant and instant.strftime(pattern) for instant in as_instants(column, name).to_pylist()]
    holds_arrays = kind_of(column.type) == "list" or wanted in ARRAY_TYPES
    texts = (arrays_as_text if holds_arrays else as_text)(column, name).to_pylist()
    return [None if text is None else _of_text(text, feature, holds_arrays) for text in texts]


def _of_text(text: str, feature: Feature, holds_arrays: bool) -> Any:
    name, wanted, options = feature["column"], feature["type"], feature.get("preprocessing") or {}
    if wanted == "binary":
        if label := options.get("fallback_true_label"):
            return text == str(label)
        if (truth := _TRUTHS.get(text.strip().lower())) is None:
            raise DataError(f"Column '{name}' holds '{text[:80]}', which is neither true nor false. Correct the value.")
        return truth
    if wanted == "h3":
        return h3_cell(text, name)
    if wanted in NUMBER_ARRAY_TYPES:
        numbers = item_numbers(text, name)
        return space_separated(require_length(numbers, options.get("vector_size", len(numbers)), name))
    if holds_arrays and is_array(text):
        return " ".join(re.sub(r"\s+", "_", str(item)) for item in parse_items(text) if item is not None)
    return text


def _filled(values: list[Any], feature: Feature) -> list[Any]:
    """Ludwig fills the other types itself."""
    options = feature.get("preprocessing") or {}
    strategy = options.get("missing_value_strategy")
    if strategy in ("ffill", "bfill", "drop_row") and None in values:
        raise DataError(
            f"Column '{feature['column']}' has a missing value, for which this model's {strategy} gives the row no "
            "prediction of its own. Fill it, or train again."
        )
    fillers = {"binary": strategy == "fill_with_true", "h3": options.get("fill_value", NO_H3_CELL)}
    return [fillers.get(feature["type"]) if value is None else value for value in values]
