"""Finding the rows that must stay on one side of a split: copies of a row, and the rows of one entity."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, flat, to_numpy
from ...columns.names import names_a_subject, names_an_id, names_something_recurring
from ..keys import row_hashes
from .values import NO_VALUE, Pairs, agreement, first_of_each, has_phrases, ranks_of, rows_per_value

_COMMON = 0.05  # a value on more of the rows is a placeholder or a category, and no group
_MIN_PAIRS = 3
_BEYOND_CHANCE = 3  # times as many equal rows as independent columns would give
_MAX_FILLED = 0.25  # of the possible combinations of values. If the rows have more, new rows will repeat them too
_MIN_ENTITIES, _MIN_ROWS_PER_VALUE = 20, 1.1
_FEW_ROWS = 10  # with up to so many rows for each value, new rows seldom name a known value
_MANY_ROWS = 50  # with more, they surely do
# Agreement of the labels within a group: enough to flatter a metric, and nearly complete.
_RELATED, _ALIKE = 0.1, 0.9


@dataclass(frozen=True)
class Entity:
    column: str
    is_identifier: bool  # its values say nothing else, unlike an income that a join has repeated
    has_one_outcome: bool
    rows_per_value: float  # on average
    pairs: Pairs  # of rows of one entity


def frequent_keys(keys: Vector) -> tuple[int, ...]:
    values, counts = np.unique(keys, return_counts=True)
    return tuple(values[counts > max(_COMMON * len(keys), _FEW_ROWS)].tolist())


def has_copies(sample: pa.Table, names: tuple[str, ...], labels: Vector) -> bool:
    """Whether rows repeat far more often than their columns' values explain, and with the same label."""
    hashes = row_hashes(sample, names)
    is_common = np.isin(hashes, np.array(frequent_keys(hashes), np.uint64))
    equal, _ = Pairs.by_value(np.where(is_common, NO_VALUE, ranks_of(pa.array(hashes))))
    if len(equal) < _MIN_PAIRS:
        return False
    distinct = sample.take(first_of_each(hashes))
    chance = math.prod(_chance_of_equal_values(distinct[name]) for name in names)
    if len(distinct) * chance > _MAX_FILLED:
        return False
    pairs = (rows_per_value(ranks_of(pa.array(hashes[~is_common])), 1) - 1).sum() / 2
    if pairs < _BEYOND_CHANCE * chance * len(sample) ** 2 / 2:
        return False
    return bool(equal.distances(labels).mean() <= 0.25 * Pairs.at_random(len(labels)).distances(labels).mean())


def _chance_of_equal_values(column: pa.Array) -> float:
    return float(((np.bincount(ranks_of(column) - NO_VALUE) / len(column)) ** 2).sum())


def find_entities(sample: pa.Table, names: list[str], labels: Vector, is_ordered: bool, rate: float) -> list[Entity]:
    """The columns with a few rows for each value, whose labels hang together. The likeliest comes first.

    `labels` are ranks, with an order that counts if `is_ordered`. The sample is `rate` of the table.
    """
    candidates = [name for name in names if _may_repeat(flat(sample[name]), rate)]
    ranks = {name: ranks_of(sample[name]) for name in names} if candidates else {}
    found, at_random = [], Pairs.at_random(len(labels))
    for name in candidates:
        is_identifier = pa.types.is_string(sample[name].type) or names_an_id(name)
        entity = _as_entity(name, is_identifier, ranks, labels, is_ordered, rate)
        # A phrase that many people wrote has like labels too, and new rows will have it again.
        if entity and (not has_phrases(sample[name]) or _has_attribute(name, ranks, entity.pairs, at_random)):
            found.append(entity)
    return sorted(found, key=lambda one: (one.is_identifier, one.has_one_outcome, one.rows_per_value), reverse=True)


def _may_repeat(column: pa.Array, rate: float) -> bool:
    """A quick test that spares ranking a measurement. `_typical_rows` would find too few repeats in those that fail."""
    if not pa.types.is_floating(column.type):
        return True
    ordered = np.sort(to_numpy(column))
    rows = np.diff(np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])))
    return bool((rows * (rows - 1)).sum() / rate >= (_MIN_ROWS_PER_VALUE - 1) * len(column) / 2)


def _as_entity(
    name: str, is_identifier: bool, ranks: dict[str, Vector], labels: Vector, is_ordered: bool, rate: float
) -> Entity | None:
    own = _without_common(ranks[name])
    if not (rows := _typical_rows(own, rate, math.inf if names_an_id(name) else _MANY_ROWS)):
        return None
    same, adjacent = Pairs.by_value(own)
    at_random = Pairs.at_random(len(labels))
    # Rows with nearly the same amount have like labels too, and there is nothing wrong with learning that.
    others = at_random if is_identifier else adjacent
    related = agreement(same.distances(labels, is_ordered), others.distances(labels, is_ordered))
    has_one_outcome = agreement(same.distances(labels), others.distances(labels)) >= _ALIKE
    if not is_identifier:
        is_entity = related >= _ALIKE / 2 and _has_attribute(name, ranks, same, adjacent)
    elif names_something_recurring(name):
        is_entity = has_one_outcome and rows <= _FEW_ROWS
    elif rows <= _FEW_ROWS:
        is_entity = related >= _RELATED or has_one_outcome or names_a_subject(name)
    elif has_one_outcome:  # a category such as a price plan can decide the label too, so ask for more evidence
        is_entity = names_an_id(name) or _has_attribute(name, ranks, same, at_random)
    else:
        is_entity = rows <= _MANY_ROWS and related >= _RELATED and names_a_subject(name)
    return Entity(name, is_identifier, has_one_outcome, rows, same) if is_entity else None


def _without_common(ranks: Vector) -> Vector:
    return np.where(np.isin(ranks, frequent_keys(ranks)), NO_VALUE, ranks)


def _typical_rows(ranks: Vector, rate: float, most: float) -> float:
    """The mean size of a row's group. 0 unless most rows are in groups that an entity could have."""
    sizes = rows_per_value(ranks, rate)
    sizes = sizes[sizes <= max(2 * most, 3 / rate)]  # in a thin sample, one repeat stands for many rows
    if len(sizes) < len(ranks) / 2 or np.count_nonzero(np.bincount(ranks - NO_VALUE)) < _MIN_ENTITIES:
        return 0
    return float(sizes.mean()) if _MIN_ROWS_PER_VALUE <= sizes.mean() <= most else 0


def _has_attribute(name: str, ranks: dict[str, Vector], same: Pairs, apart: Pairs) -> bool:
    """Whether another column is constant within each group, as one that was joined on is."""
    others = (values for other, values in ranks.items() if other != name)
    return any(agreement(same.distances(values), apart.distances(values)) >= _ALIKE for values in others)
