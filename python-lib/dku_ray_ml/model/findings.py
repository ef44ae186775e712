"""Warnings that only the trained model can raise."""

import math

from ..metrics.plan import MetricPlan, as_score
from ..metrics.records import Parameters
from ..spec.settings import TrainSettings
from .documents import RunMetrics

_SKILL = {"binary": "auc", "multiclass": "accuracy", "regression": "r2", "ranking": "ndcg"}


def findings(
    plan: MetricPlan, metrics: RunMetrics, parameters: Parameters, leaks: list[str], settings: TrainSettings
) -> list[str]:
    """`leaks` are the warnings about columns that give the target away on part of the rows.

    `parameters` are XGBoost's, and empty for Ludwig.
    """
    if not any(metrics["importance"].values()) and parameters:
        constrained = " Check the signs of monotone_constraints." if "monotone_constraints" in parameters else ""
        return [
            "The model made no split, and predicts the same for every row. It needs more rows, or less "
            f"regularisation.{constrained}"
        ]
    if not metrics["final"]["validation"]:
        unmeasured = ["There were no validation rows, so the metrics are on training rows and flatter the model."]
        return [
            *([] if metrics["cross_validation"] else unmeasured),
            *leaks,
            *_one_sided(plan, metrics, settings, "training"),
        ]
    weight = float(parameters.get("scale_pos_weight", 1))
    is_skewed = weight != 1 and "calibration_before" not in metrics["diagnostics"]
    return [
        *(_leak(plan, metrics) or leaks),
        *(_weighted_fit(metrics, weight) if is_skewed else _fit(plan, metrics, settings)),
        *_one_sided(plan, metrics, settings, "validation"),
        *(_interval_coverage(metrics, settings.coverage) if settings.coverage else _quantile_coverage(plan, metrics)),
    ]


def _leak(plan: MetricPlan, metrics: RunMetrics) -> list[str]:
    name = _SKILL.get(plan.task, "accuracy")
    skill = metrics["final"]["validation"].get(name, 0)
    top, share = max(metrics["importance"].items(), key=lambda item: item[1])
    if metrics["baseline"].get(name, 0) < 0.97 and (skill > 0.999 or (skill > 0.98 and share > 0.8)):
        return [
            f"Likely target leak: validation {name} is {skill:.4f}, and '{top}' brings {share:.0%} of the gain. "
            "If that column is not known at prediction time, leave it out."
        ]
    return []


def _fit(plan: MetricPlan, metrics: RunMetrics, settings: TrainSettings) -> list[str]:
    final = metrics["final"]["validation"].get(plan.loss)
    if final is None:
        return []
    trivial = metrics["baseline"].get(plan.loss, final)
    # The history is of the scores before calibration.
    is_told = settings.has_given_rounds and not (settings.early_stopping_rounds or settings.calibrate)
    found = _overfitting(plan, metrics, final, trivial) if is_told else []
    # A model that orders the rows well can lose to a constant when the level moves, which is no fault of the features.
    has_skill = (skill := metrics.get("skill")) and skill["interval"][0] > 0
    if as_score(plan.loss, final) <= as_score(plan.loss, trivial) and (settings.has_given_rounds or not has_skill):
        found.append(
            f"The model is no better than a constant: validation {plan.loss} is {final:.4g}, against {trivial:.4g}. "
            "Check the features."
        )
    return found


def _overfitting(plan: MetricPlan, metrics: RunMetrics, final: float, trivial: float) -> list[str]:
    """A search has already weighed shallower trees and fewer rounds, so only a large loss is told after one."""
    history, trained = metrics["history"][: metrics["rounds"]], metrics["final"]["train"].get(plan.loss)
    best = max(history, key=lambda entry: as_score(plan.loss, entry["validation"].get(plan.loss, final)))
    best_value, margin, remedy = best["validation"].get(plan.loss, final), 0.02, "Use early stopping, or fewer rounds."
    if metrics["search"]:
        margin, remedy = 0.1, "Use fewer rounds, or leave them unset."
    if as_score(plan.loss, best_value) - as_score(plan.loss, final) > margin * abs(best_value):
        return [
            f"Overfitting: validation {plan.loss} was best at round {best['round']} ({best_value:.4g}) and ended at "
            f"{final:.4g}. {remedy}"
        ]
    if not metrics["search"] and trained is not None and trained < 0.6 * final and final - trained > 0.1 * trivial:
        return [
            f"Overfitting: {plan.loss} is {trained:.4g} on training rows but {final:.4g} on validation rows. Try "
            "shallower trees or more rows."
        ]
    return []


def _weighted_fit(metrics: RunMetrics, weight: float) -> list[str]:
    """`scale_pos_weight` spoils the log loss by design, so only the order of the rows tells how the model fits."""
    held_out = metrics["final"]["validation"]
    found = [
        f"scale_pos_weight={weight:g} makes the positive class's probabilities too {'high' if weight > 1 else 'low'}, "
        f"so logloss is {held_out['logloss']:.4g}, where a constant has {metrics['baseline']['logloss']:.4g}. For true "
        f"probabilities, calibrate, or remove it and set the threshold instead."
    ]
    if held_out.get("auc", 1) <= 0.52:
        found.append(
            f"The model is no better than chance: validation auc is {held_out['auc']:.4g}. Check the features."
        )
    return found


def _one_sided(plan: MetricPlan, metrics: RunMetrics, settings: TrainSettings, side: str) -> list[str]:
    if plan.task != "binary" or settings.threshold in (None, "auto"):
        return []
    unflagged, flagged = map(sum, zip(*metrics["diagnostics"]["confusion"]["counts"], strict=True))
    if flagged and unflagged:
        return []
    return [
        f"The model flags {'every' if flagged else 'no'} {side} row at its threshold, so its predicted class is "
        f"always the same. {'Raise' if flagged else 'Lower'} the threshold, or use the probabilities."
    ]


def _quantile_coverage(plan: MetricPlan, metrics: RunMetrics) -> list[str]:
    level, covered = plan.quantile, metrics["final"]["validation"].get("coverage", plan.quantile)
    chance = 3 * math.sqrt(level * (1 - level) / metrics["rows"]["validation"])
    if abs(covered - level) <= max(chance, min(0.1, level / 2, (1 - level) / 2)):
        return []
    return [
        f"The quantile {level:g} should cover {level:.0%} of the rows, but its coverage of the validation rows is "
        f"{covered:.0%}. The target may have moved since the training rows, or have many equal values; otherwise "
        "change the number of rounds."
    ]


def _interval_coverage(metrics: RunMetrics, wanted: float) -> list[str]:
    covered, (_, most) = metrics["final"]["validation"]["coverage"], metrics["intervals"].get("coverage", (0, 1))
    if most >= wanted - (1 - wanted) / 5:
        return []
    return [
        f"The prediction intervals should hold {wanted:.0%} of new rows, but hold {covered:.0%} of the validation "
        "rows, which differ from the training rows. Train on rows that are more like them, or raise the coverage."
    ]
