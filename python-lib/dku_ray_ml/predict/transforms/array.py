"""A column of arrays, which only a Ludwig model reads."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, flat
from ...columns.lists import arrays_as_text, is_array, item_names, item_numbers
from ...errors import DataError
from .text import Text, Texts


@dataclass
class Array(Text):
    """The model reads the arrays' text. One statistic of each array serves to find drift and broken columns."""

    holds_numbers: bool = False  # the statistic is then the mean absolute value, and else the number of items
    has_brackets: bool = True  # false: training had text with spaces between the items

    encoding = "array"

    @property
    def feature_types(self) -> list[str]:
        return ["q"]

    def texts(self, column: pa.Array) -> Texts:
        texts = [text or "" for text in arrays_as_text(flat(column), self.name).to_pylist()]
        if self.has_brackets and (other := next((text for text in texts if text and not is_array(text)), "")):
            raise DataError(
                f"Column '{self.name}' holds '{other[:80]}', which is not a JSON array. Correct it, or its type."
            )
        return texts

    def apply(self, batch: pa.Table) -> list[Vector]:
        return [
            np.array([self._statistic(text) if text else math.nan for text in self.texts(batch[self.name])], np.float32)
        ]

    def _statistic(self, text: str) -> float:
        return mean_absolute_value(item_numbers(text, self.name)) if self.holds_numbers else len(item_names(text))


def mean_absolute_value(numbers: Vector) -> float:
    return float(np.abs(numbers).sum() / max(len(numbers), 1))
