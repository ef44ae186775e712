"""`effort: quick`: the accuracy of XGBoost's defaults in the least time. The table's size decides how."""

import math
from dataclasses import replace

from ...features.profile import LabelProfile, Profile
from ...metrics.figures import Parameters
from ...metrics.plan import is_reweighted
from ...predict.encoding import Encoding, Target
from ...rows.splits import Split
from ...spec.settings import TrainSettings
from ..boosting.engine import Fit
from ..boosting.steering import PLAIN_RATE, PLAIN_ROUNDS, WINDOW, Pace, Steering
from ..data.binning import weight_unit
from ..data.blocks import Blocks
from ..parameters import fixed_by_user

_MOST_BLOCKS = 8
_BLOCK_ROWS, _BLOCK_QUERIES = 500_000, 10_000  # fewer put more noise in the trees than further rounds make up for
_MANY_COLUMNS = 16  # with fewer, a round costs little more than applying its tree to the other blocks
_WORKER_ROWS, _WORKER_QUERIES = 1000, 50  # of each block
_STEERED_ROWS, _STEERED_MINORITY = 20_000, 2500  # with fewer, the watched rows say too little
_WATCHED_SHARE = 0.04
_MOST_ROUNDS, _SET_RATE = 300, 0.2
# For a rare class. They were chosen on simulated tables in which 0.02% to 5% of the rows have that class.
_RARE_CLASS, _LEAF_ROWS, _MIN_GAIN, _MAX_STEP = 0.05, 5, 2, 4
# Those whose loss is the one that we measure.
_STEERED_OBJECTIVES = (
    *("binary:logistic", "multi:softprob", "reg:squarederror", "count:poisson", "reg:tweedie"),
    *("reg:quantileerror", "reg:absoluteerror"),
)


def quick(settings: TrainSettings, split: Split, profile: Profile, encoding: Encoding, fit: Fit) -> tuple[Fit, Blocks]:
    fixed = fixed_by_user(settings)
    blocks = blocks_for(settings, profile, encoding)
    # A row that is in every block has a share of its weight in each.
    chosen: Parameters = {"min_child_weight": 1 / blocks.count, "max_cat_threshold": 64}
    if _can_steer(profile, fit, encoding.target):
        start = Pace(is_on_blocks=blocks.count > 1, is_bold=len(encoding.owners) < _MANY_COLUMNS)
        start = replace(start, rate=float(fit.parameters["learning_rate"])) if "learning_rate" in fixed else start
        start = replace(start, depth=int(fit.parameters["max_depth"]))
        # Watched rows are a random few, so they would not tell when a deep tree learns a customer or a day by heart.
        steering = Steering(start, frozenset(fixed), may_deepen=not (split.is_by_group or split.is_by_time))
        rounds = max(_MOST_ROUNDS, _rounds_at(start.rate))
        fit, blocks = replace(fit, steering=steering), replace(blocks, watched_share=_WATCHED_SHARE)
        chosen |= steering.parameters(start)
    else:
        rounds = _rounds_at(float(fit.parameters["learning_rate"]) if "learning_rate" in fixed else _SET_RATE)
        rate = min(PLAIN_RATE * PLAIN_ROUNDS / fit.rounds, PLAIN_RATE) if "rounds" in fixed else _SET_RATE
        # Smoothing curbs noise, but would drown a handful of rare rows.
        smoothing = 4 if _minority(profile.train) >= 100 and not settings.group else 1
        chosen |= {"learning_rate": rate, "lambda": smoothing / blocks.count}
    if (rarest := min(blocks.class_shares, default=1)) < _RARE_CLASS and not is_reweighted(fit.parameters):
        # A row's hessian starts at about its class's share. XGBoost's least hessian of 1 for a leaf would thus be
        # thousands of rows, and a rare flag could never be split off. With small leaves, a split must gain more.
        chosen |= {"min_child_weight": _LEAF_ROWS * rarest / blocks.count, "max_delta_step": _MAX_STEP}
        chosen |= {} if fit.steering else {"gamma": _MIN_GAIN * blocks.mean_weight / blocks.count}
    parameters = fit.parameters | {name: value for name, value in chosen.items() if name not in fixed}
    return replace(fit, parameters=parameters, rounds=fit.rounds if "rounds" in fixed else rounds), blocks


def _rounds_at(rate: float) -> int:
    """As far in all as plain XGBoost steps."""
    return min(math.ceil(PLAIN_RATE * PLAIN_ROUNDS / rate - 1e-9), 100_000)


def _minority(train: LabelProfile) -> int:
    """Rows outside the commonest value. A regression too may be nearly all zeros."""
    return train.rows - max(train.counts.values())


def _can_steer(profile: Profile, fit: Fit, target: Target) -> bool:
    return (
        fit.trials == 1
        and fit.parameters["objective"] in _STEERED_OBJECTIVES
        and not is_reweighted(fit.parameters)
        and not target.is_log1p
        and profile.train.rows >= _STEERED_ROWS
        and _minority(profile.train) >= _STEERED_MINORITY
        and profile.fewest_rows >= 100
    )


def blocks_for(settings: TrainSettings, profile: Profile, encoding: Encoding) -> Blocks:
    train, target = profile.train, encoding.target
    limits = [_MOST_BLOCKS, train.rows // _BLOCK_ROWS, profile.fewest_rows // _WORKER_ROWS]
    if target.task == "ranking":
        limits += [train.queries // _BLOCK_QUERIES, profile.fewest_queries // _WORKER_QUERIES]
    elif len(encoding.owners) < _MANY_COLUMNS:
        limits.append(1)
    if "rounds" in fixed_by_user(settings):
        limits.append(settings.rounds // WINDOW // 2)  # so that every block is read twice
    # Keeping the blocks' margins up to date costs more than two or three blocks save.
    count = min(limits) if min(limits) >= 4 else 1
    return Blocks(count, settings.seed, _class_shares(train, target), train.mean, train.variance, weight_unit(profile))


def _class_shares(train: LabelProfile, target: Target) -> tuple[float, ...]:
    return tuple(max(train.counts[label], 1) / train.rows for label in target.classes)
