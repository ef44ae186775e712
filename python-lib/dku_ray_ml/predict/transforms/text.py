"""Free text as a few counts. Its words are scored in `tfidf_ridge.py`."""

import math
import string
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, flat
from ...columns.spelling import MISSING
from ...columns.values import as_names
from ..frames import one_value
from .base import Transform

Texts = list[str]  # empty where missing

TEXT_PARTS = ("characters", "words", "capitals", "digits")
_CAPITALS, _DIGITS = string.ascii_uppercase.encode(), string.digits.encode()


@dataclass
class Text(Transform):
    encoding = "text"
    reads_text = True

    @property
    def feature_types(self) -> list[str]:
        return ["q"] * len(TEXT_PARTS)

    def texts(self, column: pa.Array) -> Texts:
        return [_cleaned(text or "") for text in as_names(flat(column), self.name).to_pylist()]

    def text_of_one(self, value: object) -> str:
        return _cleaned(value) if isinstance(value, str) else self.texts(one_value(value))[0]

    def apply(self, batch: pa.Table) -> list[Vector]:
        counts = [_counts(text) for text in self.texts(batch[self.name])]
        return list(np.array(counts, np.float32).reshape(-1, len(TEXT_PARTS)).T)

    def apply_to_one(self, value: object) -> list[float]:
        return _counts(self.text_of_one(value))


def _cleaned(text: str) -> str:
    """Without what a CSV may add or take away, so that a file's format cannot matter."""
    text = " ".join(unicodedata.normalize("NFC", text).split()).strip('" ')
    return "" if text in MISSING else text


def _counts(text: str) -> list[float]:
    if not text:
        return [math.nan] * len(TEXT_PARTS)
    content = text.encode(errors="replace")
    shares = [1 - len(content.translate(None, kind)) / len(content) for kind in (_CAPITALS, _DIGITS)]
    return [len(text), text.count(" ") + 1, *shares]
