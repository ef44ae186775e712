"""Deciding from a profile how each column is encoded, or why it is left out."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, flat
from ..columns.privacy import MIN_ROWS
from ..columns.ranks import are_merged
from ..columns.values import DATED, normalised
from ..errors import DataError, Problems
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import DATE_PARTS, Date, as_days
from ..predict.transforms.number import Number
from ..predict.transforms.text import Text
from ..predict.transforms.tfidf_ridge import UNSPACED
from ..spec.settings import TrainSettings
from ..table.roles import Roles, no_features
from ..table.schema import unparsed_warning
from .profile import ColumnProfile, Profile, Tally

_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code|sku|zip)$)|[a-z](Id|ID)$")


@dataclass
class Treatment:
    inputs: list[Transform] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def treat(
    roles: Roles,
    profile: Profile,
    settings: TrainSettings,
    monotone: Collection[str],
    styles: Mapping[str, str],
    is_fold: bool,
) -> Treatment:
    """The `monotone` columns stay numbers, whatever they look like. In a fold, a chosen feature may have no values."""
    treatment, problems = Treatment(left_out=dict(roles.left_out)), Problems()
    rows = profile.train.rows
    for name, form in roles.inputs.items():
        column = profile.columns[name]
        present = rows - column.missing
        points, edges = column.large_points()
        is_text = name in settings.text
        is_forced = is_text or name in settings.categorical
        is_compact = form == "number" and name not in monotone and column.may_be_compact and len(points) > 1
        if is_compact:
            form = "date"
            treatment.warnings.append(
                f"Column '{name}' is read as dates, on the guess that a number such as 20240131 is a year, a month and "
                f"a day. If it is a code, name it in {settings.title('categorical')}."
            )
        if form == "text" and present and not normalised(flat(column.tally.counts()["value"][:100])).drop_null():
            present = 0  # only spaces
        reason = "" if present else "it has no values"
        if form == "text" and present and not is_forced:
            reason = _not_categories(column, present, settings.max_categories)
            if settings.effort_needs.finds_text and (reason or _has_sentences(column, present)) and _has_words(column):
                is_text, reason = True, ""
        if reason:
            treatment.left_out[name] = reason
            if name in settings.features and not (is_fold and not present):
                problems.add(
                    DataError(
                        f"Column '{name}' is named in {settings.title('features')}, but {reason}. Remove it, or name "
                        f"it in {settings.title('categorical')} or {settings.title('text')}."
                    )
                )
            continue
        chosen: Transform
        found, style = (name, roles.kinds[name], column.missing / rows, True), roles.styles.get(name, "")
        if form in DATED:
            is_ranked = form == "timestamp" and are_merged(as_days(points))
            chosen = Date(
                *found,
                style,
                list(DATE_PARTS[form]),
                roles.zones.get(name, ""),
                is_compact,
                edges.tolist() if is_ranked else [],
                years=_years(points, is_compact),
            )
        elif form == "number":
            chosen = Number(*found, style, edges.tolist() if are_merged(points) else [])
        elif is_text:
            chosen = Text(*found)
        else:
            date_style = styles.get(name, "") if roles.kinds[name] in DATED else ""
            chosen = Category(*found, date_style=date_style, ignores_case=True)
            _set_vocabulary(chosen, column.tally.counts(), present, rows, settings)
        treatment.inputs.append(chosen)
        treatment.warnings += _warnings(chosen, column, settings)
    if not treatment.inputs:
        problems.add(no_features(treatment.left_out))
    problems.raise_any()
    treatment.warnings += [unparsed_warning(name, count) for name, count in profile.unparsed.items() if count]
    return treatment


def _years(points: Vector, is_compact: bool) -> list[int]:
    """The first and the last year of most of the dates, which are in milliseconds unless `is_compact`."""
    ends = np.quantile(points, [0.02, 0.98], method="nearest").astype(np.int64)
    years = ends // 10_000 if is_compact else ends.astype("M8[ms]").astype("M8[Y]").astype(np.int64) + 1970
    return [int(year) for year in years]


def _not_categories(column: ColumnProfile, present: int, limit: int) -> str:
    counts = column.tally.counts()
    commonest = counts[:limit]
    if column.tally.is_truncated:
        rarely_repeats = pc.sum(commonest["count"]).as_py() < 0.2 * present
    else:
        rarely_repeats = len(counts) > max(50, 0.5 * present) or len(counts) == present >= 20
    spaces = pc.mean(pc.count_substring(commonest["value"], " ")).as_py()
    if (rarely_repeats and spaces >= 3) or (spaces >= 8 and len(counts) > max(200, 0.05 * present)):
        return "it is free text"
    return "its values rarely repeat, like identifiers" if rarely_repeats else ""


def _has_sentences(column: ColumnProfile, present: int) -> bool:
    """Texts that repeat a few times each, which as categories would be stored whole."""
    values = column.tally.counts()["value"]
    return len(values) > max(50, 0.05 * present) and bool(pc.mean(pc.count_substring(values, " ")).as_py() >= 3)


def _has_words(column: ColumnProfile) -> bool:
    gaps = pc.count_substring_regex(column.tally.counts()["value"][:2000], rf"\S\s+\S|[{UNSPACED}]")
    return bool(pc.mean(gaps).as_py() >= 0.8)


def _set_vocabulary(chosen: Category, counts: pa.Table, present: int, rows: int, settings: TrainSettings) -> None:
    spelled = normalised(flat(counts["value"]))
    tally = Tally(len(counts), [counts.set_column(0, "value", spelled).drop_null()])
    blank = pc.sum(counts["count"].filter(spelled.is_null()), min_count=0).as_py()
    kept = tally.counts()[: settings.max_categories]
    kept = kept.filter(pc.greater_equal(kept["count"], MIN_ROWS))
    chosen.vocabulary = sorted(kept["value"].to_pylist())
    chosen.missing_share += blank / rows
    chosen.pooled_share = (present - blank - pc.sum(kept["count"], min_count=0).as_py()) / rows


def _warnings(chosen: Transform, column: ColumnProfile, settings: TrainSettings) -> list[str]:
    name, found = chosen.name, []
    if column.infinite:
        found.append(
            f"Column '{name}' has {column.infinite:,} value(s) that are infinite or too large for float32. They count "
            "as missing."
        )
    if isinstance(chosen, Category) and chosen.pooled_share and len(chosen.vocabulary) == settings.max_categories:
        found.append(
            f"Column '{name}' has more than {len(chosen.vocabulary):,} categories. The rarest, on "
            f"{chosen.pooled_share:.2%} of the rows, are pooled. Raise {settings.title('max_categories')} to keep them "
            "apart."
        )
    is_whole_number = isinstance(chosen, Number) and chosen.kind == "integer"
    is_left_to_user = not settings.effort_needs.searches and name not in settings.features  # a search finds codes
    if is_whole_number and is_left_to_user and _CODE_NAME.search(name) and column.high - column.low > 1:
        found.append(
            f"Column '{name}' is named like a code, and is used as a number. If its order means nothing, name it in "
            f"{settings.title('categorical')}."
        )
    return found
