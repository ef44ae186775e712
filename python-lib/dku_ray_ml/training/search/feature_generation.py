"""Screening many possible features cheaply, for the few that deserve a trial."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xgboost

from ...columns.arrays import Matrix, Vector, to_numpy
from ...columns.privacy import round_identifying_edges
from ...features.target_encoding import z_score
from ...predict.encoding import Encoding
from ...predict.transforms.arithmetic import OPERATORS, Arithmetic
from ...predict.transforms.date import Date
from ...predict.transforms.derived import Derived, Inputs
from ...predict.transforms.linear import Linear
from ...predict.transforms.target_encoder import TargetEncoder
from ...workers.worker import Worker
from ..boosting.trees import feature_gains
from ..config import DerivedFeature
from ..data.loading import HeldRows
from ..parameters import constrained_columns, monotone_columns, user_parameters
from .sample import Sample

# The labels of the groups, which the report shows.
ARITHMETIC, COMBINATIONS, LINEAR = "Differences and ratios", "Combinations of values", "A weighted sum of the columns"
_MAX_PER_GROUP = 12  # more would dilute the columns that each split samples
_MIN_CORRELATION = 0.6  # below this, trees find the two columns' effects unaided
_MAX_CORRELATED_PAIRS = 200
_MAX_KEY_PARTS, _KEY_BINS = 20, 8  # the columns that combinations are made of, and the bins of a number among them
_MIN_Z_SCORE = 4.0  # of a combination, which few of some hundred useless ones reach
_SCREENED_ROWS, _LINEAR_VALUES = 10_000, 8_000_000  # these bound the time


def generate_features(
    worker: Worker,
    encoding: Encoding,
    matrix: Matrix,
    boosters: list[xgboost.Booster],
    predictions: Matrix,
    trained: Vector,
    screened_values: int,
) -> dict[str, list[DerivedFeature]]:
    """Groups of new features by label, given a trial's matrix, boosters and predictions, and its `trained` rows.

    A feature that mixes columns could break a constraint, so constrained columns stay out.
    """
    sample, settings = worker.get(Sample), worker.get(HeldRows).settings
    if user_parameters(settings).get("interaction_constraints") and constrained_columns(settings):
        return {}
    gains, monotone = sum(feature_gains(booster, encoding) for booster in boosters), monotone_columns(settings)
    by_gain = [int(n) for n in np.argsort(-gains, kind="stable") if encoding.columns[n].name not in monotone]
    # The time is not target-encoded, as later rows have new times. The linear feature reads it only with a trend.
    periods = encoding.periods
    times = [encoding.places[name] for name in periods.columns] if periods else []
    timeless = [n for n in by_gain if n not in times]
    groups = {
        ARITHMETIC: _arithmetic(worker, encoding, matrix, by_gain, trained, screened_values),
        COMBINATIONS: _combinations(worker, encoding, timeless, predictions),
        LINEAR: _linear(sample, encoding, by_gain if periods and periods.has_trend else timeless),
    }
    return {label: [DerivedFeature.of(one, encoding) for one in group] for label, group in groups.items() if group}


def _linear(sample: Sample, encoding: Encoding, by_gain: list[int]) -> Sequence[Derived]:
    if encoding.target.task == "multiclass" or any(isinstance(one, Linear) for one in encoding.derived):
        return []
    codes, sources = sample.plan.encoding.codes, sorted(by_gain[: _LINEAR_VALUES // len(sample.labels)])
    numbers, categories = [n for n in sources if not codes[n]], [n for n in sources if codes[n]]
    return [Linear([*numbers, *categories])] if len(sources) > 1 else []


def _arithmetic(
    worker: Worker, encoding: Encoding, matrix: Matrix, by_gain: list[int], trained: Vector, screened_values: int
) -> Sequence[Derived]:
    """A rough model is offered every pair of the leading numbers beside the columns, and shows which it prefers."""
    sample = worker.get(Sample)
    cost = max(len(encoding.target.classes) / 4, 1)  # of a round, which has a tree for each class
    rows = trained[: int(_SCREENED_ROWS / cost**0.5)]
    inputs, codes = Inputs(sample.examples.inputs.matrix[rows], {}), sample.plan.encoding.codes
    dates = [n for n in by_gain if isinstance(encoding.columns[n], Date) and n in encoding.firsts]
    numbers = [n for n in by_gain if not codes[n] and not isinstance(encoding.columns[n], Date)]
    numbers = [n for n in numbers[:200] if len(np.unique(inputs.matrix[:, n])) > 4]
    leading = numbers[: min(int((screened_values / max(len(rows), 3000) / cost / 2) ** 0.5), 64)]

    pairs = [(sorted(pair), "-") for pair in combinations(dates[:12], 2)]
    pairs += [(sorted(pair), operator) for pair in combinations(leading, 2) for operator in OPERATORS]
    pairs += [pair for pair in _correlated_pairs(inputs.matrix, numbers) if pair not in pairs]
    known = [(one.sources, one.operator) for one in encoding.derived if isinstance(one, Arithmetic)]
    offered = [Arithmetic(pair, operator=operator) for pair, operator in pairs if (pair, operator) not in known]
    if not offered:
        return []
    values = np.hstack([matrix[rows], *(one.apply(inputs) for one in offered)])
    gains = _rough_gains(worker, encoding, values, rows, rounds=int(max(40 / cost, 12)))
    new = sorted((n for n in gains if n >= matrix.shape[1]), key=gains.__getitem__, reverse=True)[:_MAX_PER_GROUP]
    return [offered[n - matrix.shape[1]] for n in new if gains[n] > 0.02 * gains[new[0]]]


def _rough_gains(worker: Worker, encoding: Encoding, values: Matrix, rows: Vector, rounds: int) -> dict[int, float]:
    """The total gain of each column of `values` in a small booster. They are these `rows` of the sample."""
    sample, classes = worker.get(Sample), len(encoding.target.classes)
    types = encoding.feature_types + ["q"] * (values.shape[1] - len(encoding.codes))
    binned = sample.binned(np.where(np.isinf(values), np.nan, values), types, rows, 32, worker.threads)
    parameters: dict[str, object] = {"max_bin": 32, "eta": 0.25, "max_depth": 4, "subsample": 0.7, "lambda": 5}
    parameters |= {"colsample_bytree": min(max(0.25, 30 / values.shape[1]), 1), "nthread": worker.threads}
    if classes:
        parameters |= (
            {"objective": "multi:softprob", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}
        )
    else:
        binned.set_label(sample.examples.outcomes[rows, 0])
    booster = xgboost.Booster(parameters, [binned])
    for number in range(rounds):
        booster.update(binned, number)
        worker.heartbeat()
    return {
        int(name[1:]): float(np.sum(gain)) for name, gain in booster.get_score(importance_type="total_gain").items()
    }


def _correlated_pairs(matrix: Matrix, numbers: list[int]) -> list[tuple[list[int], str]]:
    """The difference and ratio of strongly correlated columns (the sum and product, if negatively).

    With price and cost, the margin may decide the target while neither column looks important alone.
    """
    if len(numbers) < 2:
        return []
    ranks = np.argsort(np.argsort(matrix[:, numbers], axis=0, kind="stable"), axis=0)
    firsts, seconds = np.triu_indices(len(numbers), 1)
    correlations = np.asarray(np.corrcoef(ranks.T))[firsts, seconds]
    found = []
    for index in np.argsort(-np.abs(correlations), kind="stable")[:_MAX_CORRELATED_PAIRS]:
        if abs(correlations[index]) > _MIN_CORRELATION:
            pair = sorted([numbers[firsts[index]], numbers[seconds[index]]])
            found += [(pair, operator) for operator in (("-", "/") if correlations[index] > 0 else ("+", "*"))]
    return found


class _KeyPart(NamedTuple):
    """One column of a combination."""

    source: int
    edges: tuple[float, ...]  # of its bins; empty if each value counts by itself


def _combinations(worker: Worker, encoding: Encoding, by_gain: list[int], predictions: Matrix) -> Sequence[Derived]:
    """Target encoders for the columns, pairs and triples that explain the model's residuals, picked greedily."""
    sample = worker.get(Sample)
    if len(encoding.target.classes) > 8:
        return []
    examples, parts, residuals = sample.examples, _key_parts(sample, by_gain), _residuals(sample, predictions)

    def keys(combination: tuple[_KeyPart, ...]) -> Vector:
        worker.heartbeat()
        joined, count = np.zeros(len(residuals), np.int64), 1
        for codes in map(parts.__getitem__, combination):
            joined, count = joined * (codes.max() + 1) + codes, count * (int(codes.max()) + 1)
        return joined if count < len(joined) / 8 else _factorize(joined)

    def significant(offered: Sequence[tuple[_KeyPart, ...]]) -> list[tuple[_KeyPart, ...]]:
        """The best first. A longer one has to be clearly better."""
        found = {one: z_score(keys(one), residuals, examples) * 0.9 ** (len(one) - 1) for one in offered}
        return sorted((one for one in found if found[one] > _MIN_Z_SCORE), key=found.__getitem__, reverse=True)

    known = [one.sources for one in encoding.derived if isinstance(one, TargetEncoder)]
    offered: list[tuple[_KeyPart, ...]] = [(part,) for part in parts if not part.edges]
    offered += [pair for pair in combinations(sorted(parts), 2) if pair[0].source != pair[1].source]
    leading = significant(offered)[:30]
    triples = [(*pair, part) for pair in leading[:3] for part in parts if part.source not in dict(pair)]
    leading += sorted({tuple(sorted(triple)) for triple in triples})
    leading = [one for one in leading if [part.source for part in one] not in known]
    chosen: list[Derived] = []
    while len(chosen) < _MAX_PER_GROUP and (leading := significant(leading)[:20]):
        best = leading.pop(0)
        chosen.append(TargetEncoder([part.source for part in best], edges=[list(part.edges) for part in best]))
        residuals = _subtract_group_means(residuals, keys(best), examples.weights)
    return chosen


def _key_parts(sample: Sample, by_gain: list[int]) -> dict[_KeyPart, Vector]:
    """For each leading column, a code for each row: its value where those repeat, and its bin for a number."""
    parts: dict[_KeyPart, Vector] = {}
    matrix, codes = sample.examples.inputs.matrix, sample.plan.encoding.codes
    for source in by_gain:
        if len(parts) >= _MAX_KEY_PARTS:
            break
        values = matrix[:, source]
        exact = _factorize(values)
        if 0 < exact.max() < len(values) / (1 if codes[source] else 8):
            parts[_KeyPart(source, ())] = exact
        if not codes[source] and exact.max() > 2 * _KEY_BINS:
            edges = np.unique(np.nanquantile(values, np.arange(1, _KEY_BINS) / _KEY_BINS)).astype(np.float64)
            edges = round_identifying_edges(edges, values)
            parts[_KeyPart(source, tuple(edges.tolist()))] = np.where(
                np.isnan(values), _KEY_BINS, np.searchsorted(edges, values)
            )
    return parts


def _factorize(values: Vector) -> Vector:
    return to_numpy(pc.dictionary_encode(pa.array(values)).indices).astype(np.int64)


def _residuals(sample: Sample, predictions: Matrix) -> Matrix:
    """Of a linear regression of each outcome on the predictions, so that their scale does not matter."""
    outcomes, weights = sample.examples.outcomes, sample.examples.weights
    centred = predictions[:, list(sample.outcomes.classes) or [0]].astype(np.float64)
    centred -= np.average(centred, 0, weights)
    slopes = np.average(centred * outcomes, 0, weights) / (np.average(centred**2, 0, weights) + 1e-300)
    residuals: Matrix = (outcomes - slopes * centred)[:, :4]
    return residuals


def _subtract_group_means(residuals: Matrix, keys: Vector, weights: Vector) -> Matrix:
    """The residuals, less what their leave-one-out mean by key explains."""
    weighted = residuals * weights[:, None]
    sums = np.column_stack([np.bincount(keys, column) for column in weighted.T])
    others = (sums[keys] - weighted) / (np.bincount(keys, weights)[keys] - weights + 10)[:, None]
    left: Matrix = residuals - others * (others * weighted).sum() / ((others**2 * weights[:, None]).sum() + 1e-300)
    return left
