"""The one conversion of rows to the values that Ludwig is given, for training and for scoring.

Each column has first been read by its `Transform`, as for XGBoost.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.lists import item_names, item_numbers
from ..errors import DataError
from ..predict.encoding import Encoding, Target
from ..predict.transforms.category import Category
from ..predict.transforms.derived import Inputs

Values = Sequence[Any] | Vector  # of one feature, with one for each row

NUMBER_ARRAY_TYPES = ("vector", "timeseries")
ARRAY_TYPES = (*NUMBER_ARRAY_TYPES, "set", "bag", "sequence")
UNKNOWN, MISSING = "<UNK>", "<MISSING>"  # categories; the first is Ludwig's own
NO_H3_CELL = 576495936675512319  # Ludwig's own
SPACE_IN_ITEM = "\N{OPEN BOX}"  # Ludwig splits an array at spaces
_MAX_DATE_DEVIATIONS = 2  # the training dates lie about within so many. A network would follow a trend without end
_MIN_SEASON_DEVIATION = 100  # in days, as of the dates of one year. With fewer, new rows would have unseen months
_CYCLES = (12, 31, 7, 24)  # of the month, the day, the weekday and the hour, which follow a date's instant


@dataclass(frozen=True)
class NetworkFeature:
    """One of the network's inputs or outputs, as `features.json` has it."""

    column: str
    type: str  # Ludwig's, or "missing" for the flag that marks a column's missing values
    # The mean and the standard deviation: of a date's instant, of a time series, or of each place in a vector.
    mean: list[float] = field(default_factory=list)
    deviation: list[float] = field(default_factory=list)

    def with_scale(self, sample: Vector | list[str]) -> "NetworkFeature":
        """From the instants or the texts of some training rows."""
        if isinstance(sample, np.ndarray):
            numbers = sample[~np.isnan(sample), None].astype(np.float64)
        else:
            arrays = [item_numbers(text, self.column) for text in sample if text]
            if self.type == "vector" and arrays:
                numbers = np.array([of_size(array, len(arrays[0]), self.column) for array in arrays])
            else:
                numbers = np.concatenate([np.empty(0), *arrays])[:, None]
        if not numbers.size:
            raise DataError(f"Column '{self.column}' has too few values to learn from. Leave it out.")
        deviation = numbers.std(axis=0)
        return replace(self, mean=numbers.mean(axis=0).tolist(), deviation=np.where(deviation, deviation, 1).tolist())

    def scaled(self, numbers: Vector) -> Vector:
        found: Vector = (numbers - np.array(self.mean)) / np.array(self.deviation)
        return found

    def unscaled(self, numbers: Vector) -> Vector:
        return numbers * np.array(self.deviation) + np.array(self.mean) if self.mean else numbers


def input_values(encoding: Encoding, features: Sequence[NetworkFeature], inputs: Inputs) -> list[Values]:
    by_name, found = {column.name: column for column in encoding.inputs}, list[Values]()
    for feature in features:
        column, first = by_name[feature.column], encoding.places[feature.column]
        own = inputs.matrix[:, first : first + len(column.feature_types)]
        if feature.type == "missing":
            found.append(np.isnan(own[:, 0]))
        elif feature.type == "date":
            found.append(_date_vectors(feature, own))
        elif isinstance(column, Category) and feature.type == "category":
            codes = np.nan_to_num(own[:, 0], nan=len(column.vocabulary) + 1).astype(np.intp)
            found.append(np.array([*column.vocabulary, UNKNOWN, MISSING], object)[codes])
        elif isinstance(column, Category):  # two words that the config calls binary
            found.append(np.where(own[:, 0] < len(column.vocabulary), own[:, 0], np.nan))
        elif feature.type in ("number", "binary"):
            found.append(own[:, 0])
        else:
            found.append([_from_text(feature, text) for text in inputs.texts[first]])
    return found


def label_values(feature: NetworkFeature, target: Target, labels: pa.Array) -> Values:
    if target.is_array:
        return [_from_text(feature, text) for text in labels.to_pylist()]
    numbers = target.encode(labels)
    if feature.type == "category":
        return np.array(target.class_names, object)[numbers.astype(np.intp)]
    values: Vector = numbers == 1 if feature.type == "binary" else target.to_booster(numbers)
    return values


def h3_cell(text: str, name: str) -> int:
    """From its 15 hexadecimal digits, or from its decimal ones."""
    with suppress(ValueError):
        if 1 << 59 <= (cell := int(text, 16 if len(text) == 15 else 10)) < 1 << 63:
            return cell
    raise DataError(f"Column '{name}' holds '{text[:80]}', which is not an H3 cell. Correct the value.")


def of_size(numbers: Vector, size: int, name: str) -> Vector:
    if len(numbers) != size:
        raise DataError(
            f"Column '{name}' is a vector of {size} numbers, but a row has {len(numbers)}. Correct it, or train with "
            "the type timeseries, whose length may vary."
        )
    return numbers


def spaced(numbers: Vector) -> str:
    return " ".join(map(repr, numbers.tolist()))


def _from_text(feature: NetworkFeature, text: str) -> object:
    """The text is empty for a missing value. Its flag tells that apart, so what stands in for it means nothing."""
    if feature.type == "h3":
        return h3_cell(text, feature.column) if text else NO_H3_CELL
    if feature.type in NUMBER_ARRAY_TYPES:
        numbers = item_numbers(text, feature.column) if text else np.array(feature.mean)
        if feature.type == "vector":
            of_size(numbers, len(feature.mean), feature.column)
        return spaced(feature.scaled(numbers))
    if feature.type == "text":
        return text
    return " ".join(re.sub(r"\s+", SPACE_IN_ITEM, item) for item in item_names(text))


def _date_vectors(feature: NetworkFeature, parts: Matrix) -> list[str]:
    """The scaled instant, and the sine and cosine of each part of the calendar. All are 0 for a missing date."""
    instants = feature.scaled(parts[:, 0]).clip(-_MAX_DATE_DEVIATIONS, _MAX_DATE_DEVIATIONS)
    angles = 2 * np.pi * parts[:, 1:] / np.array(_CYCLES[: parts.shape[1] - 1])
    if feature.deviation[0] < _MIN_SEASON_DEVIATION:
        angles = angles[:, 1:]
    return [spaced(row) for row in np.nan_to_num(np.column_stack([instants, np.sin(angles), np.cos(angles)]))]
