"""Screening the differences, sums, products and ratios of many pairs of columns, for the few that deserve a trial."""

from itertools import combinations

import numpy as np
import xgboost

from ...columns.arrays import Matrix, Vector
from ...predict.encoding import Encoding
from ...predict.transforms.arithmetic import OPERATORS, Arithmetic
from ...predict.transforms.date import Date
from ...predict.transforms.derived import Inputs
from ..boosting.trees import column_gains
from ..config import FeaturePlan
from .tasks import TaskContext

_MAX_FEATURES = 12  # more would dilute the columns that each split samples
_MIN_CORRELATION = 0.6  # below this, trees find the two columns' effects unaided
_MAX_CORRELATED_PAIRS = 200
_SCREENED_ROWS = 10_000  # this bounds the time


def screen_arithmetic(
    context: TaskContext, features: FeaturePlan, sources: list[int], screened_cells: int
) -> list[Arithmetic]:
    """A rough model is offered pairs of the leading `sources` beside the `features`, and shows which it prefers."""
    sample = context.sample
    encoding, matrix = sample.encoded(features)
    cost = max(len(encoding.target.classes) / 4, 1)  # of a round, which has a tree for each class
    rows, rounds = np.flatnonzero(sample.splits[0][0])[: int(_SCREENED_ROWS / cost**0.5)], int(max(40 / cost, 12))
    gains = encoding.by_source(_rough_gains(context, encoding, matrix[rows], rows, rounds))
    by_gain = sorted(sources, key=lambda n: -gains[n])
    inputs, category_counts = Inputs(sample.examples.inputs.matrix[rows], {}), sample.plan.encoding.codes
    dates = [n for n in by_gain if isinstance(encoding.columns[n], Date) and n in encoding.firsts]
    numbers = [n for n in by_gain if not category_counts[n] and not isinstance(encoding.columns[n], Date)]
    numbers = [n for n in numbers[:200] if len(np.unique(inputs.matrix[:, n])) > 4]
    leading = numbers[: min(int((screened_cells / max(len(rows), 3000) / cost / 2) ** 0.5), 64)]

    pairs = [(sorted(pair), "-") for pair in combinations(dates[:12], 2)]
    pairs += [(sorted(pair), operator) for pair in combinations(leading, 2) for operator in OPERATORS]
    pairs += [pair for pair in _correlated_pairs(inputs.matrix, numbers) if pair not in pairs]
    known = [(one.sources, one.operator) for one in encoding.derived if isinstance(one, Arithmetic)]
    offered = [Arithmetic(pair, operator=operator) for pair, operator in pairs if (pair, operator) not in known]
    if not offered:
        return []
    values = np.hstack([matrix[rows], *(one.apply(inputs) for one in offered)])
    gains = _rough_gains(context, encoding, values, rows, rounds)[matrix.shape[1] :]
    return [offered[n] for n in np.argsort(-gains, kind="stable")[:_MAX_FEATURES] if gains[n] > 0.02 * gains.max()]


def _rough_gains(context: TaskContext, encoding: Encoding, values: Matrix, rows: Vector, rounds: int) -> Vector:
    """The total gain of each column of `values` in a small booster. They are these `rows` of the sample."""
    sample, classes = context.sample, len(encoding.target.classes)
    types = encoding.feature_types + ["q"] * (values.shape[1] - len(encoding.codes))
    binned = sample.binned(np.where(np.isinf(values), np.nan, values), types, rows, 32, context.threads)
    parameters: dict[str, object] = {
        "max_bin": 32,
        "seed_per_iteration": True,
        "eta": 0.25,
        "max_depth": 4,
        "subsample": 0.7,
        "lambda": 5,
    }
    parameters |= {"colsample_bytree": min(max(0.25, 30 / values.shape[1]), 1), "nthread": context.threads}
    if classes:
        parameters |= (
            {"objective": "multi:softprob", "num_class": classes} if classes > 2 else {"objective": "binary:logistic"}
        )
    else:
        binned.set_label(sample.examples.outcomes[rows, 0])
    booster = xgboost.Booster(parameters, [binned])
    for number in range(rounds):
        booster.update(binned, number)
        context.heartbeat()
    return column_gains(booster)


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
