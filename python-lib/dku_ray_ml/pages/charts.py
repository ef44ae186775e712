"""Geometry for the report's SVG charts. The template draws it, so that all text is escaped there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..columns.values import DAY_MS

Points = Sequence[Sequence[float]]
LEFT, RIGHT, TOP, BOTTOM = 52, 388, 10, 216


@dataclass(frozen=True)
class Series:
    label: str
    points: Points
    style: str = "main"  # "main", "other", "third", "fourth", "guide", "dots" or "bars"


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float
    is_dated: bool = False  # in milliseconds

    def position(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if self.is_dated:
            times = [self.low + share * (self.high - self.low) for share in (0.1, 0.5, 0.9)]
            length = 10 if self.high - self.low > 5 * DAY_MS else 16
            return [(self.position(at), str(np.datetime64(int(at), "ms"))[:length].replace("T", " ")) for at in times]
        rough = (self.high - self.low) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.99)
        values = [
            step * count for count in range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        ]
        return [(self.position(value), _tick_label(value, step)) for value in values]


def _tick_label(value: float, step: float) -> str:
    """Short enough for the margin."""
    for unit, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value and 1000 * unit > step >= max(unit / 10, 1e4):
            return f"{value / unit:.6g}{letter}"
    return f"{value:.6g}"


class Chart:
    def __init__(
        self, title: str, note: str, across: str, up: str, series: Sequence[Series], is_dated: bool = False
    ) -> None:
        self.title, self.note, self.across, self.up = title, note, across, up
        self.series = [line for line in series if line.points]
        points = [point for line in self.series for point in line.points]
        self.x = _Axis(*_span([point[0] for point in points]), LEFT, RIGHT, is_dated)
        self.y = _Axis(*_span([point[1] for point in points]), BOTTOM, TOP)

    def placed(self, line: Series) -> list[tuple[float, float]]:
        stride = len(line.points) // 600 + 1
        return [(self.x.position(x), self.y.position(y)) for x, y in [*line.points[:-1:stride], line.points[-1]]]


def _span(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=1)
    return (
        (low, high)
        if high - low > 1e-9 * max(abs(high), 1e-9)
        else (low - 0.5 - abs(low) / 100, high + 0.5 + abs(low) / 100)
    )
