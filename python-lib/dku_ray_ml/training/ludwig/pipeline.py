"""One Ludwig training from top to bottom."""

from dataclasses import asdict, dataclass, replace
from typing import cast

from ...channel.events import say
from ...errors import DataError
from ...features.profile import Profile
from ...ludwig.plan import Plan
from ...metrics.diagnostics import rarest_share
from ...metrics.plan import MetricPlan
from ...model.documents import FORMAT, Comparison, Outcome, SplitRecord
from ...predict.encoding import Features, StoredTarget, Target, for_target
from ...rows.splits import Split
from ...spec.ludwig import LudwigSettings
from ..data.hold_out import hold_out, on_every_worker, profile_of, set_aside
from ..data.loading import TrainingData
from ..data.split_record import split_record
from ..diagnostics.leakage import check_no_shared_rows, find_leaks
from ..diagnostics.summaries import ColumnSummaries, summarise_columns, summarise_predictions
from ..stages import Stages
from ..validation.comparison import compare_with_model_in_use
from ..validation.fold_models import FoldModel
from .encoding import NetworkEncoding, decide_one_target, learn_encoding, treat_columns
from .epochs import Progress, fit_network
from .evaluation import StoredNetwork, choose_threshold, importances, measure

_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS = 0.1, 20_000  # of the training rows


@dataclass(frozen=True)
class TrainedTarget:
    target: Target
    metric_plan: MetricPlan  # with the decision threshold
    outcome: Outcome
    importance: dict[str, float]
    leaks: list[str]  # warnings
    comparison: Comparison | None
    columns: ColumnSummaries


@dataclass(frozen=True)
class TrainedNetwork:
    split: SplitRecord
    rows: dict[str, int]  # as metrics.json has them
    left_out: dict[str, str]
    encoding: NetworkEncoding
    progress: Progress  # with the model's files
    targets: list[TrainedTarget]

    @property
    def features(self) -> Features:
        """All that predicting needs beside Ludwig's files."""
        thresholds = [one.metric_plan.threshold if one.target.task == "binary" else None for one in self.targets]
        return _features(self.encoding, thresholds)


def train(data: TrainingData, stages: Stages, plan: Plan, settings: LudwigSettings) -> TrainedNetwork:
    """After an interruption this same code runs again, and goes on after the last epoch that was stored."""
    with data.context.phase("profiling"):
        split, profile = hold_out(data)
        record = split_record(data, split)
        if not profile.validation.rows:
            raise DataError("The table has too few rows to hold any out. Add rows, or give a validation dataset.")
        targets = [decide_one_target(data, plan, settings, split, name) for name in plan.targets]
        early_stopping_split, early_stopping_profile = _with_early_stopping_rows(data, split, profile)
        inputs, left_out = treat_columns(data, plan, early_stopping_profile)
    rows = {
        "train": early_stopping_profile.train.rows,
        "early_stopping": early_stopping_profile.validation.rows,
        "validation": profile.validation.rows,
        "dropped": profile.unlabelled,
        "refit": 0,
    }
    _log_split(data, record, rows, left_out)
    with data.context.phase("preprocessing"):
        encoding = stages.run(
            "the encoding",
            learn_encoding,
            data,
            plan,
            early_stopping_split,
            rows["train"],
            inputs,
            targets,
            settings.epochs,
        )
    _log_features(encoding)
    check_no_shared_rows(data, split, profile, encoding.columns)
    progress = fit_network(data, stages, early_stopping_split, rows["train"], encoding)

    features, trained = _features(encoding, [None] * len(targets)), []
    with data.context.phase("measuring"):
        by_target = importances(data, StoredNetwork(features, progress.files), split, profile.train.rows)
        for target, importance in zip(targets, by_target, strict=True):
            model = StoredNetwork(for_target(features, target.name), progress.files)
            metric_plan = MetricPlan.of(data.settings.model_copy(update={"positive_class": ""}), target.task, {})
            if target.task == "binary":
                threshold = plan.output_feature(target.name).get("threshold") or choose_threshold(
                    data, FoldModel(early_stopping_split, model), metric_plan
                )
                metric_plan = replace(metric_plan, threshold=threshold)
            trained.append(_evaluate(data, FoldModel(split, model), metric_plan, record, profile, progress, importance))
    return TrainedNetwork(record, rows, left_out, encoding, progress, trained)


def _with_early_stopping_rows(data: TrainingData, split: Split, profile: Profile) -> tuple[Split, Profile]:
    """A split of the training rows, made like the hold-out, whose validation rows stop the training.

    A tiny table gets no such rows.
    """
    share = min(_EARLY_STOPPING_SHARE, _MAX_EARLY_STOPPING_ROWS / profile.train.rows)
    inner, early_stopping_profile = set_aside(data, split, share) or (split.without_validation(), None)
    return inner, on_every_worker(data, inner, early_stopping_profile or profile_of(data, inner))


def _evaluate(
    data: TrainingData,
    model: FoldModel,
    metric_plan: MetricPlan,
    record: SplitRecord,
    profile: Profile,
    progress: Progress,
    importance: dict[str, float],
) -> TrainedTarget:
    """One target, on the hold-out."""
    encoding, training_rows = model.model.encoding, profile.train.rows
    measured = measure(data, model, metric_plan, training_rows)
    outcome: Outcome = {
        "rounds": progress.best_epoch,
        "final": {"train": {}, "validation": measured.metrics},
        "intervals": measured.uncertainty.intervals,
        "segments": measured.uncertainty.segmented.metrics,
        "segment_notes": measured.uncertainty.segmented.notes,
        "segment_gaps": measured.uncertainty.segmented.gaps,
        "simple_model": None,
        "permutation_importance": None,
        "judge": metric_plan.deciding,
        "skill": measured.uncertainty.skill,
        "out_of_fold": None,
        "effects": {},
        "baseline": measured.baseline,
        "diagnostics": measured.diagnostics,
        "history": [of_epoch[encoding.target.name] for of_epoch in progress.losses],
    }
    predictions = summarise_predictions(
        data, model, profile.validation.rows, True, metric_plan, rarest_share(measured.diagnostics)
    )
    columns = summarise_columns(data, model.split, encoding, training_rows, importance, predictions, False, {})
    leaks = find_leaks(data, model.split, encoding, training_rows, importance)
    comparison = compare_with_model_in_use(data, [model], metric_plan, record, will_refit=False)
    return TrainedTarget(encoding.target, metric_plan, outcome, importance, leaks, comparison, columns)


def _features(encoding: NetworkEncoding, thresholds: list[float | None]) -> Features:
    targets: list[StoredTarget] = [
        {"target": asdict(target), "threshold": threshold}
        for target, threshold in zip(encoding.targets, thresholds, strict=True)
    ]
    network = {"inputs": list(map(asdict, encoding.inputs)), "outputs": list(map(asdict, encoding.outputs))}
    return cast(
        Features,
        {"format": FORMAT, **encoding.columns.to_json(), **targets[0], "targets": targets, "network": network},
    )


def _log_split(data: TrainingData, split: SplitRecord, rows: dict[str, int], left_out: dict[str, str]) -> None:
    if split["reason"]:
        say(split["reason"])
    say(
        f"{rows['train']:,} training rows, {rows['early_stopping']:,} early-stopping rows, {rows['validation']:,} "
        f"validation rows ({split['description']})"
    )
    if rows["dropped"]:
        data.context.warn(f"{rows['dropped']:,} row(s) lack a value for a target and were dropped.")
    for name, reason in left_out.items():
        if name not in data.settings.exclude and name in (data.settings.features or [name]):
            say(f"Left out '{name}': {reason}")


def _log_features(encoding: NetworkEncoding) -> None:
    for side, features in (("inputs", encoding.inputs), ("outputs", encoding.outputs)):
        say(f"Ludwig's {side}: {', '.join(f'{one.column} ({one.type})' for one in features if one.type != 'missing')}")
