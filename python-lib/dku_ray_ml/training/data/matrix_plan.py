"""All that a worker needs to turn its rows into the same matrices as every other, now or after a restart."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from ...columns.arrays import Matrix
from ...features.out_of_fold import OutOfFold, training_matrix
from ...predict.encoding import Encoding
from ...rows.splits import Split
from .blocks import Blocks

_PROBES = 8

Storage = Literal["memory", "disk", "unbinned"]  # unbinned: for measuring a model that has other bins than ours


@dataclass(frozen=True)
class MatrixPlan:
    split: Split
    encoding: Encoding
    out_of_fold: OutOfFold | None  # the derived features, as the training rows get them
    reference: Matrix  # the bin edges
    train_rows: int
    validation_rows: int
    blocks: Blocks
    weight_scale: float
    storage: Storage = "memory"
    cached_nodes: int = 65_536  # histograms that a worker has room for; XGBoost's default
    token: str = field(default_factory=lambda: secrets.token_hex(8))  # a worker rebuilds its matrices if it changes

    def training_matrix(self, batch: pa.Table) -> Matrix:
        return training_matrix(self.encoding, self.out_of_fold, batch)

    def in_one_block(self) -> "MatrixPlan":
        if self.blocks.count == 1:
            return self
        return replace(self, blocks=replace(self.blocks, count=1), token=f"{self.token}-joined")

    def probe_rows(self) -> Matrix:
        """Made-up encoded rows, whose values are bin edges."""
        random = np.random.default_rng(0)
        rows = np.empty((_PROBES, self.reference.shape[1]), np.float32)
        for index, (kind, column) in enumerate(zip(self.encoding.feature_types, self.reference.T, strict=True)):
            edges = column[~np.isnan(column)]
            choices = np.arange(edges[-1] + 1) if kind == "c" else edges[1:-1] if len(edges) > 2 else np.zeros(1)
            rows[:, index] = random.choice(choices, _PROBES)
        rows[random.random(rows.shape) < 0.15] = np.nan
        return rows
