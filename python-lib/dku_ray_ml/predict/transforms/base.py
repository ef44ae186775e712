"""What every transform has. Each is a dataclass, stored in `features.json`."""

from abc import ABC, abstractmethod
from dataclasses import Field, dataclass, fields
from typing import Any, ClassVar

import pyarrow as pa

from ...columns.arrays import Vector
from ..frames import one_value


@dataclass
class Transform(ABC):
    name: str  # of the column that it reads
    kind: str  # what training found there
    missing_share: float = 0.0
    normalises: bool = False  # text is trimmed and composed, and a period is read by its name
    style: str = ""  # set: text is read as numbers or dates that are written so, and words among them are missing

    encoding: ClassVar[str]  # its name in a stored run
    reads_text: ClassVar[bool] = False  # it takes a column of any type, as it is written

    @property
    def feature_types(self) -> list[str]:
        """XGBoost's, for each feature that it makes."""
        return ["q"]

    @abstractmethod
    def apply(self, batch: pa.Table) -> list[Vector]:
        """Its features, with NaN for what is missing."""

    def apply_to_one(self, value: object) -> list[float]:
        """As `apply`. A subclass answers for the plainest values itself, as Arrow takes long over one."""
        return [float(values[0]) for values in self.apply(pa.table({self.name: one_value(value)}))]


def stored_name(field: Field[Any]) -> str:
    """A key of a stored run never changes, though its field may be renamed."""
    return str(field.metadata.get("stored_as", field.name))


def built(kind: Any, stored: dict[str, Any]) -> Any:
    """A dataclass from its stored fields. A later release may add keys that no prediction depends on."""
    return kind(**{one.name: stored[stored_name(one)] for one in fields(kind) if stored_name(one) in stored})
