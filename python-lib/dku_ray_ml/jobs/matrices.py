"""Streaming a worker's rows into XGBoost's binned matrices, with no copy of the table in between."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xgboost

from ..model.metrics import Truth
from ..table.arrays import Matrix, Vector, to_numpy
from ..table.encoding import Encoding, Target
from ..table.rows import LABEL, QUERY, WEIGHT, query_starts

Batches = Callable[[], Iterable[pa.Table]]


@dataclass
class Binned:
    matrix: xgboost.DMatrix | None  # None for no rows
    truth: Truth


class _Feed(xgboost.DataIter):
    def __init__(self, batches: Batches, encoding: Encoding) -> None:
        super().__init__(release_data=True)
        self._batches, self._encoding = batches, encoding
        self._remaining: Iterator[pa.Table] | None = None

    def reset(self) -> None:
        self._remaining = None

    def next(self, input_data: Callable[..., Any]) -> bool:
        self._remaining = self._remaining or iter(self._batches())
        if (batch := next(self._remaining, None)) is None:
            return False
        input_data(data=np.ascontiguousarray(self._encoding.matrix(batch)), feature_types=self._encoding.feature_types)
        return True


def truth_of(batches: Iterable[pa.Table], target: Target, is_weighted: bool, dtype: type = np.float64) -> Truth:
    labels: list[Vector] = [np.empty(0, dtype)]
    weights, starts, rows = [np.empty(0, np.float32)], [np.empty(0, np.int64)], 0
    for batch in batches:
        labels.append(target.encode(batch[LABEL]).astype(dtype))
        if is_weighted:
            weights.append(to_numpy(batch[WEIGHT]).copy())  # a view would hold on to the whole batch
        if QUERY in batch.column_names:
            starts.append(rows + query_starts(batch))
        rows += len(batch)
    return Truth(np.concatenate(labels), np.concatenate(weights) if is_weighted else None, np.concatenate(starts))


def bin_rows(batches: Batches, truth: Truth, encoding: Encoding, reference: Matrix, threads: int) -> Binned:
    """Must run outside a collective, where building a matrix would wait for every other worker."""
    if not len(truth.labels):
        return Binned(None, truth)
    shared: dict[str, Any] = {"max_bin": len(reference), "enable_categorical": True}
    cuts = xgboost.QuantileDMatrix(reference, feature_types=encoding.feature_types, nthread=1, **shared)
    matrix = xgboost.QuantileDMatrix(_Feed(batches, encoding), ref=cuts, nthread=threads, **shared)
    matrix.set_info(label=truth.labels, weight=truth.weights)
    if truth.query_starts is not None and len(truth.query_starts):
        matrix.set_group(np.diff(truth.query_starts, append=len(truth.labels)))
    return Binned(matrix, truth)


def release_memory() -> None:
    """Hand back what reading took, so that it does not add to the peak of training."""
    pa.default_memory_pool().release_unused()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
