"""Cross fitting: a training row is encoded by transforms fitted on the other folds, so its label never leaks in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..predict.encoding import Encoding
from ..predict.transforms.derived import Derived, Inputs
from ..predict.transforms.linear import Linear
from ..predict.transforms.target_encoder import TargetEncoder
from ..predict.transforms.tfidf_ridge import TfidfRidge
from ..rows.splits import FOLDS, Folds
from .examples import Examples
from .ridge import fit_linear, fit_tfidf_ridge
from .target_encoding import Sums, fit_target_encoders

# A transform for each fold, and last the one for new rows. Only that one, if it reads no label.
FittedByFold = Sequence[Derived]


def fit_by_fold(derived: Derived, examples: Examples, folds: Folds, heartbeat: Callable[[], None]) -> FittedByFold:
    if isinstance(derived, TargetEncoder):
        return fit_target_encoders(derived, Sums.of(derived, examples), folds.training_folds)
    if isinstance(derived, Linear):
        return fit_linear(derived, examples, folds.training_folds, heartbeat)
    if isinstance(derived, TfidfRidge):
        return fit_tfidf_ridge(derived, examples, folds.training_folds, heartbeat)
    return [derived]


def out_of_fold(learned: Sequence[FittedByFold], inputs: Inputs, folds: Vector) -> list[Matrix]:
    values = [
        np.empty((len(folds), versions[-1].width), np.float32) if len(versions) > 1 else versions[0].apply(inputs)
        for versions in learned
    ]
    for fold in range(FOLDS if any(len(versions) > 1 for versions in learned) else 0):
        some = inputs.take(rows := np.flatnonzero(folds == fold))
        for versions, columns in zip(learned, values, strict=True):
            if len(versions) > 1:
                columns[rows] = versions[fold].apply(some)
    return values


@dataclass(frozen=True)
class OutOfFold:
    folds: Folds
    learned: list[FittedByFold]


def training_matrix(encoding: Encoding, versions: OutOfFold | None, batch: pa.Table) -> Matrix:
    if not versions:
        return encoding.matrix(batch)
    inputs = encoding.read(batch)
    return encoding.joined(inputs, out_of_fold(versions.learned, inputs, versions.folds.of(batch)))
