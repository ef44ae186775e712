"""Warnings that only the trained model can raise."""

from collections.abc import Mapping
from typing import Any

from .goal import Goal, merit

_SKILL = {"binary": "auc", "multiclass": "accuracy", "regression": "r2", "ranking": "ndcg"}


def findings(goal: Goal, metrics: Mapping[str, Any]) -> list[str]:
    held_out, history = metrics["final"]["validation"], metrics["history"]
    if not any(metrics["importance"].values()):
        return [
            "The model made no split, and predicts the same for every row. It needs more rows, less regularisation "
            "or, if the target's values are tiny, a larger unit."
        ]
    if not held_out:
        return ["There were no validation rows, so the figures are on training rows and flatter the model."]
    found = []
    skill, baseline = held_out.get(_SKILL[goal.task], 0), metrics["baseline"]
    top, share = max(metrics["importance"].items(), key=lambda item: item[1])
    if baseline.get(_SKILL[goal.task], 0) < 0.97 and (skill > 0.999 or (skill > 0.98 and share > 0.8)):
        found.append(
            f"Likely target leak: validation {_SKILL[goal.task]} is {skill:.4f}, and '{top}' brings {share:.0%} of "
            "the gain. "
            "If that column is not known at prediction time, leave it out."
        )
    last = history[metrics["rounds"] - 1]
    final, trained = last["validation"].get(goal.loss), last["train"].get(goal.loss)
    if final is None:
        return found
    best = max(
        history[: metrics["rounds"]], key=lambda entry: merit(goal.loss, entry["validation"].get(goal.loss, final))
    )
    best_value, trivial = best["validation"].get(goal.loss, final), baseline.get(goal.loss, final)
    if abs(final - best_value) > 0.02 * abs(best_value):
        found.append(
            f"Overfitting: validation {goal.loss} was best at round {best['round']} ({best_value:.4g}) and ended at "
            f"{final:.4g}. Use early stopping."
        )
    elif trained is not None and trained < 0.6 * final and final - trained > 0.1 * trivial:
        found.append(
            f"Overfitting: {goal.loss} is {trained:.4g} on training rows but {final:.4g} on validation rows. Try "
            "shallower trees or more rows."
        )
    if merit(goal.loss, final) <= merit(goal.loss, trivial):
        found.append(
            f"The model is no better than a constant: validation {goal.loss} is {final:.4g}, against {trivial:.4g}. "
            "Check the features."
        )
    return found
