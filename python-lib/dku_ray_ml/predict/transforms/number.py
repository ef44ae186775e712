"""A column as one float32."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, flat
from ...columns.extensions import stored
from ...columns.from_text import from_text, parse_censored_numbers
from ...columns.ranks import LARGE, ranked
from ...columns.values import as_numbers
from .base import Transform

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)


@dataclass
class Number(Transform):
    edges: list[float] = field(default_factory=list)  # set: large numbers become ranks among these

    encoding = "number"

    def apply(self, batch: pa.Table) -> list[Vector]:
        column = flat(batch[self.name]) if self.normalises else stored(flat(batch[self.name]))
        column = from_text(column, self.name, self.style) if self.style else parse_censored_numbers(column, self.name)
        numbers = as_numbers(column, self.name)
        with np.errstate(over="ignore"):
            return [(ranked(column, numbers, self.edges) if self.edges else numbers).astype(np.float32, copy=False)]

    def apply_to_one(self, value: object) -> list[float]:
        if value is None:
            return [math.nan]
        number = value.item() if isinstance(value, np.generic) and value.dtype.kind in "biuf" else value
        if isinstance(value, str) and self.style != "comma" and _PLAIN_NUMBER.fullmatch(value):
            number = float(value)
        if isinstance(number, (int, float)) and not abs(number) >= (LARGE if self.edges else 2**53):
            return [number]
        return super().apply_to_one(value)
