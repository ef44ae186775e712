"""Checking new rows against what a model expects of its columns, as the rows go by."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector
from ..errors import listed
from .broken_columns import RAREST, faults
from .column_values import ColumnValues
from .encoding import Encoding, Features
from .expectations import Expected, Observed
from .frames import is_null, one_value
from .transforms.category import Category
from .transforms.date import Date
from .transforms.derived import Inputs
from .transforms.number import Number

Observations = dict[str, Observed]  # by column
_RARELY_UNSEEN = 0.1  # in a column with a smaller usual share of unseen values, one is a new entity, such as a shop


def merged(parts: Iterable[Observations]) -> Observations:
    whole: Observations = {}
    for part in parts:
        for name, seen in part.items():
            whole.setdefault(name, Observed()).merge(seen)
    return whole


class InputCheck:
    def __init__(self, encoding: Encoding, features: Features) -> None:
        """A model that is evaluated during training has no `expected` entry yet, so no fault counts as harmful."""
        stored = {one["name"]: Expected.from_json(one) for one in features.get("expected", [])}
        self.expected = {name: stored.get(name) or Expected(name, []) for name in encoding.names}
        self.values, self._encoding = ColumnValues(encoding), encoding

    def no_rows(self) -> Observations:
        return {name: Observed() for name in self.expected}

    def observe(self, seen: Observations, batch: pa.Table, values: Mapping[str, Vector]) -> None:
        """`values` are the batch's `ColumnValues`."""
        for column in self._encoding.inputs:
            expected, own = self.expected[column.name], values[column.name]
            seen[column.name].add(column, expected, batch[column.name], own)
            for name, categories in expected.missing_with.items():
                other = self._encoding.inputs[self._encoding.names.index(name)]
                is_named = np.isin(values[name], [other.apply_to_one(category)[0] for category in categories])
                seen[column.name].expected_missing += int(np.count_nonzero(is_named & np.isnan(own)))

    def faults(self, seen: Observations, only_harmful: bool = False) -> dict[str, str]:
        """By column, how it is broken."""
        found = {}
        rows_of_new_entities = max(
            (one.unseen for name, one in seen.items() if self.expected[name].unseen_share < _RARELY_UNSEEN), default=0
        )
        for column in self._encoding.inputs:
            expected = self.expected[column.name]
            own = faults(column, expected, seen[column.name], rows_of_new_entities)
            if texts := [text for fault, text in own if fault in expected.harmful_faults or not only_harmful]:
                found[column.name] = " ".join(texts)
        return found

    def warnings(self, seen: Observations) -> list[str]:
        """What `predict` tells of."""
        if all(0 < one.rows == one.missing for one in seen.values()):
            return [f"Every column that the model reads is empty: {listed(seen)}. The prediction says nothing."]
        return [f"{text} The predictions may be wrong." for text in self.faults(seen, only_harmful=True).values()]

    def warnings_of_one(self, row: Mapping[str, object], inputs: Inputs) -> list[str]:
        """As `warnings`, for one row. One that looks ordinary skips the full check, since serving must be fast."""
        features, (lows, highs, smallest, required) = inputs.matrix[0, self._firsts], self._ordinary_bounds
        sizes, is_missing = np.abs(features), np.isnan(features)
        is_odd = ((features <= lows) | (features >= highs) | (sizes < smallest)) & (sizes > 0) | (is_missing & required)
        # An unseen category is encoded as missing, so only the row's own value tells the two apart.
        has_unseen = any(is_missing[index] and not is_null(row[name]) for index, name in self._closed_categories)
        has_odd_date = not all(one.is_ordinary(row[one.name]) for one in self._dates)
        if not (is_odd.any() or is_missing.all() or has_unseen or has_odd_date):
            return []
        batch = pa.table({column.name: one_value(row[column.name]) for column in self.values.columns})
        self.observe(seen := self.no_rows(), batch, self.values.of(batch, inputs))
        return self.warnings(seen)

    @cached_property
    def _firsts(self) -> Vector:
        return np.array(self._encoding.firsts)

    @cached_property
    def _dates(self) -> Sequence[Date]:
        return [column for column in self._encoding.inputs if isinstance(column, Date)]

    @cached_property
    def _closed_categories(self) -> list[tuple[int, str]]:
        """The index and name of each column in which one unseen category is worth a warning."""
        return [
            (index, column.name)
            for index, (column, expected) in enumerate(zip(self._encoding.inputs, self.expected.values(), strict=True))
            if isinstance(column, Category) and expected.harmful_faults and expected.unseen_share <= RAREST
        ]

    @cached_property
    def _ordinary_bounds(self) -> tuple[Vector, Vector, Vector, Vector]:
        """By column: (low, high, minimum magnitude, must be present). A row that violates one gets the full check."""
        bounds = np.array([[-np.inf, np.inf, 0]] * len(self.expected))
        required = np.zeros(len(bounds), bool)
        for index, column in enumerate(self._encoding.inputs):
            if not (expected := self.expected[column.name]).harmful_faults:
                continue
            required[index] = column.missing_share <= RAREST
            if isinstance(column, Category):
                bounds[index, 1] = len(column.vocabulary) if expected.unseen_share <= RAREST else np.inf
            elif expected.limits and (isinstance(column, Number) or (isinstance(column, Date) and not column.edges)):
                limits = expected.limits[0][:3]
                bounds[index] = (
                    [column.apply_to_one(end)[0] for end in limits] if isinstance(column, Number) else limits
                )
                # Let a value equal to a limit pass, such as a flag's 1. As ranks, values past a limit can equal it too.
                if not column.edges:
                    bounds[index, :2] = np.nextafter(bounds[index, :2], [-np.inf, np.inf])
        return bounds[:, 0], bounds[:, 1], bounds[:, 2], required
