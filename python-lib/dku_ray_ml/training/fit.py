"""Training one model from a config: derive the features, bin the rows, boost, and blend any further members."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial

from ..channel.events import emit, say
from ..columns.arrays import Matrix
from ..metrics.plan import MetricPlan
from ..metrics.records import Parameters
from ..predict.adjustments import UNADJUSTED, Adjustments
from ..predict.encoding import Encoding
from .blend import FittedMember, average_boosters, fit_members, with_members
from .boosting.engine import BoostingPlan, History, Progress
from .boosting.replay import replay
from .boosting.trees import ScoringModel, Trees, final_trees, first_rounds
from .config import FeaturePlan, MemberConfig, ModelConfig
from .context import Training
from .data.binning import build, plan_matrices, sketch_bins
from .data.blocks import blocks_of
from .data.matrix_plan import MatrixPlan
from .derived_features import fit_derived_features
from .parameters import fixed_by_user, parameters_with
from .search.budget import Budget
from .search.scheduler import run_tasks
from .search.tasks import Coroutine, Task, TaskContext, result_of
from .training_set import TrainingSet

# Rounds are added until what is left of a shift in the target's mean is under this many standard deviations.
_LEVEL_TOLERANCE = 0.05


@dataclass(frozen=True)
class FittedModel:
    config: ModelConfig  # with the rounds and members that the fit ended with, so that it can be repeated
    matrices: MatrixPlan  # how the rows were divided, encoded and binned
    parameters: Parameters  # of the first member
    history: History  # likewise
    trees: Trees
    metric_plan: MetricPlan  # with the decision threshold
    adjustments: Adjustments = UNADJUSTED  # a calibration, or prediction intervals
    has_all_rounds: bool = True  # false if the time budget ended the boosting

    @property
    def scoring_model(self) -> ScoringModel:
        return ScoringModel(self.matrices.encoding, self.trees.booster, self.adjustments)

    @property
    def threshold(self) -> float | None:
        return self.metric_plan.threshold if self.metric_plan.task == "binary" else None

    def with_threshold(self, threshold: float | None) -> "FittedModel":
        config = replace(self.config, threshold=threshold)
        return replace(self, config=config, metric_plan=replace(self.metric_plan, threshold=threshold))


def fit(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> FittedModel:
    """All workers boost each member together. Only a small table's blend is fitted side by side, a member to a task."""
    data, members = training.data, _members(rows, config)
    is_side_by_side = len(members) > 1 and rows.sample.covers_all_rows
    if is_side_by_side:  # such fits use neither blocks nor early stopping, even if the config was chosen with them
        config = replace(config, block_count=1, early_stopping_share=0)
    with data.context.phase("binning"):
        matrices = _plan_matrices(training, rows, config, members[0])
        matrices = replace(matrices, storage="unbinned") if is_side_by_side else matrices  # members have their own bins
        data.pool.with_recovery(lambda: build(data, matrices))

    plans = [_plan_boosting(rows, config, matrices.encoding, member, budget) for member in members]
    with data.context.phase("boosting"):
        if is_side_by_side:
            fitted = run_tasks(data, fit_members(training, rows, config.features, members, budget))
            plan = replace(plans[0], rounds=fitted[0].rounds)
            history = training.stages.run("the history", replay, data, matrices, plan, fitted[0].booster)
        else:
            fitted, history = _boost_in_turn(training, matrices, plans, budget)
            matrices = plans[0].matrices_after(matrices, history[:-1])
        booster = average_boosters(data, [member.booster for member in fitted], matrices.probe_rows())
        trees = final_trees(data, matrices, booster)
    config = _as_fitted(config, fitted)
    return FittedModel(
        config, matrices, plans[0].parameters, history, trees, plans[0].metrics, has_all_rounds=fitted[0].has_all_rounds
    )


def fit_on_sample(
    training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget
) -> Coroutine[tuple[ScoringModel, ModelConfig]]:
    """As `fit`, by tasks alone, so that several can run at once. For a searched config, on a table that is not sampled.

    It keeps no history, and returns the config as it was fitted.
    """
    fitted = yield from fit_members(training, rows, config.features, _members(rows, config), budget)
    task = Task("the encoding", rows.sample, partial(_encoding_and_some_rows, features=config.features))
    encoding, some_rows = yield from result_of(task)
    booster = average_boosters(training.data, [member.booster for member in fitted], some_rows)
    return ScoringModel(encoding, booster, UNADJUSTED), _as_fitted(config, fitted)


def _encoding_and_some_rows(context: TaskContext, features: FeaturePlan) -> tuple[Encoding, Matrix]:
    encoding, matrix = context.sample.encoded(features)
    return encoding, matrix[:8]


def _plan_matrices(training: Training, rows: TrainingSet, config: ModelConfig, first: MemberConfig) -> MatrixPlan:
    data = training.data
    encoding, out_of_fold = fit_derived_features(data, rows, config.features)
    bins = int(parameters_with(data.settings, encoding, first.parameters)["max_bin"])
    # A stage: after resuming on other processors, rounding could give edges that no longer match the saved trees.
    reference = training.stages.run(
        "the bins", sketch_bins, data, rows.split, rows.profile.train.rows, encoding, out_of_fold, bins
    )
    blocks = blocks_of(rows.profile, encoding, config.block_count, config.early_stopping_share, data.settings.seed)
    return plan_matrices(data, rows.split, rows.profile, encoding, out_of_fold, reference, blocks)


def _plan_boosting(
    rows: TrainingSet, config: ModelConfig, encoding: Encoding, member: MemberConfig, budget: Budget
) -> BoostingPlan:
    parameters = parameters_with(rows.settings, encoding, member.parameters)
    if len(config.members) > 1:  # all have the first one's bins, and each has its own seed even if the user set one
        bins = parameters_with(rows.settings, encoding, config.members[0].parameters)["max_bin"]
        parameters |= {"max_bin": bins, "seed": member.parameters["seed"]}
    return BoostingPlan(
        parameters,
        replace(rows.metric_plan, threshold=rows.metric_plan.threshold or config.threshold),
        member.rounds,
        config.patience,
        config.schedule,
        stops_early=config.early_stopping_share > 0 and not config.schedule,
        deadline=budget.deadline if config.has_flexible_rounds else None,
    )


def _members(rows: TrainingSet, config: ModelConfig) -> list[MemberConfig]:
    return [replace(member, rounds=_rounds_for_shift(rows, config, member)) for member in config.members]


def _rounds_for_shift(rows: TrainingSet, config: ModelConfig, member: MemberConfig) -> int:
    """At least enough to reach the target's mean in the latest period, which the search may never have seen."""
    periods = rows.encoding.periods
    may_add = config.has_flexible_rounds and "rounds" not in fixed_by_user(rows.settings)
    if not may_add or not periods or periods.level_shift <= _LEVEL_TOLERANCE:
        return member.rounds
    # What is left of a shift in the mean falls as exp(-rate * rounds).
    rate = float(parameters_with(rows.settings, rows.encoding, member.parameters)["learning_rate"])
    return max(member.rounds, math.ceil(math.log(periods.level_shift / _LEVEL_TOLERANCE) / rate))


def _boost_in_turn(
    training: Training, matrices: MatrixPlan, plans: list[BoostingPlan], budget: Budget
) -> tuple[list[FittedMember], History]:
    """Returns the members and the first one's history. One that the time cuts short is dropped, unless it is first."""
    if len(plans) == 1:
        only, history = _boost(training, matrices, plans[0], 0)
        return [only], history
    found = []
    for index, plan in enumerate(plans):
        emit({"event": "progress", "text": f"Fitting model {index + 1} of {len(plans)} for the blend"})
        started = time.monotonic()
        found.append(training.stages.run(f"model {index + 1}", _boost, training, matrices, plan, index))
        if budget.left <= time.monotonic() - started:
            break
    return [one for one, _ in found if one.has_all_rounds or not one.index], found[0][1]


def _boost(training: Training, matrices: MatrixPlan, plan: BoostingPlan, index: int) -> tuple[FittedMember, History]:
    def keep(progress: Progress) -> None:
        training.stages.put("the rounds", progress, progress=f"round {len(progress.history)}")

    end = training.engine.fit(matrices, plan, training.stages.get("the rounds", Progress()), keep)
    if not (has_all_rounds := plan.is_over(end.history)):
        say(f"The time ran out after {len(end.history)} of {plan.rounds} rounds")
        plan = replace(plan, rounds=len(end.history))
    rounds, booster = plan.best_round(end.history), end.model
    if rounds < len(end.history):
        metric = plan.metrics.loss if plan.stops_early else plan.metrics.deciding
        say(f"Keeping the best round, {rounds}, by {metric}")
        booster = first_rounds(training.data, booster, rounds)
    return FittedMember(index, booster, rounds, has_all_rounds), end.history


def _as_fitted(config: ModelConfig, fitted: list[FittedMember]) -> ModelConfig:
    """With the members and rounds that the fit ended with, so that it can be repeated on other rows."""
    members = [replace(member := config.members[one.index], rounds=min(member.rounds, one.rounds)) for one in fitted]
    search = config.search
    if len(fitted) < len(config.members) or not fitted[0].has_all_rounds:
        assert search, "only a searched config has a deadline"
        search = with_members(search, members, is_cut_short=True)
    schedule = config.schedule and config.schedule.with_fixed_rounds()
    return replace(config, members=members, patience=0, schedule=schedule, search=search)
