"""What one worker does alone with the sample: cross-validating a candidate, or fitting a member of a blend."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np
import xgboost

from ...columns.arrays import Matrix, Vector
from ...metrics.curves import Alone
from ...metrics.evaluation import Evaluation
from ...metrics.levels import at_the_labels_level
from ...metrics.plan import MetricPlan, as_score, is_reweighted
from ...metrics.records import Parameters
from ...predict.encoding import LOG_LINK_OBJECTIVES, Encoding
from ...workers.worker import Worker
from ..config import DerivedFeature, FeaturePlan, MemberConfig
from ..data.loading import HeldRows
from ..parameters import parameters_with
from ..training_set import TrainingSet
from .feature_generation import generate_features
from .sample import Sample

_KEPT_MARGINS = 400_000  # of one trial, which the driver holds for ensemble selection
_MIN_RARER_ROWS = 300  # of the rarer of two classes, among a trial's validation rows
_STEPPED_METRICS = ("accuracy", "precision", "recall", "f1", "cost")  # too jumpy to compare trials by


@dataclass(frozen=True)
class Candidate:
    label: str  # for the report
    features: FeaturePlan
    parameters: Parameters
    generates_features: bool = False  # its trial also looks for new features

    def with_parameters(self, label: str, parameters: Parameters) -> "Candidate":
        return replace(self, label=label, parameters=self.parameters | parameters)


@dataclass(frozen=True)
class TrialRules:
    """The same for all the trials of a search."""

    metric_plan: MetricPlan
    metric: str  # that compares them
    weight_unit: float  # the mean weight that XGBoost is given
    validation_rows: int  # folds are added until there are this many
    max_rounds: int
    patience: float  # for early stopping. With 0, a trial runs all its rounds
    learning_rate: float | None = None  # in place of each candidate's own
    screened_values: int = 0  # when generating features
    keeps_margins: bool = False

    @classmethod
    def of(cls, rows: TrainingSet, validation_rows: int, max_rounds: int, patience: float) -> "TrialRules":
        metric = rows.metric_plan.deciding
        if metric in _STEPPED_METRICS:
            metric = "auc" if is_reweighted(rows.parameters) else rows.metric_plan.loss
        return cls(rows.metric_plan, metric, rows.profile.train.weight_unit, validation_rows, max_rounds, patience)


@dataclass(frozen=True, eq=False)
class TrialResult:
    value: float  # of the metric, at the best round
    rounds: int  # the best round
    was_still_improving: bool  # when its rounds or its time ran out
    seconds: float
    round_seconds: float  # of one round on the whole sample
    validation_rows: int
    threshold: float | None
    margins: Matrix  # out of fold, if the rules keep them
    new_features: dict[str, list[DerivedFeature]] = field(default_factory=dict)  # by the label of their group


def can_validate(worker: Worker, rules: TrialRules) -> bool:
    """False if the sample's rows are too few, or their labels all alike."""
    sample = worker.get(Sample)
    return len(np.unique(sample.labels[_validated(_folds(sample, rules))])) > 1


def run_trial(worker: Worker, candidate: Candidate, rules: TrialRules, seconds: float) -> TrialResult:
    """The folds boost in step, so that all stop at the round with the best pooled metric, as in `xgboost.cv`."""
    started = time.monotonic()
    encoding, matrix = worker.get(Sample).encoded(candidate.features)
    parameters = parameters_with(worker.get(HeldRows).settings, encoding, candidate.parameters)
    if rules.learning_rate:
        parameters["learning_rate"] = rules.learning_rate
    validation = TrialValidation(worker, rules, candidate.parameters)
    fits = [_SampleFit(worker, encoding, matrix, parameters, rules.weight_unit, *fold) for fold in validation.folds]

    boosting_started = time.monotonic()
    best_value, best_rounds, best_margins, rounds = math.nan, 0, np.empty(0), 0
    while rounds < min(rules.max_rounds, 1.15 * best_rounds + (rules.patience or math.inf)):
        count = min(1 + rounds // 8, 10)  # the metric is computed less often as it moves less
        steps = range(rounds, rounds + count if rules.patience else min(rounds + count, rules.max_rounds))
        margins, rounds = np.concatenate([fit.boost(steps) for fit in fits]), steps.stop
        value = validation.value(validation.evaluation(margins), if_undefined=math.nan)
        is_better = as_score(rules.metric, value) - as_score(rules.metric, best_value) > 1e-4 * abs(best_value)
        if is_better or not best_rounds or not rules.patience:
            best_value, best_rounds, best_margins = value, rounds, margins
        if time.monotonic() - started > seconds:
            break
    samples_per_round = sum(len(trained) for trained, _ in validation.folds) / len(matrix)
    result = TrialResult(
        best_value,
        best_rounds,
        was_still_improving=best_rounds > 0.9 * rounds,
        seconds=time.monotonic() - started,
        round_seconds=(time.monotonic() - boosting_started) / rounds / samples_per_round,
        validation_rows=len(best_margins),
        threshold=threshold_of(validation.evaluation(best_margins)),
        margins=best_margins[: _KEPT_MARGINS // best_margins[0].size if rules.keeps_margins else 0],
    )
    if not candidate.generates_features or result.seconds > seconds / 2:
        return result
    boosters = [fit.booster[:best_rounds] for fit in fits]
    margins = boosters[0].inplace_predict(matrix, predict_type="margin")
    margins[_validated(validation.folds)] = best_margins
    evaluation = validation.evaluation(margins)
    predictions = evaluation.probabilities if encoding.target.classes else evaluation.scores[:, None]
    trained = validation.folds[0][0]
    found = generate_features(worker, encoding, matrix, boosters, predictions, trained, rules.screened_values)
    return replace(result, new_features=found)


def fit_member(
    worker: Worker, member: MemberConfig, features: FeaturePlan, weight_unit: float, seconds: float
) -> bytes:
    """A booster on the whole sample. Empty if the time does not suffice."""
    started = time.monotonic()
    encoding, matrix = worker.get(Sample).encoded(features)
    parameters = parameters_with(worker.get(HeldRows).settings, encoding, member.parameters)
    parameters["seed"] = member.parameters["seed"]  # it follows from the user's, and must differ between members
    fit = _SampleFit(worker, encoding, matrix, parameters, weight_unit, np.arange(len(matrix)), np.arange(1))
    for number in range(member.rounds):
        fit.boost(range(number, number + 1))
        if time.monotonic() - started > seconds:
            return b""
    return bytes(fit.booster.save_raw("ubj"))


class TrialValidation:
    """The folds of the sample that trials use, and the metric of out-of-fold margins on them."""

    def __init__(self, worker: Worker, rules: TrialRules, chosen: Parameters, max_rows: int | None = None) -> None:
        sample = worker.get(Sample)
        self._rules, self._encoding = rules, sample.plan.encoding
        self._objective = parameters_with(worker.get(HeldRows).settings, self._encoding, chosen)["objective"]
        self.folds = _folds(sample, rules)
        self._actual = sample.actual(_validated(self.folds)[:max_rows])

    def evaluation(self, margins: Matrix) -> Evaluation:
        if self._objective in LOG_LINK_OBJECTIVES:
            margins = np.exp(margins)
        elif self._objective == "reg:logistic":
            margins = 1 / (1 + np.exp(-margins))
        return Evaluation(self._rules.metric_plan, self._actual, self._encoding.target.from_booster(margins), Alone())

    def value(self, evaluation: Evaluation, if_undefined: float) -> float:
        """The target's mean in a later period is hit only by luck, so predictions are first moved to that mean."""
        periods = self._encoding.periods
        if periods and not periods.has_trend:
            evaluation = at_the_labels_level(evaluation)
        return evaluation.metrics([self._rules.metric]).get(self._rules.metric, if_undefined)


def threshold_of(evaluation: Evaluation) -> float | None:
    return evaluation.threshold if evaluation.plan.task == "binary" else None


class _SampleFit:
    """A booster on the `trained` rows of the sample's matrix."""

    def __init__(
        self,
        worker: Worker,
        encoding: Encoding,
        matrix: Matrix,
        parameters: Parameters,
        weight_unit: float,
        trained: Vector,
        validated: Vector,
    ) -> None:
        sample, self._heartbeat = worker.get(Sample), worker.heartbeat
        bins, types = int(parameters["max_bin"]), encoding.feature_types
        self._train = sample.binned(matrix[trained], types, trained, bins, worker.threads, weight_unit)
        self._validation = xgboost.DMatrix(
            matrix[validated], feature_types=types, enable_categorical=True, nthread=worker.threads
        )
        # The quantile loss refuses a matrix without labels.
        self._validation.set_label(encoding.target.to_booster(sample.labels[validated]))
        self.booster = xgboost.Booster({**parameters, "nthread": worker.threads}, [self._train, self._validation])

    def boost(self, rounds: range) -> Matrix:
        """Returns the validation rows' margins after these rounds."""
        for number in rounds:
            self.booster.update(self._train, number)
            self._heartbeat()
        return self.booster.predict(self._validation, output_margin=True, validate_features=False)


def _folds(sample: Sample, rules: TrialRules) -> list[tuple[Vector, Vector]]:
    """The indexes of each fold's training and validation rows. Only as many folds as a steady metric needs."""
    folds: list[tuple[Vector, Vector]] = []
    weights, classes = sample.examples.weights, len(sample.plan.encoding.target.classes)
    for is_trained, is_validated in sample.splits:
        trained_labels = sample.labels[is_trained & (weights > 0)]
        if len(trained_labels) and np.ptp(trained_labels) > 0 and weights[is_validated].any():
            folds.append((np.flatnonzero(is_trained), np.flatnonzero(is_validated)))
        labels = sample.labels[_validated(folds)]
        rarer = min(labels.sum(), len(labels) - labels.sum()) if classes == 2 else len(labels)
        if len(labels) * max(classes / 8, 1) >= rules.validation_rows and rarer >= _MIN_RARER_ROWS:
            break
    return folds


def _validated(folds: list[tuple[Vector, Vector]]) -> Vector:
    return np.concatenate([np.empty(0, int), *(validated for _, validated in folds)])
