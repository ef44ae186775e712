"""What one worker does alone with the sample: cross-validating a candidate, or fitting a member of a blend."""

import math
import time
from dataclasses import dataclass

import numpy as np
import xgboost

from ...columns.arrays import Matrix, Vector
from ...metrics.curves import Alone
from ...metrics.evaluation import Evaluation
from ...metrics.figures import Parameters
from ...metrics.labels import Labels
from ...metrics.levels import at_the_labels_level
from ...metrics.plan import MetricPlan, merit
from ...predict.encoding import LOG_LINK_OBJECTIVES, Encoding, Target
from ...workers.worker import Worker
from ..data.loading import HeldRows
from .candidates import Candidate, Effort, Result, parameters_for
from .proposing import propose
from .sample import Sample

_BLEND_VALUES = 400_000  # of a trial's margins, which the driver keeps for blending


@dataclass(frozen=True)
class Rules:
    """The same for all of a search's trials."""

    effort: Effort
    target: Target
    metrics: MetricPlan
    judge: str  # the metric that compares them
    weight_unit: float  # the mean weight that XGBoost is given
    seconds: float = math.inf  # that a call may take


def usable_splits(worker: Worker, rules: Rules) -> int:
    """0 if the rows are too few, or too alike, to judge anything by."""
    sample = worker.get(Sample)
    if not (splits := _splits(sample, rules)):
        return 0
    labels = sample.labels[np.concatenate([rows for _, rows in splits])]
    return len(splits) if labels.min() < labels.max() else 0


def try_out(worker: Worker, asked: tuple[Candidate, bool], rules: Rules) -> tuple[Result, bytes]:
    """The result, and out-of-fold margins. The folds boost in step, so that they end on their pooled figure."""
    candidate, proposes = asked
    started, sample, settings = time.monotonic(), worker.get(Sample), worker.get(HeldRows).settings
    encoding, matrix = sample.encoded(candidate.derived, candidate.unused)
    parameters = parameters_for(settings, encoding, candidate.chosen) | {"learning_rate": rules.effort.rate}
    splits = _splits(sample, rules)
    fits = [_Fit(worker, encoding, matrix, parameters, rules, *split) for split in splits]
    actual = _validated(sample, rules)
    patience = settings.early_stopping_rounds or 2 / rules.effort.rate
    best, best_rounds, margins, rounds, boosting = math.nan, 0, np.empty(0), 0, time.monotonic()
    while rounds < min(rules.effort.rounds, 1.15 * best_rounds + patience):
        steps = range(rounds, rounds := rounds + min(1 + rounds // 8, 10))
        latest = np.concatenate([fit.boost(steps) for fit in fits])
        value = _value(sample, rules, _evaluation(rules, parameters, actual, latest), math.nan)
        if not best_rounds or merit(rules.judge, value) - merit(rules.judge, best) > 1e-4 * abs(best):
            best, best_rounds, margins = value, rounds, latest
        if time.monotonic() - started > rules.seconds:
            break
    trained = sum(len(rows) for rows, _ in splits) / len(matrix)
    result: Result = {
        "value": best,
        "rounds": best_rounds,
        "is_capped": best_rounds > 0.9 * rounds,
        "seconds": time.monotonic() - started,
        "round_seconds": (time.monotonic() - boosting) / rounds / trained,
        "validated_rows": len(margins),
        "threshold": _threshold(_evaluation(rules, parameters, actual, margins)),
        "proposals": {},
    }
    if proposes and time.monotonic() - started < rules.seconds / 2:
        boosters = [fit.booster[:best_rounds] for fit in fits]
        everywhere = boosters[0].inplace_predict(matrix, predict_type="margin")
        everywhere[np.concatenate([rows for _, rows in splits])] = margins
        evaluation = _evaluation(rules, parameters, actual, everywhere)
        predictions = evaluation.probabilities if encoding.target.classes else evaluation.scores[:, None]
        result["proposals"] = propose(worker, encoding, matrix, boosters, predictions, splits[0][0], rules.effort)
    kept = margins[: _BLEND_VALUES // margins[0].size] if rules.effort.members > 1 else margins[:0]
    return result, kept.astype(np.float32).tobytes()


def choose_members(
    worker: Worker, margins: list[bytes], parameters: Parameters, rules: Rules
) -> tuple[list[int], float, float, float | None]:
    """The trials whose mean margin does best, some more than once; the figures of the first and of all; a threshold."""
    outputs = int(parameters.get("num_class", 0))
    trials = [np.frombuffer(one, np.float32).reshape((-1, outputs) if outputs else -1) for one in margins]
    actual = _validated(worker.get(Sample), rules, len(trials[0]))

    def blended(members: list[int]) -> Evaluation:
        worker.tick()
        return _evaluation(rules, parameters, actual, np.mean([trials[number] for number in members], axis=0))

    def value(members: list[int]) -> float:
        return _value(worker.get(Sample), rules, blended(members), 0)

    members: list[int] = []
    while len(members) < rules.effort.members:
        members.append(max(range(len(trials)), key=lambda one: merit(rules.judge, value([*members, one]))))
    return members, value(members[:1]), value(members), _threshold(blended(members))


def fit_member(worker: Worker, member: tuple[Candidate, int], rules: Rules) -> bytes:
    """A booster of so many rounds on the whole sample; nothing if the time does not suffice."""
    started, sample, (candidate, rounds) = time.monotonic(), worker.get(Sample), member
    encoding, matrix = sample.encoded(candidate.derived, candidate.unused)
    parameters = parameters_for(worker.get(HeldRows).settings, encoding, candidate.chosen)
    parameters["seed"] = candidate.chosen["seed"]  # which follows from the user's
    fit = _Fit(worker, encoding, matrix, parameters, rules, np.arange(len(matrix)), np.arange(1))
    for number in range(rounds):
        fit.boost(range(number, number + 1))
        if time.monotonic() - started > rules.seconds:
            return b""
    return bytes(fit.booster.save_raw("ubj"))


class _Fit:
    def __init__(
        self,
        worker: Worker,
        encoding: Encoding,
        matrix: Matrix,
        parameters: Parameters,
        rules: Rules,
        trained: Vector,
        validated: Vector,
    ) -> None:
        sample, self._tick = worker.get(Sample), worker.tick
        bins, types = int(parameters["max_bin"]), encoding.feature_types
        self._train = sample.binned(matrix[trained], types, trained, bins, worker.threads, rules.weight_unit)
        self._validation = xgboost.DMatrix(
            matrix[validated], feature_types=types, enable_categorical=True, nthread=worker.threads
        )
        # The quantile loss refuses a matrix without labels.
        self._validation.set_label(encoding.target.to_booster(sample.labels[validated]))
        self.booster = xgboost.Booster({**parameters, "nthread": worker.threads}, [self._train, self._validation])

    def boost(self, rounds: range) -> Matrix:
        """The validation rows' margins after these rounds."""
        for number in rounds:
            self.booster.update(self._train, number)
            self._tick()
        return self.booster.predict(self._validation, output_margin=True, validate_features=False)


def _splits(sample: Sample, rules: Rules) -> list[tuple[Vector, Vector]]:
    """Only as many as a steady figure needs."""
    chosen: list[tuple[Vector, Vector]] = []
    weights, classes = sample.examples.weights, len(sample.plan.encoding.target.classes)
    for trained, validated in sample.splits:
        taught = sample.labels[trained & (weights > 0)]
        if len(taught) and taught.min() < taught.max() and weights[validated].any():
            chosen.append((np.flatnonzero(trained), np.flatnonzero(validated)))
        labels = sample.labels[np.concatenate([np.empty(0, int), *(rows for _, rows in chosen)])]
        rarer = min(labels.sum(), len(labels) - labels.sum()) if classes == 2 else len(labels)
        if len(labels) * max(classes / 8, 1) >= rules.effort.validated_rows and rarer >= 300:
            break
    return chosen


def _validated(sample: Sample, rules: Rules, most: int | None = None) -> Labels:
    return sample.actual(np.concatenate([rows for _, rows in _splits(sample, rules)])[:most])


def _evaluation(rules: Rules, parameters: Parameters, actual: Labels, margins: Matrix) -> Evaluation:
    if parameters["objective"] in LOG_LINK_OBJECTIVES:
        margins = np.exp(margins)
    elif parameters["objective"] == "reg:logistic":
        margins = 1 / (1 + np.exp(-margins))
    return Evaluation(rules.metrics, actual, rules.target.from_booster(margins), Alone())


def _value(sample: Sample, rules: Rules, evaluation: Evaluation, if_undefined: float) -> float:
    """A later period has a level of its own, which a trial would only hit by luck, unless it follows a trend."""
    periods = sample.plan.encoding.periods
    judged = at_the_labels_level(evaluation) if periods and not periods.has_trend else evaluation
    return judged.figures([rules.judge]).get(rules.judge, if_undefined)


def _threshold(evaluation: Evaluation) -> float | None:
    return evaluation.threshold if evaluation.plan.task == "binary" else None
