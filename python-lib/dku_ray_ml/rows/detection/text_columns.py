"""Finding the columns of text that hold numbers or dates."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import flat
from ...columns.from_text import without_bounds
from ...columns.names import names_a_code, names_a_measure
from ...columns.spelling import DATE_STYLES, PLACEHOLDERS, matches
from ...columns.values import tidy
from ...columns.zones import one_zone, zone_warning
from ...spec.settings import TrainSettings
from ...table.evidence import STRAY_SHARE, Evidence
from ...table.roles import Parsed, Roles
from ..batches import LABEL

_FEW_VALUES = 20  # with at most this many distinct values, categories work as well as numbers
_FEW_WORDS, _WORDS_PER_NUMBER = 10, 0.05  # distinct ones. Codes such as 85123A among 85123 are more varied
_ROWS_PER_CODE = 100  # whole numbers that repeat so often lose little as categories, and may be codes
_WITH_UNIT = r"^[-+]?\d+([.,]\d+ ?| )[^\d\s]{1,8}$"
_FIRST_ROWS = 500  # checked for digits, to skip columns of words early


@dataclass
class TextColumns:
    parsed: dict[str, Parsed] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def find_text_columns(sample: pa.Table, roles: Roles, settings: TrainSettings) -> TextColumns:
    """The sample must be in random order."""
    found = TextColumns()
    for name, form in (roles.inputs | roles.related).items():
        if form == "text" and name not in settings.name_columns:
            _look_at(flat(sample[name]), name, settings, found)
    if roles.kinds[settings.target] == "text" and _is_numeric_target(flat(sample[LABEL]), settings):
        found.parsed[settings.target] = Parsed("float")
    return found


def _look_at(column: pa.Array, name: str, settings: TrainSettings, found: TextColumns) -> None:
    texts = tidy(column, PLACEHOLDERS).drop_null()
    if not pc.match_substring_regex(texts[:_FIRST_ROWS], r"\d").true_count and len(pc.unique(texts)) <= _FEW_VALUES:
        return
    distinct, rows = Evidence(), Evidence()
    distinct.observe(without_bounds(pc.unique(texts)))
    if not (style := _style(distinct, settings)):
        values = pc.unique(texts)
        if len(values) > _FEW_VALUES and pc.match_substring_regex(values, _WITH_UNIT).true_count > 0.9 * len(values):
            found.warnings.append(
                f"Column '{name}' holds numbers with a unit, so their order is not used. Remove the unit from them."
            )
        return
    rows.observe(without_bounds(texts))
    values, words = distinct.fits[style], distinct.values - distinct.fits[style]
    has_few_words = (
        words <= max(min(_FEW_WORDS, values / 4), _WORDS_PER_NUMBER * values)
        or rows.values - rows.fits[style] <= STRAY_SHARE * rows.values
    )
    kind, as_categories = distinct.kind(style), f"name it in {settings.title('categorical')}"
    is_compact = style == "integer" and not words and not distinct.values - distinct.marks["compact-date"]
    if style == "integer" and not is_compact:
        is_code = names_a_code(name) or (len(texts) >= _ROWS_PER_CODE * values and not names_a_measure(name))
        is_read = values > _FEW_VALUES and has_few_words and not is_code
    else:
        is_read = not words or (values > _FEW_VALUES and has_few_words)
    if not is_read:
        if values > _FEW_VALUES:
            holds = rows.strays(name, style) or f"Column '{name}' holds numbers"
            found.warnings.append(
                f"{holds}, and is stored as text, so their order is not used. Change its type, or {as_categories}."
            )
        return
    zone = one_zone(distinct.zones) if style == "iso" else ""
    found.parsed[name] = Parsed("float" if kind == "integer" else kind, "point" if kind == "integer" else style, zone)
    found.warnings += [rows.date_guess(name, style), zone_warning(name, zone, False, "" in distinct.zones)]
    if strays := rows.strays(name, style):
        found.warnings.append(f"{strays}. They count as missing.")
    if style == "integer" and not is_compact:
        found.warnings.append(
            f"Column '{name}' is stored as text, and read as numbers. If they are codes, {as_categories}."
        )


def _style(seen: Evidence, settings: TrainSettings) -> str:
    """Empty for words, and for dates that can be read in two ways."""
    styles = seen.best_styles()
    if not styles or styles[0] in ("boolean", "integer"):
        return "integer" if "integer" in styles else ""
    chosen = [style for style in styles if style in (settings.csv_decimal, settings.csv_date_order)]
    # 1,234 is ambiguous, but a wrong guess only scales every value by 1,000, which does not affect trees.
    return "" if not chosen and len(styles) > 1 and styles[0] in DATE_STYLES else (chosen or styles)[0]


def _is_numeric_target(labels: pa.Array, settings: TrainSettings) -> bool:
    """Whole numbers that repeat may be classes, so only a setting makes them amounts."""
    if settings.target in settings.name_columns:
        return False
    distinct = pc.unique(labels)
    if matches(distinct, "point").false_count or pc.match_substring(distinct, ",").true_count:
        return False
    if settings.task in ("regression", "ranking") or settings.loss != "squared_error":
        return True
    has_fractions = matches(distinct, "integer").false_count
    return len(distinct) > _FEW_VALUES and bool(has_fractions or len(distinct) > len(labels) / 2)
