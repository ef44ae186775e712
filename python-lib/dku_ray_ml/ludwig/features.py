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
from ..columns.privacy import MIN_ROWS
from ..errors import DataError
from ..predict.encoding import Encoding, Target
from ..predict.transforms.category import Category
from ..predict.transforms.derived import Inputs
from .scaling import robust_mean_and_deviation, standardised

Values = Sequence[Any] | Vector  # of one feature, with one for each row

NUMBER_ARRAY_TYPES = ("vector", "timeseries")
ARRAY_TYPES = (*NUMBER_ARRAY_TYPES, "set", "bag", "sequence")
UNKNOWN, MISSING = "<UNK>", "<MISSING>"  # categories; the first is Ludwig's own
NO_H3_CELL = 576495936675512319  # what Ludwig puts in place of a missing cell
SPACE_IN_ITEM = "\N{OPEN BOX}"  # replaces a space within an item, since Ludwig splits an array at spaces
# Training dates lie within about 2 deviations of their mean. Beyond that, a network would extrapolate a trend forever.
_MAX_DATE_DEVIATIONS = 2
# The dates of one year have a deviation of about 100 days. With less, new rows would fall in unseen months.
_MIN_SEASON_DEVIATION = 100
_CYCLES = (12, 31, 7, 24)  # the lengths of a date's calendar parts: month, day, weekday and hour


@dataclass(frozen=True)
class NetworkFeature:
    """One of the network's inputs or outputs, as `features.json` has it."""

    column: str
    type: str  # Ludwig's, or "missing" for the flag that marks a column's missing values
    # One entry for a number or a time series, and one for each element of a vector or each part of a date.
    mean: list[float] = field(default_factory=list)
    deviation: list[float] = field(default_factory=list)
    is_unscaled: bool = False  # Ludwig gets the raw values, since an option in the user's config needs them

    def with_input_scale(self, encoding: Encoding, sample: Inputs) -> "NetworkFeature":
        if self.type in NUMBER_ARRAY_TYPES:
            texts = [text for text in sample.texts[encoding.places[self.column]] if text]
            numbers = self._stacked(texts)[: None if len(texts) >= MIN_ROWS else 0]
        elif self.type in ("number", "binary", "date"):
            numbers = _matrix_of(encoding, self.column, sample)
        else:
            return self
        means, deviations = zip(*map(robust_mean_and_deviation, numbers.T), strict=True)
        return replace(self, mean=list(means), deviation=list(deviations))

    def with_target_scale(self, labels: list[str]) -> "NetworkFeature":
        """For a vector or a time series."""
        numbers = self._stacked(labels)
        if len(labels) < MIN_ROWS or not numbers.size:
            raise DataError(f"The target '{self.column}' has too few values to learn from. Add rows.")
        if self.type == "vector" and numbers.shape[1] == 1:
            raise DataError(f"The target '{self.column}' holds arrays of one number. Make it a column of numbers.")
        deviation = numbers.std(axis=0)
        return replace(self, mean=numbers.mean(axis=0).tolist(), deviation=np.where(deviation, deviation, 1).tolist())

    def scaled_target(self, numbers: Vector) -> Vector:
        return numbers if self.is_unscaled else (numbers - np.array(self.mean)) / np.array(self.deviation)

    def unscaled_target(self, numbers: Vector) -> Vector:
        return numbers if self.is_unscaled else numbers * np.array(self.deviation) + np.array(self.mean)

    def numbers(self, text: str) -> Vector:
        """Of one vector or time series."""
        numbers = item_numbers(text, self.column)
        return require_length(numbers, len(self.mean), self.column) if self.type == "vector" else numbers

    def _stacked(self, texts: list[str]) -> Matrix:
        """Vectors as rows. The numbers of all time series form one column."""
        arrays = [item_numbers(text, self.column) for text in texts]
        if self.type == "timeseries":
            return np.concatenate([np.empty(0), *arrays])[:, None]
        if not arrays or not len(arrays[0]):
            raise DataError(f"Column '{self.column}' has too few vectors to learn from. Leave it out.")
        return np.array([require_length(array, len(arrays[0]), self.column) for array in arrays])


def input_values(encoding: Encoding, features: Sequence[NetworkFeature], inputs: Inputs) -> list[Values]:
    by_name, found = {column.name: column for column in encoding.inputs}, list[Values]()
    for feature in features:
        column, matrix = by_name[feature.column], _matrix_of(encoding, feature.column, inputs)
        values = matrix[:, 0]
        if feature.type == "missing":
            found.append(np.isnan(values).astype(np.float32))
        elif feature.type == "date":
            found.append(_date_vectors(feature, matrix))
        elif isinstance(column, Category) and feature.type == "category":
            codes = np.nan_to_num(values, nan=len(column.vocabulary) + 1).astype(np.intp)
            found.append(np.array([*column.vocabulary, UNKNOWN, MISSING], object)[codes])
        elif feature.type in ("number", "binary"):
            if isinstance(column, Category):  # two words that the config calls binary
                values = np.where(values < len(column.vocabulary), values, np.nan)
            found.append(values if feature.is_unscaled else standardised(values, feature.mean, feature.deviation))
        else:
            found.append([_from_text(feature, text) for text in inputs.texts[encoding.places[feature.column]]])
    return found


def label_values(feature: NetworkFeature, target: Target, labels: pa.Array) -> Values:
    if target.holds_numbers:
        return [space_separated(feature.scaled_target(feature.numbers(text))) for text in labels.to_pylist()]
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


def require_length(numbers: Vector, size: int, name: str) -> Vector:
    if len(numbers) != size:
        raise DataError(
            f"Column '{name}' is a vector of {size} numbers, but a row has {len(numbers)}. Correct it, or train with "
            "the type timeseries, whose length may vary."
        )
    return numbers


def space_separated(numbers: Vector) -> str:
    return " ".join(map(repr, numbers.tolist()))


def _matrix_of(encoding: Encoding, name: str, inputs: Inputs) -> Matrix:
    """The part of the encoded rows that comes from one column."""
    first, column = encoding.places[name], encoding.inputs[encoding.names.index(name)]
    return inputs.matrix[:, first : first + len(column.feature_types)]


def _from_text(feature: NetworkFeature, text: str) -> object:
    """A missing value has an empty text. It gets any valid placeholder, since its flag marks it as missing."""
    if feature.type == "h3":
        return h3_cell(text, feature.column) if text else NO_H3_CELL
    if feature.type in NUMBER_ARRAY_TYPES:
        numbers = feature.numbers(text) if text else np.array(feature.mean)
        return space_separated(standardised(numbers, feature.mean, feature.deviation))
    if feature.type == "text":
        return text
    return " ".join(re.sub(r"\s+", SPACE_IN_ITEM, item) for item in item_names(text))


def _date_vectors(feature: NetworkFeature, parts: Matrix) -> list[str]:
    """The scaled instant, and the sine and cosine of each calendar part that varied in training. 0 where missing."""
    instants = standardised(parts[:, 0], feature.mean[:1], feature.deviation[:1])
    is_used = np.array(feature.deviation[1:]) > 0
    is_used[0] &= feature.deviation[0] >= _MIN_SEASON_DEVIATION
    angles = (2 * np.pi * parts[:, 1:] / np.array(_CYCLES[: len(is_used)]))[:, is_used]
    vectors = np.column_stack(
        [instants.clip(-_MAX_DATE_DEVIATIONS, _MAX_DATE_DEVIATIONS), np.sin(angles), np.cos(angles)]
    )
    return [space_separated(row) for row in np.nan_to_num(vectors)]
