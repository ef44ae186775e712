"""Figures, as a run stores them."""

from typing import TypedDict

Figures = dict[str, float]  # by metric
Parameters = dict[str, float | str]  # of XGBoost
Points = list[list[float]]


class FinalFigures(TypedDict):
    train: Figures
    validation: Figures  # empty if no row was held out


class RoundFigures(FinalFigures):
    round: int


class Confusion(TypedDict):
    classes: list[int]
    counts: list[list[float]]  # actual classes down, predicted ones across


class Diagnostics(TypedDict, total=False):
    """The points behind the report's charts. Which there are depends on the task."""

    confusion: Confusion
    calibration: Points
    positive_share: float
    roc: Points
    precision_recall: Points
    alerts: list[Figures]
    residuals: Points
    ndcg_by_depth: Points
