"""Learning a calibration, a threshold or ranges from twins of the model, on training rows that each twin left out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from ..channel.events import say
from ..columns.arrays import Matrix, Vector
from ..errors import DataError
from ..features.sketch import on_edges
from ..metrics.calibration import of_many_classes, of_two_classes
from ..metrics.conformal import BINS, learn_ranges, least_rows
from ..metrics.evaluation import Evaluation
from ..metrics.labels import Labels
from ..metrics.plan import MetricPlan
from ..metrics.scored import Scored
from ..predict.adjustments import UNADJUSTED, Adjustments, Calibration, Ranges
from ..predict.encoding import Encoding, Target
from ..predict.predictor import Scorer, amounts
from ..predict.transforms.category import Category
from ..rows.batches import identities
from ..rows.splits import Split
from ..spec.settings import TrainSettings
from ..workers.worker import Worker
from .auto.budget import Budget
from .checkpoints import Checkpoint, Searched
from .data.folding import cut, fold_profile
from .data.hold_out import set_aside
from .data.loading import HeldRows, TrainingData
from .fitting import Fitter
from .steps import Boosted, Encoded

_FOLDS = 5
_ENOUGH_ROWS, _ENOUGH_OF_RARER = 10_000, 500  # left out by all the twins together
_SAMPLE_ROWS, _SAMPLE_VALUES = 100_000, 2_000_000
_RARE_SHARE, _PLENTY_OF_POSITIVES = 0.25, 2000  # from either on, the model's own training rows show if 0.5 will do
_THRESHOLD_ROWS = 500_000  # the twins for a threshold stop once they have read so many, to bound their time
_RANGE_COLUMNS, _RANGE_CODES = 50, 256


@dataclass(frozen=True)
class _Twin:
    fold: Split
    rows: int  # that it left out
    encoding: Encoding
    model: bytes

    def scorer(self, worker: Worker) -> Scorer:
        return Scorer(self.encoding, self.model, UNADJUSTED, worker.threads)


def adjusted(fitter: Fitter, encoded: Encoded, start: Checkpoint | None, searched: Searched, budget: Budget) -> Boosted:
    """The model, with its threshold and with what the settings ask to be learned from its errors."""
    if fitter.data.settings.is_adjusted:
        folds = inner_folds(fitter.data, encoded)
        boosted = fitter.model(encoded, start, searched, budget.part(1 / (1 + 0.3 * len(folds))))
        return adjust(fitter, encoded, boosted, searched, folds, budget)
    boosted = fitter.model(encoded, start, searched, budget)
    if boosted.fit.metrics.threshold is not None:  # it was given, or a search has chosen it
        return boosted
    with fitter.data.context.aside("adjusting"):
        metrics = replace(boosted.fit.metrics, threshold=_chosen_threshold(fitter, encoded, boosted, budget))
    return replace(boosted, fit=replace(boosted.fit, metrics=metrics))


def _chosen_threshold(fitter: Fitter, encoded: Encoded, boosted: Boosted, budget: Budget) -> float:
    """An unset threshold costs more fits only for a class of few rows, which a model can learn by heart."""
    data, metrics, train = fitter.data, boosted.fit.metrics, encoded.profile.train
    positives = train.counts[encoded.encoding.target.classes[1]]
    if not metrics.prefers_half or positives < min(_RARE_SHARE * train.rows, _PLENTY_OF_POSITIVES):
        try:
            folds = inner_folds(data, encoded)[: math.ceil(_THRESHOLD_ROWS / train.rows)]
            return data.together(_threshold, _twins(fitter, encoded, boosted, Searched(), folds, budget), metrics)
        except DataError:
            if not metrics.prefers_half:
                raise
    model = _Twin(encoded.split, train.rows, boosted.plan.encoding, boosted.finished.model)
    return data.together(_threshold_in_sample, model, metrics, _PLENTY_OF_POSITIVES / max(positives, 1))


def inner_folds(data: TrainingData, encoded: Encoded) -> list[Split]:
    """As many as leave out enough rows; by time, the latest. Raises if the rows cannot serve."""
    settings, train, target = data.settings, encoded.profile.train, encoded.encoding.target
    is_by_time = encoded.split.is_by_time
    if not is_by_time:
        folds = cut(data, encoded.split, encoded.profile, target, _FOLDS, _setting(data.settings))
    elif latest := set_aside(data, encoded.split, 1 / _FOLDS):
        folds = [latest[0]]
    else:
        raise DataError(
            f"{settings.title(_setting(settings))} needs at least 2 values of '{encoded.split.keys.time_column}' in "
            "the training rows. Clear it, or add rows."
        )
    if settings.coverage and train.rows // (_FOLDS if is_by_time else 1) < least_rows(settings.coverage):
        raise DataError(
            f"{settings.title('coverage')} of {settings.coverage:g} cannot be learned from {train.rows:,} training "
            "rows. Lower it, or add rows."
        )
    wanted = max(_ENOUGH_ROWS, 10 * least_rows(settings.coverage)) / train.rows
    if target.task == "binary":
        wanted = max(wanted, _ENOUGH_OF_RARER / min(train.counts[label] for label in target.classes))
    return folds[: math.ceil(wanted * _FOLDS)]


def adjust(
    fitter: Fitter, encoded: Encoded, boosted: Boosted, searched: Searched, folds: list[Split], budget: Budget
) -> Boosted:
    data, settings, metrics = fitter.data, fitter.data.settings, boosted.fit.metrics
    with data.context.aside("adjusting"):
        twins = _twins(fitter, encoded, boosted, searched, folds, budget)
        if settings.coverage:
            return replace(boosted, adjustments=Adjustments(ranges=_ranges(data, encoded, boosted, twins)))
        if settings.calibrate and settings.weight:
            metrics = replace(
                metrics, ignores_weights=data.together(_are_class_weights, encoded.split, encoded.encoding.target)
            )
        if metrics.task == "multiclass":
            _, margins, actual = _sample(
                data, twins, None, min(_SAMPLE_VALUES / len(encoded.encoding.target.classes), _SAMPLE_ROWS)
            )
            weights = np.ones(len(margins)) if actual.weights is None or metrics.ignores_weights else actual.weights
            calibration = data.pool.with_recovery(lambda: data.pool.first(_of_many, margins, actual.values, weights))
        else:
            calibration, best = data.together(_of_two, twins, replace(metrics, threshold=None))
            if settings.threshold in ("auto", None):
                metrics = replace(metrics, threshold=best)
            elif not settings.calibrate:  # the probabilities stay as they are, so the costs' threshold moves to them
                margin = calibration.inverse.apply(np.array([logit(metrics.break_even)]))
                metrics = replace(metrics, threshold=float(expit(margin[0]).clip(1e-9, 1 - 1e-9)))
    if metrics.ignores_weights:
        say(
            f"The weight '{settings.weight}' only evens out the classes, so the calibration undoes it, and the "
            "validation figures count every row once"
        )
    adjustments = Adjustments(calibration if settings.calibrate else None)
    return replace(boosted, fit=replace(boosted.fit, metrics=metrics), adjustments=adjustments)


def _setting(settings: TrainSettings) -> str:
    return "coverage" if settings.coverage else "calibrate" if settings.calibrate else "threshold"


def _twins(
    fitter: Fitter, encoded: Encoded, boosted: Boosted, searched: Searched, folds: list[Split], budget: Budget
) -> list[_Twin]:
    """One for each fold that there is time for."""
    twins: list[_Twin] = []
    for fold in folds:
        if not twins or budget.left:
            say(f"For {_setting(fitter.data.settings)}: fit {len(twins) + 1} of {len(folds)}, without some of the rows")
            twins.append(_twin(fitter.aside(), encoded, boosted, searched, fold))
    return twins


def _twin(fitter: Fitter, encoded: Encoded, boosted: Boosted, searched: Searched, fold: Split) -> _Twin:
    """It has the model's columns, features and settings. All that they learn from the target, it learns anew."""
    data, split = fitter.data, fold.without_validation()
    fewer = replace(
        encoded, split=split, profile=fold_profile(data, split, encoded.encoding.target, _setting(data.settings))
    )
    if searched.design:
        design = searched.design.copy()
        if not boosted.is_blend:  # the clock, or the watched rows, can have ended it early
            design["members"] = [{"candidate": design["members"][0]["candidate"], "rounds": boosted.finished.rounds}]
        twin = fitter.model(fewer, None, Searched(design=design), Budget())
    else:
        twin = fitter.again(fewer, boosted.finished.rounds, boosted.fit.parameters)
    return _Twin(fold, encoded.profile.train.rows - fewer.profile.train.rows, twin.plan.encoding, twin.finished.model)


def _ranges(data: TrainingData, encoded: Encoded, boosted: Boosted, twins: list[_Twin]) -> Ranges:
    """The size of the error can follow a column that the prediction does not, so those without gain are read too."""
    columns, gains, coverage = encoded.encoding.columns, boosted.finished.gains, data.settings.coverage
    usable = [n for n, column in enumerate(columns) if not isinstance(column, Category) or column.codes <= _RANGE_CODES]
    sources = sorted(sorted(usable, key=lambda n: -gains[n])[:_RANGE_COLUMNS])
    ranges = Ranges(coverage, sources, 0 if encoded.profile.train.low >= 0 else None)
    matrix, scores, actual = _sample(data, twins, ranges, max(_SAMPLE_ROWS, 10 * least_rows(coverage)))
    if actual.weights is not None and not actual.weights.any():
        raise DataError(
            f"{data.settings.title('coverage')} is learned on a fifth or more of the training rows, but those have no "
            "weight. Filter them out."
        )
    if actual.exposures is not None:
        scores, actual = amounts(scores, actual.exposures), actual.as_amounts(boosted.fit.metrics.variance_power)
    types = ["c" if isinstance(columns[n], Category) else "q" for n in sources] + ["q"] * (
        matrix.shape[1] - len(sources)
    )
    return data.pool.with_recovery(lambda: data.pool.first(_of_errors, ranges, matrix, types, actual, scores))


def _sample(
    data: TrainingData, twins: list[_Twin], ranges: Ranges | None, rows: float
) -> tuple[Matrix, Matrix, Labels]:
    """About so many of the left-out rows: what the `ranges` read of them, their scores and their labels."""
    replies = data.ask(list, _left_out, twins, ranges, rows / sum(twin.rows for twin in twins))
    numbers, matrices, scores, labels = zip(*(part for reply in replies for part in reply), strict=True)
    order = np.argsort(np.concatenate(numbers))
    return np.concatenate(matrices)[order], np.concatenate(scores)[order], Labels.joined(labels).take(order)


def _left_out(
    worker: Worker, twins: list[_Twin], ranges: Ranges | None, chance: float
) -> list[tuple[Vector, Matrix, Matrix, Labels]]:
    worker.leave_collective()
    parts = []
    for twin in twins:
        scorer = twin.scorer(worker)
        for batch in worker.get(HeldRows).drawn(twin.fold, True, chance):
            inputs, actual = twin.encoding.read(batch), Labels.of(batch, twin.encoding.target, with_keys=True)
            scores = scorer.scores(inputs, twin.encoding.completed(inputs), None).raw
            matrix = np.empty((len(batch), 0))
            if ranges:
                matrix = ranges.matrix(inputs, amounts(scores, actual.exposures), actual.exposures)
            parts.append((identities(batch), matrix, scores, actual))
    return parts


def _of_errors(
    worker: Worker, ranges: Ranges, matrix: Matrix, types: list[str], actual: Labels, predictions: Vector
) -> Ranges:
    assert actual.keys is not None
    weights = np.ones(len(matrix)) if actual.weights is None else actual.weights.astype(np.float64)
    errors = actual.values - predictions
    matrix = np.column_stack(
        [on_edges(values, BINS) if kind == "q" else values for values, kind in zip(matrix.T, types, strict=True)]
    )
    return learn_ranges(ranges, matrix, types, errors, weights, actual.keys, worker.threads, worker.tick)


def _of_many(worker: Worker, margins: Matrix, labels: Vector, weights: Vector) -> Calibration:
    return of_many_classes(margins, labels, weights, worker.tick)


def _of_two(worker: Worker, twins: list[_Twin], metrics: MetricPlan) -> tuple[Calibration, float]:
    """With the threshold to choose after it."""
    seen = _left_out_evaluation(worker, twins, metrics)
    calibration = of_two_classes(seen)
    return calibration, Evaluation(metrics, seen.actual, calibration.apply(seen.scores), worker.peers).threshold


def _threshold(worker: Worker, twins: list[_Twin], metrics: MetricPlan) -> float:
    return _left_out_evaluation(worker, twins, metrics).threshold


def _threshold_in_sample(worker: Worker, model: _Twin, metrics: MetricPlan, chance: float) -> float:
    rows = worker.get(HeldRows).drawn(model.fold, False, chance)
    return Scored.of(model.scorer(worker), rows, model.encoding.target).evaluation(metrics, worker.peers).threshold


def _left_out_evaluation(worker: Worker, twins: list[_Twin], metrics: MetricPlan) -> Evaluation:
    held = worker.get(HeldRows)
    parts = [Scored.of(twin.scorer(worker), held.side(twin.fold, True), twin.encoding.target) for twin in twins]
    seen = Scored.concatenated(parts).evaluation(metrics, worker.peers)
    if not seen.curves[0].is_defined:
        raise DataError(
            f"{held.settings.title(_setting(held.settings))} is learned on a fifth or more of the training rows, but "
            "those have one class only, or no weight. Clear it, or add rows."
        )
    return seen


def _are_class_weights(worker: Worker, split: Split, target: Target) -> bool:
    """One weight to a class, which makes the classes more even. Weights that undo a sampling make them less so."""
    actual = Labels.joined(Labels.of(batch, target) for batch in worker.get(HeldRows).side(split, False))
    labels, weights = actual.values.astype(np.intp), np.asarray(actual.weights, np.float64)
    sums = [np.bincount(labels, weights**power, len(target.classes)) for power in (0, 1, 2)]
    rows, total, squares = (found := worker.peers.total(np.array(sums)))[:, found[0] > 0]
    is_by_class = np.allclose(squares * rows, total**2, rtol=1e-6, atol=0)
    return bool(is_by_class and np.var(total / total.sum()) < 0.999 * np.var(rows / rows.sum()))
