"""One training from top to bottom. An effort only chooses a config, and `fit` trains any config."""

from dataclasses import dataclass

from ..channel.events import say
from ..model.documents import Comparison, SplitRecord
from .config import ModelConfig
from .context import Training
from .diagnostics.summaries import ColumnSummaries, summarise_columns
from .efforts import choose_config
from .fit import FittedModel
from .search.budget import Budget
from .search.scheduler import run_tasks
from .training_set import TrainingSet, hold_out_and_encode, on_all_rows
from .validation.calibration import fit_and_adjust
from .validation.comparison import compare_with_model_in_use
from .validation.cross_validation import CrossValidated, cross_validate
from .validation.evaluation import Evaluated, evaluate
from .validation.fold_models import FoldModel

_TIME_SHARE_BEFORE_REFIT = 0.6  # the share of the budget for the search and the first fit, if a refit follows


@dataclass(frozen=True)
class TrainedRun:
    rows: TrainingSet
    split: SplitRecord
    folds: CrossValidated
    evaluated_model: FittedModel  # fitted without the hold-out. All reported metrics are this model's
    evaluation: Evaluated
    comparison: Comparison | None
    refitted_model: FittedModel | None
    columns: ColumnSummaries


def train(training: Training) -> TrainedRun:
    """After an interruption this same code runs again, and `stages.run` returns each finished stage's result."""
    data, stages = training.data, training.stages
    rows, split = hold_out_and_encode(training)
    will_refit = _should_refit(training, rows)
    budget = Budget.of(data.job, data.context)

    folds = cross_validate(training, rows, budget)
    own_budget = budget.part(_TIME_SHARE_BEFORE_REFIT if will_refit else 1)
    config = run_tasks(data, choose_config(training, rows, own_budget))
    model = stages.run("the fit", fit_and_adjust, training, rows, config, own_budget)
    evaluation = stages.run("the evaluation", evaluate, data, model, folds.models)
    held_out = (
        [FoldModel(model.matrices.split, model.scoring_model)] if model.matrices.validation_rows else folds.models
    )
    comparison = compare_with_model_in_use(data, held_out, model.metric_plan, split, will_refit)

    refitted = stages.run("the refit", _refit, training, rows, model.config, budget) if will_refit else None
    if refitted and not refitted.has_all_rounds:
        data.context.warn("The time ran out in the refit, so the stored model has not learned from the hold-out.")
        refitted = None
    columns = _summarise(training, refitted or model, evaluation, is_in_sample=not rows.profile.validation.rows)
    return TrainedRun(rows, split, folds, model, evaluation, comparison, refitted, columns)


def _summarise(training: Training, stored: FittedModel, evaluation: Evaluated, is_in_sample: bool) -> ColumnSummaries:
    matrices = stored.matrices
    return summarise_columns(
        training.data,
        matrices.split,
        matrices.encoding,
        matrices.train_rows,
        stored.trees.importance,
        evaluation.predictions,
        is_in_sample,
        evaluation.harmful_faults,
    )


def _should_refit(training: Training, rows: TrainingSet) -> bool:
    """As the setting says. If it is unset: after a hold-out by time, and on a table too small to be sampled."""
    if training.data.settings.refit is not None:
        return training.data.settings.refit
    is_held_out = rows.profile.validation.rows > 0 and "validation" not in training.data.schemas
    return is_held_out and (rows.split.is_by_time or rows.sample.covers_all_rows)


def _refit(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> FittedModel:
    """The same config on the training and the validation rows together."""
    with training.data.context.phase("refitting"):
        all_rows = on_all_rows(training, rows)
        say(f"Refitting on all {all_rows.profile.train.rows:,} rows")
        return fit_and_adjust(training, all_rows, config, budget)
