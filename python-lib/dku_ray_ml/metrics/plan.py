"""Which metrics a run has, and which one decides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import SettingsError, suggest
from ..spec.settings import TrainSettings
from .figures import Parameters, RoundFigures


class Metric(NamedTuple):
    label: str
    is_lower_better: bool


METRICS = {
    "auc": Metric("ROC AUC", False),
    "average_precision": Metric("Average precision", False),
    "logloss": Metric("Log loss", True),
    **{name: Metric(name.capitalize(), False) for name in ("accuracy", "precision", "recall", "f1")},
    "rmse": Metric("RMSE", True),
    "mae": Metric("MAE", True),
    "r2": Metric("R²", False),
    "ndcg": Metric("NDCG", False),
    "map": Metric("MAP", False),
    "poisson_deviance": Metric("Poisson deviance", True),
    "tweedie_deviance": Metric("Tweedie deviance", True),
    "pinball": Metric("Pinball loss", True),
}
_OF_CLASSES = ("auc", "average_precision", "logloss", "accuracy", "precision", "recall", "f1")
_BY_TASK = {
    "binary": _OF_CLASSES,
    "multiclass": _OF_CLASSES,
    "regression": ("rmse", "mae", "r2"),
    "ranking": ("ndcg", "map"),
}
_FOLLOWED = {"binary": ["auc"], "multiclass": ["accuracy"], "regression": ["mae"], "ranking": ["map"]}
_LOSS_OF_TASK = {"binary": "logloss", "multiclass": "logloss", "regression": "rmse", "ranking": "ndcg"}
_LOSS_OF_OBJECTIVE = {
    "count:poisson": "poisson_deviance",
    "reg:tweedie": "tweedie_deviance",
    "reg:quantileerror": "pinball",
    "reg:absoluteerror": "mae",
}
_ALIASES = {
    "aucpr": "average_precision",
    "mlogloss": "logloss",
    "log_loss": "logloss",
    "roc_auc": "auc",
    "quantile": "pinball",
}


def metric_name(given: str) -> str:
    """The stored name of a metric. Raises `SettingsError` for an unknown one."""
    name = _ALIASES.get(given.strip().lower(), given.strip().lower())
    if name not in METRICS and not re.fullmatch(r"ndcg@[1-9]\d*", name):
        raise SettingsError(f"There is no metric '{given}'. {suggest(name, METRICS)}")
    return name


def merit(name: str, value: float) -> float:
    """A metric's value, signed so that more is better."""
    return -value if METRICS[name.partition("@")[0]].is_lower_better else value


@dataclass(frozen=True)
class MetricPlan:
    task: str
    loss: str  # the metric that matches the objective
    followed: tuple[str, ...]  # computed at each round; the last decides
    threshold: float | None = 0.5  # None: the one with the best F1
    quantile: float = 0.5
    tweedie_power: float = 1.5

    @classmethod
    def of(cls, settings: TrainSettings, task: str, parameters: Parameters) -> "MetricPlan":
        loss = _LOSS_OF_OBJECTIVE.get(str(parameters.get("objective")), _LOSS_OF_TASK[task])
        followed = [metric_name(name) for name in settings.metrics] or [*_FOLLOWED[task], loss]
        for name in followed:
            if name.partition("@")[0] not in (*_BY_TASK[task], loss):
                raise SettingsError(
                    f"The metric '{name}' does not apply to this {task} model. Choose from "
                    f"{', '.join(dict.fromkeys([*_BY_TASK[task], loss]))}."
                )
        for name, is_set in (("positive_class", settings.positive_class), ("threshold", settings.threshold != 0.5)):
            if is_set and task != "binary":
                raise SettingsError(f"{settings.title(name)} is for two classes, but the task is {task}. Clear it.")
        threshold = None if settings.threshold == "auto" else settings.threshold
        return cls(
            task,
            loss,
            tuple(followed),
            threshold,
            float(parameters.get("quantile_alpha", 0.5)),
            float(parameters.get("tweedie_variance_power", 1.5)),
        )

    @property
    def deciding(self) -> str:
        return self.followed[-1]

    @property
    def each_round(self) -> list[str]:
        return list(dict.fromkeys([*self.followed, self.loss]))

    @property
    def final(self) -> list[str]:
        coverage = ["coverage"] if self.loss == "pinball" else []
        return list(dict.fromkeys([*_BY_TASK[self.task], self.loss, *coverage, *self.followed]))

    def best_round(self, history: Sequence[RoundFigures]) -> int:
        """The first round with the best validation figure."""
        return max(history, key=lambda entry: merit(self.deciding, entry["validation"][self.deciding]))["round"]
