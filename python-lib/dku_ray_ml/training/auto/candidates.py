"""What a search tries, how far each effort goes, and what a trial gives back."""

from dataclasses import dataclass, field
from typing import TypedDict

from ...metrics.figures import Parameters
from ...predict.encoding import Encoding
from ...predict.transforms.derived import StoredDerived
from ...spec.settings import TrainSettings
from ..parameters import booster_parameters, fixed_by_user


@dataclass(frozen=True)
class Candidate:
    label: str  # for the report
    chosen: Parameters  # those that the user set win over them
    derived: list[StoredDerived] = field(default_factory=list)  # not yet learned
    unused: list[int] = field(default_factory=list)
    is_log_scale: bool = False


class Result(TypedDict):
    value: float  # of the judging metric, at the best round
    rounds: int
    is_capped: bool  # it would have gained from more rounds
    seconds: float
    round_seconds: float  # on all the sample's rows
    validated_rows: int
    threshold: float | None
    proposals: dict[str, list[StoredDerived]]  # by label


@dataclass(frozen=True)
class Effort:
    sample_rows: int
    sample_values: int
    validated_rows: int  # folds are added until there are so many
    rate: float  # of the trials
    rounds: int  # of a trial, at most
    passes: int  # of proposing features
    screened_values: int  # when looking for differences and ratios
    settings: int  # how many of `SETTINGS` are tried
    lowest_rate: float  # of the final fit
    work: float  # of the final fit: rounds times values
    least_rounds: int  # that the final fit may have, however large the table
    members: int  # of the blend


EFFORTS = {
    "standard": Effort(200_000, 6_000_000, 6000, 0.2, 250, 1, 8_000_000, 3, 0.025, 3e9, 400, 1),
    "best": Effort(600_000, 24_000_000, 30_000, 0.1, 1000, 2, 24_000_000, 12, 0.015, 1.5e10, 2000, 6),
}


def _setting(depth: int, rows: float, columns: float, smoothing: float, leaf: float = 1, **more: float) -> Parameters:
    chosen = {"max_depth": depth, "subsample": rows, "colsample_bynode": columns, "lambda": smoothing}
    return {**chosen, "min_child_weight": leaf, **more}


# The likeliest to win come first.
SETTINGS = {
    "Medium trees": _setting(6, 0.8, 0.5, 3),
    "Shallow trees": _setting(3, 0.6, 0.3, 1),
    "Deep, smoothed trees": _setting(8, 0.7, 0.5, 30),
    "Medium trees with small leaves": _setting(6, 0.7, 0.3, 0.5, 0.05),
    "Medium trees with fine bins": _setting(6, 0.9, 0.7, 3, max_bin=1024),
    "Low trees with coarse bins": _setting(4, 0.5, 0.4, 5, max_bin=32),
    "Trees that each see half the columns": _setting(7, 0.8, 0.6, 5, colsample_bytree=0.5),
    "Very deep trees with large leaves": _setting(11, 0.7, 0.35, 5, 8),
    "Trees of 24 leaves": _setting(12, 0.8, 0.4, 2, 2, max_leaves=24) | {"grow_policy": "lossguide"},
    "Low trees that see every column": _setting(4, 0.8, 1, 10, 0.3),
    "Medium trees that split off single categories": _setting(5, 0.7, 0.2, 2, 3, max_cat_to_onehot=64),
    "Trees of two levels": _setting(2, 0.6, 0.4, 3),
}


def parameters_for(settings: TrainSettings, encoding: Encoding, chosen: Parameters) -> Parameters:
    fixed = fixed_by_user(settings)
    return booster_parameters(settings, encoding) | {name: chosen[name] for name in chosen if name not in fixed}
