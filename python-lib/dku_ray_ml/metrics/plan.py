"""Which metrics a run has, and which one decides."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..errors import SettingsError, suggest
from ..spec.settings import TrainSettings
from .records import Parameters, RoundMetrics

if TYPE_CHECKING:  # the macros name metrics, and load no pyarrow
    from ..columns.arrays import Vector

Value = TypeVar("Value", float, "Vector")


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
    "mape": Metric("MAPE", True),
    "wape": Metric("WAPE", True),
    "r2": Metric("R²", False),
    "ndcg": Metric("NDCG", False),
    "map": Metric("MAP", False),
    "poisson_deviance": Metric("Poisson deviance", True),
    "tweedie_deviance": Metric("Tweedie deviance", True),
    "pinball": Metric("Pinball loss", True),
    "cost": Metric("Cost per row", True),
}
_OF_CLASSES = ("auc", "average_precision", "logloss", "accuracy", "precision", "recall", "f1")
# For the targets that only Ludwig has, in the order of `row_metrics`. The first decides.
ARRAY_METRICS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("vector", "timeseries"), ("rmse", "mae")),
    **dict.fromkeys(("set", "sequence", "text"), ("f1", "precision", "recall", "accuracy")),
}
_BY_TASK = ARRAY_METRICS | {
    "binary": _OF_CLASSES,
    "multiclass": _OF_CLASSES,
    "regression": ("rmse", "mae", "r2", "mape", "wape"),
    "ranking": ("ndcg", "map"),
}
_FOLLOWED = {"binary": ["auc"], "multiclass": ["accuracy"], "regression": ["mae"], "ranking": ["map"]}
_LOSS_OF_TASK = {"binary": "logloss", "multiclass": "logloss", "regression": "rmse", "ranking": "ndcg"}
_LOSS_OF_TASK |= {task: names[0] for task, names in ARRAY_METRICS.items()}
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
    """The stored name of a metric, which may follow a target and a dot. Raises `SettingsError` for an unknown one."""
    target, dot, own = given.strip().rpartition(".")
    name = _ALIASES.get(own.lower(), own.lower())
    if name not in METRICS and not re.fullmatch(r"ndcg@[1-9]\d*", name):
        raise SettingsError(f"There is no metric '{given}'. {suggest(name, METRICS)}")
    return target + dot + name


def label_of(name: str) -> str:
    if "." in name:
        target, _, own = name.rpartition(".")
        return f"{target}: {label_of(own)}"
    return METRICS[name].label if name in METRICS else name.upper() if "@" in name else name.capitalize()


def error_of(name: str, value: Value) -> Value:
    """A metric's value as an error. For a score such as AUC, that is what it lacks of 1."""
    return value if _is_lower_better(name) else 1 - value


def as_score(name: str, value: float) -> float:
    """A metric's value, signed so that more is better."""
    return -value if _is_lower_better(name) else value


def _is_lower_better(name: str) -> bool:
    return METRICS[name.rpartition(".")[2].partition("@")[0]].is_lower_better


def is_reweighted(parameters: Parameters) -> bool:
    return parameters.get("scale_pos_weight", 1) != 1


@dataclass(frozen=True)
class MetricPlan:
    task: str
    loss: str  # the metric that matches the objective
    followed: tuple[str, ...]  # computed at each round; the last decides
    threshold: float | None = 0.5  # None: the one with the best F1
    quantile: float = 0.5
    tweedie_power: float = 1.5
    costs: tuple[float, float] | None = None  # of a false positive, and of a false negative
    has_prediction_interval: bool = False
    ignores_weights: bool = False  # they are class weights, which a calibration has undone
    prefers_half: bool = False  # with no `threshold`, it is 0.5 unless that hardly ever flags the positive class
    has_unknown_class: bool = False  # some labels have the number after the model's last class, and are always missed

    @classmethod
    def of(cls, settings: TrainSettings, task: str, parameters: Parameters) -> "MetricPlan":
        loss = _LOSS_OF_OBJECTIVE.get(str(parameters.get("objective")), _LOSS_OF_TASK[task])
        # Weighting one class spoils the log loss by design, so only the order of the rows can decide.
        usual = [loss, "auc"] if task == "binary" and is_reweighted(parameters) else [*_FOLLOWED.get(task, []), loss]
        followed = [metric_name(name) for name in settings.metrics] or usual
        costs = (settings.cost_false_positive, settings.cost_false_negative) if settings.threshold == "cost" else None
        known = dict.fromkeys([*_BY_TASK[task], loss, *(["cost"] if costs else [])])
        for name in followed:
            if name.partition("@")[0] not in known:
                raise SettingsError(
                    f"The metric '{name}' does not apply to this {task} model. Choose from {', '.join(known)}."
                )
        _check_task(settings, task, loss)
        plan = cls(
            task,
            loss,
            tuple(followed),
            settings.threshold if isinstance(settings.threshold, float) else None if task == "binary" else 0.5,
            float(parameters.get("quantile_alpha", 0.5)),
            float(parameters.get("tweedie_variance_power", 1.5)),
            costs,
            bool(settings.coverage),
            prefers_half=settings.threshold is None,
        )
        return replace(plan, threshold=plan.break_even) if costs else plan

    @property
    def break_even(self) -> float:
        """The true probability above which flagging a row costs less than not flagging it."""
        assert self.costs
        return self.costs[0] / (sum(self.costs) or 1)

    @property
    def variance_power(self) -> float:
        return self.tweedie_power if self.loss == "tweedie_deviance" else 1

    @property
    def deciding(self) -> str:
        return self.followed[-1]

    @property
    def each_round(self) -> list[str]:
        return list(dict.fromkeys([*self.followed, self.loss]))

    @property
    def final(self) -> list[str]:
        more = {
            "coverage": self.loss == "pinball" or self.has_prediction_interval,
            "width": self.has_prediction_interval,
            "cost": self.costs,
        }
        return list(dict.fromkeys([*_BY_TASK[self.task], self.loss, *filter(more.get, more), *self.followed]))

    def best_round(self, history: Sequence[RoundMetrics]) -> int:
        """The first round with the best validation metric."""
        return max(history, key=lambda entry: as_score(self.deciding, entry["validation"][self.deciding]))["round"]


def _check_task(settings: TrainSettings, task: str, loss: str) -> None:
    limited = (
        ("positive_class", settings.positive_class, "two classes", ["binary"]),
        ("threshold", settings.moves_threshold, "two classes", ["binary"]),
        ("calibrate", settings.calibrate, "classes", ["binary", "multiclass"]),
        ("coverage", settings.coverage, "a regression", ["regression"]),
    )
    for name, is_set, purpose, tasks in limited:
        if is_set and task not in tasks:
            raise SettingsError(f"{settings.title(name)} is for {purpose}, but the task is {task}. Clear it.")
    if settings.coverage and loss == "pinball":
        raise SettingsError(
            f"{settings.title('coverage')} gives a prediction interval, which a quantile is only one end of. "
            f"Clear it, or change {settings.title('loss')}."
        )
