"""How raw columns become the model's matrix. Training and every scorer use this same code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector, flat, to_numpy
from ..columns.extensions import stored
from ..columns.ranks import ranked
from ..columns.spelling import from_compact, parse
from ..columns.values import DATED, DAY_MS, as_numbers, as_text, kind_of, milliseconds, tidy
from ..columns.zones import in_utc, zone_warning_for
from .transforms.vocabulary import VerbatimVocabulary, Vocabulary

DATE_PARTS = {
    "date": ("instant", "month", "day", "weekday"),
    "timestamp": ("instant", "month", "day", "weekday", "hour"),
}
_CALENDAR = {"month": pc.month, "day": pc.day, "weekday": pc.day_of_week, "hour": pc.hour}
_ORIGIN_DAYS = 18_262  # 2020-01-01: near most data, where float32 is finest
_LABEL_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float": pa.float64(), "text": pa.string()}
_RULES = ("normalises", "is_respelled", "zone", "is_compact", "edges")  # what a run of the first release does not have

Label = bool | int | float | str


def as_float32(column: pa.Array, name: str) -> Vector:
    """Values past float32 become infinite."""
    with np.errstate(over="ignore"):
        return as_numbers(column, name).astype(np.float32, copy=False)


def as_days(instants: Vector) -> Vector:
    """Milliseconds as the model reads them."""
    return instants / DAY_MS - _ORIGIN_DAYS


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
    normalises: bool = False  # text is trimmed and composed, and a period is read by its name
    is_respelled: bool = False  # that changed a category of the training rows
    zone: str | None = None  # of the training rows' times; empty if they had none, None if not recorded
    is_compact: bool = False  # dates come as numbers such as 20240131
    edges: list[float] = field(default_factory=list)  # set: large numbers or instants become ranks among these

    @property
    def width(self) -> int:
        return len(self.parts) or 1

    @property
    def codes(self) -> int:
        return len(self.vocabulary) + (self.pooled_share > 0)

    @cached_property
    def _categories(self) -> Vocabulary:
        return (Vocabulary if self.normalises else VerbatimVocabulary)(self.vocabulary, self.name, self.kind)

    def encode(self, column: pa.Array) -> list[Vector]:
        column = flat(column)
        if self.encoding == "number":
            column = column if self.normalises else stored(column)
            numbers = as_numbers(column, self.name)
            with np.errstate(over="ignore"):
                return [(ranked(column, numbers, self.edges) if self.edges else numbers).astype(np.float32, copy=False)]
        if self.encoding == "date":
            instants = self._instants(column)
            return [self._part(instants, part) for part in self.parts]
        is_dictionary = pa.types.is_dictionary(column.type)
        texts, codes = self._categories.look_up(column.dictionary if is_dictionary else column)
        if self.pooled_share:
            codes = pc.if_else(texts.is_valid(), pc.fill_null(codes, len(self.vocabulary)), codes)
        return [to_numpy(codes.take(column.indices) if is_dictionary else codes)]

    def drift(self, column: pa.Array) -> tuple[int, int]:
        """How many values are missing, and how many are categories outside the vocabulary."""
        if self.encoding != "category":
            return int((~np.isfinite(self.encode(column)[0])).sum()), 0
        texts, codes = self._categories.look_up(flat(column))
        return texts.null_count, codes.null_count - texts.null_count

    def warning(self, column: pa.Array) -> str:
        """What had to be guessed about these dates; empty if nothing."""
        if self.is_compact and kind_of(column.type) not in DATED:
            is_unread = to_numpy(self._instants(column).is_null()) & (np.abs(self._digits(column)) > 0)
            return (
                f"Column '{self.name}' was dates such as 20240131 in training, but has numbers that are no dates. They "
                "count as missing."
            ) * bool(is_unread.any())
        return "" if self.zone is None else zone_warning_for(column, self.name, self.zone)

    def _instants(self, column: pa.Array) -> pa.Array:
        if not self.is_compact or kind_of(column.type) in DATED:
            return in_utc(column, self.name, self.zone or "")
        instants = from_compact(self._digits(column))
        if kind_of(column.type) != "text":
            return instants
        return pc.coalesce(instants, parse(tidy(as_text(column, self.name)), "iso").cast(instants.type, safe=False))

    def _digits(self, column: pa.Array) -> Vector:
        is_text = kind_of(column.type) == "text"
        return as_numbers(parse(tidy(as_text(column, self.name)), "point") if is_text else column, self.name)

    def _part(self, instants: pa.Array, part: str) -> Vector:
        if part != "instant":
            return to_numpy(_CALENDAR[part](instants))
        times = milliseconds(instants, self.name)
        if self.edges:
            return np.where(np.isnan(times), np.nan, np.searchsorted(self.edges, times, "right"))
        return as_days(times)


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

    @property
    def format(self) -> int:
        """The first format whose readers predict rightly with this encoding."""
        return 2 if any(column.edges or column.is_compact or column.is_respelled for column in self.inputs) else 1

    def to_json(self) -> dict[str, Any]:
        """The later rules stand apart from the inputs, where a reader of format 1 would stumble on them."""
        document = asdict(self)
        rules = {column["name"]: {rule: column.pop(rule) for rule in _RULES} for column in document["inputs"]}
        return document | {"rules": rules}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Encoding":
        rules = document.get("rules", {})
        inputs = [Input(**column, **rules.get(column["name"], {})) for column in document["inputs"]]
        return cls(inputs, Target(**document["target"]))


def label_type(kind: str) -> pa.DataType:
    return _LABEL_TYPES[kind]
