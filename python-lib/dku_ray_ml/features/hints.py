"""What the settings, or a trained run, tell the reader of a table."""

from dataclasses import replace
from typing import TypeVar

from ..columns.spelling import MISSING
from ..columns.values import DATED
from ..predict.encoding import Encoding, Features, other_columns
from ..spec.jobs import EvaluateJob, ScoreJob
from ..spec.settings import TrainSettings
from ..table.inference import Hints
from ..table.roles import Roles
from ..table.schema import Schema

Applying = TypeVar("Applying", ScoreJob, EvaluateJob)


def training_hints(settings: TrainSettings) -> Hints:
    return Hints(names=settings.name_columns, target=settings.target)


def validation_hints(settings: TrainSettings, trained: Schema, roles: Roles) -> Hints:
    """The vocabulary tells whether NA is a category, and the training file whether it is a label."""
    markers: dict[str, tuple[str, ...]] = {name: () for name, form in roles.inputs.items() if form == "text"}
    if not trained.is_parquet and trained.columns[settings.target].kind == "text":
        markers[settings.target] = trained.columns[settings.target].markers
    styles = trained.styles(roles.kinds)
    return replace(
        training_hints(settings), styles=styles, markers=markers, expected=roles.kinds, others=roles.left_out
    )


def scoring_hints(features: Features) -> Hints:
    """Categories and free text stay as they are written, unless the run is older than that rule."""
    encoding = Encoding.from_json(features)
    kept = {c.name for c in encoding.inputs if c.reads_text and c.kind not in DATED and c.normalises}
    parsed = [name for name in encoding.needed if name not in kept]
    return Hints(
        features["styles"],
        dict.fromkeys(parsed, tuple(MISSING)),
        parsed=parsed,
        keeps_bounds=features["format"] >= 3,
        expected=encoding.needed,
        others=other_columns(features),
    )


def evaluation_hints(features: Features, measured: TrainSettings) -> Hints:
    """The columns that a row is measured by are parsed too, unless they hold names."""
    hints, target = scoring_hints(features), features["target"]
    names = {*Encoding.from_json(features).names, *measured.read_as_text}
    more = [name for name in (measured.weight, *measured.segments) if name and name not in names]
    more += [] if target["kind"] == "text" else [measured.target]
    markers = {**hints.markers, **dict.fromkeys(more, tuple(MISSING))}
    roles = (measured.target, measured.weight, measured.group, measured.split_by, *measured.segments)
    return replace(
        hints,
        markers=markers,
        names=measured.name_columns,
        parsed=[*(hints.parsed or ()), *more],
        expected=[*hints.expected, *filter(None, roles)],
    )


def as_trained(job: Applying, features: Features) -> Applying:
    """The job with training's words for a missing value, unless it has its own."""
    missing = job.settings.csv_missing or features.get("csv_missing", [])
    return job.model_copy(update={"settings": job.settings.model_copy(update={"csv_missing": missing})})
