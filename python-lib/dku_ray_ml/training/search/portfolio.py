"""The hyperparameters that a search tries: a fixed portfolio, as in AutoGluon, and past its end random draws."""

import numpy as np

from ...metrics.records import Parameters
from ...spec.settings import TrainSettings
from ..parameters import fixed_by_user
from ..training_set import TrainingSet

_TWEEDIE_POWER = 1.4  # for a target on a log scale. Its loss is least at the mean, as squared error's is
_ROWS_PER_BIN = 40  # on few rows, finer bins take most of the time and gain nothing


def _trees(depth: int, subsample: float, colsample: float, l2: float, **more: float | str) -> Parameters:
    """`colsample` is XGBoost's colsample_bynode, and `l2` its lambda."""
    sampling = {"subsample": subsample, "colsample_bynode": colsample}
    return {"max_depth": depth, **sampling, "lambda": l2, "min_child_weight": 1, **more}


# By the label that the report shows, with the likeliest to win first. The first entry also runs the feature search.
# `best` tries all, and `standard` the first `portfolio_size` (efforts/standard.py): raise that to give it one more.
# The learning rate and the rounds are not searched: see efforts/learning_rate.py.
PORTFOLIO = {
    "Medium trees": _trees(depth=6, subsample=0.8, colsample=0.5, l2=3),
    "Shallow trees": _trees(depth=3, subsample=0.6, colsample=0.3, l2=1),
    "Deep, smoothed trees": _trees(depth=8, subsample=0.7, colsample=0.5, l2=30),
    "Trees that split off few categories": _trees(depth=5, subsample=0.7, colsample=0.4, l2=10, max_cat_threshold=4),
    "Medium trees with small leaves": _trees(depth=6, subsample=0.7, colsample=0.3, l2=0.5, min_child_weight=0.05),
    "Medium trees with fine bins": _trees(depth=6, subsample=0.9, colsample=0.7, l2=3, max_bin=1024),
    "Low trees with coarse bins": _trees(depth=4, subsample=0.5, colsample=0.4, l2=5, max_bin=32),
    "Trees that each see half the columns": _trees(depth=7, subsample=0.8, colsample=0.6, l2=5, colsample_bytree=0.5),
    "Very deep trees with large leaves": _trees(depth=11, subsample=0.7, colsample=0.35, l2=5, min_child_weight=8),
    "Trees of 24 leaves": _trees(
        depth=12, subsample=0.8, colsample=0.4, l2=2, min_child_weight=2, max_leaves=24, grow_policy="lossguide"
    ),
    "Low trees that see every column": _trees(depth=4, subsample=0.8, colsample=1, l2=10, min_child_weight=0.3),
    "Medium trees that split off single categories": _trees(
        depth=6, subsample=0.7, colsample=0.4, l2=5, max_cat_to_onehot=256
    ),
    "Deep trees that see few columns": _trees(depth=9, subsample=0.8, colsample=0.25, l2=10, max_cat_threshold=8),
    "Trees of two levels": _trees(depth=2, subsample=0.6, colsample=0.4, l2=3),
}


def portfolio(count: int, settings: TrainSettings) -> dict[str, Parameters]:
    """The first `count` entries by label, less those that the user's own parameters make equal to an earlier one."""
    entries = list(PORTFOLIO.items())[:count]
    random = np.random.default_rng(settings.seed)
    entries += [(f"Random trees {number + 1}", _random_trees(random)) for number in range(count - len(entries))]
    fixed = fixed_by_user(settings)
    is_overridden = any(fixed & parameters.keys() for _, parameters in entries)  # so the labels would be untrue
    free = [{name: value for name, value in parameters.items() if name not in fixed} for _, parameters in entries]
    return {
        f"Your trees, variant {number + 1}" if is_overridden else label: parameters
        for number, (label, parameters) in enumerate(entries)
        if free[number] not in free[:number]
    }


def adapt_to_data(rows: TrainingSet, entry: Parameters, is_log_scale: bool = False) -> Parameters:
    """An entry for these rows. Regularisation is in units of the hessian, which weights and the loss change."""
    train, parameters = rows.profile.train, dict(entry)
    unit = train.weight_unit * (train.given_weight / train.weight)  # an exposure adds to the weights, not the hessian
    parameters.setdefault("max_bin", min(max(train.rows // _ROWS_PER_BIN, 64), 256))
    if rows.settings.group:  # XGBoost would draw the rows of a ranking by their order on each worker
        parameters["subsample"] = 1
    if is_log_scale:
        parameters |= {"objective": "reg:tweedie", "tweedie_variance_power": _TWEEDIE_POWER}
        unit *= (train.mean / rows.encoding.target.scale) ** (2 - _TWEEDIE_POWER)
    return parameters | {name: float(f"{float(entry[name]) * unit:.4g}") for name in ("lambda", "min_child_weight")}


def adapt_to_blocks(parameters: Parameters, block_count: int) -> Parameters:
    """A round reads one random block, so `subsample` is off. Rare rows weigh less there, so `min_child_weight` too."""
    if block_count == 1:
        return parameters
    return parameters | {"subsample": 1, "min_child_weight": float(parameters["min_child_weight"]) / block_count}


def _random_trees(random: np.random.Generator) -> Parameters:
    subsample, colsample = random.uniform([0.6, 0.3], 1).round(2).tolist()
    l2, leaf = (10 ** random.uniform(-1, 2, size=2)).tolist()
    return _trees(int(random.integers(3, 11)), subsample, colsample, l2, min_child_weight=leaf)
