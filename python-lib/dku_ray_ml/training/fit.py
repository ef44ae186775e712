"""Training one model from a config: derive the features, bin the rows, boost, and blend any further members."""

import math
import time
from dataclasses import dataclass, replace

from ..channel.events import say
from ..metrics.plan import MetricPlan
from ..metrics.records import Parameters
from ..predict.adjustments import UNADJUSTED, Adjustments
from .blend import average_boosters, fit_other_members
from .boosting.engine import BoostingPlan, History, Progress
from .boosting.trees import ScoringModel, Trees, final_trees
from .config import MemberConfig, ModelConfig
from .context import Training
from .data.binning import build, plan_matrices, sketch_bins
from .data.blocks import blocks_of
from .data.matrix_plan import MatrixPlan
from .derived_features import fit_derived_features
from .parameters import fixed_by_user, parameters_with
from .search.budget import Budget
from .training_set import TrainingSet

_LEVEL_TOLERANCE = 0.05  # in standard deviations of the target. A smaller one adds rounds after a shift in its mean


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

    @property
    def is_cut_short(self) -> bool:
        """The time budget ended its search or its fit early."""
        return bool(self.config.search and self.config.search["is_cut_short"])

    def with_threshold(self, threshold: float | None) -> "FittedModel":
        config = replace(self.config, threshold=threshold)
        return replace(self, config=config, metric_plan=replace(self.metric_plan, threshold=threshold))


def fit(training: Training, rows: TrainingSet, config: ModelConfig, budget: Budget) -> FittedModel:
    """All workers boost the first member together. The other members of a blend are fitted one to a worker."""
    data = training.data
    first, *others = (replace(member, rounds=_rounds_for_shift(rows, config, member)) for member in config.members)
    with data.context.phase("binning"):
        encoding, out_of_fold = fit_derived_features(data, rows, config.features)
        parameters = parameters_with(data.settings, encoding, first.parameters)
        bins = int(parameters["max_bin"])
        # A stage, since on other processors a derived value could round otherwise, and move an edge under the trees.
        reference = training.stages.run(
            "the bins", sketch_bins, data, rows.split, rows.profile.train.rows, encoding, out_of_fold, bins
        )
        blocks = blocks_of(rows.profile, encoding, config.block_count, config.early_stopping_share, data.settings.seed)
        matrices = plan_matrices(data, rows.split, rows.profile, encoding, out_of_fold, reference, blocks)
        data.pool.with_recovery(lambda: build(data, matrices))

    plan = BoostingPlan(
        parameters,
        replace(rows.metric_plan, threshold=rows.metric_plan.threshold or config.threshold),
        first.rounds,
        config.patience,
        config.schedule,
        stops_early=config.early_stopping_share > 0 and not config.schedule,
        deadline=budget.deadline if config.has_flexible_rounds else None,
    )
    started = time.monotonic()
    with data.context.phase("boosting"):
        model = _boost(training, matrices, plan, config)
    if not others:
        return model
    with data.context.phase("blending"):
        boosters = fit_other_members(training, rows, config.features, others, budget, time.monotonic() - started)
        return _blended(training, model, boosters)


def _rounds_for_shift(rows: TrainingSet, config: ModelConfig, member: MemberConfig) -> int:
    """At least enough to reach the target's mean in the latest period, which the search may never have seen."""
    periods = rows.encoding.periods
    may_add = config.has_flexible_rounds and "rounds" not in fixed_by_user(rows.settings)
    if not may_add or not periods or periods.level_shift <= _LEVEL_TOLERANCE:
        return member.rounds
    # What is left of a shift in the mean falls as exp(-rate * rounds).
    rate = float(parameters_with(rows.settings, rows.encoding, member.parameters)["learning_rate"])
    return max(member.rounds, math.ceil(math.log(periods.level_shift / _LEVEL_TOLERANCE) / rate))


def _boost(training: Training, matrices: MatrixPlan, plan: BoostingPlan, config: ModelConfig) -> FittedModel:
    def keep(progress: Progress) -> None:
        training.stages.put("the rounds", progress, progress=f"round {len(progress.history)}")

    end = training.engine.fit(matrices, plan, training.stages.get("the rounds", Progress()), keep)
    if not (has_all_rounds := plan.is_over(end.history)):
        say(f"The time ran out after {len(end.history)} of {plan.rounds} rounds")
        plan = replace(plan, rounds=len(end.history))
        config = _cut_short(config, config.members)
    rounds = plan.best_round(end.history)
    if rounds < len(end.history):
        metric = plan.metrics.loss if plan.stops_early else plan.metrics.deciding
        say(f"Keeping the best round, {rounds}, by {metric}")
    first, *others = config.members
    config = replace(
        config,
        members=[replace(first, rounds=min(first.rounds, rounds)), *others],
        patience=0,
        schedule=config.schedule and config.schedule.with_fixed_rounds(),
    )
    matrices = plan.matrices_after(matrices, end.history[:-1])
    trees = final_trees(training.data, matrices, end.model, rounds)
    return FittedModel(
        config, matrices, plan.parameters, end.history, trees, plan.metrics, has_all_rounds=has_all_rounds
    )


def _blended(training: Training, first: FittedModel, others: dict[int, bytes]) -> FittedModel:
    """`others` has the boosters that there was time for, by their index among the other members."""
    config = first.config
    if len(others) < len(config.members) - 1:
        config = _cut_short(config, [config.members[0], *(config.members[1 + index] for index in others)])
    if not others:
        return replace(first, config=config)
    booster = average_boosters(training.data, [first.trees.booster, *others.values()], first.matrices.probe_rows())
    return replace(first, config=config, trees=final_trees(training.data, first.matrices, booster))


def _cut_short(config: ModelConfig, members: list[MemberConfig]) -> ModelConfig:
    assert config.search, "only a searched config has a deadline"
    labels = [member.label for member in members] if config.search["members"] else []
    return replace(config, members=members, search={**config.search, "is_cut_short": True, "members": labels})
