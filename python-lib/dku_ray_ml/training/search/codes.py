"""Finding columns of whole numbers that are identifiers (codes), such as postcodes, and pairs of them that repeat."""

from itertools import combinations

import numpy as np

from ...columns.privacy import MIN_ROWS
from ...features.target_encoding import neighbour_correlation, z_score
from ...predict.transforms.number import Number
from .combinations import factorize
from .sample import FEW_CATEGORIES, Sample

_MIN_VALUES = 10  # trees tell fewer apart unaided
# The values of a code differ clearly in their target means, and neighbouring values have little in common.
_MIN_Z_SCORE, _MAX_NEIGHBOUR_CORRELATION = 8.0, 0.55
_MAX_PAIRED_COLUMNS = 9
_MIN_REPEATED_SHARE = 0.2  # of the rows, whose pair of values is common enough to be stored


def find_codes(sample: Sample, sources: list[int]) -> list[int]:
    """The `sources` whose values predict the target, while the order of those values predicts little."""
    examples, found = sample.examples, []
    for source in sources:
        values = examples.inputs.matrix[:, source]
        if not isinstance(sample.plan.encoding.columns[source], Number) or (values % 1 > 0).any():
            continue
        ranks = np.unique(values, return_inverse=True)[1]
        if ranks.max() + 1 < _MIN_VALUES or z_score(ranks, examples.outcomes, examples) < _MIN_Z_SCORE:
            continue
        if neighbour_correlation(ranks, examples) < _MAX_NEIGHBOUR_CORRELATION:
            found.append(source)
    return found


def find_pairs(sample: Sample, sources: list[int]) -> list[list[int]]:
    """Pairs of the most predictive `sources`, the best first. At least one of each pair has many values."""
    examples = sample.examples
    keys = {source: factorize(examples.inputs.matrix[:, source]) for source in sources}
    z_scores = {source: z_score(keys[source], examples.outcomes, examples) for source in sources}
    leading = [n for n in sorted(sources, key=lambda n: -z_scores[n]) if z_scores[n] > _MIN_Z_SCORE]
    pairs, seen = [], {keys[source].tobytes() for source in leading}
    for first, second in combinations(leading[:_MAX_PAIRED_COLUMNS], 2):
        joined = factorize(keys[first] * (keys[second].max() + 1) + keys[second])
        counts = np.bincount(joined)
        is_repeated = counts[counts >= MIN_ROWS].sum() > _MIN_REPEATED_SHARE * len(joined)
        is_large = max(keys[first].max(), keys[second].max()) >= FEW_CATEGORIES
        # Keys are numbered by their first row, so they are equal if two pairs divide the rows alike.
        if is_repeated and is_large and joined.tobytes() not in seen:
            pairs.append(sorted([first, second]))
            seen.add(joined.tobytes())
    return pairs
