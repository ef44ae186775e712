"""A bounded sample of the training rows, of which every worker has a copy. The workers pass it among themselves."""

import json
import math
import secrets
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import xgboost

from ...columns.arrays import Matrix, Vector, mix, to_numpy
from ...features.examples import MOST_OUTCOMES, Examples, Outcomes
from ...features.out_of_fold import Learned, learn, out_of_fold
from ...features.profile import Profile
from ...metrics.curves import Alone
from ...metrics.labels import Labels
from ...metrics.quantiles import start_of_top
from ...predict.encoding import Encoding, derived_from
from ...predict.transforms.derived import Inputs, StoredDerived
from ...predict.transforms.linear import Linear
from ...predict.transforms.text import Text
from ...rows.batches import KEY, LABEL, QUERY, ROW, TIME, WEIGHT, identities
from ...rows.splits import Split, row_times
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData

FEW_CODES = 32  # a category with more gets target means
_LEAST_ROWS, _LEAST_QUERIES, _TEXT_BYTES = 10_000, 20, 48 << 20
_SLACK = 1.5  # a table that is little larger than the sample is taken whole


@dataclass(frozen=True)
class SamplePlan:
    split: Split
    encoding: Encoding
    chances: tuple[float, ...]  # of a row being drawn, by class; one if there are no classes
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def is_whole(self) -> bool:
        return min(self.chances) == 1

    @property
    def growth(self) -> float:
        """How many times more the table has to teach than the sample, as the rarest class bounds that."""
        return 1 / max(self.chances) if len(self.chances) == 2 else 1 / float(np.median(self.chances))


def plan_sample(split: Split, profile: Profile, encoding: Encoding, most_rows: int, most_values: int) -> SamplePlan:
    classes, rows = len(encoding.target.classes), profile.train.rows
    outputs = classes if classes > 2 else 1
    width = len(encoding.codes) + sum(count > FEW_CODES for count in encoding.codes) * min(outputs, MOST_OUTCOMES)
    text_bytes = sum(profile.columns[one.name].text_bytes for one in encoding.inputs if isinstance(one, Text))
    size = max(min(most_rows, most_values / width / max(outputs / 4, 1)), _LEAST_ROWS)
    size = min(size, rows * _TEXT_BYTES / max(text_bytes, 1))
    size = max(size, rows * _LEAST_QUERIES / (profile.train.queries or math.inf))
    counts = [max(profile.train.counts[label], 1) for label in encoding.target.classes] or [rows]
    if rows <= _SLACK * size:
        return SamplePlan(split, encoding, (1.0,) * len(counts))
    # A rare class is drawn more often, up to a third of an equal share.
    least = size / len(counts) / 3
    return SamplePlan(split, encoding, tuple(min(max(size / rows, least / count), 1.0) for count in counts))


class Sample:
    """In the same order whichever workers held the rows."""

    def __init__(self, plan: SamplePlan, rows: pa.Table, inputs: Inputs, worker: Worker) -> None:
        self.plan, self._tick = plan, worker.tick
        self.labels = to_numpy(rows[LABEL])
        self.queries = to_numpy(rows[QUERY]) if QUERY in rows.column_names else None
        self.folds = plan.split.encoding_folds(rows)
        self.splits = plan.split.search_splits(rows, lambda share: start_of_top(row_times(rows), share, Alone()))
        weights = to_numpy(rows[WEIGHT])
        weights = weights / (weights.mean() or 1)
        self.outcomes = Outcomes.of(self.labels, weights, len(plan.encoding.target.classes))
        self.examples = Examples(inputs, self.outcomes(self.labels), weights, self.folds.of(rows), to_numpy(rows[KEY]))
        self._learned: dict[str, tuple[Learned, Matrix]] = {}

    def learned(self, derived: StoredDerived) -> Learned:
        return self._learn(derived)[0]

    def encoded(self, derived: list[StoredDerived], unused: list[int]) -> tuple[Encoding, Matrix]:
        """The encoding for new rows, and the sample's own matrix, which is out of fold."""
        found = [self._learn(one) for one in derived]
        encoding = replace(self.plan.encoding, derived=[learned[-1] for learned, _ in found], unused=unused)
        return encoding, encoding.joined(self.examples.inputs, [values for _, values in found])

    def actual(self, rows: Vector) -> Labels:
        """The labels of these rows, which must hold whole queries."""
        starts = np.empty(0, np.int64)
        if self.queries is not None:
            starts = np.flatnonzero(np.append(True, self.queries[rows][1:] != self.queries[rows][:-1]))
        weights = self.examples.weights[rows]
        return Labels(self.labels[rows], None if (weights == 1).all() else weights, starts)

    def binned(
        self, values: Matrix, types: list[str], rows: Vector, bins: int, threads: int, weight_unit: float = 1
    ) -> xgboost.DMatrix:
        """The `values` of these rows, to train on."""
        matrix = xgboost.QuantileDMatrix(
            values, feature_types=types, enable_categorical=True, max_bin=bins, nthread=threads
        )
        actual = self.actual(rows)
        matrix.set_label(self.plan.encoding.target.to_booster(actual.values))
        if len(actual.query_starts):
            matrix.set_group(np.diff(actual.query_starts, append=len(rows)))
        elif actual.weights is not None or weight_unit != 1:
            matrix.set_weight(self.examples.weights[rows] * weight_unit)
        return matrix

    def _learn(self, derived: StoredDerived) -> tuple[Learned, Matrix]:
        if (key := json.dumps(derived, sort_keys=True)) not in self._learned:
            one, codes = derived_from(derived), self.plan.encoding.codes
            if isinstance(one, Linear):  # not part of a design, as a refit can have more categories
                one = replace(one, codes=[codes[source] for source in one.sources if codes[source]])
            learned = learn(one, self.examples, self.folds, self._tick)
            self._learned[key] = learned, out_of_fold([learned], self.examples.inputs, self.examples.folds)[0]
        return self._learned[key]


def share_sample(data: TrainingData, plan: SamplePlan) -> None:
    """See that every worker has it, and is outside the collective. Call it within `with_recovery`."""
    data.load()
    if not all(data.pool.all(_has_sample, plan.token)):
        data.pool.connect()
        data.pool.collective(_gather, plan)
        data.pool.all(_has_sample, plan.token)


def _has_sample(worker: Worker, token: str) -> bool:
    worker.leave_collective()
    return bool((sample := worker.find(Sample)) and sample.plan.token == token)


def _gather(worker: Worker, plan: SamplePlan) -> None:
    worker.forget(Sample)
    own = [_drawn(batch, plan) for batch in worker.get(HeldRows).side(plan.split, False)]
    parts = [part for theirs in worker.peers.gathered(own) for part in theirs]
    rows = pa.concat_tables(rows for rows, _ in parts)
    inputs = Inputs.joined([part for _, part in parts])
    order = np.lexsort([to_numpy(rows[name]) for name in (ROW, QUERY) if name in rows.column_names])
    worker.keep(Sample(plan, rows.take(order), inputs.take(order), worker))


def _drawn(batch: pa.Table, plan: SamplePlan) -> tuple[pa.Table, Inputs]:
    names, labels = batch.column_names, plan.encoding.target.encode(batch[LABEL]).astype(np.float64)
    places = identities(batch)
    chances = np.array(plan.chances)[labels.astype(np.int64) if len(plan.chances) > 1 else np.zeros(len(batch), int)]
    is_drawn = mix(~(to_numpy(batch[QUERY]) if QUERY in names else places)) <= chances * math.pow(2, 64)
    weights = (to_numpy(batch[WEIGHT]) if WEIGHT in names else 1) * min(plan.chances) / chances
    columns = {name: batch[name] for name in (KEY, QUERY, TIME) if name in names}
    rows = pa.table(columns | {ROW: places, LABEL: labels, WEIGHT: weights})
    return rows.filter(is_drawn), plan.encoding.read(batch if is_drawn.all() else batch.filter(is_drawn))
