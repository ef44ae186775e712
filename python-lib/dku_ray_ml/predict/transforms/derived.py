"""Features that are made from the columns' own features. Each is a dataclass, stored in `features.json`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...columns.arrays import Matrix, Vector
from .base import stored_name
from .text import Texts

StoredDerived = dict[str, Any]

# What is learned is kept in whole ten-thousandths, which JSON holds exactly and which add up alike in any order.
PRECISION = 10_000


class Inputs(NamedTuple):
    """Some rows, as the columns' transforms give them."""

    matrix: Matrix
    texts: dict[int, Texts]  # by the index of the column's first feature

    @classmethod
    def joined(cls, parts: list["Inputs"]) -> "Inputs":
        texts = {index: [text for part in parts for text in part.texts[index]] for index in parts[0].texts}
        return cls(np.concatenate([part.matrix for part in parts]), texts)

    def take(self, rows: Vector) -> "Inputs":
        texts = {index: [texts[row] for row in rows.tolist()] for index, texts in self.texts.items()}
        return Inputs(self.matrix[rows], texts)


def unlearned() -> Vector:
    """The default of a field that is an array of integers."""
    return np.empty(0, np.int64)


@dataclass(eq=False)
class Derived(ABC):
    sources: list[int]  # among the columns' own features
    width: int = 1  # how many features it makes

    kind: ClassVar[str]  # its name in a stored run

    def __post_init__(self) -> None:
        for one in fields(self):
            if one.default_factory is unlearned:
                setattr(self, one.name, np.asarray(getattr(self, one.name), np.int64))

    @abstractmethod
    def apply(self, inputs: Inputs) -> Matrix:
        """A column for each of its features."""

    def shares(self, inputs: Inputs, contributions: Vector) -> Matrix:
        """Its contribution to each row's prediction, divided among its sources."""
        return np.repeat(contributions[:, None] / len(self.sources), len(self.sources), axis=1)

    @property
    def source_weights(self) -> Vector:
        """Each source's part in its importance."""
        return np.full(len(self.sources), 1 / len(self.sources))

    def to_json(self) -> StoredDerived:
        values = {stored_name(one): getattr(self, one.name) for one in fields(self)}
        return {"kind": self.kind} | {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in values.items()}


def positions(known: Vector, wanted: Vector) -> Vector:
    """Where each wanted value is among the sorted known ones; -1 where it is not."""
    if not len(known):
        return np.full(len(wanted), -1)
    order, found = np.argsort(wanted), np.empty(len(wanted), np.intp)
    found[order] = np.searchsorted(known[:-1], wanted[order])  # twice as fast in order, with the sorting included
    return np.where(known[found] == wanted, found, -1)
