"""Encoding each training row with what the other folds taught, so that no row's label is among its own features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..predict.encoding import Encoding
from ..predict.transforms.derived import Derived, Inputs
from ..predict.transforms.linear import Linear
from ..predict.transforms.means import Means
from ..predict.transforms.words import Words
from ..rows.splits import FOLDS, Folds
from .examples import Examples
from .means import Sums, learn_means
from .ridge import learn_linear, learn_words

Learned = Sequence[Derived]  # one for each fold and last the one for new rows; only that, if no label goes into it


def learn(derived: Derived, examples: Examples, folds: Folds, tick: Callable[[], None]) -> Learned:
    if isinstance(derived, Means):
        return learn_means(derived, Sums.of(derived, examples), folds.learned_from)
    if isinstance(derived, Linear):
        return learn_linear(derived, examples, folds.learned_from, tick)
    if isinstance(derived, Words):
        return learn_words(derived, examples, folds.learned_from, tick)
    return [derived]


def out_of_fold(learned: Sequence[Learned], inputs: Inputs, folds: Vector) -> list[Matrix]:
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
    learned: list[Learned]


def training_matrix(encoding: Encoding, versions: OutOfFold | None, batch: pa.Table) -> Matrix:
    if not versions:
        return encoding.matrix(batch)
    inputs = encoding.read(batch)
    return encoding.joined(inputs, out_of_fold(versions.learned, inputs, versions.folds.of(batch)))
