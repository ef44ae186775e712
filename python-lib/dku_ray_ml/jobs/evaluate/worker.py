"""One worker of an evaluation: it streams its rows through the model, and keeps only counts, labels and scores."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, mix, to_numpy
from ...columns.from_text import parse_text_columns
from ...columns.spelling import MISSING
from ...columns.values import as_text, tidy
from ...errors import DataError
from ...metrics.baseline import baseline
from ...metrics.bootstrap import Resampled
from ...metrics.diagnostics import diagnostics
from ...metrics.distributions import LearnedRows, Summary, counted, predicted_classes, predicted_values
from ...metrics.plan import MetricPlan
from ...metrics.scored import Scored
from ...metrics.segments import by_segment
from ...model.evaluations import Measures
from ...model.learned_rows import count_matches, row_hashes
from ...model.runs import ModelFiles, model_of
from ...predict.base_model import BaseModel, Scores
from ...predict.encoding import Features
from ...predict.input_check import Observations, merged
from ...predict.transforms.derived import Inputs
from ...rows.batches import LABEL, QUERY, SHUFFLE_KEY, by_query, shuffled, with_columns, with_dictionaries
from ...rows.keys import SplitKeys
from ...rows.label_columns import LabelColumns
from ...rows.sampling import is_sampled
from ...spec.settings import TrainSettings
from ...table.roles import Roles
from ...table.schema import Schema
from ...table.shares import Piece
from ...workers.worker import Worker

_MOST_UNKNOWN = 1000  # classes that are told apart
_SCORE = "\x1fscore"


@dataclass
class Counted:
    rows: int = 0
    labelled: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    columns: dict[str, Vector] = field(default_factory=dict)  # in the summary's bins
    prediction: Vector = field(default_factory=lambda: np.zeros(1, np.int64))
    classes: Vector = field(default_factory=lambda: np.zeros(1, np.int64))  # as predicted
    matches: Vector = field(default_factory=lambda: np.zeros(2, np.int64))  # with the rows that were learned from
    unparsed: Counter[str] = field(default_factory=Counter)
    seen: Observations = field(default_factory=dict)

    def merge(self, other: "Counted") -> "Counted":
        self.rows, self.labelled = self.rows + other.rows, self.labelled + other.labelled
        self.unknown = Counter(dict((self.unknown + other.unknown).most_common(_MOST_UNKNOWN)))
        self.columns |= {name: counts + self.columns.get(name, 0) for name, counts in other.columns.items()}
        self.prediction = self.prediction + other.prediction
        self.unparsed += other.unparsed
        self.classes, self.matches = self.classes + other.classes, self.matches + other.matches
        self.seen = merged([self.seen, other.seen])
        return self


class Measuring(NamedTuple):
    settings: TrainSettings
    roles: Roles
    keys: SplitKeys

    def columns(self, typed: pa.Table, numbers: Vector) -> pa.Table:
        """What these rows are measured and resampled by."""
        typed = parse_text_columns(typed, self.roles.styles)
        labelled = pa.table(LabelColumns(self.settings, self.roles).columns(typed, numbers))
        return with_columns(labelled, self.keys.of(with_columns(typed, labelled)))


@dataclass
class _Observed:
    pieces: list[Piece]
    counted: Counted
    labelled: list[tuple[pa.Table, Scores]]


class BeforeRefit(NamedTuple):
    """The summary has this model's predictions. Those of the refitted one differ enough to pass for drift."""

    features: Features
    booster: bytes
    chance: float  # of a row being scored by it too


class _Loaded(NamedTuple):
    model: BaseModel


def prepare(worker: Worker, features: Features, files: ModelFiles) -> None:
    """Load the model, unless the worker has it for this same target."""
    worker.leave_collective()
    if not (loaded := worker.find(_Loaded)) or loaded.model.encoding.target.name != features["target"]["name"]:
        worker.forget()
        worker.keep(_Loaded(model_of(features, files, worker.threads, worker.heartbeat)))


def sample_reference(
    worker: Worker, pieces: list[Piece], schema: Schema, chance: float
) -> list[tuple[dict[str, Vector], Vector]]:
    """The columns' values and the predictions, of some rows at random."""
    model, table, found = worker.get(_Loaded).model, worker.tables["reference"], []
    for raw, numbers in _batches(worker, "reference", pieces, schema, model.columns):
        if (is_drawn := is_sampled(mix(numbers), chance)).any():
            inputs, scores = _scored(model, typed := table.typed(raw.filter(is_drawn), schema))
            predicted = predicted_values(model.encoding.target, scores.calibrated)
            found.append((model.input_check.values.of(typed, inputs), predicted))
    return found


def observe(
    worker: Worker,
    pieces: list[Piece],
    schema: Schema,
    summary: Summary,
    measuring: Measuring | None,
    earlier: BeforeRefit | None,
) -> Counted:
    """Read a share, unless this worker already has."""
    if not (seen := worker.find(_Observed)) or seen.pieces != pieces:
        model, table, seen = worker.get(_Loaded).model, worker.tables["data"], _Observed(pieces, Counted(), [])
        summarised = model_of(earlier.features, earlier.booster, worker.threads) if earlier else model
        names = list(dict.fromkeys([*model.columns, *(measuring.roles.kinds if measuring else ())]))
        for raw, numbers in _batches(worker, "data", pieces, schema, names):
            inputs, scores = _scored(model, typed := table.typed(raw, schema))
            own = _binned(model, typed, inputs, summary)
            drawn = (
                _scored(summarised, typed.filter(is_sampled(mix(numbers), earlier.chance)))[1] if earlier else scores
            )
            _bin_predictions(summarised, drawn, summary, own)
            if table.source.dialect:
                own.unparsed = Counter({name: typed[name].null_count - raw[name].null_count for name in names})
            if measuring:
                rows = measuring.columns(typed, numbers)
                seen.labelled += _labelled(model, rows, scores, own)
                if learned := summary.get("learned_rows"):
                    own.matches = _matches(model, learned, inputs, rows)
            seen.counted.merge(own)
        worker.keep(seen)
    return seen.counted


def measure(worker: Worker, plan: MetricPlan, deciding: str, segments: list[str]) -> Measures:
    model, parts, peers = worker.get(_Loaded).model, worker.get(_Observed).labelled, worker.peers
    target = model.encoding.target
    scored = Scored.joined(model, _by_query(worker, parts) if plan.task == "ranking" else parts, target, segments)
    resampled = Resampled(evaluation := scored.evaluation(plan, peers))
    if not evaluation.binned(np.zeros(len(scored.raw), np.intp), 1).any():
        raise DataError("The weights of all the labelled rows are 0. Give some a weight, or drop that column.")
    spread = resampled.spread(metrics := evaluation.metrics(plan.final))
    segmented = by_segment(evaluation, spread, deciding, scored.segments)
    return {
        "metrics": metrics,
        "intervals": resampled.intervals(metrics, spread),
        "segments": segmented.metrics,
        "segment_notes": segmented.notes,
        "segment_gaps": segmented.gaps,
        "baseline": {} if target.is_array else baseline(plan, scored.actual, scored.actual, len(target.classes), peers),
        "diagnostics": diagnostics(evaluation),
    }


def _batches(
    worker: Worker, table: str, pieces: list[Piece], schema: Schema, names: list[str]
) -> Iterator[tuple[pa.Table, Vector]]:
    """Each with its rows' places in the table."""
    for piece in pieces:
        at = piece.offset + piece.start
        for raw in worker.tables[table].read(piece, schema, names):
            yield raw, np.arange(at, at := at + len(raw))


def _scored(model: BaseModel, typed: pa.Table) -> tuple[Inputs, Scores]:
    inputs, exposure = model.encoding.read(typed), model.encoding.target.exposure
    exposures = model.exposures(typed[exposure]) if exposure else None
    return inputs, model.scores(inputs, model.encoding.completed(inputs), exposures)


def _binned(model: BaseModel, typed: pa.Table, inputs: Inputs, summary: Summary) -> Counted:
    check = model.input_check
    found, values = Counted(len(typed), seen=check.no_rows()), check.values.of(typed, inputs)
    check.observe(found.seen, typed, values)
    for column in check.values.columns:
        bins = summary["columns"][column.name]
        found.columns[column.name] = counted(values[column.name], bins, getattr(column, "vocabulary", []))
    return found


def _bin_predictions(model: BaseModel, scores: Scores, summary: Summary, found: Counted) -> None:
    if summary["prediction"]:
        target = model.encoding.target
        predicted = predicted_values(target, scores.calibrated)
        found.prediction = counted(predicted, summary["prediction"], target.class_names)
        found.classes = predicted_classes(target, predicted, model.threshold)


def _labelled(model: BaseModel, rows: pa.Table, scores: Scores, found: Counted) -> list[tuple[pa.Table, Scores]]:
    """The rows that have a label. It counts those of a class that the model never saw."""
    target = model.encoding.target
    is_labelled = ~np.isnan(target.encode(rows[LABEL]).astype(np.float64))
    others = tidy(as_text(rows[LABEL].filter(~is_labelled), target.name), MISSING)
    found.unknown = Counter({one["values"]: one["counts"] for one in pc.value_counts(others.drop_null()).to_pylist()})
    is_labelled[~is_labelled] = to_numpy(others.is_valid())
    found.labelled = int(is_labelled.sum())
    return [(with_dictionaries(rows.filter(is_labelled)), scores.take(is_labelled))] if found.labelled else []


def _matches(model: BaseModel, learned: LearnedRows, inputs: Inputs, rows: pa.Table) -> Vector:
    encoding = model.encoding
    labels = encoding.target.encode(rows[LABEL]).astype(np.float64)
    columns = (inputs.matrix[:, encoding.places[name]] for name in learned["columns"])
    return count_matches(learned, row_hashes(columns, labels)[~np.isnan(labels)])


def _by_query(worker: Worker, parts: list[tuple[pa.Table, Scores]]) -> Iterator[tuple[pa.Table, Scores]]:
    """A query's rows can lie anywhere in the table, and must meet on one worker."""
    batches: Iterator[pa.Table] = (rows.append_column(_SCORE, pa.array(scores.raw)) for rows, scores in parts)
    if worker.peers.size > 1:
        batches = shuffled(
            (rows.append_column(SHUFFLE_KEY, rows[QUERY]) for rows in batches), worker.peers, worker.heartbeat
        )
    held = [rows for rows in batches if len(rows)]
    for rows in by_query(iter(held), sum(map(len, held))):
        yield rows, Scores(scores := to_numpy(rows[_SCORE]), scores, None)
