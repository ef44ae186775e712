"""Cross-validation and backtests. A fold repeats the whole training, search included, on the rows already loaded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...channel.events import say
from ...errors import DataError
from ...metrics.plan import MetricPlan
from ...metrics.records import Metrics
from ...model.documents import CrossValidation
from ...rows.splits import Split
from ...workers.worker import Worker
from ..context import Training
from ..data.folds import fold_profile, make_folds
from ..data.split_record import spelled_time
from ..fit import FittedModel
from ..search.budget import FOLD_TIME_RATIO, Budget
from ..training_set import TrainingSet, encode_fold
from .fold_models import FoldModel, score_out_of_fold

ChooseAndFit = Callable[[Training, TrainingSet, Budget], FittedModel]


@dataclass(frozen=True)
class CrossValidated:
    summary: CrossValidation | None  # None without `folds`
    models: list[FoldModel]  # only if there is no hold-out, for which they then stand in
    is_cut_short: bool  # the time ran out in some fold


@dataclass(frozen=True)
class _FoldResult:
    metrics: Metrics
    train_rows: int
    validation_rows: int
    is_cut_short: bool
    model: FoldModel | None


def cross_validate(
    training: Training, rows: TrainingSet, choose_and_fit: ChooseAndFit, budget: Budget
) -> CrossValidated:
    data, count = training.data, rows.settings.folds
    if not count:
        return CrossValidated(None, [], False)
    results = []
    with data.context.phase("folds"):
        folds = make_folds(data, rows.split, rows.profile, rows.encoding.target, count, "folds")
        for number, fold in enumerate(folds, 1):
            own_budget = budget.part(FOLD_TIME_RATIO / (1 + FOLD_TIME_RATIO * (count - number + 1)))
            try:
                result = training.stages.run(f"fold {number}", _fold, training, rows, fold, choose_and_fit, own_budget)
            except DataError as error:
                raise DataError(f"In fold {number} of {count}: {error}") from error
            if (name := rows.metric_plan.deciding) in result.metrics:
                say(f"Fold {number} of {count}: {name} {result.metrics[name]:.5g} on {result.validation_rows:,} rows")
            results.append(result)
    models = [result.model for result in results if result.model]
    return CrossValidated(_summary(rows, folds, results), models, any(result.is_cut_short for result in results))


def _fold(
    training: Training, rows: TrainingSet, fold: Split, choose_and_fit: ChooseAndFit, budget: Budget
) -> _FoldResult:
    split, target = fold.without_validation(), rows.encoding.target
    profile = fold_profile(training.data, split, target, "folds")
    fitted = choose_and_fit(training, encode_fold(training, split, profile, target), budget)
    model = FoldModel(fold, fitted.scoring_model)
    metrics, validation_rows = training.data.together(_measure_fold, model, fitted.metric_plan)
    kept = None if rows.profile.validation.rows else model
    return _FoldResult(metrics, profile.train.rows, validation_rows, fitted.is_cut_short, kept)


def _measure_fold(worker: Worker, model: FoldModel, plan: MetricPlan) -> tuple[Metrics, int]:
    evaluation = score_out_of_fold(worker, [model]).evaluation(plan, worker.peers)
    return evaluation.metrics(plan.final), evaluation.rows()


def _summary(rows: TrainingSet, folds: list[Split], results: list[_FoldResult]) -> CrossValidation:
    by_fold, split = [result.metrics for result in results], rows.split
    values = {name: [one[name] for one in by_fold if name in one] for own in by_fold for name in own}
    if lacking := [name for name, found in values.items() if len(found) < len(folds)]:
        say(f"Some folds have no {', '.join(lacking)}, as their rows are all alike. The mean is of the others")
    is_grouped, has_classes = split.is_by_group or rows.settings.group, rows.encoding.target.classes
    return {
        "kind": "time" if split.is_by_time else "group" if is_grouped else "stratified" if has_classes else "random",
        "folds": by_fold,
        "mean": {name: float(np.mean(found)) for name, found in values.items()},
        "std": {name: float(np.std(found)) for name, found in values.items()},
        "rows": [{"train": result.train_rows, "validation": result.validation_rows} for result in results],
        "since": [spelled_time(period[0], split.keys) for fold in folds if (period := fold.divisions[-1].period)],
    }
