"""Fitting a config's derived features: target encoders on all the training rows, and the others on the sample."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ..columns.arrays import to_numpy
from ..features.examples import Examples, Outcomes
from ..features.out_of_fold import FittedByFold, OutOfFold
from ..features.target_encoding import Sums, fit_target_encoders
from ..predict.encoding import Encoding
from ..predict.transforms.target_encoder import TargetEncoder
from ..predict.transforms.text import Text
from ..predict.transforms.tfidf_ridge import TfidfRidge
from ..rows.batches import KEY, LABEL, WEIGHT
from ..rows.splits import Folds
from ..workers.worker import Worker
from .config import DerivedFeature, FeaturePlan
from .data.loading import HeldRows, TrainingData
from .search.sample import Sample, SamplePlan, share_samples
from .training_set import TrainingSet


def text_features(encoding: Encoding) -> list[DerivedFeature]:
    """A score from its words, for each column of free text."""
    texts = [encoding.places[column.name] for column in encoding.inputs if isinstance(column, Text)]
    return [DerivedFeature.of(TfidfRidge([index]), encoding) for index in texts]


def fit_derived_features(data: TrainingData, rows: TrainingSet, plan: FeaturePlan) -> tuple[Encoding, OutOfFold | None]:
    """The model's encoding, and the transforms by fold that encode its training rows."""
    if not plan.derived:
        return plan.applied_to(rows.encoding, []), None

    def on_sample() -> tuple[list[FittedByFold], Folds, Outcomes]:
        share_samples(data, [rows.sample])
        return data.pool.first(_fit_on_sample, rows.sample.token, plan)

    fitted, folds, outcomes = data.pool.with_recovery(on_sample)
    transforms = [one.transform_for(rows.encoding) for one in plan.derived]
    encoders = {index: one for index, one in enumerate(transforms) if isinstance(one, TargetEncoder)}
    if encoders and not rows.sample.covers_all_rows:
        mean_weight = rows.profile.train.weight / rows.profile.train.rows
        sums = data.ask(_merged, _sums, rows.sample, list(encoders.values()), folds, outcomes, mean_weight)
        for (index, encoder), own in zip(encoders.items(), sums, strict=True):
            fitted[index] = fit_target_encoders(encoder, own, folds.training_folds)
    return plan.applied_to(rows.encoding, [by_fold[-1] for by_fold in fitted]), OutOfFold(folds, fitted)


def _fit_on_sample(worker: Worker, token: str, plan: FeaturePlan) -> tuple[list[FittedByFold], Folds, Outcomes]:
    sample: Sample = worker.samples[token]
    return sample.fitted(plan), sample.folds, sample.outcomes


def _sums(
    worker: Worker,
    plan: SamplePlan,
    encoders: list[TargetEncoder],
    folds: Folds,
    outcomes: Outcomes,
    mean_weight: float,
) -> list[Sums]:
    """For each encoder, over all of this worker's training rows."""

    def of_batches() -> Iterator[list[Sums]]:
        for batch in worker.get(HeldRows).side(plan.split, False):
            weights = to_numpy(batch[WEIGHT]) / mean_weight if WEIGHT in batch.column_names else np.ones(len(batch))
            labels = plan.encoding.target.encode(batch[LABEL])
            examples = Examples(
                plan.encoding.read(batch), outcomes(labels), weights, folds.of(batch), to_numpy(batch[KEY])
            )
            yield [Sums.of(encoder, examples) for encoder in encoders]

    return _merged(of_batches())


def _merged(parts: Iterator[list[Sums]]) -> list[Sums]:
    return reduce(lambda ours, theirs: [Sums.merged(pair) for pair in zip(ours, theirs, strict=True)], parts)
