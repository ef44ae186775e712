"""The rows that one model learns from, and how their columns are encoded."""

import secrets
from dataclasses import dataclass, replace
from functools import cached_property

from ..channel.events import say
from ..errors import DataError, listed
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..features.treatment import Treatment, treat
from ..metrics.plan import MetricPlan
from ..metrics.records import Parameters
from ..model.documents import SplitRecord
from ..model.runs import target_in_use
from ..predict.encoding import LOG_LINK_OBJECTIVES, Encoding, Target
from ..rows.splits import Split
from ..spec.settings import TrainSettings
from .context import Training
from .data.hold_out import hold_out, profile_of
from .data.loading import TrainingData
from .data.periods import encode_time
from .data.split_record import split_record
from .diagnostics.leakage import check_no_shared_rows
from .parameters import (
    booster_parameters,
    check_constraints,
    monotone_columns,
    requested_objective,
    requested_task,
    user_parameters,
)
from .search.sample import SamplePlan, plan_sample
from .target_scale import with_limits, with_scale

_NON_NEGATIVE_OBJECTIVES = (*LOG_LINK_OBJECTIVES, "reg:squaredlogerror", "rank:ndcg", "rank:map", "rank:pairwise")


@dataclass(frozen=True)
class TrainingSet:
    """It describes the rows. They themselves stay on the workers."""

    settings: TrainSettings
    split: Split  # which rows are trained on, and which are for validation
    profile: Profile  # counts and statistics of both
    encoding: Encoding  # of the table's own columns, with no derived feature
    left_out: dict[str, str]  # the columns that are no features, each with its reason

    @cached_property
    def parameters(self) -> Parameters:
        """XGBoost's, as the settings give them."""
        return booster_parameters(self.settings, self.encoding)

    @cached_property
    def metric_plan(self) -> MetricPlan:
        return MetricPlan.of(self.settings, self.encoding.target.task, self.parameters)

    @cached_property
    def sample(self) -> SamplePlan:
        """Of the rows that trials run on. The workers keep that sample for as long as its token is the same."""
        return plan_sample(self.split, self.profile, self.encoding, self.settings.effort_needs, secrets.token_hex(8))


def hold_out_and_encode(training: Training) -> tuple[TrainingSet, SplitRecord]:
    """Set the validation rows aside, and decide the task and the encodings from the others."""
    data, settings = training.data, training.data.settings
    with data.context.phase("profiling"):
        split, profile = hold_out(data)
        record = split_record(data, split)
    earlier = target_in_use(data.context.stores["output"], settings.target)
    target = decide_target(data.label_kind, profile, settings, requested_task(settings), earlier)
    target = with_scale(target, profile.train, requested_objective(settings))
    treatment = _treat_columns(data, profile, is_fold=False)
    check_constraints(settings, [column.name for column in treatment.inputs])
    rows = _encode(training, split, profile, target, treatment)
    _log_decisions(data, rows, record, treatment)
    check_no_shared_rows(data, split, profile, rows.encoding)
    return rows, record


def encode_fold(training: Training, split: Split, profile: Profile, target: Target) -> TrainingSet:
    """With encodings that are learned from the fold's own training rows."""
    return _encode(training, split, profile, target, _treat_columns(training.data, profile, is_fold=True))


def on_all_rows(training: Training, evaluated: TrainingSet) -> TrainingSet:
    """For a refit. Encodings are learned anew, but no column changes its kind, since the config was chosen for it."""
    split = evaluated.split.on_all_rows()
    profile = profile_of(training.data, split)
    treatment = _treat_columns(training.data, profile, is_fold=False)
    rows = _encode(training, split, profile, evaluated.encoding.target, treatment)
    new_columns = {column.name: column for column in rows.encoding.inputs}
    inputs = []
    for old in evaluated.encoding.inputs:
        new = new_columns.pop(old.name, old)
        inputs.append(new if (type(new), new.feature_types) == (type(old), old.feature_types) else old)
    encoding = replace(rows.encoding, inputs=[*inputs, *new_columns.values()])
    return replace(rows, encoding=encoding)


def _treat_columns(data: TrainingData, profile: Profile, is_fold: bool) -> Treatment:
    roles = data.roles.without(data.leaky_columns)
    styles = data.schemas["train"].styles(roles.inputs)
    return treat(roles, profile, data.settings, monotone_columns(data.settings), styles, is_fold)


def _encode(training: Training, split: Split, profile: Profile, target: Target, treatment: Treatment) -> TrainingSet:
    data, settings = training.data, training.data.settings
    encoding = Encoding(treatment.inputs, with_limits(target, profile.train))
    if absent := [name for name in encoding.names if name in data.absent]:
        raise DataError(f"The validation dataset lacks the column(s) {listed(absent)}. Add or rename them.")
    # `encode_time` adds periods. The stage keeps the whole encoding, as other workers could find a different one.
    encoding = training.stages.run("the encoding", encode_time, data, split, encoding, profile.train.rows)
    rows = TrainingSet(settings, split, profile, encoding, treatment.left_out)
    objective = "reg:squaredlogerror" if target.is_log1p else rows.parameters["objective"]
    lowest = min(profile.train.low, profile.validation.low)
    if objective in _NON_NEGATIVE_OBJECTIVES and lowest < 0:
        raise DataError(
            f"The target '{target.name}' goes down to {lowest:g}, but {objective} needs values of 0 or "
            f"more. Correct them, or change {settings.title('loss')}."
        )
    return rows


def _log_decisions(data: TrainingData, rows: TrainingSet, split: SplitRecord, treatment: Treatment) -> None:
    settings, target, profile = data.settings, rows.encoding.target, rows.profile
    data.context.warn(check_positive_class(target, settings, user_parameters(settings)))
    if split["reason"]:
        say(split["reason"])
    positive = f", positive class '{target.class_names[1]}'" if target.task == "binary" else ""
    say(
        f"Task: {target.task}{positive}. {profile.train.rows:,} training rows, {profile.validation.rows:,} validation "
        f"rows ({split['description']})"
    )
    if profile.unlabelled:
        data.context.warn(f"{profile.unlabelled:,} row(s) have no value for '{target.name}' and were dropped.")
    for name, reason in treatment.left_out.items():
        if name not in settings.exclude and name in (settings.features or [name]):
            say(f"Left out '{name}': {reason}")
    data.context.warn(*treatment.warnings)
