"""From a sample of the rows to the keys of the split, and the columns to leave out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import Vector, flat, to_numpy
from ...columns.names import names_a_subject
from ...columns.values import as_text, decoded
from ...spec.settings import TrainSettings
from ...table.roles import Roles
from ..batches import LABEL, ROW
from ..keys import TEXT_PREFIX, SplitKeys, TimeFormat, as_times, group_hashes, row_hashes
from .dates import date_columns, find_event_date
from .groups import Entity, find_entities, frequent_keys, has_copies
from .leaky_columns import class_that_fills, filled_rows, is_row_id
from .values import NO_VALUE, first_of_each, has_phrases, ranks_of

_MAX_CLASSES = 20  # a number with more values is taken for an amount
# If a smaller share of the latest rows has an entity with earlier rows, time alone keeps the entities apart.
_MIN_RETURNING = 0.05


@dataclass(frozen=True)
class Structure:
    keys: SplitKeys
    left_out: dict[str, str]  # by column, the reason


def for_detection(batch: pa.Table, roles: Roles) -> pa.Table:
    """What `detect_structure` reads of some rows."""
    columns = {name: decoded(batch[name]) for name in (*roles.inputs, *roles.related)}
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            columns[name] = pc.utf8_slice_codeunits(column, 0, TEXT_PREFIX)
    return pa.table(columns | {LABEL: batch[LABEL], ROW: batch[ROW]})


def detect_structure(
    sample: pa.Table, rate: float, keys: SplitKeys, roles: Roles, settings: TrainSettings
) -> Structure:
    """Completes the `keys` that the settings name. The sample is `rate` of the table's rows, in random order."""
    names = [*roles.inputs, *roles.related]
    dates = date_columns(sample, [name for name in names if name not in settings.read_as_text])
    candidates = [name for name in roles.inputs if name not in (*settings.features, settings.time_column)]
    left_out = _filled_for_one_class(sample, candidates, settings.target)
    left_out |= _row_ids(sample, [name for name in candidates if name not in dates], rate, roles)
    should_find_date = settings.split == "auto" and not (settings.time_column or settings.split_by)
    if should_find_date and (
        event := find_event_date(sample, {name: dates[name] for name in dates if name not in left_out})
    ):
        keys = replace(keys, time_column=event.column, time_format=event.format)
    if not (settings.split_by or settings.group):
        others = [name for name in names if name not in left_out]
        keys, entity = _with_groups(keys, sample, others, dates, rate, roles, settings)
        if (
            entity
            and entity.is_identifier
            and entity.column in roles.inputs
            and _may_leave_out(entity, sample, settings)
        ):
            left_out[entity.column] = "it names an entity with a few rows, and new entities have none of its values"
    remedy = f". To use it, list it with the other features in {settings.title('features')}"
    return Structure(keys, {name: reason + remedy for name, reason in left_out.items()})


def _may_leave_out(entity: Entity, sample: pa.Table, settings: TrainSettings) -> bool:
    """Sentences that repeat keep their rows together, but their words still say something about new rows."""
    return not has_phrases(sample[entity.column]) and entity.column not in (*settings.features, *settings.read_as_text)


def _needs_grouping(entity: Entity, keys: SplitKeys, roles: Roles, settings: TrainSettings) -> bool:
    """True unless the split is by time, or the user chose the column as a feature.

    An entity whose rows all have one label, as after a join, needs grouping even then.
    """
    is_chosen = entity.column in (*settings.features, *settings.categorical) or list(roles.inputs) == [entity.column]
    if is_chosen:
        return entity.has_one_outcome and names_a_subject(entity.column)
    return entity.has_one_outcome or not keys.time_column


def _row_ids(sample: pa.Table, names: list[str], rate: float, roles: Roles) -> dict[str, str]:
    if len(roles.inputs) == 1:  # the only column is meant as a feature
        return {}
    distinct = sample.take(first_of_each(row_hashes(sample, tuple(roles.inputs))))  # a copy can have its row's id
    ids = [name for name in names if is_row_id(flat(distinct[name]), name, to_numpy(distinct[ROW]), rate)]
    return dict.fromkeys(ids, "it is a row number or an id")


def _filled_for_one_class(sample: pa.Table, names: Iterable[str], target: str) -> dict[str, str]:
    """The commonest value of the target is also set against all the others. For an amount, only that is tried."""
    labels = ranks_of(sample[LABEL])
    commonest = int(np.bincount(labels).argmax())

    def reason(verb: str, label: int) -> str:
        value = as_text(sample[LABEL].slice(int((labels == label).argmax()), 1), target)[0].as_py()
        return f"it is only filled where '{target}' {verb} '{value}', so it follows from the outcome"

    left_out, others = {}, (labels != commonest).astype(np.int64)
    is_amount = _is_amount(sample, labels)
    for name in names:
        is_filled = filled_rows(sample[name], name)
        if not is_amount and (found := class_that_fills(is_filled, labels)) is not None:
            left_out[name] = reason("is", found)
        elif labels.max() > 1 and (found := class_that_fills(is_filled, others)) is not None:
            left_out[name] = reason("is not" if found else "is", commonest)
    return left_out


def _is_amount(sample: pa.Table, labels: Vector) -> bool:
    return not pa.types.is_string(sample[LABEL].type) and labels.max() >= _MAX_CLASSES


def _with_groups(
    keys: SplitKeys,
    sample: pa.Table,
    names: list[str],
    dates: dict[str, TimeFormat],
    rate: float,
    roles: Roles,
    settings: TrainSettings,
) -> tuple[SplitKeys, Entity | None]:
    """The keys, completed by an entity or else by copies; and the entity that was found."""
    copied = tuple(name for name in names if name in (*roles.inputs, keys.time_column))
    copied = tuple(name for name in copied if not _is_unique_text(sample[name]))
    if copied and has_copies(sample, copied, ranks_of(sample[LABEL])):
        hashes = row_hashes(sample, copied)
        sample = sample.take(first_of_each(hashes))
        if not keys.time_column:  # copies share their time, which keeps them together
            keys = replace(keys, copied_columns=copied, frequent_keys=frequent_keys(hashes))
    if settings.split == "random":
        return keys, None
    labels = ranks_of(sample[LABEL])
    candidates = [name for name in names if name not in dates and name != keys.time_column]
    for entity in find_entities(sample, candidates, labels, _is_amount(sample, labels), rate):
        if _needs_grouping(entity, keys, roles, settings):
            if keys.time_column and not _comes_back(entity, sample, keys):
                return keys, entity
            hashes, has_value = group_hashes(sample[entity.column], entity.column)
            common = frequent_keys(hashes[has_value])
            return replace(keys, group_column=entity.column, copied_columns=(), frequent_keys=common), entity
    return keys, None


def _is_unique_text(column: pa.Array) -> bool:
    """Such as an id that each copy was given anew."""
    ranks = ranks_of(column) if pa.types.is_string(column.type) else np.empty(0)
    return bool(len(ranks) and ranks.max() + 1 == np.count_nonzero(ranks != NO_VALUE))


def _comes_back(entity: Entity, sample: pa.Table, keys: SplitKeys) -> bool:
    """Whether the entities of the latest rows also have earlier ones."""
    times = as_times(sample[keys.time_column], keys.time_column, keys.time_format)
    is_late = times >= np.nanquantile(times, 0.9, method="lower")
    first, second = is_late[entity.pairs.firsts], is_late[entity.pairs.seconds]
    return bool((first != second).sum() > _MIN_RETURNING * (first | second).sum())
