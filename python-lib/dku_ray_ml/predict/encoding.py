"""How raw columns become the model's matrix. Training and every scorer use this same code."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Matrix, Vector, flat, hash_text, to_numpy
from ..columns.matching import indexes_by_key, value_key
from ..columns.values import LABEL_TYPES, Label, as_numbers, as_text
from .adjustments import StoredAdjustments
from .transforms.arithmetic import Arithmetic
from .transforms.array import Array
from .transforms.base import Transform, built
from .transforms.category import Category
from .transforms.date import Date
from .transforms.derived import Derived, Inputs, StoredDerived
from .transforms.linear import Linear
from .transforms.number import Number
from .transforms.periods import Periods
from .transforms.target_encoder import TargetEncoder
from .transforms.text import TEXT_PARTS, Text
from .transforms.tfidf_ridge import TfidfRidge

_TRANSFORMS: dict[str, type[Transform]] = {kind.encoding: kind for kind in (Number, Category, Date, Text, Array)}
_DERIVED: dict[str, type[Derived]] = {kind.kind: kind for kind in (Arithmetic, TargetEncoder, Linear, TfidfRidge)}
LOG_LINK_OBJECTIVES = ("count:poisson", "reg:tweedie", "reg:gamma")
_LARGEST = float(np.finfo(np.float32).max)


class StoredEncoding(TypedDict, total=False):
    inputs: list[dict[str, object]]
    rules: dict[str, dict[str, object]]  # before format 3: the inputs' other fields, by column
    target: dict[str, object]
    derived: list[StoredDerived]
    unused: list[int]
    is_log_scale: bool
    periods: dict[str, object]
    exposure: str
    adjustments: StoredAdjustments


class Probes(TypedDict):
    """Made-up encoded rows, and the margins that the trainer's XGBoost gave them."""

    xgboost: str
    rows: list[list[float | None]]
    margins: list[float] | list[list[float]]


class StoredTarget(TypedDict):
    target: dict[str, object]
    threshold: float | None


class Features(StoredEncoding, total=False):
    """`features.json`."""

    format: int
    threshold: float | None
    styles: dict[str, str]
    csv_missing: list[str]
    left_out: dict[str, str]
    probes: Probes
    expected: list[dict[str, Any]]  # from format 3: what ordinary values of each input look like
    # Only of a Ludwig run, whose `target` and `threshold` are those of the first of its `targets`.
    targets: list[StoredTarget]
    network: dict[str, list[dict[str, Any]]]  # its "inputs" and "outputs"


def stored_targets(features: Features) -> list[StoredTarget]:
    return features.get("targets") or [{"target": features["target"], "threshold": features["threshold"]}]


def for_target(features: Features, name: str) -> Features:
    """With that one of its targets as the `target`."""
    own = next(one for one in stored_targets(features) if one["target"]["name"] == name)
    return {**features, "target": own["target"], "threshold": own["threshold"]}


def other_columns(features: Features) -> list[str]:
    """The columns of the training table that the model does not read."""
    return [*(str(one["target"]["name"]) for one in stored_targets(features)), *features.get("left_out", {})]


@dataclass
class Target:
    name: str
    task: str  # binary, multiclass, regression or ranking. For arrays and text, Ludwig's type
    kind: str
    classes: list[Label] = field(default_factory=list)  # of two, the second is the positive one
    exposure: str = ""  # the column that multiplies the prediction
    # Of a number. The booster learns (label - offset) / scale, with log(1 + label) for the label if `is_log1p`.
    offset: float = 0.0
    scale: float = 1.0
    is_log1p: bool = False
    lowest: float | None = None  # that a prediction can be
    highest: float | None = None
    holds_integers: bool = False  # of a set or a sequence

    @property
    def is_array(self) -> bool:
        """Whether a row has many values: numbers, items or words."""
        return self.task not in ("binary", "multiclass", "regression", "ranking")

    @property
    def holds_numbers(self) -> bool:
        """Of an array."""
        return self.task in ("vector", "timeseries")

    @property
    def prediction_type(self) -> pa.DataType:
        if self.holds_numbers:
            return pa.list_(pa.float64())
        if self.task in ("set", "sequence"):
            return pa.list_(pa.int64() if self.holds_integers else pa.string())
        return LABEL_TYPES[self.kind] if self.classes or self.task == "text" else pa.float64()

    def no_scores(self) -> Matrix:
        """The scores of no rows."""
        return np.empty((0, len(self.classes)) if self.task == "multiclass" else 0, np.float32)

    def to_booster(self, labels: Any) -> Any:
        labels = np.log1p(labels) if self.is_log1p else labels
        return labels if (self.offset, self.scale) == (0, 1) else (labels - self.offset) / self.scale

    def from_booster(self, outputs: Matrix) -> Matrix:
        """The booster's predictions, in the target's own unit and within its limits."""
        if (self.offset, self.scale) != (0, 1):
            outputs = outputs.astype(np.float64) * self.scale + self.offset
        outputs = np.expm1(outputs.astype(np.float64)) if self.is_log1p else outputs
        outputs = outputs if self.lowest is None else np.maximum(outputs, self.lowest)
        return outputs if self.highest is None else np.minimum(outputs, self.highest)

    @property
    def class_array(self) -> pa.Array:
        return pa.array(self.classes, LABEL_TYPES[self.kind])

    @property
    def class_names(self) -> list[str]:
        return list(as_text(self.class_array, self.name).to_pylist())

    def encode(self, labels: pa.Array) -> Vector:
        """Class numbers (NaN for an unknown class), or the numbers themselves. For arrays, a hash of their text."""
        if self.is_array:
            return np.where(to_numpy(flat(labels).is_valid()), hash_text(flat(labels).fill_null("")) >> 40, np.nan)
        if not self.classes:
            return as_numbers(labels, self.name)
        numbers = pc.index_in(flat(labels), self.class_array.cast(labels.type))
        if self.kind == "text" and numbers.null_count > labels.null_count:  # perhaps typed otherwise, such as YES
            distinct, by_key = pc.dictionary_encode(flat(labels)), indexes_by_key(self.class_names)
            alike = pa.array([by_key.get(value_key(text)) for text in distinct.dictionary.to_pylist()], pa.int32())
            numbers = pc.coalesce(numbers, alike.take(distinct.indices))
        return to_numpy(numbers.cast(pa.float32()))


@dataclass
class Encoding:
    """The model's matrix has the columns' own features, less the `unused`, and then the `derived` ones."""

    inputs: list[Transform]
    target: Target
    derived: list[Derived] = field(default_factory=list)
    unused: list[int] = field(default_factory=list)
    is_log_scale: bool = False  # the search, not the user, chose that margins are logarithms
    periods: Periods | None = None  # of the time column. Derived features read the exact times all the same

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @property
    def needed(self) -> list[str]:
        """The columns that a prediction takes."""
        return [*self.names, self.target.exposure] if self.target.exposure else self.names

    @cached_property
    def columns(self) -> list[Transform]:
        """The input behind each of the columns' own features."""
        return [column for column in self.inputs for _ in column.feature_types]

    @cached_property
    def firsts(self) -> list[int]:
        """Where each input's features start."""
        return list(accumulate((len(column.feature_types) for column in self.inputs[:-1]), initial=0))

    @cached_property
    def places(self) -> dict[str, int]:
        """`firsts`, by the input's name."""
        return dict(zip(self.names, self.firsts, strict=True))

    @cached_property
    def used(self) -> list[int]:
        return sorted(set(range(len(self.columns))).difference(self.unused))

    @property
    def codes(self) -> list[int]:
        """How many categories each of the matrix's columns has; 0 for a number."""
        own = [column.codes if isinstance(column := self.columns[index], Category) else 0 for index in self.used]
        return own + [0] * sum(derived.width for derived in self.derived)

    @property
    def feature_types(self) -> list[str]:
        return ["c" if count else "q" for count in self.codes]

    @property
    def sources(self) -> list[list[int]]:
        """The columns' own features behind each of the matrix's columns."""
        derived = [one.sources for one in self.derived for _ in range(one.width)]
        return [[index] for index in self.used] + derived

    @property
    def owners(self) -> list[str]:
        """The input behind each of the matrix's columns; the first, where there are several."""
        return [self.columns[read[0]].name for read in self.sources]

    @property
    def most_codes(self) -> int:
        return max(self.codes)

    def feature_name(self, index: int) -> str:
        """Of one of the columns' own features, for people."""
        column = self.columns[index]
        parts = column.parts if isinstance(column, Date) else TEXT_PARTS if isinstance(column, Text) else ()
        return f"{column.name} ({parts[index - self.columns.index(column)]})" if parts else column.name

    def without_derived(self) -> "Encoding":
        return Encoding(self.inputs, self.target, periods=self.periods)

    def matrix(self, batch: pa.Table) -> Matrix:
        """float32, with NaN for what is missing, infinite or unseen."""
        return self.completed(self.read(batch))

    def read(self, batch: pa.Table) -> Inputs:
        columns = np.empty((len(self.columns), len(batch)), np.float32)
        for index, values in enumerate(part for column in self.inputs for part in column.apply(batch)):
            columns[index] = values
        columns[np.isinf(columns)] = np.nan
        return Inputs(columns.T, {index: column.texts(batch[column.name]) for index, column in self._texts.items()})

    def read_one(self, values: Mapping[str, object]) -> Inputs:
        features = [value for column in self.inputs for value in column.apply_to_one(values[column.name])]
        row = np.array([[value if abs(value) <= _LARGEST else math.nan for value in features]], np.float32)
        return Inputs(row, {index: [column.text_of_one(values[column.name])] for index, column in self._texts.items()})

    def completed(self, inputs: Inputs) -> Matrix:
        return self.joined(inputs, [derived.apply(inputs) for derived in self.derived])

    def joined(self, inputs: Inputs, derived: list[Matrix]) -> Matrix:
        """The model's matrix, given the derived features' values."""
        own = self.periods.apply(inputs.matrix, self.places) if self.periods else inputs.matrix
        own = own[:, self.used] if self.unused else own
        if not derived:
            return own
        matrix = np.concatenate([own.T, *(values.T for values in derived)], dtype=np.float32)
        matrix[np.isinf(matrix)] = np.nan
        return matrix.T

    def by_source(self, values: Vector) -> Vector:
        """Amounts for the matrix's columns, such as their gains, as amounts for the columns' own features."""
        amounts, at = np.zeros(len(self.columns)), len(self.used)
        amounts[self.used] = values[:at]
        for derived in self.derived:
            amounts[derived.sources] += values[at : (at := at + derived.width)].sum() * derived.source_weights
        return amounts

    @cached_property
    def _texts(self) -> dict[int, Text]:
        return {index: one for index, one in zip(self.firsts, self.inputs, strict=True) if isinstance(one, Text)}

    def to_json(self) -> StoredEncoding:
        inputs = [{"name": column.name, "encoding": column.encoding} | asdict(column) for column in self.inputs]
        stored: StoredEncoding = {"inputs": inputs, "target": asdict(self.target)}
        if exposure := stored["target"].pop("exposure"):
            stored["exposure"] = str(exposure)
        if self.derived or self.unused or self.is_log_scale:
            derived = [one.to_json() for one in self.derived]
            stored |= {"derived": derived, "unused": self.unused, "is_log_scale": self.is_log_scale}
        if self.periods:
            stored["periods"] = asdict(self.periods)
        return stored

    @classmethod
    def from_json(cls, document: StoredEncoding) -> "Encoding":
        rules = document.get("rules", {})
        merged = (stored | rules.get(str(stored["name"]), {}) for stored in document["inputs"])
        inputs = [built(_TRANSFORMS[str(stored["encoding"])], stored) for stored in merged]
        target = built(Target, document["target"] | {"exposure": document.get("exposure", "")})
        derived = [built(_DERIVED[stored["kind"]], stored) for stored in document.get("derived", [])]
        periods = built(Periods, document["periods"]) if "periods" in document else None
        return cls(inputs, target, derived, document.get("unused", []), document.get("is_log_scale", False), periods)
