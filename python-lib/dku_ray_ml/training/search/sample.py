"""A bounded sample of the training rows, of which every worker has a copy. The workers pass it among themselves."""

import math
import threading
from collections.abc import Sequence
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
from ...predict.transforms.target_encoder import TargetEncoder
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


@dataclass(frozen=True, eq=False)
class SamplePlan:
    split: Split
    encoding: Encoding
    rates: tuple[float, ...]  # the share of each class's rows that is drawn; a single one if there are no classes
    cells: int  # about, in its matrix with the usual derived features
    token: str  # by which a worker knows that it has this sample

    @property
    def covers_all_rows(self) -> bool:
        return min(self.rates) == 1

    @property
    def table_to_sample_ratio(self) -> float:
        """The table's rows over the sample's. For the rarer of two classes, or the median class."""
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
        return SamplePlan(split, encoding, (1.0,) * len(counts), rows * width, token)
    # A rare class is drawn more often, up to a third of an equal share.
    least = size / len(counts) / 3
    rates = tuple(min(max(size / rows, least / count), 1.0) for count in counts)
    return SamplePlan(split, encoding, rates, int(size * width), token)


class Sample:
    """One worker's copy, which all its tasks share. Its rows are in the same order whichever workers held them."""

    def __init__(self, plan: SamplePlan, rows: pa.Table, inputs: Inputs, worker: Worker) -> None:
        self.plan, self._heartbeat = plan, worker.heartbeat
        self.settings = worker.get(HeldRows).settings
        self.labels = to_numpy(rows[LABEL])
        self.queries = to_numpy(rows[QUERY]) if QUERY in rows.column_names else None
        self.folds = plan.split.encoding_folds(rows)
        self.splits = plan.split.search_splits(rows, lambda share: start_of_top(row_times(rows), share, Alone()))
        weights = to_numpy(rows[WEIGHT])
        weights = weights / (weights.mean() or 1)
        self.outcomes = Outcomes.of(self.labels, weights, len(plan.encoding.target.classes))
        self.examples = Examples(inputs, self.outcomes(self.labels), weights, self.folds.of(rows), to_numpy(rows[KEY]))
        self._fitted: dict[str, tuple[FittedByFold, Matrix]] = {}
        self._locks: dict[str, threading.Lock] = {}  # so that two tasks do not both fit a feature

    def fitted(self, features: FeaturePlan) -> list[FittedByFold]:
        """Each derived feature's transform, fitted on the sample."""
        return [self._fit(one.transform_for(self.plan.encoding))[0] for one in features.derived]

    def encoded(self, features: FeaturePlan, validated: Vector | None = None) -> tuple[Encoding, Matrix]:
        """The encoding for new rows, and the sample's own matrix, whose derived features are out of fold.

        Target encodings leave out a trial's `validated` rows. Otherwise those rows' labels would leak into the training
        features, and the validation metric would seem to improve with every round.
        """
        split = None if validated is None else next(n for n, (_, mask) in enumerate(self.splits) if mask[validated[0]])
        transforms = [one.transform_for(self.plan.encoding) for one in features.derived]
        found = [self._fit(one, split if _has_keys(one) else None) for one in transforms]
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

    def _fit(self, transform: Derived, split: int | None = None) -> tuple[FittedByFold, Matrix]:
        """On the training rows of that one of the `splits`, or on all. With the out-of-fold values of all the rows.

        Both are kept, since most trials share most features.
        """
        with self._locks.setdefault(key := repr((transform, split)), threading.Lock()):
            if key not in self._fitted:
                if isinstance(transform, Linear):  # it counts the categories anew, as a refit can have more
                    codes = [self.plan.encoding.codes[source] for source in transform.sources]
                    transform = replace(transform, codes=[count for count in codes if count])
                examples = self.examples if split is None else self._split_examples(split)
                by_fold = fit_by_fold(transform, examples, self.folds, self._heartbeat)
                values = out_of_fold([by_fold], self.examples.inputs, self.examples.folds)[0]
                self._fitted[key] = by_fold if split is None else by_fold[-1:], values
        return self._fitted[key]

    def _split_examples(self, split: int) -> Examples:
        """Without their texts."""
        whole, rows = self.examples, self.splits[split][0]
        inputs = Inputs(whole.inputs.matrix[rows], {})
        return Examples(inputs, whole.outcomes[rows], whole.weights[rows], whole.folds[rows], whole.groups[rows])


def _has_keys(transform: Derived) -> bool:
    return isinstance(transform, TargetEncoder) or (isinstance(transform, Linear) and bool(transform.combinations))


def share_samples(data: TrainingData, plans: Sequence[SamplePlan]) -> None:
    """See that every worker has these samples. Others may be dropped for them. Call it within `with_recovery`."""
    data.load()
    wanted = {(data.pool.generation, plan.token) for plan in plans}
    if wanted <= data.shared_samples:
        return
    data.shared_samples = set()
    held = list(data.pool.all(_keep_only, [plan.token for plan in plans]))
    for plan in plans:
        if not all(plan.token in tokens for tokens in held):
            data.pool.connect()
            data.pool.collective(_gather, plan)
    data.shared_samples = wanted


def _keep_only(worker: Worker, tokens: list[str]) -> list[str]:
    worker.samples = {token: sample for token, sample in worker.samples.items() if token in tokens}
    return list(worker.samples)


def _gather(worker: Worker, plan: SamplePlan) -> None:
    own = [_drawn(batch, plan) for batch in worker.get(HeldRows).side(plan.split, False)]
    parts = [part for theirs in worker.peers.gathered(own) for part in theirs]
    if plan.token in worker.samples:  # this worker took part only to send its rows to a new one
        return
    rows = pa.concat_tables(rows for rows, _ in parts)
    inputs = Inputs.joined([part for _, part in parts])
    order = np.lexsort([to_numpy(rows[name]) for name in (ROW, QUERY) if name in rows.column_names])
    worker.samples[plan.token] = Sample(plan, rows.take(order), inputs.take(order), worker)


def _drawn(batch: pa.Table, plan: SamplePlan) -> tuple[pa.Table, Inputs]:
    names, labels = batch.column_names, plan.encoding.target.encode(batch[LABEL]).astype(np.float64)
    places = place_hashes(batch)
    rates = np.array(plan.rates)[labels.astype(np.int64) if len(plan.rates) > 1 else np.zeros(len(batch), int)]
    is_drawn = is_sampled(to_numpy(batch[QUERY]) if QUERY in names else places, rates, plan.split.seed)
    weights = (to_numpy(batch[WEIGHT]) if WEIGHT in names else 1) * min(plan.rates) / rates
    columns = {name: batch[name] for name in (KEY, QUERY, TIME) if name in names}
    rows = pa.table(columns | {ROW: places, LABEL: labels, WEIGHT: weights})
    return rows.filter(is_drawn), plan.encoding.read(batch if is_drawn.all() else batch.filter(is_drawn))
