"""Learning a model's derived features: target encodings from all the training rows, the others from the sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from ...columns.arrays import to_numpy
from ...features.examples import Examples, Outcomes
from ...features.means import Sums, learn_means
from ...features.out_of_fold import Learned, OutOfFold
from ...predict.encoding import Encoding, derived_from
from ...predict.transforms.derived import StoredDerived
from ...predict.transforms.means import Means
from ...predict.transforms.text import Text
from ...predict.transforms.words import Words
from ...rows.batches import KEY, LABEL, WEIGHT
from ...rows.splits import Folds
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData
from ..steps import Encoded
from .sample import Sample, SamplePlan, plan_sample, share_sample

_TEXT_ROWS, _TEXT_VALUES = 200_000, 6_000_000


def word_scores(encoding: Encoding) -> list[StoredDerived]:
    pairs = zip(encoding.firsts, encoding.inputs, strict=True)
    return [Words([index]).to_json() for index, column in pairs if isinstance(column, Text)]


def with_words(data: TrainingData, encoded: Encoded) -> Encoded:
    """For an effort that searches nothing, but was given free text."""
    if not (derived := word_scores(encoded.encoding)):
        return encoded
    plan = plan_sample(encoded.split, encoded.profile, encoded.encoding, _TEXT_ROWS, _TEXT_VALUES)
    return with_derived(data, encoded, plan, derived, [])


def with_derived(
    data: TrainingData, encoded: Encoded, plan: SamplePlan, derived: list[StoredDerived], unused: list[int]
) -> Encoded:
    def from_sample() -> tuple[list[Learned], Folds, Outcomes]:
        share_sample(data, plan)
        return data.pool.first(_learned, derived)

    if not derived:
        return encoded
    learned, folds, outcomes = data.pool.with_recovery(from_sample)
    unit = encoded.profile.train.weight / encoded.profile.train.rows
    counted = {n: one for n, one in enumerate(map(derived_from, derived)) if isinstance(one, Means)}
    if counted and not plan.is_whole:
        sums = data.ask(_merged, _sums, plan, list(counted.values()), folds, outcomes, unit)
        for (number, means), found in zip(counted.items(), sums, strict=True):
            learned[number] = learn_means(means, found, folds.learned_from)
    encoding = replace(encoded.encoding, derived=[versions[-1] for versions in learned], unused=unused)
    return encoded.with_encoding(encoding, OutOfFold(folds, learned), data.settings)


def _learned(worker: Worker, derived: list[StoredDerived]) -> tuple[list[Learned], Folds, Outcomes]:
    sample = worker.get(Sample)
    return [sample.learned(one) for one in derived], sample.folds, sample.outcomes


def _sums(
    worker: Worker, plan: SamplePlan, counted: list[Means], folds: Folds, outcomes: Outcomes, unit: float
) -> list[Sums]:
    def of_batches() -> Iterator[list[Sums]]:
        for batch in worker.get(HeldRows).side(plan.split, False):
            weights = to_numpy(batch[WEIGHT]) / unit if WEIGHT in batch.column_names else np.ones(len(batch))
            labels = plan.encoding.target.encode(batch[LABEL])
            inputs, groups = plan.encoding.read(batch), to_numpy(batch[KEY])
            examples = Examples(inputs, outcomes(labels), weights, folds.of(batch), groups)
            yield [Sums.of(means, examples) for means in counted]

    return _merged(of_batches())


def _merged(parts: Iterator[list[Sums]]) -> list[Sums]:
    return reduce(lambda ours, theirs: [Sums.merged(pair) for pair in zip(ours, theirs, strict=True)], parts)
