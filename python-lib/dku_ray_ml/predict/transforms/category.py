"""A column as its values' indexes in a vocabulary."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, flat, to_numpy
from ..frames import is_null
from .base import Transform
from .format_1 import VerbatimVocabulary
from .vocabulary import Vocabulary

_REMEMBERED = 10_000  # values of single rows that are not spelled as in the vocabulary


@dataclass
class Category(Transform):
    vocabulary: list[str] = field(default_factory=list)
    pooled_share: float = 0.0  # above 0, every value outside the vocabulary has one more code
    date_style: str = ""  # how the training file wrote them, if they are dates
    ignores_case: bool = False  # and accents and separators, where that leaves one category to choose

    encoding = "category"
    reads_text = True

    @property
    def feature_types(self) -> list[str]:
        return ["c"]

    @property
    def codes(self) -> int:
        return len(self.vocabulary) + (self.pooled_share > 0)

    @cached_property
    def _known(self) -> Vocabulary:
        return (Vocabulary if self.normalises else VerbatimVocabulary)(
            self.vocabulary, self.name, self.kind, self.date_style or "iso", self.ignores_case
        )

    def apply(self, batch: pa.Table) -> list[Vector]:
        column = flat(batch[self.name])
        is_dictionary = pa.types.is_dictionary(column.type)
        texts, codes = self._known.look_up(column.dictionary if is_dictionary else column)
        if self.pooled_share:
            codes = pc.if_else(texts.is_valid(), pc.fill_null(codes, len(self.vocabulary)), codes)
        return [to_numpy(codes.take(column.indices) if is_dictionary else codes)]

    @cached_property
    def _codes(self) -> dict[tuple[type, object], float]:
        return {(str, value): code for code, value in enumerate(self.vocabulary)}

    def apply_to_one(self, value: object) -> list[float]:
        if is_null(value):
            return [math.nan]
        if not isinstance(value, (str, int, float, np.integer, np.bool_)):
            return super().apply_to_one(value)
        if (code := self._codes.get((type(value), value))) is None:
            (code,) = super().apply_to_one(value)
            if len(self._codes) < len(self.vocabulary) + _REMEMBERED:
                self._codes[type(value), value] = code
        return [code]
