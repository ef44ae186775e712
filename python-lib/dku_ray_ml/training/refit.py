"""Fitting the measured model again on all the rows, so that the stored one has also learned from the hold-out."""

from dataclasses import replace

from ..predict.encoding import Encoding
from .adjusting import adjust, adjusted, inner_folds
from .auto.budget import Budget
from .auto.candidates import EFFORTS
from .auto.sample import plan_sample
from .checkpoints import Checkpoint, Searched
from .data.hold_out import profile_of
from .data.loading import TrainingData
from .fitting import Fitter
from .steps import Boosted, Encoded, encode


def should_refit(data: TrainingData, encoded: Encoded) -> bool:
    """The setting, if it is given. Otherwise true after a hold-out by time, and for a small table."""
    if data.settings.refit is not None:
        return data.settings.refit
    if "validation" in data.schemas or not encoded.profile.validation.rows:
        return False
    effort = EFFORTS.get(data.settings.effort, EFFORTS["standard"])
    sample = plan_sample(encoded.split, encoded.profile, encoded.encoding, effort.sample_rows, effort.sample_values)
    return encoded.split.is_by_time or sample.is_whole


def encode_all_rows(data: TrainingData, measured: Encoded, known: Encoding | None) -> Encoded:
    """`known` is the encoding from a checkpoint, if there is one."""
    split, target = measured.split.on_all_rows(), measured.encoding.target
    profile = profile_of(data, split)
    known = known or _in_same_places(encode(data, split, profile, target, None).encoding, measured.encoding)
    return encode(data, split, profile, target, known)


def _in_same_places(new: Encoding, measured: Encoding) -> Encoding:
    """A search names features by their place. So no column changes kind, and one that is new goes last."""
    by_name = {column.name: column for column in new.inputs}
    inputs = []
    for old in measured.inputs:
        column = by_name.pop(old.name, old)
        inputs.append(column if (type(column), column.feature_types) == (type(old), old.feature_types) else old)
    return replace(new, inputs=[*inputs, *by_name.values()])


def refit(fitter: Fitter, encoded: Encoded, start: Checkpoint | None, searched: Searched, budget: Budget) -> Boosted:
    """With the features, parameters and rounds that were chosen. What is learned from errors is learned anew."""
    data, measured = fitter.data, fitter.measured
    assert measured
    if not data.settings.is_adjusted:
        metrics = replace(encoded.fit.metrics, threshold=measured.threshold or 0.5)
        encoded = replace(encoded, fit=replace(encoded.fit, metrics=metrics))
    if data.settings.is_automatic:
        return adjusted(fitter, encoded, start, searched, budget)
    boosted = fitter.again(encoded, measured.outcome["rounds"], measured.parameters, start)
    if not data.settings.is_adjusted:
        return boosted
    return adjust(fitter, encoded, boosted, searched, inner_folds(data, encoded), budget)
