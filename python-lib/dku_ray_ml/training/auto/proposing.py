"""Looking through many possible features, cheaply, for the few that deserve a trial."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xgboost

from ...columns.arrays import Matrix, Vector, to_numpy
from ...columns.privacy import round_identifying_edges
from ...features.means import evidence
from ...predict.encoding import Encoding
from ...predict.transforms.arithmetic import OPERATORS, Arithmetic
from ...predict.transforms.date import Date
from ...predict.transforms.derived import Derived, Inputs, StoredDerived
from ...predict.transforms.linear import Linear
from ...predict.transforms.means import Means
from ...workers.worker import Worker
from ..data.loading import HeldRows
from ..measuring import gains_of
from ..parameters import constrained_columns, monotone_columns, user_parameters
from .candidates import Effort
from .sample import Sample

ARITHMETIC, COMBINATIONS, LINEAR = "Differences and ratios", "Combinations of values", "A weighted sum of the columns"
_MOST_PROPOSED, _MOST_ALIKE, _MOST_PARTS, _RANGES = 12, 200, 20, 8
_ENOUGH_EVIDENCE = 4.0  # standard errors, which few of some hundred useless keys reach
_SCREENED_ROWS, _LINEAR_VALUES = 10_000, 8_000_000


def propose(
    worker: Worker,
    encoding: Encoding,
    matrix: Matrix,
    boosters: list[xgboost.Booster],
    predictions: Matrix,
    trained: Vector,
    effort: Effort,
) -> dict[str, list[StoredDerived]]:
    """New features, in groups. One that mixes columns could break a constraint, so those columns stay out."""
    sample, settings = worker.get(Sample), worker.get(HeldRows).settings
    if user_parameters(settings).get("interaction_constraints") and constrained_columns(settings):
        return {}
    gains, barred = sum(gains_of(booster, encoding) for booster in boosters), monotone_columns(settings)
    free = [int(n) for n in np.argsort(-gains, kind="stable") if encoding.columns[n].name not in barred]
    # A mean by time tells nothing of later rows. A weighted sum carries the time's slope on, which only suits a trend.
    periods = encoding.periods
    timed = [encoding.places[name] for name in periods.columns] if periods else []
    timeless = [n for n in free if n not in timed]
    groups = {
        ARITHMETIC: _arithmetic(worker, encoding, matrix, free, trained, effort),
        COMBINATIONS: _combinations(worker, encoding, timeless, predictions),
        LINEAR: _linear(sample, encoding, free if periods and periods.has_trend else timeless),
    }
    return {label: [one.to_json() for one in group] for label, group in groups.items() if group}


def _linear(sample: Sample, encoding: Encoding, free: list[int]) -> Sequence[Derived]:
    if encoding.target.task == "multiclass" or any(isinstance(one, Linear) for one in encoding.derived):
        return []
    codes, sources = sample.plan.encoding.codes, sorted(free[: _LINEAR_VALUES // len(sample.labels)])
    numbers, categories = [n for n in sources if not codes[n]], [n for n in sources if codes[n]]
    return [Linear([*numbers, *categories])] if len(sources) > 1 else []


def _arithmetic(
    worker: Worker, encoding: Encoding, matrix: Matrix, free: list[int], trained: Vector, effort: Effort
) -> Sequence[Derived]:
    """A rough model is offered every pair of the leading numbers beside the columns, and shows which it prefers."""
    sample, classes = worker.get(Sample), len(encoding.target.classes)
    cost = max(classes / 4, 1)
    rows = trained[: int(_SCREENED_ROWS / cost**0.5)]
    inputs, codes = Inputs(sample.examples.inputs.matrix[rows], {}), sample.plan.encoding.codes
    dates = [n for n in free if isinstance(encoding.columns[n], Date) and n in encoding.firsts]
    numbers = [n for n in free if not codes[n] and not isinstance(encoding.columns[n], Date)]
    numbers = [n for n in numbers[:200] if len(np.unique(inputs.matrix[:, n])) > 4]
    alike = _alike(inputs.matrix, numbers)
    numbers = numbers[: min(int((effort.screened_values / max(len(rows), 3000) / cost / 2) ** 0.5), 64)]
    pairs = [(sorted(pair), "-") for pair in combinations(dates[:12], 2)]
    pairs += [(sorted(pair), operator) for pair in combinations(numbers, 2) for operator in OPERATORS]
    pairs += [pair for pair in alike if pair not in pairs]
    known = [(one.sources, one.operator) for one in encoding.derived if isinstance(one, Arithmetic)]
    if not (
        offered := [Arithmetic(pair, operator=operator) for pair, operator in pairs if (pair, operator) not in known]
    ):
        return []
    values = np.hstack([matrix[rows], *(one.apply(inputs) for one in offered)])
    values[np.isinf(values)] = np.nan
    binned = sample.binned(values, encoding.feature_types + ["q"] * len(offered), rows, 32, worker.threads)
    rough = {"max_bin": 32, "eta": 0.25, "max_depth": 4, "subsample": 0.7, "lambda": 5, "nthread": worker.threads}
    rough["colsample_bytree"] = min(max(0.25, 30 / values.shape[1]), 1)
    objective = {"objective": "multi:softprob", "num_class": classes} if classes > 2 else {}
    booster = xgboost.Booster({**rough, **({"objective": "binary:logistic"} if classes == 2 else objective)}, [binned])
    if not classes:
        binned.set_label(sample.examples.outcomes[rows, 0])
    for number in range(int(max(40 / cost, 12))):
        booster.update(binned, number)
        worker.tick()
    gains = {
        int(name[1:]): float(np.sum(gain)) for name, gain in booster.get_score(importance_type="total_gain").items()
    }
    new = sorted((n for n in gains if n >= matrix.shape[1]), key=gains.__getitem__, reverse=True)[:_MOST_PROPOSED]
    return [offered[n - matrix.shape[1]] for n in new if gains[n] > 0.02 * gains[new[0]]]


def _alike(matrix: Matrix, numbers: list[int]) -> list[tuple[list[int], str]]:
    """Columns that nearly move together. What parts them is hidden from trees, so their importance says nothing."""
    if len(numbers) < 2:
        return []
    ranks = np.argsort(np.argsort(matrix[:, numbers], axis=0, kind="stable"), axis=0)
    correlations, (firsts, seconds) = np.corrcoef(ranks.T), np.triu_indices(len(numbers), 1)
    found = np.asarray(correlations)[firsts, seconds]
    return [
        (sorted([numbers[firsts[n]], numbers[seconds[n]]]), operator)
        for n in np.argsort(-np.abs(found), kind="stable")[:_MOST_ALIKE]
        for operator in ("-/" if found[n] > 0 else "+*")
        if abs(found[n]) > 0.6
    ]


class _Part(NamedTuple):
    source: int
    edges: tuple[float, ...]


def _combinations(worker: Worker, encoding: Encoding, free: list[int], predictions: Matrix) -> Sequence[Derived]:
    """Values, pairs and threes whose rows the model gets wrong in the same direction."""
    sample = worker.get(Sample)
    if len(encoding.target.classes) > 8:
        return []
    examples, parts, residuals = sample.examples, _parts(sample, free), _residuals(sample, predictions)

    def keys(combination: tuple[_Part, ...]) -> Vector:
        worker.tick()
        joined, count = np.zeros(len(residuals), np.int64), 1
        for codes in map(parts.__getitem__, combination):
            joined, count = joined * (codes.max() + 1) + codes, count * (int(codes.max()) + 1)
        return joined if count < len(joined) / 8 else _numbered(joined)

    def weighed(offered: Sequence[tuple[_Part, ...]]) -> list[tuple[_Part, ...]]:
        """Those with enough evidence, the best first. A longer one has to be clearly better."""
        found = {one: evidence(keys(one), residuals, examples) * 0.9 ** (len(one) - 1) for one in offered}
        return sorted((one for one in found if found[one] > _ENOUGH_EVIDENCE), key=found.__getitem__, reverse=True)

    known = [one.sources for one in encoding.derived if isinstance(one, Means)]
    offered: list[tuple[_Part, ...]] = [(part,) for part in parts if not part.edges]
    offered += [pair for pair in combinations(sorted(parts), 2) if pair[0].source != pair[1].source]
    leading = weighed(offered)[:30]
    threes = [(*pair, part) for pair in leading[:3] for part in parts if part.source not in dict(pair)]
    leading += sorted({tuple(sorted(three)) for three in threes})
    leading = [one for one in leading if [part.source for part in one] not in known]
    chosen: list[Derived] = []
    while len(chosen) < _MOST_PROPOSED and (leading := weighed(leading)[:20]):
        best = leading.pop(0)
        chosen.append(Means([part.source for part in best], edges=[list(part.edges) for part in best]))
        residuals = _without(residuals, keys(best), examples.weights)
    return chosen


def _parts(sample: Sample, free: list[int]) -> dict[_Part, Vector]:
    """The leading columns' values where they repeat, and ranges where a number has many."""
    parts: dict[_Part, Vector] = {}
    matrix, codes = sample.examples.inputs.matrix, sample.plan.encoding.codes
    for source in free:
        if len(parts) >= _MOST_PARTS:
            break
        values = matrix[:, source]
        exact = _numbered(values)
        if 0 < exact.max() < len(values) / (1 if codes[source] else 8):
            parts[_Part(source, ())] = exact
        if not codes[source] and exact.max() > 2 * _RANGES:
            edges = np.unique(np.nanquantile(values, np.arange(1, _RANGES) / _RANGES)).astype(np.float64)
            edges = round_identifying_edges(edges, values)
            parts[_Part(source, tuple(edges.tolist()))] = np.where(
                np.isnan(values), _RANGES, np.searchsorted(edges, values)
            )
    return parts


def _numbered(values: Vector) -> Vector:
    return to_numpy(pc.dictionary_encode(pa.array(values)).indices).astype(np.int64)


def _residuals(sample: Sample, predictions: Matrix) -> Matrix:
    """What a line through the predictions leaves of each outcome, which suits a score of any scale."""
    outcomes, weights = sample.examples.outcomes, sample.examples.weights
    told = predictions[:, list(sample.outcomes.classes) or [0]].astype(np.float64)
    told -= np.average(told, 0, weights)
    slopes = np.average(told * outcomes, 0, weights) / (np.average(told**2, 0, weights) + 1e-300)
    residuals: Matrix = (outcomes - slopes * told)[:, :4]
    return residuals


def _without(residuals: Matrix, keys: Vector, weights: Vector) -> Matrix:
    """Less what the other rows of each key foretell."""
    weighted = residuals * weights[:, None]
    sums = np.column_stack([np.bincount(keys, column) for column in weighted.T])
    others = (sums[keys] - weighted) / (np.bincount(keys, weights)[keys] - weights + 10)[:, None]
    left: Matrix = residuals - others * (others * weighted).sum() / ((others**2 * weights[:, None]).sum() + 1e-300)
    return left
