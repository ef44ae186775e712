"""The JSON documents of a model folder: plain dicts, as users get them, which keep a later release's keys."""

import json
from collections.abc import Mapping
from typing import Literal, TypedDict, TypeVar, cast

from ..errors import DamagedError, ModelError
from ..metrics.records import (
    Diagnostics,
    Effect,
    FinalMetrics,
    Intervals,
    Metrics,
    Parameters,
    RoundMetrics,
    SegmentGap,
    SegmentNote,
    Skill,
)
from ..rows.keys import TimeFormat
from ..storage.store import Folder

FORMAT = 3  # of the runs that are written. All earlier ones are read

Document = TypeVar("Document")
Value = TypeVar("Value")


class Latest(TypedDict, total=False):
    """`latest.json`."""

    format: int
    run: str
    previous: str  # the run that was in use before it, if that is not the one that its record names


class PromotionRecord(TypedDict):
    """`promotions/<id>.json`."""

    time: str
    kind: Literal["promotion", "rollback"]  # a rollback puts an older run in use
    run: str
    previous: str | None
    user: str
    reason: str


SplitRecord = TypedDict(
    "SplitRecord",
    {
        "kind": str,  # none, dataset, random, group or time
        "description": str,  # of the validation rows
        "reason": str,  # a sentence on what was found in the rows, and how to override it
        "column": str,  # that the kind refers to
        "time_column": str,
        "time_format": TimeFormat,
        "group_column": str,
        "copied_columns": list[str],
        "start": float,  # of the held-out times, in milliseconds if they are dates
        "from": str,  # the same, for people
        "fraction": float,  # of the keys that are held out
        "seed": int,
        "rows": int,  # of the table, if a row's place in it decides its side
        "checksum": str,  # of the labels at those places
    },
    total=False,
)


class TrialRecord(TypedDict):
    """One of the `trials` under `manual` or `quick`."""

    number: int
    parameters: Parameters  # those that were chosen for it
    rounds: int
    value: float
    is_pruned: bool  # it was stopped for trailing the others, which only older runs did
    is_best: bool


class Tried(TypedDict):
    label: str
    value: float  # by cross-validation inside the training rows
    gain: float  # the share by which it lowered the error of the best before it
    rows: int  # on which it was measured; fewer if it was stopped early
    is_kept: bool


class SearchRecord(TypedDict):
    """What the efforts standard and best tried."""

    effort: str
    metric: str
    is_sampled: bool
    validated_rows: int
    tried: list[Tried]
    gain: float  # of all that was kept
    members: list[str]  # the setting of each model in a blend
    is_cut_short: bool


class HeldOut(TypedDict):
    """A model's metrics on rows that it did not learn from."""

    figures: Metrics
    intervals: Intervals
    rows: int


class Comparison(TypedDict, total=False):
    """The model that was in use, on this run's validation rows."""

    run: str
    metric: str  # that the two are compared by
    rows: int  # that both were measured on
    validation: Metrics  # of the model in use
    own: Metrics  # this run's, on the same rows
    difference: Intervals  # of this run's metrics less its
    difference_at_one_level: Intervals  # the same, with each model moved to the mean label. Only before a refit by time
    training_rows: int  # of the model in use
    skill_on_table: Skill  # its skill on a sample of all this run's rows
    may_have_seen: bool  # it may have learned from those rows
    recorded: HeldOut  # its metrics on its own validation rows, unless those are easier by design
    skill: Skill  # on the same condition
    leaks: list[str]  # columns that it leans on, and that this run left out as leaky
    problem: str  # why it has no metrics


class CrossValidation(TypedDict):
    kind: Literal["random", "stratified", "group", "time"]
    folds: list[Metrics]
    mean: Metrics
    std: Metrics
    rows: list[dict[str, int]]
    since: list[str]  # empty unless by time


class SimpleModel(TypedDict):
    """One shallow tree."""

    depth: int
    training_rows: int
    metrics: Metrics  # on the run's validation rows


class PermutationImportance(TypedDict):
    metric: str
    rows: int  # a sample of the validation rows
    unshuffled: float  # the metric on those
    columns: dict[str, float]  # by how much it worsens when each is shuffled, the largest first


class Outcome(TypedDict):
    """What was measured of a fit."""

    rounds: int
    final: FinalMetrics
    intervals: Intervals
    segments: dict[str, dict[str, Metrics]]
    segment_notes: dict[str, dict[str, SegmentNote]]
    segment_gaps: dict[str, dict[str, SegmentGap]]
    judge: str  # the metric by which a segment is worse
    skill: Skill | None
    out_of_fold: HeldOut | None  # with folds and no hold-out: each row as scored by the fold that left it out
    effects: dict[str, Effect]
    baseline: Metrics
    simple_model: SimpleModel | None
    permutation_importance: PermutationImportance | None
    diagnostics: Diagnostics
    history: list[RoundMetrics]


class RunMetrics(Outcome):
    """`metrics.json`."""

    task: str
    in_use: Comparison | None
    trials: list[TrialRecord]
    search: SearchRecord | None
    cross_validation: CrossValidation | None
    is_weighted: bool
    promotion: str  # whether it was put in use, and why
    is_held_back: bool  # for being worse than the model in use
    restarts: int
    rows: dict[str, int]
    loss: str
    deciding: str
    seconds: dict[str, float]
    importance: dict[str, float]
    warnings: list[str]


class StoredSettings(TypedDict, total=False):
    """Those that are read again. A record has all."""

    weight: str
    time_column: str
    promote: str
    saved_model: str
    saved_model_code_env: str


class StoredTable(TypedDict, total=False):
    location: str
    files: list[dict[str, str | int]]  # path, size and etag
    format: str  # of a Delta or an Iceberg table
    version: int


class RunRecord(TypedDict, total=False):
    """`run.json`."""

    format: int
    id: str
    created: str
    job: str
    project: str
    recipe: str
    user: str
    node: str
    replaces: str | None
    settings: StoredSettings
    given_settings: list[str]  # those that the user set
    versions: dict[str, str]
    inputs: dict[str, StoredTable]
    xgboost_parameters: Parameters
    split: SplitRecord
    workers: int
    files: list[str]  # of a Ludwig run, whose names are not ours
    library: str  # XGBoost's runs have none


def of_each_target(metrics: RunMetrics) -> dict[str, RunMetrics]:
    """Empty unless the run has several. Its other keys then hold what the targets share, and `by_target` metrics."""
    return cast(dict[str, RunMetrics], metrics.get("targets", {}))


def by_target(of_targets: Mapping[str, Mapping[str, Value]]) -> dict[str, Value]:
    """The metrics of several targets together, each named `<target>.<metric>`."""
    return {f"{target}.{name}": value for target, own in of_targets.items() for name, value in own.items()}


def held_out(metrics: RunMetrics) -> HeldOut | None:
    """On the validation rows, or else out of fold."""
    if values := metrics["final"]["validation"]:
        return {"figures": values, "intervals": metrics.get("intervals", {}), "rows": metrics["rows"]["validation"]}
    return metrics.get("out_of_fold")


def to_json(document: object) -> bytes:
    return json.dumps(document, indent=1, allow_nan=False).encode()


def read_document(folder: Folder, path: str, kind: type[Document]) -> Document:
    """The one place that checks a format. No key has changed its meaning, so none needs upgrading."""
    try:
        document = json.loads(folder.read(path))
        version = document.get("format", 1)
    except (ValueError, AttributeError) as error:
        raise DamagedError(f"{folder.url(path)} is damaged.", "Restore it, or remove it and train again.") from error
    if version not in range(1, FORMAT + 1):
        raise ModelError(f"{folder.url(path)} has format {version}, which a later ray-ml wrote. Upgrade ray-ml.")
    return cast(Document, document)
