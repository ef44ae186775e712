"""How raw columns become the model's matrix. Training and every scorer use this same code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Matrix, Vector, blank_where, flat, to_numpy
from .spelling import parse
from .values import DAY_MS, as_instants, as_numbers, as_text, kind_of, milliseconds

DATE_PARTS = {
    "date": ("instant", "month", "day", "weekday"),
    "timestamp": ("instant", "month", "day", "weekday", "hour"),
}
_CALENDAR = {"month": pc.month, "day": pc.day, "weekday": pc.day_of_week, "hour": pc.hour}
_ORIGIN_DAYS = 18_262  # 2020-01-01: near most data, where float32 is finest
_LABEL_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float": pa.float64(), "text": pa.string()}

Label = bool | int | float | str


def as_float32(column: pa.Array, name: str) -> Vector:
    """Values past float32 become infinite."""
    with np.errstate(over="ignore"):
        return as_numbers(column, name).astype(np.float32, copy=False)


@dataclass
class Input:
    """A column that the model reads."""

    name: str
    encoding: str  # "number", "category" or "date"
    kind: str  # what training found there
    missing_share: float = 0.0
    vocabulary: list[str] = field(default_factory=list)
    pooled_share: float = 0.0  # above 0, every value outside the vocabulary has one more code
    parts: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.parts) or 1

    @property
    def codes(self) -> int:
        return len(self.vocabulary) + (self.pooled_share > 0)

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.vocabulary, pa.string())

    def encode(self, column: pa.Array) -> list[Vector]:
        if self.encoding == "number":
            return [as_float32(column, self.name)]
        if self.encoding == "date":
            return [self._part(as_instants(column, self.name), part) for part in self.parts]
        column = flat(column)
        is_dictionary = pa.types.is_dictionary(column.type)
        texts, codes = self._looked_up(column.dictionary if is_dictionary else column)
        if self.pooled_share:
            codes = pc.if_else(texts.is_valid(), pc.fill_null(codes, len(self.vocabulary)), codes)
        return [to_numpy(codes.take(column.indices) if is_dictionary else codes)]

    def drift(self, column: pa.Array) -> tuple[int, int]:
        """How many values are missing, and how many are categories outside the vocabulary."""
        if self.encoding != "category":
            return int((~np.isfinite(self.encode(column)[0])).sum()), 0
        texts, codes = self._looked_up(column)
        return texts.null_count, codes.null_count - texts.null_count

    def _looked_up(self, column: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The values as text, and their codes. A padded " Oslo" is found, and so is "007" once pandas has made it 7."""
        texts = as_text(column, self.name)
        codes = pc.index_in(texts, self._known)
        if codes.null_count == texts.null_count:
            return texts, codes
        if kind_of(column.type) == "text":
            return texts, pc.coalesce(codes, pc.index_in(pc.utf8_trim_whitespace(texts), self._known))
        return texts, pc.coalesce(codes, pc.index_in(texts, self._parsed_forms, skip_nulls=True))

    @cached_property
    def _parsed_forms(self) -> pa.Array:
        """What each category turns into when read as a number or a boolean; null where two become the same."""
        forms = pc.coalesce(
            *(as_text(parse(self._known, style), self.name) for style in ("integer", "point", "boolean"))
        )
        values, counts = pc.value_counts(forms).flatten()
        return blank_where(pc.is_in(forms, values.filter(pc.greater(counts, 1))), forms)

    def _part(self, instants: pa.Array, part: str) -> Vector:
        if part == "instant":
            return milliseconds(instants, self.name) / DAY_MS - _ORIGIN_DAYS
        return to_numpy(_CALENDAR[part](instants))


@dataclass
class Target:
    name: str
    task: str
    kind: str
    classes: list[Label] = field(default_factory=list)  # of two, the second is the positive one

    @property
    def class_array(self) -> pa.Array:
        return pa.array(self.classes, _LABEL_TYPES[self.kind])

    @property
    def class_names(self) -> list[str]:
        return list(as_text(self.class_array, self.name).to_pylist())

    def encode(self, labels: pa.Array) -> Vector:
        """Class numbers (NaN for an unknown class), or the numbers themselves."""
        if not self.classes:
            return as_numbers(labels, self.name)
        return to_numpy(pc.index_in(flat(labels), self.class_array.cast(labels.type)).cast(pa.float32()))


@dataclass
class Encoding:
    inputs: list[Input]
    target: Target

    @property
    def feature_types(self) -> list[str]:
        return ["c" if column.encoding == "category" else "q" for column in self.inputs for _ in range(column.width)]

    @property
    def owners(self) -> list[str]:
        """The input behind each of the matrix's columns."""
        return [column.name for column in self.inputs for _ in range(column.width)]

    def matrix(self, batch: pa.Table) -> Matrix:
        """float32, with NaN for what is missing, infinite or unseen."""
        columns = np.empty((len(self.owners), len(batch)), np.float32)
        for place, values in enumerate(part for column in self.inputs for part in column.encode(batch[column.name])):
            columns[place] = values
        columns[np.isinf(columns)] = np.nan
        return columns.T

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Encoding":
        return cls([Input(**column) for column in document["inputs"]], Target(**document["target"]))


def label_type(kind: str) -> pa.DataType:
    return _LABEL_TYPES[kind]
