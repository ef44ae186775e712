"""Choosing the words and pairs of a text column that are common enough to give no row or group away."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import sparse

from ..columns.arrays import Vector
from ..columns.privacy import MIN_GROUPS, MIN_TEXTS
from ..predict.transforms.derived import PRECISION, positions
from ..predict.transforms.tfidf_ridge import TOKEN_PATTERN, TfidfRidge, term_keys, words_of
from .examples import Examples

_MOST_WORDS, _MOST_WEIGHTS = 50_000, 400_000


def learn_vocabulary(
    words: TfidfRidge, examples: Examples, heartbeat: Callable[[], None]
) -> tuple[TfidfRidge, sparse.csr_array]:
    """Also gives which terms each row has. A row without weight counts for nothing."""
    numbers: dict[str, int] = {}
    copies = np.array([numbers.setdefault(text, len(numbers)) for text in examples.inputs.texts[words.sources[0]]])
    has_weight = examples.weights > 0
    is_counted = np.bincount(copies, has_weight) > 0
    counts = Counter(word for text in compress(numbers, is_counted) for word in set(words_of(text, TOKEN_PATTERN)))
    common = sorted((word for word in counts if counts[word] >= MIN_TEXTS), key=lambda word: (-counts[word], word))
    words = replace(words, words=sorted(common[:_MOST_WORDS]), token_pattern=TOKEN_PATTERN)
    heartbeat()
    texts, keys = map(np.concatenate, zip(*term_keys(list(numbers), words.numbers, TOKEN_PATTERN), strict=True))
    known, frequencies = np.unique(keys[is_counted[texts]], return_counts=True)
    kept = np.sort(np.argsort(-frequencies, kind="stable")[: _MOST_WEIGHTS // (words.width + 2)])
    kept = kept[frequencies[kept] >= MIN_TEXTS]
    terms = positions(known[kept], keys)
    present = _incidence(texts[terms >= 0], terms[terms >= 0], (len(numbers), len(kept)))
    groups = np.unique(examples.groups[has_weight], return_inverse=True)[1]
    by_group = _incidence(groups, copies[has_weight], (len(copies), len(numbers))) @ present
    is_spread = np.bincount(by_group.indices, minlength=len(kept)) >= MIN_GROUPS
    kept = kept[is_spread]
    idf = np.rint(PRECISION * (1 + np.log(is_counted.sum() / frequencies[kept])))
    return _with_only(replace(words, idf=idf), known[kept]), present[:, is_spread][copies]


def _incidence(rows: Vector, columns: Vector, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _with_only(words: TfidfRidge, keys: Vector) -> TfidfRidge:
    """Without the words that are in none of these terms, and numbered again."""
    firsts, seconds = np.divmod(keys, len(words.words) + 1)
    used = np.unique(np.concatenate([[0], firsts, seconds]))
    keys = np.searchsorted(used, firsts) * len(used) + np.searchsorted(used, seconds)
    return replace(words, words=[words.words[number - 1] for number in used[1:]], keys=keys)
