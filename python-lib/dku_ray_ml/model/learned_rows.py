"""Telling what share of some rows a model learned from, without storing any of them.

It is a Bloom filter of a sample of the rows. The sample is chosen by a hash of each row's values, so another table's
rows are sampled alike. Over a quarter of all other rows match too, so it says little about any one row.
"""

import base64
import math
from collections.abc import Iterable, Mapping

import numpy as np

from ..columns.arrays import Vector, mix
from ..metrics.distributions import LearnedRows

_SAMPLED_ROWS, _BITS_PER_ROW = 50_000, 3
_MAX_COLUMNS, _ENOUGH_COMBINATIONS = 16, 1e12
_MIN_REPORTED_SHARE, _MIN_Z_SCORE = 0.05, 4.5


def identifying_columns(sample: Mapping[str, Vector]) -> list[str]:
    """As few of the most varied columns as tell the rows apart."""
    counts = {name: np.unique(values, return_counts=True)[1] for name, values in sample.items()}
    variety = {name: float(found.sum() ** 2 / (found**2).sum()) for name, found in counts.items()}
    chosen: list[str] = []
    for name in sorted(variety, key=variety.__getitem__, reverse=True)[:_MAX_COLUMNS]:
        if math.prod(map(variety.__getitem__, chosen)) < _ENOUGH_COMBINATIONS:
            chosen.append(name)
    return chosen


def sampled_share(rows: int) -> float:
    return min(_SAMPLED_ROWS / rows, 1)


def row_hashes(columns: Iterable[Vector], labels: Vector) -> Vector:
    """Of rows as the model's transforms give them, so that a file's format does not matter."""
    hashes = mix(labels.astype(np.float32).view(np.uint32))
    for values in columns:
        hashes = mix(hashes + np.where(np.isnan(values), np.inf, values).astype(np.float32).view(np.uint32))
    return hashes


def in_sample(hashes: Vector, share: float) -> Vector:
    sampled: Vector = hashes[hashes <= share * 2.0**64]
    return sampled


def learned_rows(columns: list[str], share: float, hashes: Vector, counts: Vector) -> LearnedRows:
    """From the distinct hashes `in_sample`, and the number of rows that have each."""
    bits = np.zeros(8 * (1 + _BITS_PER_ROW * len(hashes) // 8), bool)
    bits[mix(hashes) % np.uint64(len(bits))] = True
    return {
        "columns": columns,
        "sampled_share": share,
        "bits": base64.b64encode(np.packbits(bits).tobytes()).decode(),
        "repeated_share": float(counts[counts > 1].sum() / max(counts.sum(), 1)),
    }


def count_matches(learned: LearnedRows, hashes: Vector) -> Vector:
    """Of the distinct rows among these that are in the sample: how many match, and how many there are."""
    bits, sampled = _bits(learned), np.unique(in_sample(hashes, learned["sampled_share"]))
    return np.array([bits[mix(sampled) % np.uint64(len(bits))].sum(), len(sampled)], np.int64)


def learned_share(learned: LearnedRows, matches: int, sampled: int) -> float | None:
    """The estimated share of the rows that were in training; 0 if false positives and duplicates explain it."""
    false_matches, repeats = float(_bits(learned).mean()), learned["repeated_share"]
    by_chance = false_matches + (1 - false_matches) * repeats
    if not sampled or repeats > 0.5:  # new rows would equal training rows too
        return None
    excess, error = matches / sampled - by_chance, math.sqrt(by_chance * (1 - by_chance) / sampled)
    share = excess / (1 - by_chance)
    return round(share, 2) if excess > _MIN_Z_SCORE * error and share > max(_MIN_REPORTED_SHARE, repeats) else 0


def _bits(learned: LearnedRows) -> Vector:
    return np.unpackbits(np.frombuffer(base64.b64decode(learned["bits"]), np.uint8))
