"""Streaming a worker's rows into XGBoost's binned matrices, with no copy of the table in between."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import xgboost

from ...columns.arrays import Matrix, Vector, coalesced
from ...metrics.labels import Labels
from ...storage.temporary import is_nearly_full, temporary_folder
from ...workers.scratch import scratch_folder
from ...workers.sizing import GB, training_bytes
from .matrix_plan import MatrixPlan

EncodedRows = Callable[[], Iterator[Matrix]]

_PAGE_BYTES = 24 << 20  # of float32 that go into one page on disk
_ORDERED_FROM_ROWS, _PILOT_ROWS = 200_000, 10_000
_own_scratch = cache(scratch_folder)


@dataclass
class Binned:
    matrix: xgboost.DMatrix | None  # None for no rows
    actual: Labels  # in the matrix's order

    @property
    def rows(self) -> int:
        return self.matrix.num_row() if self.matrix else 0


class _Feed(xgboost.DataIter):
    def __init__(self, batches: Callable[[], Iterator[Matrix]], plan: MatrixPlan) -> None:
        on_disk = plan.storage == "disk"
        super().__init__(cache_prefix=os.path.join(_own_scratch(), f"{id(self)}") if on_disk else None, on_host=False)
        self._batches, self._feature_types = batches, plan.encoding.feature_types
        self._remaining: Iterator[Matrix] | None = None

    def reset(self) -> None:
        self._remaining = None

    def next(self, input_data: Callable[..., Any]) -> bool:
        self._remaining = self._remaining or self._batches()
        if (batch := next(self._remaining, None)) is None:
            return False
        input_data(data=batch, feature_types=self._feature_types)
        return True


class _Ordering:
    """Sorts each batch by a small tree's leaves, so that a node's rows lie close and boosting waits less for memory."""

    def __init__(self, labels: Vector, plan: MatrixPlan) -> None:
        self._labels, self._plan = labels, plan
        self._orders: list[Vector] = []
        self._pilot: xgboost.Booster | None = None

    def ordered(self, number: int, batch: Matrix) -> Matrix:
        if number == len(self._orders):
            self._pilot = self._pilot or self._grow(batch)
            self._orders.append(
                np.argsort(self._pilot.inplace_predict(batch), kind="stable").astype(np.min_scalar_type(len(batch)))
            )
        return batch.take(self._orders[number], axis=0)

    def indexes(self) -> Vector:
        """Of all the rows, in their new order."""
        starts = np.cumsum([0, *map(len, self._orders)])
        kind = np.min_scalar_type(starts[-1])
        return np.concatenate(
            [order.astype(kind) + kind.type(at) for at, order in zip(starts, self._orders, strict=False)]
        )

    def _grow(self, batch: Matrix) -> xgboost.Booster:
        rows = xgboost.QuantileDMatrix(
            batch[:_PILOT_ROWS],
            self._labels[: len(batch)][:_PILOT_ROWS],
            feature_types=self._plan.encoding.feature_types,
            enable_categorical=True,
            max_bin=32,
            nthread=1,
        )
        return xgboost.train({"max_depth": 8, "max_bin": 32, "nthread": 1}, rows, 1)


def bin_rows(encoded: EncodedRows, actual: Labels, plan: MatrixPlan, threads: int, may_reorder: bool) -> Binned:
    """Must run outside a collective, where building a matrix would wait for every other worker."""
    if not len(actual.values):
        return Binned(None, actual)
    encoding, is_ranking = plan.encoding, plan.encoding.target.task == "ranking"
    if plan.storage == "unbinned":
        rows = np.concatenate(list(encoded()))
        return Binned(
            xgboost.DMatrix(rows, feature_types=encoding.feature_types, enable_categorical=True, nthread=threads),
            actual,
        )
    ordering = (
        _Ordering(encoding.target.to_booster(actual.values), plan)
        if may_reorder and not is_ranking and len(actual.values) >= _ORDERED_FROM_ROWS
        else None
    )

    def batches() -> Iterator[Matrix]:
        by_row = (np.ascontiguousarray(batch) for batch in encoded())
        ordered = (ordering.ordered(*numbered) for numbered in enumerate(by_row)) if ordering else by_row
        if plan.storage != "disk":
            return ordered
        return _with_room(coalesced(ordered, np.concatenate, min_bytes=_PAGE_BYTES), len(actual.values))

    shared: dict[str, Any] = {"max_bin": len(plan.reference), "enable_categorical": True}
    cuts = xgboost.QuantileDMatrix(plan.reference, feature_types=encoding.feature_types, nthread=1, **shared)
    kind: Any = xgboost.ExtMemQuantileDMatrix if plan.storage == "disk" else xgboost.QuantileDMatrix
    matrix = kind(_Feed(batches, plan), ref=cuts, nthread=threads, **shared)
    if ordering:
        actual = actual.take(ordering.indexes())
    matrix.set_info(label=encoding.target.to_booster(actual.values), weight=actual.weights)
    if is_ranking:
        matrix.set_group(np.diff(actual.query_starts, append=len(actual.values)))
    return Binned(matrix, actual)


def _with_room(pages: Iterator[Matrix], rows: int) -> Iterator[Matrix]:
    """XGBoost aborts the process when it cannot write a page."""
    for page in pages:
        if is_nearly_full(folder := temporary_folder()):
            need = training_bytes(rows, page.shape[1]) / GB
            raise OSError(f"No space left on device: training from disk needs about {need:.2f} GB in {folder}")
        yield page
