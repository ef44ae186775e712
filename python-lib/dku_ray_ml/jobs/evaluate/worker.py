"""One worker of an evaluation: it streams its rows through the model, and keeps only counts, labels and scores."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, mix, to_numpy
from ...columns.spelling import MISSING
from ...columns.values import as_text
from ...errors import DataError
from ...metrics.baseline import baseline
from ...metrics.bootstrap import Resampled
from ...metrics.diagnostics import diagnostics
from ...metrics.distributions import Summary, Watcher, counted, predicted_values
from ...metrics.plan import MetricPlan
from ...metrics.scored import Scored
from ...metrics.segments import by_segment
from ...model.evaluations import Measures
from ...predict.encoding import Features
from ...predict.predictor import Model, Scores
from ...predict.transforms.derived import Inputs
from ...rows.batches import HAND, LABEL, QUERY, by_query, dealt, with_columns, with_dictionaries
from ...rows.keys import SplitKeys
from ...rows.labelling import Labelling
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
    labelled: int = 0  # with a label that the model knows
    unlabelled: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    columns: dict[str, Vector] = field(default_factory=dict)  # in the summary's bins
    prediction: Vector = field(default_factory=lambda: np.zeros(1, np.int64))
    unparsed: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)

    def merge(self, other: "Counted") -> "Counted":
        self.rows, self.labelled = self.rows + other.rows, self.labelled + other.labelled
        self.unlabelled += other.unlabelled
        self.unknown = Counter(dict((self.unknown + other.unknown).most_common(_MOST_UNKNOWN)))
        self.columns |= {name: counts + self.columns.get(name, 0) for name, counts in other.columns.items()}
        self.prediction = self.prediction + other.prediction
        self.unparsed += other.unparsed
        self.warnings |= other.warnings
        return self


class Measuring(NamedTuple):
    settings: TrainSettings
    roles: Roles
    keys: SplitKeys

    def columns(self, typed: pa.Table, numbers: Vector) -> pa.Table:
        """What these rows are measured and resampled by."""
        labelled = pa.table(Labelling(self.settings, self.roles).columns(typed, numbers))
        return with_columns(labelled, self.keys.of(with_columns(typed, labelled)))


@dataclass
class _Observed:
    pieces: list[Piece]
    counted: Counted
    labelled: list[tuple[pa.Table, Scores]]


def prepare(worker: Worker, features: Features, booster: bytes) -> None:
    worker.leave_collective()
    if not worker.find(Model):
        worker.keep(model := Model(features, booster, worker.threads))
        worker.keep(Watcher(model.encoding))


def sample_reference(
    worker: Worker, pieces: list[Piece], schema: Schema, chance: float
) -> list[tuple[dict[str, Vector], Vector]]:
    """The columns' values and the predictions, of some rows at random."""
    model, table, found = worker.get(Model), worker.tables["reference"], []
    for raw, numbers in _batches(worker, "reference", pieces, schema, model.columns):
        if (is_drawn := mix(numbers) <= chance * 2.0**64).any():
            inputs, scores = _scored(model, typed := table.typed(raw.filter(is_drawn), schema))
            predicted = predicted_values(model.encoding.target, scores.calibrated)
            found.append((worker.get(Watcher).values(typed, inputs), predicted))
    return found


def observe(
    worker: Worker, pieces: list[Piece], schema: Schema, summary: Summary, measuring: Measuring | None
) -> Counted:
    """Read a share, unless this worker already has."""
    if not (seen := worker.find(_Observed)) or seen.pieces != pieces:
        model, table, seen = worker.get(Model), worker.tables["data"], _Observed(pieces, Counted(), [])
        names = list(dict.fromkeys([*model.columns, *(measuring.roles.kinds if measuring else ())]))
        for raw, numbers in _batches(worker, "data", pieces, schema, names):
            inputs, scores = _scored(model, typed := table.typed(raw, schema))
            own = _binned(worker, typed, inputs, scores, summary)
            if table.source.dialect:
                own.unparsed = Counter({name: typed[name].null_count - raw[name].null_count for name in names})
            if measuring:
                seen.labelled += _labelled(model, measuring.columns(typed, numbers), scores, own)
            seen.counted.merge(own)
        worker.keep(seen)
    return seen.counted


def measure(worker: Worker, plan: MetricPlan, judge: str, segments: list[str]) -> Measures:
    model, parts, peers = worker.get(Model), worker.get(_Observed).labelled, worker.peers
    target = model.encoding.target
    scored = Scored.joined(model, _by_query(worker, parts) if plan.task == "ranking" else parts, target, segments)
    resampled = Resampled(evaluation := scored.evaluation(plan, peers))
    if not evaluation.binned(np.zeros(len(scored.raw), np.intp), 1).any():
        raise DataError("The weights of all the labelled rows are 0. Give some a weight, or drop that column.")
    spread = resampled.spread(figures := evaluation.figures(plan.final))
    segmented = by_segment(evaluation, spread, judge, scored.segments)
    return {
        "metrics": figures,
        "intervals": resampled.intervals(figures, spread),
        "segments": segmented.figures,
        "segment_notes": segmented.notes,
        "baseline": baseline(plan, scored.actual, scored.actual, len(target.classes), peers),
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


def _scored(model: Model, typed: pa.Table) -> tuple[Inputs, Scores]:
    inputs, exposure = model.encoding.read(typed), model.encoding.target.exposure
    exposures = model.exposures(typed[exposure]) if exposure else None
    return inputs, model.scores(inputs, model.encoding.completed(inputs), exposures)


def _binned(worker: Worker, typed: pa.Table, inputs: Inputs, scores: Scores, summary: Summary) -> Counted:
    model, watcher = worker.get(Model), worker.get(Watcher)
    found, target = Counted(len(typed), warnings=set(model.guesses(typed))), model.encoding.target
    values = watcher.values(typed, inputs)
    for column in watcher.columns:
        bins = summary["columns"][column.name]
        found.columns[column.name] = counted(values[column.name], bins, getattr(column, "vocabulary", []))
    if summary["prediction"]:
        found.prediction = counted(
            predicted_values(target, scores.calibrated), summary["prediction"], target.class_names
        )
    return found


def _labelled(model: Model, rows: pa.Table, scores: Scores, found: Counted) -> list[tuple[pa.Table, Scores]]:
    """The rows that can be measured. It counts the others."""
    target = model.encoding.target
    is_known = ~np.isnan(target.encode(rows[LABEL]).astype(np.float64))
    others = pc.value_counts(as_text(rows[LABEL].filter(~is_known), target.name).drop_null()).to_pylist()
    found.unknown = Counter({one["values"]: one["counts"] for one in others if one["values"] not in ("", *MISSING)})
    found.labelled = int(is_known.sum())
    found.unlabelled = len(rows) - found.labelled - found.unknown.total()
    return [(with_dictionaries(rows.filter(is_known)), scores.take(is_known))] if found.labelled else []


def _by_query(worker: Worker, parts: list[tuple[pa.Table, Scores]]) -> Iterator[tuple[pa.Table, Scores]]:
    """A query's rows can lie anywhere in the table, and must meet on one worker."""
    batches: Iterator[pa.Table] = (rows.append_column(_SCORE, pa.array(scores.raw)) for rows, scores in parts)
    if worker.peers.size > 1:
        batches = dealt((rows.append_column(HAND, rows[QUERY]) for rows in batches), worker.peers, worker.tick)
    held = [rows for rows in batches if len(rows)]
    for rows in by_query(iter(held), sum(map(len, held))):
        yield rows, Scores(scores := to_numpy(rows[_SCORE]), scores, None)
