"""Greedy forward selection of derived features: generate groups of them, try each, and keep what clearly helps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...features.examples import MAX_OUTCOMES
from ...metrics.records import Parameters
from ...model.documents import Tried
from ...predict.transforms.target_encoder import TargetEncoder
from ...predict.transforms.tfidf_ridge import TfidfRidge
from ..config import DerivedFeature, Feature, FeaturePlan
from ..derived_features import text_features
from ..parameters import fixed_by_user
from ..training_set import TrainingSet
from .feature_generation import Groups, from_codes, from_numbers, from_residuals
from .portfolio import adapt_to_data
from .runner import Trial, TrialRunner, best_of, tried
from .sample import FEW_CATEGORIES
from .tasks import Coroutine, TaskContext, side_by_side
from .trials import Candidate, Rung

# A target-encoded category also stays a feature itself only if it is small, and has enough rows for each value.
# Otherwise trees would fit its noise.
_MAX_KEPT_CATEGORIES, _ROWS_PER_KEPT_CATEGORY = 256, 2000
# How many standard errors a gain must have:
_PROMOTE_ERRORS = 0.5  # for a group to go on to the high rung
_TIE_ERRORS = 1.0  # for more features to be preferred to fewer
_SIGNIFICANT_ERRORS = 1.65  # for features to be kept
_TOP_SHARE = 0.7  # a group's smallest subset is its top features that hold this share of its permutation importance
_SIGNIFICANT_SHARE = 0.8  # if its significant features hold less, the whole group is tried in place of that subset
_MIN_IMPORTANCE = 0.02  # of a feature, relative to the most important one of its group


@dataclass(frozen=True)
class SearchedFeatures:
    best: Trial  # on the high rung, unless the time ran out
    gain: float  # over the columns as they are
    tried: list[Tried]


@dataclass(frozen=True)
class _Addition:
    """What a candidate could gain: some features of one group, or else the logarithmic scale."""

    group: str
    features: list[DerivedFeature]
    is_log_scale: bool = False
    detail: str = ""  # for the label


class FeatureSearch:
    """Every trial has the hyperparameters of one portfolio `entry`."""

    def __init__(
        self, runner: TrialRunner, rows: TrainingSet, entry: Parameters, rungs: tuple[Rung, Rung], screened_cells: int
    ) -> None:
        self._runner, self._rows, self._entry, self._screened_cells = runner, rows, entry, screened_cells
        self._low, self._high = rungs
        self._tried: dict[str, Tried] = {}  # by label, as last measured

    def run(self, passes: int) -> Coroutine[SearchedFeatures | None]:
        """New features are generated up to `passes` times. None if there was no time for a trial."""
        plain = Candidate("The columns as they are", FeaturePlan(), adapt_to_data(self._rows, self._entry))
        usual = default_derived_features(self._rows)
        candidates = [plain, replace(plain, label=_label(usual), features=usual)] if usual.derived else [plain]
        trials, groups = yield from self._try_and_generate(candidates)
        if not trials:
            return None
        best = best_of(trials)
        for trial in trials:
            self._note(trial, trials[0], is_kept=trial is best)
        remaining_error = 1 - best.measured.gain_over(trials[0].measured)
        for number in range(passes):
            if number:
                trials, groups = yield from self._try_and_generate([best.candidate])
            if not (base := next((trial for trial in trials if trial.candidate is best.candidate), None)):
                break
            additions = [_Addition(label, features) for label, features in groups.items()]
            if not number and _suits_log_scale(self._rows):
                additions.append(_Addition("The target on a logarithmic scale", [], is_log_scale=True))
            steps = yield from self._add_helpful(base, additions)
            if steps:
                best = steps[-1]
                remaining_error *= 1 - best.measured.gain_over(steps[0].measured)
            if len(steps) < 2:
                break
        return SearchedFeatures(best, 1 - remaining_error, list(self._tried.values()))

    def _try_and_generate(self, candidates: list[Candidate]) -> Coroutine[tuple[list[Trial], Groups]]:
        """Their trials on the low rung, and meanwhile new features for the last of them."""
        last, runner = candidates[-1], self._runner
        generators: dict[str, Callable[[TaskContext], Groups]] = {
            "codes": partial(from_codes, candidate=last),
            "residuals": partial(from_residuals, candidate=last, rules=runner.rules, rung=self._low),
            "numbers": partial(from_numbers, candidate=last, screened_cells=self._screened_cells),
        }
        found: list[Any] = yield from side_by_side(
            runner.run("Looking for features", candidates, self._low),
            *(runner.run_cached(repr((name, last)), generator) for name, generator in generators.items()),
        )
        return found[0], {label: group for groups in found[1:] if groups for label, group in groups.items()}

    def _add_helpful(self, base: Trial, additions: list[_Addition]) -> Coroutine[list[Trial]]:
        """Try each on the low rung, and `_select` among subsets of those that seem to help, the best first."""
        by_label = self._candidates(base.candidate, additions)
        candidates = [
            replace(candidate, permuted_count=len(addition.features) if len(addition.features) > 1 else 0)
            for candidate, addition in by_label.values()
        ]
        trials = yield from self._runner.run("Trying features", candidates, self._low)
        for trial in trials:
            self._note(trial, base, is_kept=False)
        promising = [trial for trial in trials if trial.measured.beats(base.measured, _PROMOTE_ERRORS)]
        promising.sort(key=lambda trial: -trial.measured.gain_over(base.measured))
        subsets = [one for trial in promising for one in _subsets_to_try(by_label[trial.candidate.label][1], trial)]
        steps = yield from self._select(base.candidate, subsets)
        is_undecided = len(steps) < 2 and self._runner.is_cut_short  # so the low rung decides
        if is_undecided and promising and promising[0].measured.beats(base.measured, _SIGNIFICANT_ERRORS):
            self._note(promising[0], base, is_kept=True)
            return [base, promising[0]]
        return steps

    def _select(self, base: Candidate, additions: list[_Addition]) -> Coroutine[list[Trial]]:
        """On the high rung: the trial of the `base`, then one for each addition that is kept on top of the last."""
        by_label = self._candidates(base, additions)
        candidates = [base, *(candidate for candidate, _ in by_label.values())]
        trials = yield from self._runner.run("Checking features", candidates, self._high)
        if not trials or trials[0].candidate is not base:
            return []
        steps, trials = trials[:1], trials[1:]
        while trials:
            helpful = [
                trial
                for trial in trials
                if trial.measured.beats(steps[-1].measured, _required_standard_errors(trial, steps[-1]))
            ]
            kept = _simplest_of_the_best(helpful) if helpful else None
            for trial in trials:
                self._note(trial, steps[-1], is_kept=trial is kept)
            if not kept:
                break
            steps.append(kept)
            others: dict[str, list[Trial]] = {}
            for trial in helpful:
                others.setdefault(by_label[trial.candidate.label][1].group, []).append(trial)
            del others[by_label[kept.candidate.label][1].group]
            additions = [by_label[_simplest_of_the_best(subsets).candidate.label][1] for subsets in others.values()]
            by_label = self._candidates(kept.candidate, additions)
            candidates = [candidate for candidate, _ in by_label.values()]
            trials = yield from self._runner.run("Checking features", candidates, self._high)
        return steps

    def _candidates(self, base: Candidate, additions: list[_Addition]) -> dict[str, tuple[Candidate, _Addition]]:
        """By label, the `base` with each addition that brings something new."""
        found, known = {}, set(map(repr, base.features.derived))
        for addition in additions:
            new = [one for one in addition.features if repr(one) not in known]
            if new or addition.is_log_scale:
                is_log_scale = base.features.is_log_scale or addition.is_log_scale
                features = replace(base.features.adding(new), is_log_scale=is_log_scale)
                label = addition.group + addition.detail
                candidate = Candidate(label, features, adapt_to_data(self._rows, self._entry, is_log_scale))
                found[label] = candidate, replace(addition, features=new)
        return found

    def _note(self, trial: Trial, compared_with: Trial, is_kept: bool) -> None:
        label = trial.candidate.label
        while label in self._tried and self._tried[label]["is_kept"]:
            label += ", again"
        self._tried[label] = {**tried(trial, compared_with, is_kept), "label": label}


def _subsets_to_try(addition: _Addition, trial: Trial) -> list[_Addition]:
    """The group's top features by permutation importance, and all its significant ones.

    Redundant features hide each other's importance, so the whole group is tried if the significant ones fall short.
    """
    # An earlier pass may have run the same trial, and shuffled more of its features or fewer.
    shuffled = trial.result.permutation_scores[-len(addition.features) :]
    if len(addition.features) < 2 or len(shuffled) < len(addition.features):
        return [addition]
    importances = np.array([trial.measured.gain_over(one) for one in shuffled]).clip(0)
    is_significant = np.array([trial.measured.beats(one, _SIGNIFICANT_ERRORS) for one in shuffled])
    is_significant &= importances > _MIN_IMPORTANCE * importances.max()
    significant = [index for index in np.argsort(-importances, kind="stable") if is_significant[index]]
    top = 1 + int(np.searchsorted(importances[significant].cumsum(), _TOP_SHARE * importances.sum()))
    counts, whole = {min(top, len(significant)), len(significant)} - {0}, len(addition.features)
    if importances[significant].sum() < _SIGNIFICANT_SHARE * importances.sum():
        counts = {len(significant), whole} - {0}
    return [
        replace(addition, features=[addition.features[n] for n in significant[:count]], detail=f", {count} of {whole}")
        if count < whole
        else addition
        for count in sorted(counts)
    ]


def _required_standard_errors(trial: Trial, before: Trial) -> float:
    """The logarithmic scale adds no feature, so it need only be more than a tie."""
    return (
        _TIE_ERRORS
        if len(trial.candidate.features.derived) == len(before.candidate.features.derived)
        else _SIGNIFICANT_ERRORS
    )


def _simplest_of_the_best(trials: list[Trial]) -> Trial:
    """The one-standard-error rule: of those that tie with the best, the one with the fewest features."""
    best = best_of(trials)
    tied = [trial for trial in trials if not best.measured.beats(trial.measured, _TIE_ERRORS)]
    return min(tied, key=lambda trial: len(trial.candidate.features.derived))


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


def _suits_log_scale(rows: TrainingSet) -> bool:
    """The target is never negative, its standard deviation is over a third of its mean, and no loss is set."""
    train, settings = rows.profile.train, rows.settings
    has_chosen_loss = fixed_by_user(settings) & {"objective", "base_score", "loss"}
    if rows.parameters["objective"] != "reg:squarederror" or has_chosen_loss:
        return False
    lowest = train.low if settings.refit is False else min(train.low, rows.profile.validation.low)
    return lowest >= 0 and 0 < train.mean < 3 * math.sqrt(train.variance)
