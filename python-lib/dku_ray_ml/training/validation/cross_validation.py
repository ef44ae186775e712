"""Cross-validation and backtests. A fold repeats the whole training, search included, on the rows already loaded."""

from dataclasses import dataclass, replace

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
from ..efforts import choose_config
from ..fit import fit_on_sample
from ..search.budget import FOLD_TIME_RATIO, Budget
from ..search.scheduler import run_tasks, samples_that_fit
from ..search.tasks import Coroutine, side_by_side, wait_for_idle_workers
from ..training_set import TrainingSet, encode_fold
from .calibration import fit_and_adjust
from .fold_models import FoldModel, score_out_of_fold


@dataclass(frozen=True)
class CrossValidated:
    summary: CrossValidation | None  # None without `folds`
    models: list[FoldModel]  # kept only without a hold-out, which their out-of-fold predictions then replace
    is_cut_short: bool  # the time ran out in some fold


@dataclass(frozen=True)
class _FoldResult:
    metrics: Metrics
    train_rows: int
    validation_rows: int
    is_cut_short: bool
    model: FoldModel | None


def cross_validate(training: Training, rows: TrainingSet, budget: Budget) -> CrossValidated:
    """Under `standard` and `best` the folds run side by side, as many at once as the workers have memory for."""
    data, count = training.data, rows.settings.folds
    if not count:
        return CrossValidated(None, [], False)
    at_once = samples_that_fit(data.pool.shape, rows.sample) if rows.settings.effort_needs.searches else 1
    results: list[_FoldResult] = []
    with data.context.phase("folds"):
        folds = make_folds(data, rows.split, rows.profile, rows.encoding.target, count, "folds")
        for done in range(0, count, at_once):
            some = list(enumerate(folds, 1))[done : done + at_once]
            time_share = FOLD_TIME_RATIO * len(some) / (1 + FOLD_TIME_RATIO * (count - done))
            own_budget = replace(budget.part(time_share), cluster_share=1 / len(some))
            results += run_tasks(data, side_by_side(*(_logged_fold(training, rows, *one, own_budget) for one in some)))
    models = [result.model for result in results if result.model]
    return CrossValidated(_summary(rows, folds, results), models, any(result.is_cut_short for result in results))


def _logged_fold(
    training: Training, rows: TrainingSet, number: int, fold: Split, budget: Budget
) -> Coroutine[_FoldResult]:
    count = rows.settings.folds
    try:
        result = yield from training.stages.run_coroutine(f"fold {number}", _fold(training, rows, fold, budget))
    except DataError as error:
        raise DataError(f"In fold {number} of {count}: {error}") from error
    if (name := rows.metric_plan.deciding) in result.metrics:
        say(f"Fold {number} of {count}: {name} {result.metrics[name]:.5g} on {result.validation_rows:,} rows")
    return result


def _fold(training: Training, rows: TrainingSet, fold: Split, budget: Budget) -> Coroutine[_FoldResult]:
    split, target = fold.without_validation(), rows.encoding.target
    profile = fold_profile(training.data, split, target, "folds")
    own = encode_fold(training, split, profile, target)
    config = yield from choose_config(training, own, budget)
    plan = replace(own.metric_plan, threshold=own.metric_plan.threshold or config.threshold)
    needs_more_fits = own.settings.needs_inner_folds or plan.threshold is None  # for calibration or a threshold
    if config.search and own.sample.covers_all_rows and not needs_more_fits:
        scoring_model, config = yield from fit_on_sample(training, own, config, budget)
    else:
        yield from wait_for_idle_workers()
        fitted = training.stages.run("the fit", fit_and_adjust, training, own, config, budget)
        scoring_model, config, plan = fitted.scoring_model, fitted.config, fitted.metric_plan
    model = FoldModel(fold, scoring_model)
    metrics, validation_rows = training.data.together(_measure_fold, model, plan)
    kept = None if rows.profile.validation.rows else model
    return _FoldResult(metrics, profile.train.rows, validation_rows, config.is_cut_short, kept)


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
