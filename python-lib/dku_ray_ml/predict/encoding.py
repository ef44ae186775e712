"""How raw columns become the model's matrix. Training and every scorer use this same code."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector, flat, to_numpy
from ..columns.values import LABEL_TYPES, Label, as_numbers, as_text
from .transforms.base import Transform
from .transforms.category import Category
from .transforms.date import Date
from .transforms.number import Number

_TRANSFORMS: dict[str, type[Transform]] = {kind.encoding: kind for kind in (Number, Category, Date)}
_LARGEST = float(np.finfo(np.float32).max)
_INPUT_KEYS = ("name", "encoding", "kind", "missing_share", "vocabulary", "pooled_share", "parts")  # format 1's


class StoredEncoding(TypedDict, total=False):
    inputs: list[dict[str, object]]
    rules: dict[str, dict[str, object]]  # each transform's other fields, on which a reader of format 1 would stumble
    target: dict[str, object]


class Probes(TypedDict):
    """Made-up encoded rows, and the margins that the trainer's XGBoost gave them."""

    xgboost: str
    rows: list[list[float | None]]
    margins: list[float] | list[list[float]]


class Features(StoredEncoding, total=False):
    """`features.json`."""

    format: int
    threshold: float | None
    styles: dict[str, str]
    csv_missing: list[str]
    left_out: dict[str, str]
    probes: Probes


@dataclass
class Target:
    name: str
    task: str
    kind: str
    classes: list[Label] = field(default_factory=list)  # of two, the second is the positive one

    @property
    def class_array(self) -> pa.Array:
        return pa.array(self.classes, LABEL_TYPES[self.kind])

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
    inputs: list[Transform]
    target: Target

    @property
    def feature_types(self) -> list[str]:
        return [kind for column in self.inputs for kind in column.feature_types]

    @property
    def owners(self) -> list[str]:
        """The input behind each of the matrix's columns."""
        return [column.name for column in self.inputs for _ in column.feature_types]

    @property
    def most_codes(self) -> int:
        return max((column.codes for column in self.inputs if isinstance(column, Category)), default=0)

    @property
    def format(self) -> int:
        return max(column.format for column in self.inputs)

    def matrix(self, batch: pa.Table) -> Matrix:
        """float32, with NaN for what is missing, infinite or unseen."""
        columns = np.empty((len(self.owners), len(batch)), np.float32)
        for index, values in enumerate(part for column in self.inputs for part in column.apply(batch)):
            columns[index] = values
        columns[np.isinf(columns)] = np.nan
        return columns.T

    def row(self, values: Mapping[str, object]) -> Matrix:
        """As `matrix`, for one row."""
        features = [value for column in self.inputs for value in column.apply_to_one(values[column.name])]
        return np.array([[value if abs(value) <= _LARGEST else math.nan for value in features]], np.float32)

    def to_json(self) -> StoredEncoding:
        inputs, rules = [], {}
        for column in self.inputs:
            rules[column.name] = {"encoding": column.encoding, "vocabulary": [], "pooled_share": 0.0, "parts": []}
            rules[column.name] |= asdict(column)
            inputs.append({key: rules[column.name].pop(key) for key in _INPUT_KEYS})
        return {"inputs": inputs, "target": asdict(self.target), "rules": rules}

    @classmethod
    def from_json(cls, document: StoredEncoding) -> "Encoding":
        rules = document.get("rules", {})
        merged = (stored | rules.get(str(stored["name"]), {}) for stored in document["inputs"])
        inputs = [_built(_TRANSFORMS[str(stored["encoding"])], stored) for stored in merged]
        return cls(inputs, _built(Target, document["target"]))


def _built(kind: Any, stored: dict[str, object]) -> Any:
    """A later release may add keys that no prediction depends on."""
    return kind(**{one.name: stored[one.name] for one in fields(kind) if one.name in stored})
