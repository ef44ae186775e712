"""The steps of one fit: encode, bin, boost and measure. Each returns what the next takes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from ..channel.events import say
from ..columns.arrays import Matrix
from ..errors import DataError, listed
from ..features.out_of_fold import OutOfFold
from ..features.profile import Profile
from ..features.treatment import Treatment, treat
from ..metrics.diagnostics import rarest_share
from ..metrics.plan import MetricPlan
from ..model.documents import FORMAT, Outcome, SearchRecord, SplitRecord, StoredModel
from ..predict.adjustments import UNADJUSTED, Adjustments
from ..predict.encoding import LOG_LINK_OBJECTIVES, Encoding, Features, Target
from ..rows.splits import Split
from ..spec.settings import TrainSettings
from ..workers.sizing import bytes_per_value, training_bytes
from .auditing import find_leaks
from .auto.quick import quick
from .boosting.engine import Engine, Fit, OnProgress
from .checkpoints import Measured, Progress
from .data.binning import build, plan_matrices, sketch_bins
from .data.blocks import ONE_BLOCK, Blocks
from .data.loading import TrainingData
from .data.matrix_plan import MatrixPlan
from .data.periods import encode_time
from .effects import effects
from .fold_models import FoldModel, measure_out_of_fold, stored_model
from .measuring import Finished, Judged, evaluate, finish
from .model_in_use import compare
from .parameters import booster_parameters, check_constraints, constraints_of, monotone_columns
from .reliance import harmful_faults
from .summarising import summarise_predictions
from .target_scale import with_limits

_NOT_NEGATIVE = (*LOG_LINK_OBJECTIVES, "reg:squaredlogerror", "rank:ndcg", "rank:map", "rank:pairwise")


@dataclass(frozen=True)
class Encoded:
    split: Split
    profile: Profile
    encoding: Encoding
    treatment: Treatment
    fit: Fit  # as the settings and their effort ask for it
    blocks: Blocks
    out_of_fold: OutOfFold | None = None

    def with_encoding(self, encoding: Encoding, out_of_fold: OutOfFold, settings: TrainSettings) -> "Encoded":
        """Constraints go by the matrix's columns, which derived features change."""
        constraints = constraints_of(booster_parameters(settings, encoding))
        fit = replace(self.fit, parameters=self.fit.parameters | constraints)
        return replace(self, encoding=encoding, fit=fit, out_of_fold=out_of_fold)


@dataclass(frozen=True)
class Boosted:
    plan: MatrixPlan
    fit: Fit  # with the best trial's parameters
    end: Progress
    finished: Finished
    search: SearchRecord | None = None
    adjustments: Adjustments = UNADJUSTED

    @property
    def is_blend(self) -> bool:
        return bool(self.search and len(self.search["members"]) > 1)

    @property
    def threshold(self) -> float | None:
        return self.fit.metrics.threshold if self.fit.metrics.task == "binary" else None

    def features(self) -> Features:
        """All that predicting needs beside the booster."""
        features: Features = {"format": FORMAT, "threshold": self.threshold, "probes": self.finished.probes}
        features.update(cast(Features, self.plan.encoding.to_json()))
        if adjustments := self.adjustments.to_json():
            features["adjustments"] = adjustments
        return features

    def stored(self) -> StoredModel:
        return stored_model(self.features(), self.finished.model)


def encode(
    data: TrainingData, split: Split, profile: Profile, target: Target, known: Encoding | None, is_fold: bool = False
) -> Encoded:
    """Decide each column's transform, unless a checkpoint has them `known`, and with them the parameters."""
    settings = data.settings
    roles = data.roles.without(data.leaky_columns)
    styles = data.schemas["train"].styles(roles.inputs)
    treatment = treat(roles, profile, settings, monotone_columns(settings), styles, is_fold)
    if known:
        encoding = known.without_derived()
    else:
        encoding = encode_time(
            data, split, Encoding(treatment.inputs, with_limits(target, profile.train)), profile.train.rows
        )
    if absent := [column.name for column in encoding.inputs if column.name in data.absent]:
        raise DataError(f"The validation dataset lacks the column(s) {listed(absent)}. Add or rename them.")
    if not is_fold:
        check_constraints(settings, encoding.names)
    parameters = booster_parameters(settings, encoding)
    objective = "reg:squaredlogerror" if target.is_log1p else parameters["objective"]
    if objective in _NOT_NEGATIVE and (low := min(profile.train.low, profile.validation.low)) < 0:
        raise DataError(
            f"The target '{target.name}' goes down to {low:g}, but {objective} needs values of 0 or "
            f"more. Correct them, or change {settings.title('loss')}."
        )
    metrics = MetricPlan.of(settings, target.task, parameters)
    fit = Fit(parameters, metrics, settings.rounds, settings.early_stopping_rounds, settings.trials)
    fit, blocks = quick(settings, split, profile, encoding, fit) if settings.effort == "quick" else (fit, ONE_BLOCK)
    return Encoded(split, profile, encoding, treatment, fit, blocks)


def bin_columns(data: TrainingData, encoded: Encoded, known: Matrix | None) -> MatrixPlan:
    """Have the workers build their matrices, on new bins unless a checkpoint has them `known`."""
    split, profile, encoding, parameters = encoded.split, encoded.profile, encoded.encoding, encoded.fit.parameters
    bins, outputs = int(parameters["max_bin"]), int(parameters.get("num_class", 1))
    rows = profile.train.rows + profile.validation.rows
    data.pool.needed_bytes = training_bytes(rows, len(encoding.owners), outputs, bytes_per_value(encoding, bins))
    reference = sketch_bins(data, split, encoding, encoded.out_of_fold, bins) if known is None else known
    plan = plan_matrices(data, split, profile, encoding, reference, encoded.blocks)
    plan = replace(plan, out_of_fold=encoded.out_of_fold)
    data.pool.with_recovery(partial(build, data, plan))
    return plan


def boost(
    data: TrainingData, engine: Engine, plan: MatrixPlan, fit: Fit, start: Progress, on_progress: OnProgress
) -> Boosted:
    """One model or, for a fit with several trials, the best of them."""
    if fit.trials > 1:
        from .tuning import tune  # only a search needs Optuna

        fit, end = tune(engine, plan, fit, data.settings, start, on_progress)
    else:
        end = engine.fit(plan, fit, start, on_progress)
    if fit.ends is not None and not fit.is_over(end.history):
        tell_time_ran_out(
            data, f"The time ran out after {len(end.history)} of {fit.rounds} rounds. More time would help."
        )
        fit = replace(fit, rounds=len(end.history))
    if (kept := fit.kept(end.history)) < len(end.history):
        say(f"Keeping the best round, {kept}, by {fit.metrics.loss if fit.is_watched else fit.metrics.deciding}")
    plan = fit.matrices(plan, end.history[:-1])
    return Boosted(plan, fit, end, finish(data, plan, end.model, kept))


def tell_time_ran_out(data: TrainingData, text: str) -> None:
    """A warning only if the limit is the user's."""
    if data.settings.budget_minutes or math.isfinite(data.job.time_limit_seconds):
        data.context.warn(text)
    else:
        say(text)


def measure(
    data: TrainingData, boosted: Boosted, folds: list[FoldModel], split: SplitRecord, is_refitted: bool
) -> Measured:
    """The `folds` stand in for a hold-out, if there is none."""
    plan, fit, history, target = boosted.plan, boosted.fit, boosted.end.history, boosted.plan.encoding.target
    if fit.parameters["objective"] == "reg:pseudohubererror" and not any(boosted.finished.gains):
        raise DataError(
            f"The model made no split, as when huber_slope is far below the errors of '{target.name}'. Raise it, or "
            "leave it unset."
        )
    seen = history[fit.kept(history) - 1]
    judged, stored = Judged(boosted.finished.model, fit.metrics, boosted.adjustments), boosted.stored()
    found = evaluate(data, plan, judged, None if boosted.is_blend else seen)
    train, validation = (found.train or seen["train"], found.figures) if plan.validation_rows else (found.figures, {})
    out_of_fold, resampled = None, found.uncertainty
    if folds:
        out_of_fold, resampled = data.together(measure_out_of_fold, folds, target, fit.metrics)
    validated = [FoldModel(plan.split, stored)] if plan.validation_rows else folds
    outcome: Outcome = {
        "rounds": boosted.finished.rounds,
        "final": {"train": train, "validation": validation},
        "intervals": found.uncertainty.intervals,
        "segments": resampled.segmented.figures,
        "segment_notes": resampled.segmented.notes,
        "judge": fit.metrics.deciding,
        "skill": resampled.skill,
        "out_of_fold": out_of_fold,
        "effects": effects(data, plan, judged, boosted.finished.gains),
        "baseline": found.baseline,
        "diagnostics": found.diagnostics,
        "history": history,
        "in_use": compare(data, validated, target, fit.metrics, split, is_refitted),
        "trials": boosted.end.trials,
    }
    importance, trees = boosted.finished.importance, boosted.finished.rounds * int(fit.parameters.get("num_class", 1))
    return Measured(
        outcome,
        boosted.threshold,
        fit.parameters,
        find_leaks(data, plan, importance),
        harmful_faults(data, plan, judged, importance, trees),
        summarise_predictions(data, plan, judged, rarest_share(found.diagnostics)),
        stored if is_refitted else None,
    )
