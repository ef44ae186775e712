"""What a row is measured by: its label, weight, exposure, query and segments."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..columns.arrays import Vector, blank_where, hash_text, to_numpy
from ..columns.lists import arrays_as_text
from ..columns.values import (
    DATED,
    LABEL_TYPES,
    as_float32,
    as_names,
    as_numbers,
    as_text,
    composed,
    decoded,
    kind_of,
    normalised,
)
from ..columns.zones import in_utc
from ..errors import DataError
from ..spec.settings import TrainSettings
from ..table.roles import Roles
from .batches import EXPOSURE, GIVEN_WEIGHT, LABEL, OTHER_LABEL, QUERY, ROW, SEGMENT, WEIGHT


class LabelColumns:
    def __init__(self, settings: TrainSettings, roles: Roles) -> None:
        self._settings, self._roles = settings, roles

    def columns(self, batch: pa.Table, numbers: Vector) -> dict[str, Any]:
        """`LABEL`, `ROW` and what else the settings need. `numbers` are the rows' places in the table."""
        settings = self._settings
        columns = {LABEL: self._labels(batch[settings.target], settings.target)}
        for name in (name for name in self._roles.targets if name != settings.target):
            columns[OTHER_LABEL + name] = self._labels(batch[name], name)
            columns[LABEL] = blank_where(columns[OTHER_LABEL + name].is_null(), columns[LABEL])  # a row needs them all
        labelled = to_numpy(columns[LABEL].is_valid())
        columns[ROW] = numbers
        if settings.group:
            queries = composed(as_text(batch[settings.group], settings.group))
            if queries.filter(labelled).null_count:
                raise DataError(
                    f"The query column '{settings.group}' has missing values. Fill them, or filter those rows out."
                )
            columns[QUERY] = hash_text(queries)
        if settings.weight:
            columns[WEIGHT] = self._weights(batch[settings.weight], labelled)
        if settings.exposure and not pa.types.is_string(columns[LABEL].type):
            columns |= self._as_rates(batch[settings.exposure], columns, labelled)
        columns |= {SEGMENT + name: self._segment(batch[name], name) for name in settings.segments}
        return columns

    def _labels(self, column: pa.Array, name: str) -> pa.Array:
        if self._roles.kinds[name] == "list":
            return arrays_as_text(column, name)
        kind, column = label_kind(self._roles, name, self._settings), decoded(column)
        if kind == "text":
            return normalised(as_text(column, name))
        try:
            if kind_of(column.type) == kind != "float":
                return column.cast(LABEL_TYPES[kind])
            numbers = as_numbers(column, name).astype(np.float64)
            is_missing = ~(np.abs(numbers) <= np.finfo(np.float32).max)
            return pa.array(numbers, mask=is_missing).cast(LABEL_TYPES[kind])
        except pa.ArrowInvalid as error:
            raise DataError(
                f"The target '{name}' is {kind} in the training data, but some values do not fit that type. Give it "
                "one type."
            ) from error

    def _weights(self, column: pa.Array, labelled: Vector) -> Vector:
        weights = as_float32(column, self._settings.weight)
        if len(bad := weights[labelled & ~((weights >= 0) & np.isfinite(weights))]):
            what = f"the negative weight {bad[0]:g}" if bad[0] < 0 else "a missing or infinite weight"
            raise DataError(
                f"The weight column '{self._settings.weight}' holds {what}. Give every row a weight of 0 or more."
            )
        return weights

    def _as_rates(self, column: pa.Array, columns: dict[str, Any], labelled: Vector) -> dict[str, Any]:
        """These give XGBoost the very gradients that an offset of log(exposure) would."""
        name, weights = self._settings.exposure, columns.get(WEIGHT, np.ones(len(column), np.float32))
        exposures = np.where(labelled, as_numbers(column, name).astype(np.float64), 1)
        if len(bad := exposures[~((exposures > 0) & np.isfinite(exposures))]):
            raise DataError(
                f"The exposure column '{name}' holds {'a missing value' if np.isnan(bad[0]) else f'{bad[0]:g}'}. Give "
                "every row an exposure above 0, or filter those rows out."
            )
        return {
            LABEL: pa.array(to_numpy(columns[LABEL]) / exposures, mask=~labelled),
            WEIGHT: (weights * exposures ** (2 - self._settings.variance_power)).astype(np.float32),
            GIVEN_WEIGHT: weights,
            EXPOSURE: exposures,
        }

    def _segment(self, column: pa.Array, name: str) -> pa.Array:
        """Text, instants or float64."""
        kind = self._roles.kinds[name]
        if kind in ("text", "boolean") or name in self._settings.read_as_text:
            return normalised(as_names(column, name))
        if kind in DATED:
            return in_utc(column, name, self._roles.zones.get(name, "")).cast(pa.timestamp("ms"))
        numbers = as_numbers(column, name).astype(np.float64)
        if kind == "integer" and (np.abs(numbers) > 2**53).any():
            raise DataError(
                f"The segment column '{name}' has numbers too large for ranges. Name it in "
                f"{self._settings.title('categorical')}."
            )
        return pa.array(numbers, mask=~np.isfinite(numbers))


def label_kind(roles: Roles, target: str, settings: TrainSettings) -> str:
    kind = roles.kinds[target]
    return "float" if kind == "time" or (settings.exposure and kind != "text") else kind
