"""Greedy forward selection of derived features: generate groups of them, try each, and keep those that help."""

import math
from dataclasses import dataclass, replace

from ...features.examples import MAX_OUTCOMES
from ...metrics.records import Parameters
from ...model.documents import Tried
from ...predict.transforms.target_encoder import TargetEncoder
from ...predict.transforms.tfidf_ridge import TfidfRidge
from ..config import DerivedFeature, Feature, FeaturePlan
from ..derived_features import text_features
from ..parameters import fixed_by_user
from ..training_set import TrainingSet
from .feature_generation import ARITHMETIC
from .portfolio import adapt_to_data
from .runner import Trial, TrialRunner
from .sample import FEW_CATEGORIES
from .trials import Candidate

# A target-encoded category also stays a feature itself only if it is small, and has enough rows for each value.
# Otherwise trees would fit its noise.
_MAX_KEPT_CATEGORIES, _ROWS_PER_KEPT_CATEGORY = 256, 2000
# New features must gain this, divided by the root of the validation rows. Arithmetic needs more, as it is picked
# from many pairs on the very rows that measure it.
_NEEDED_GAIN, _NEEDED_ARITHMETIC_GAIN = 0.1, 0.3


@dataclass(frozen=True)
class SearchedFeatures:
    best: Trial
    baseline: Trial  # of the columns as they are
    tried: list[Tried]


def search_features(runner: TrialRunner, rows: TrainingSet, entry: Parameters, passes: int) -> SearchedFeatures | None:
    """Every trial has the hyperparameters of this portfolio `entry`. None if there was no time for one."""
    candidates = [Candidate("The columns as they are", FeaturePlan(), adapt_to_data(rows, entry))]
    if (usual := default_derived_features(rows)).derived:
        candidates.insert(0, replace(candidates[0], label=_label(usual), features=usual))
    trials = runner.run("Trying the columns", [replace(candidates[0], generates_features=True), *candidates[1:]])
    if not trials:
        return None
    baseline = trials[-1]
    best = runner.best(trials[::-1])  # so that a tie goes to the plain columns
    tried = [runner.report(trial, baseline, is_kept=trial is best) for trial in trials]

    generated = trials[0].result.new_features
    for number in range(passes):
        if number:
            again = runner.run("Looking for more features", [replace(best.candidate, generates_features=True)])
            generated = again[0].result.new_features if again else {}
        features, parameters = best.candidate.features, best.candidate.parameters
        options = [Candidate(label, features.adding(new), parameters) for label, new in generated.items()]
        if not number and _suits_log_scale(rows):
            logged = replace(features, is_log_scale=True)
            options.append(Candidate("The target on a logarithmic scale", logged, adapt_to_data(rows, entry, True)))
        improved, reports = _add_helpful(runner, best, options)
        tried += reports
        if improved is best:
            break
        best = improved
    return SearchedFeatures(best, baseline, tried)


def default_derived_features(rows: TrainingSet) -> FeaturePlan:
    """Those that nearly always help: target encoders for large categories, and scores of free text."""
    encoding = rows.encoding
    large = {index: count for index, count in enumerate(encoding.codes) if count > FEW_CATEGORIES}
    encodes_every_class = len(encoding.target.classes) <= MAX_OUTCOMES
    dropped = [
        Feature.at(index, encoding)
        for index, count in large.items()
        if count > _MAX_KEPT_CATEGORIES
        or (encodes_every_class and rows.profile.train.rows < _ROWS_PER_KEPT_CATEGORY * count)
    ]
    encoders = [DerivedFeature.of(TargetEncoder([index], edges=[[]]), encoding) for index in large]
    return FeaturePlan(encoders + text_features(encoding), dropped)


def _label(usual: FeaturePlan) -> str:
    names = {TargetEncoder: "target means of large categories", TfidfRidge: "words of free text"}
    kinds = {type(one.transform) for one in usual.derived}
    return " and ".join(name for kind, name in names.items() if kind in kinds).capitalize()


def _add_helpful(runner: TrialRunner, current: Trial, options: list[Candidate]) -> tuple[Trial, list[Tried]]:
    """All the options that help, if they do best together. Otherwise the one that helps most, or else `current`."""
    trials = runner.run("Trying features", options)
    helpful = [trial for trial in trials if runner.gain(trial.result.value, current.result.value) > _needed_gain(trial)]
    together = []
    if len(helpful) > 1:
        known = current.candidate.features.derived
        added = [one for trial in helpful for one in trial.candidate.features.derived[len(known) :]]
        last = helpful[-1].candidate  # the logarithmic scale, if that helped
        features = replace(last.features, derived=known + added)
        together = runner.run("Trying features", [Candidate("Those that helped, together", features, last.parameters)])
    best = runner.best([current, *helpful, *together])
    kept = [trial.candidate.label for trial in (helpful + together if together and best is together[0] else [best])]
    is_improved = best is not current
    return best, [runner.report(one, current, is_improved and one.candidate.label in kept) for one in trials + together]


def _needed_gain(trial: Trial) -> float:
    needed = _NEEDED_ARITHMETIC_GAIN if trial.candidate.label == ARITHMETIC else _NEEDED_GAIN
    return needed / math.sqrt(trial.result.validation_rows)


def _suits_log_scale(rows: TrainingSet) -> bool:
    """The target is never negative, its standard deviation is over a third of its mean, and no loss is set."""
    train, settings = rows.profile.train, rows.settings
    has_chosen_loss = fixed_by_user(settings) & {"objective", "base_score", "loss"}
    if rows.parameters["objective"] != "reg:squarederror" or has_chosen_loss:
        return False
    lowest = train.low if settings.refit is False else min(train.low, rows.profile.validation.low)
    return lowest >= 0 and 0 < train.mean < 3 * math.sqrt(train.variance)
