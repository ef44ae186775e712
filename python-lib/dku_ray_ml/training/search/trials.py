"""A trial: one worker cross-validates a candidate on the sample."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np

from ...columns.arrays import Matrix, Vector, mix
from ...metrics.curves import Alone
from ...metrics.evaluation import Evaluation
from ...metrics.levels import at_the_labels_level
from ...metrics.plan import MetricPlan, as_score, is_reweighted
from ...metrics.records import Parameters
from ...predict.encoding import LOG_LINK_OBJECTIVES, Encoding
from ..config import FeaturePlan
from ..parameters import parameters_with
from ..training_set import TrainingSet
from .measurement import Measurement
from .sample import Sample
from .sample_fit import SampleFit
from .tasks import TaskContext

_KEPT_MARGINS = 400_000  # of one trial, which the driver holds for ensemble selection
# Of the rarer of two classes: among a trial's validation rows, and among its training rows if those are limited.
_MIN_RARER_VALIDATED, _MIN_RARER_TRAINED = 300, 1000
_STEPPED_METRICS = ("accuracy", "precision", "recall", "f1", "cost")  # too jumpy to compare trials by
_JACKKNIFE_PARTS = 24


@dataclass(frozen=True)
class Candidate:
    """Its `repr` is the key under which its trial's result is kept."""

    label: str = field(repr=False)  # for the report
    features: FeaturePlan
    parameters: Parameters
    # Its trial computes the permutation importance of this many derived features, counted from the last.
    permuted_count: int = field(default=0, repr=False)

    def with_parameters(self, label: str, parameters: Parameters) -> "Candidate":
        return replace(self, label=label, parameters=self.parameters | parameters)


@dataclass(frozen=True)
class Rung:
    """What a trial may spend. As in successive halving, only those that do well on a low rung go on to a high one."""

    learning_rate: float | None  # in place of each candidate's own. A higher one takes fewer rounds
    max_rounds: int
    patience: float  # for early stopping. With 0, a trial runs all its rounds
    validation_rows: int  # folds are added, up to five, until there are this many
    training_rows: int | None = None  # of each fold, at most


@dataclass(frozen=True)
class TrialRules:
    """The same for all the trials of a search."""

    metric_plan: MetricPlan
    metric: str  # that compares them
    weight_unit: float  # the mean weight that XGBoost is given
    keeps_margins: bool

    @classmethod
    def of(cls, rows: TrainingSet, keeps_margins: bool = False) -> "TrialRules":
        metric = rows.metric_plan.deciding
        if metric in _STEPPED_METRICS:
            metric = "auc" if is_reweighted(rows.parameters) else rows.metric_plan.loss
        return cls(rows.metric_plan, metric, rows.profile.train.weight_unit, keeps_margins)


@dataclass(frozen=True, eq=False)
class TrialResult:
    measured: Measurement  # at the best round
    rounds: int  # the best round
    rung: Rung
    was_still_improving: bool  # when its rounds or its time ran out
    is_cut_short: bool  # by the time budget
    seconds: float
    round_seconds: float  # of one round on the whole sample
    threads: int
    trained_share: float  # of the rows that its folds have for training. Under 1 on a low rung
    validation_rows: int
    threshold: float | None
    margins: Matrix  # out of fold, if the rules keep them
    permutation_scores: list[Measurement]  # one for each feature that the candidate asks to have shuffled


def can_validate(context: TaskContext, rung: Rung) -> bool:
    """False if the sample's rows are too few, or their labels all alike."""
    return len(np.unique(context.sample.labels[_validated(_folds(context.sample, rung))])) > 1


def run_trial(context: TaskContext, candidate: Candidate, rules: TrialRules, rung: Rung) -> TrialResult:
    started = time.monotonic()
    models = FoldBoosters(context, candidate, rules, rung)
    validation, sample = models.validation, context.sample
    trained = [len(rows) for rows, _ in validation.folds]
    all_trained = sum(len(rows) for rows, _ in _folds(sample, replace(rung, training_rows=None)))
    widths = [one.width for one in models.encoding.derived[len(models.encoding.derived) - candidate.permuted_count :]]
    starts = accumulate(widths, initial=models.matrix.shape[1] - sum(widths))
    permuted = list(map(validation.measure, models.margins_with_shuffled([slice(*ends) for ends in pairwise(starts)])))
    return TrialResult(
        validation.measure(models.margins),
        models.best_rounds,
        rung,
        was_still_improving=models.best_rounds > 0.9 * models.rounds,
        is_cut_short=models.is_cut_short,
        seconds=time.monotonic() - started,
        round_seconds=models.seconds / models.rounds * len(sample.labels) / sum(trained),
        threads=context.threads,
        trained_share=sum(trained) / all_trained,
        validation_rows=len(models.margins),
        threshold=threshold_of(validation.evaluation(models.margins)),
        margins=models.margins[: _KEPT_MARGINS // models.margins[0].size if rules.keeps_margins else 0],
        permutation_scores=permuted,
    )


class FoldBoosters:
    """A candidate's booster for each fold. All stop at the round with the best pooled metric, as in `xgboost.cv`."""

    def __init__(self, context: TaskContext, candidate: Candidate, rules: TrialRules, rung: Rung) -> None:
        self.validation = TrialValidation(context.sample, rules, rung, candidate.parameters)
        self._sample, self._features = context.sample, candidate.features
        self.encoding, self.matrix = self._encoded(0)
        parameters = parameters_with(context.sample.settings, self.encoding, candidate.parameters)
        if rung.learning_rate:
            parameters["learning_rate"] = rung.learning_rate
        at_once = min(context.threads, len(self.validation.folds))
        each = replace(context, threads=context.threads // at_once)
        first, *others = self.validation.folds
        fits = [SampleFit(each, self.encoding, self.matrix, parameters, rules.weight_unit, *first)]
        for number, fold in enumerate(others, 1):
            fits.append(SampleFit(each, *self._encoded(number), parameters, rules.weight_unit, *fold))
        self._heartbeat, started = context.heartbeat, time.monotonic()
        self.rounds, self.best_rounds, self.margins, self.is_cut_short = 0, 0, np.empty(0), False
        best_value = math.nan
        with ThreadPoolExecutor(at_once) as threads:
            while self.rounds < min(rung.max_rounds, 1.15 * self.best_rounds + (rung.patience or math.inf)):
                if self.rounds and not context.budget.left:
                    self.is_cut_short = True
                    break
                stop = self.rounds + min(1 + self.rounds // 8, 10)  # the metric is computed less often as it moves less
                steps = range(self.rounds, stop if rung.patience else min(stop, rung.max_rounds))
                margins = np.concatenate(list(threads.map(SampleFit.boost, fits, [steps] * len(fits))))
                value, self.rounds = self.validation.value(self.validation.evaluation(margins), math.nan), steps.stop
                is_better = as_score(rules.metric, value) - as_score(rules.metric, best_value) > 1e-4 * abs(best_value)
                if is_better or not self.best_rounds or not rung.patience:
                    best_value, self.best_rounds, self.margins = value, self.rounds, margins
        self.seconds = time.monotonic() - started
        self.boosters = [fit.booster[: self.best_rounds] for fit in fits]

    def margins_with_shuffled(self, features: list[slice]) -> list[Matrix]:
        """For each feature's columns of the matrix, the validation rows' margins with those shuffled."""
        by_fold = []
        for number, (_, validated) in enumerate(self.validation.folds if features else []):
            rows, margins = self._encoded(number)[1][validated], []
            order = np.random.default_rng(0).permutation(len(rows))
            for columns in features:
                shuffled = rows.copy()
                shuffled[:, columns] = rows[order, columns]
                margins.append(self.boosters[number].inplace_predict(shuffled, predict_type="margin"))
                self._heartbeat()
            by_fold.append(margins)
        return [np.concatenate(margins) for margins in zip(*by_fold, strict=True)]

    def _encoded(self, fold: int) -> tuple[Encoding, Matrix]:
        return self._sample.encoded(self._features, self.validation.folds[fold][1])


class TrialValidation:
    """The folds of the sample that trials use, and the metric of out-of-fold margins on them."""

    def __init__(
        self, sample: Sample, rules: TrialRules, rung: Rung, chosen: Parameters, max_rows: int | None = None
    ) -> None:
        self._rules, self._encoding = rules, sample.plan.encoding
        self._objective = parameters_with(sample.settings, self._encoding, chosen)["objective"]
        self.folds = _folds(sample, rung)
        self.rows = _validated(self.folds)[:max_rows]
        self._actual = sample.actual(self.rows)
        self._parts = mix(sample.examples.groups[self.rows]) % np.uint64(_JACKKNIFE_PARTS)  # a group stays whole

    def evaluation(self, margins: Matrix) -> Evaluation:
        if self._objective in LOG_LINK_OBJECTIVES:
            margins = np.exp(margins)
        elif self._objective == "reg:logistic":
            margins = 1 / (1 + np.exp(-margins))
        return Evaluation(self._rules.metric_plan, self._actual, self._encoding.target.from_booster(margins), Alone())

    def value(self, evaluation: Evaluation, if_undefined: float) -> float:
        """The metric. With time periods and no trend, the predictions are first moved to the labels' mean.

        Otherwise a candidate could win by hitting a later period's mean by luck.
        """
        periods = self._encoding.periods
        if periods and not periods.has_trend:
            evaluation = at_the_labels_level(evaluation)
        return evaluation.metrics([self._rules.metric]).get(self._rules.metric, if_undefined)

    def measure(self, margins: Matrix) -> Measurement:
        whole = self.evaluation(margins)
        others = [mask for part in np.unique(self._parts) if (mask := self._parts != part).any()]
        without = (Evaluation(whole.plan, whole.actual.take(mask), whole.scores[mask], Alone()) for mask in others)
        jackknife = np.array([self.value(one, math.nan) for one in without])
        return Measurement(self._rules.metric, self.value(whole, math.nan), jackknife)


def threshold_of(evaluation: Evaluation) -> float | None:
    return evaluation.threshold if evaluation.plan.task == "binary" else None


def _folds(sample: Sample, rung: Rung) -> list[tuple[Vector, Vector]]:
    """The indexes of each fold's training and validation rows. Only as many folds as a steady metric needs."""
    folds: list[tuple[Vector, Vector]] = []
    weights, classes = sample.examples.weights, len(sample.plan.encoding.target.classes)

    def rarer_rows(labels: Vector) -> float:
        return float(min(labels.sum(), len(labels) - labels.sum()) if classes == 2 else len(labels))

    for is_trained, is_validated in sample.splits:
        trained_labels = sample.labels[is_trained & (weights > 0)]
        if len(trained_labels) and np.ptp(trained_labels) > 0 and weights[is_validated].any():
            trained = np.flatnonzero(is_trained)
            if rung.training_rows:  # the sample is in random order
                share = max(rung.training_rows / len(trained), _MIN_RARER_TRAINED / rarer_rows(trained_labels))
                trained = trained[: math.ceil(share * len(trained))]
            folds.append((trained, np.flatnonzero(is_validated)))
        labels = sample.labels[_validated(folds)]
        if len(labels) * max(classes / 4, 1) >= rung.validation_rows and rarer_rows(labels) >= _MIN_RARER_VALIDATED:
            break
    return folds


def _validated(folds: list[tuple[Vector, Vector]]) -> Vector:
    return np.concatenate([np.empty(0, int), *(validated for _, validated in folds)])
