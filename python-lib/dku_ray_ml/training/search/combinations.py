"""Screening many combinations of values, for the few whose target means deserve a trial."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Matrix, Vector, to_numpy
from ...columns.privacy import round_identifying_edges
from ...features.target_encoding import z_score
from ...predict.transforms.target_encoder import TargetEncoder
from ..boosting.trees import column_gains
from .sample import Sample
from .tasks import TaskContext
from .trials import FoldBoosters

_MAX_FEATURES = 12  # more would dilute the columns that each split samples
_MAX_KEY_PARTS, _KEY_BINS = 20, 8  # the columns that combinations are made of, and the bins of a number among them
_MIN_Z_SCORE = 4.0  # of a combination, which few of some hundred useless ones reach


class _KeyPart(NamedTuple):
    """One column of a combination."""

    source: int
    edges: tuple[float, ...]  # of its bins; empty if each value counts by itself


def screen_combinations(context: TaskContext, models: FoldBoosters, sources: list[int]) -> list[TargetEncoder]:
    """Target encoders for the columns, pairs and triples that explain the models' residuals, picked greedily."""
    sample, encoding = context.sample, models.encoding
    gains = encoding.by_source(sum(map(column_gains, models.boosters), np.zeros(len(encoding.codes))))
    by_gain = sorted(sources, key=lambda n: -gains[n])
    examples, parts, residuals = sample.examples, _key_parts(sample, by_gain), _residuals(sample, models)

    def keys(combination: tuple[_KeyPart, ...]) -> Vector:
        context.heartbeat()
        joined, count = np.zeros(len(residuals), np.int64), 1
        for own in map(parts.__getitem__, combination):
            joined, count = joined * (own.max() + 1) + own, count * (int(own.max()) + 1)
        return joined if count < len(joined) / 8 else factorize(joined)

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
    chosen: list[TargetEncoder] = []
    while len(chosen) < _MAX_FEATURES and (leading := significant(leading)[:20]):
        best = leading.pop(0)
        chosen.append(TargetEncoder([part.source for part in best], edges=[list(part.edges) for part in best]))
        residuals = _subtract_group_means(residuals, keys(best), examples.weights)
    return chosen


def _key_parts(sample: Sample, by_gain: list[int]) -> dict[_KeyPart, Vector]:
    """For each leading column, a key for each row: its value where those repeat, and its bin for a number."""
    parts: dict[_KeyPart, Vector] = {}
    matrix, category_counts = sample.examples.inputs.matrix, sample.plan.encoding.codes
    for source in by_gain:
        if len(parts) >= _MAX_KEY_PARTS:
            break
        values = matrix[:, source]
        exact = factorize(values)
        if 0 < exact.max() < len(values) / (1 if category_counts[source] else 8):
            parts[_KeyPart(source, ())] = exact
        if not category_counts[source] and exact.max() > 2 * _KEY_BINS:
            edges = np.unique(np.nanquantile(values, np.arange(1, _KEY_BINS) / _KEY_BINS)).astype(np.float64)
            edges = round_identifying_edges(edges, values)
            parts[_KeyPart(source, tuple(edges.tolist()))] = np.where(
                np.isnan(values), _KEY_BINS, np.searchsorted(edges, values)
            )
    return parts


def factorize(values: Vector) -> Vector:
    return to_numpy(pc.dictionary_encode(pa.array(values)).indices).astype(np.int64)


def _residuals(sample: Sample, models: FoldBoosters) -> Matrix:
    """Of a linear regression of each outcome on the predictions, so that their scale does not matter."""
    margins = models.boosters[0].inplace_predict(models.matrix, predict_type="margin")
    margins[models.validation.rows] = models.margins
    evaluation = models.validation.evaluation(margins)
    predictions = evaluation.probabilities if sample.outcomes.classes else evaluation.scores[:, None]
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
