"""A bounded sample of the training rows, of which every worker has a copy. The workers pass it among themselves."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import xgboost

from ...columns.arrays import Matrix, Vector, to_numpy
from ...features.examples import MAX_OUTCOMES, Examples, Outcomes
from ...features.out_of_fold import FittedByFold, fit_by_fold, out_of_fold
from ...features.profile import Profile
from ...metrics.curves import Alone
from ...metrics.labels import Labels
from ...metrics.quantiles import start_of_top
from ...predict.encoding import Encoding
from ...predict.transforms.derived import Derived, Inputs
from ...predict.transforms.linear import Linear
from ...predict.transforms.text import Text
from ...rows.batches import KEY, LABEL, QUERY, ROW, TIME, WEIGHT
from ...rows.sampling import is_sampled, place_hashes
from ...rows.splits import Split, row_times
from ...spec.efforts import Effort
from ...workers.worker import Worker
from ..config import FeaturePlan
from ..data.loading import HeldRows, TrainingData

FEW_CATEGORIES = 32  # a category with more gets a target encoder
_MIN_ROWS, _MIN_QUERIES, _TEXT_BYTES = 10_000, 20, 48 << 20
_SLACK = 1.5  # a table up to this many times the sample's size is not sampled


@dataclass(frozen=True)
class SamplePlan:
    split: Split
    encoding: Encoding
    rates: tuple[float, ...]  # the share of each class's rows that is drawn; a single one if there are no classes
    token: str  # by which a worker knows that it has this sample

    @property
    def covers_all_rows(self) -> bool:
        return min(self.rates) == 1

    @property
    def table_to_sample_ratio(self) -> float:
        """How many times larger the table is than the sample. Of two classes, only the rarer one counts."""
        return 1 / max(self.rates) if len(self.rates) == 2 else 1 / float(np.median(self.rates))


def plan_sample(split: Split, profile: Profile, encoding: Encoding, effort: Effort, token: str) -> SamplePlan:
    classes, rows = len(encoding.target.classes), profile.train.rows
    outputs = classes if classes > 2 else 1
    width = len(encoding.codes) + sum(count > FEW_CATEGORIES for count in encoding.codes) * min(outputs, MAX_OUTCOMES)
    text_bytes = sum(profile.columns[one.name].text_bytes for one in encoding.inputs if isinstance(one, Text))
    size = max(min(effort.sample_rows, effort.sample_values / width / max(outputs / 4, 1)), _MIN_ROWS)
    size = min(size, rows * _TEXT_BYTES / max(text_bytes, 1))
    size = max(size, rows * _MIN_QUERIES / (profile.train.queries or math.inf))
    counts = [max(profile.train.counts[label], 1) for label in encoding.target.classes] or [rows]
    if rows <= _SLACK * size:
        return SamplePlan(split, encoding, (1.0,) * len(counts), token)
    # A rare class is drawn more often, up to a third of an equal share.
    least = size / len(counts) / 3
    return SamplePlan(split, encoding, tuple(min(max(size / rows, least / count), 1.0) for count in counts), token)


class Sample:
    """One worker's copy. Its rows are in the same order whichever workers held them."""

    def __init__(self, plan: SamplePlan, rows: pa.Table, inputs: Inputs, worker: Worker) -> None:
        self.plan, self._heartbeat = plan, worker.heartbeat
        self.labels = to_numpy(rows[LABEL])
        self.queries = to_numpy(rows[QUERY]) if QUERY in rows.column_names else None
        self.folds = plan.split.encoding_folds(rows)
        self.splits = plan.split.search_splits(rows, lambda share: start_of_top(row_times(rows), share, Alone()))
        weights = to_numpy(rows[WEIGHT])
        weights = weights / (weights.mean() or 1)
        self.outcomes = Outcomes.of(self.labels, weights, len(plan.encoding.target.classes))
        self.examples = Examples(inputs, self.outcomes(self.labels), weights, self.folds.of(rows), to_numpy(rows[KEY]))
        self._fitted: dict[str, tuple[FittedByFold, Matrix]] = {}

    def fitted(self, features: FeaturePlan) -> list[FittedByFold]:
        """Each derived feature's transform, fitted on the sample."""
        return [self._fit(one.transform_for(self.plan.encoding))[0] for one in features.derived]

    def encoded(self, features: FeaturePlan) -> tuple[Encoding, Matrix]:
        """The encoding for new rows, and the sample's own matrix, whose derived features are out of fold."""
        found = [self._fit(one.transform_for(self.plan.encoding)) for one in features.derived]
        encoding = features.applied_to(self.plan.encoding, [by_fold[-1] for by_fold, _ in found])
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

    def _fit(self, transform: Derived) -> tuple[FittedByFold, Matrix]:
        """With its out-of-fold values. Both are kept, since most trials share most features."""
        if (key := repr(transform)) not in self._fitted:
            if isinstance(transform, Linear):  # a config does not hold the counts, as a refit can have more categories
                codes = self.plan.encoding.codes
                transform = replace(transform, codes=[codes[source] for source in transform.sources if codes[source]])
            by_fold = fit_by_fold(transform, self.examples, self.folds, self._heartbeat)
            self._fitted[key] = by_fold, out_of_fold([by_fold], self.examples.inputs, self.examples.folds)[0]
        return self._fitted[key]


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
    places = place_hashes(batch)
    rates = np.array(plan.rates)[labels.astype(np.int64) if len(plan.rates) > 1 else np.zeros(len(batch), int)]
    is_drawn = is_sampled(to_numpy(batch[QUERY]) if QUERY in names else places, rates, plan.split.seed)
    weights = (to_numpy(batch[WEIGHT]) if WEIGHT in names else 1) * min(plan.rates) / rates
    columns = {name: batch[name] for name in (KEY, QUERY, TIME) if name in names}
    rows = pa.table(columns | {ROW: places, LABEL: labels, WEIGHT: weights})
    return rows.filter(is_drawn), plan.encoding.read(batch if is_drawn.all() else batch.filter(is_drawn))
