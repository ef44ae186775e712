"""`effort: quick`: the accuracy of XGBoost's defaults in the least time. It runs no trial: the table's size decides."""

import math
from dataclasses import replace

from ...channel.events import say
from ...features.profile import LabelProfile
from ...metrics.plan import is_reweighted
from ...metrics.records import Parameters
from ..boosting.schedule import PLAIN_RATE, PLAIN_ROUNDS, Schedule, ScheduleState
from ..config import FeaturePlan, MemberConfig, ModelConfig
from ..context import Training
from ..data.blocks import MANY_COLUMNS, choose_block_count
from ..derived_features import text_features
from ..parameters import fixed_by_user
from ..search.budget import Budget
from ..search.tasks import Coroutine
from ..training_set import TrainingSet
from .tuning import tune

_EARLY_STOPPING_SHARE = 0.04  # more rows give the schedule a steadier signal, and grow no tree
_MIN_SCHEDULED_ROWS, _MIN_SCHEDULED_MINORITY = 20_000, 2500  # with fewer, that signal is too noisy to follow
_MAX_SCHEDULED_ROUNDS = 300
_CONSTANT_RATE = 0.2  # without a schedule. It is more accurate than XGBoost's 0.3, for 50% more rounds
# For a rare class. They were chosen on simulated tables in which 0.02% to 5% of the rows have that class.
_RARE_CLASS_SHARE, _LEAF_ROWS, _MAX_DELTA_STEP = 0.05, 5, 4
# Those whose loss is a metric that we compute, which the schedule needs.
_SCHEDULED_OBJECTIVES = (
    *("binary:logistic", "multi:softprob", "reg:squarederror", "count:poisson", "reg:tweedie"),
    *("reg:quantileerror", "reg:absoluteerror"),
)


def choose(training: Training, rows: TrainingSet, budget: Budget) -> Coroutine[ModelConfig]:
    blocks = choose_block_count(rows.settings, rows.profile, rows.encoding)
    schedule = _schedule(rows, blocks) if _can_schedule(rows) else None
    member = _scheduled_member(schedule) if schedule else _constant_member(rows, blocks)
    # A row of a rare class is repeated in every block, with a share of its weight in each.
    parameters: Parameters = {"min_child_weight": 1 / blocks, "max_cat_threshold": 64}
    parameters |= member.parameters | _for_a_rare_class(rows, blocks)
    rounds = rows.settings.rounds if "rounds" in fixed_by_user(rows.settings) else member.rounds

    read = f"one of {blocks} blocks of the rows" if blocks > 1 else "all the rows"
    if schedule:
        say(f"Quick: each round reads {read}; {_EARLY_STOPPING_SHARE:.0%} are kept back for early stopping")
    else:
        say(f"Quick: {rounds} rounds at a rate of {parameters['learning_rate']:.3g}, each on {read}")
    config = ModelConfig(
        FeaturePlan(text_features(rows.encoding)),
        [MemberConfig(parameters, rounds)],
        block_count=blocks,
        early_stopping_share=_EARLY_STOPPING_SHARE if schedule else 0,
        schedule=schedule,
    )
    return tune(training, rows, config, budget)


def _can_schedule(rows: TrainingSet) -> bool:
    return (
        rows.settings.trials == 1
        and rows.parameters["objective"] in _SCHEDULED_OBJECTIVES
        and not is_reweighted(rows.parameters)
        and not rows.encoding.target.is_log1p
        and rows.profile.train.rows >= _MIN_SCHEDULED_ROWS
        and _minority(rows.profile.train) >= _MIN_SCHEDULED_MINORITY
        and rows.profile.fewest_rows >= 100
    )


def _schedule(rows: TrainingSet, blocks: int) -> Schedule:
    fixed = fixed_by_user(rows.settings)
    start = ScheduleState(
        depth=int(rows.parameters["max_depth"]),
        is_on_blocks=blocks > 1,
        allows_long_steps=len(rows.encoding.owners) < MANY_COLUMNS,
    )
    if "learning_rate" in fixed:
        start = replace(start, rate=float(rows.parameters["learning_rate"]))
    # The early-stopping rows are random, so they would not show a deep tree that memorises a customer or a day.
    return Schedule(start, frozenset(fixed), may_deepen=not (rows.split.is_by_group or rows.split.is_by_time))


def _scheduled_member(schedule: Schedule) -> MemberConfig:
    rounds = max(_MAX_SCHEDULED_ROUNDS, _rounds_at(schedule.start.rate))
    return MemberConfig(schedule.parameters(schedule.start), rounds)


def _constant_member(rows: TrainingSet, blocks: int) -> MemberConfig:
    fixed, rate = fixed_by_user(rows.settings), _CONSTANT_RATE
    if "learning_rate" in fixed:
        rate = float(rows.parameters["learning_rate"])
    elif "rounds" in fixed:
        rate = min(PLAIN_RATE * PLAIN_ROUNDS / rows.settings.rounds, PLAIN_RATE)
    # L2 regularisation curbs noise, but would drown a handful of rare rows.
    l2 = 4 if _minority(rows.profile.train) >= 100 and not rows.settings.group else 1
    return MemberConfig({"learning_rate": rate, "lambda": l2 / blocks}, _rounds_at(rate))


def _for_a_rare_class(rows: TrainingSet, blocks: int) -> Parameters:
    """Small leaves, so that a rare flag can be split off.

    A row's hessian starts at about its class's share, so XGBoost's minimum of 1 for a leaf would be thousands of rows.
    """
    train = rows.profile.train
    rarest = min((max(train.counts[label], 1) / train.rows for label in rows.encoding.target.classes), default=1)
    if rarest >= _RARE_CLASS_SHARE or is_reweighted(rows.parameters):
        return {}
    return {"min_child_weight": _LEAF_ROWS * rarest / blocks, "max_delta_step": _MAX_DELTA_STEP}


def _rounds_at(rate: float) -> int:
    """The rounds that, times this rate, equal plain XGBoost's rounds times its rate."""
    return min(math.ceil(PLAIN_RATE * PLAIN_ROUNDS / rate - 1e-9), 100_000)


def _minority(train: LabelProfile) -> int:
    """Rows outside the commonest value. A regression too may be nearly all zeros."""
    return train.rows - max(train.counts.values())
