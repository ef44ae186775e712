"""Deciding what a text file's column holds, from all of its values and not the first few."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ..spec.settings import JobSettings
from .arrays import blank_where
from .spelling import DATE_STYLES, PATTERNS, matches

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"]
# Missing among numbers or dates, yet a fair category among words.
_PLACEHOLDERS = ["?", "-", "--", ".", "\u2013", "\u2014", "None", "none", "na", "NaT", "#DIV/0!", "#VALUE!", "#NUM!"]
_MARKS = {
    "zero-led": r"^0\d+$",
    "long": r"^\d{19,}$",
    "timed": ":",
    "comma-marked": ",",
    "version": r"^\d+\.\d+\.\d\d$",
}
_FEW = 50
_STRAY_SHARE = 0.01


def tidy(texts: pa.Array) -> pa.Array:
    """Strings as people mean them: trimmed, with NA and its kin as null."""
    texts = pc.utf8_trim_whitespace(texts)
    if pc.any(pc.starts_with(texts, '"')).as_py():  # a space came before the opening quote
        texts = pc.replace_substring_regex(texts, r'^"([^"]*)"$', r"\1")
    return blank_where(pc.is_in(texts, pa.array(_MISSING)), texts)


@dataclass
class Evidence:
    """How a column's values are written."""

    values: int = 0
    placeholders: int = 0
    fits: Counter[str] = field(default_factory=Counter)
    misfit: dict[str, str] = field(default_factory=dict)  # by style, a value that it cannot read
    marks: dict[str, str] = field(default_factory=dict)  # by mark, a value that has it
    examples: set[str] = field(default_factory=set)

    def observe(self, texts: pa.Array) -> None:
        tally = pc.value_counts(tidy(texts).drop_null())
        is_placeholder = pc.is_in(tally.field(0), pa.array(_PLACEHOLDERS))
        self.placeholders += pc.sum(tally.field(1).filter(is_placeholder), min_count=0).as_py()
        distinct, counts = tally.filter(pc.invert(is_placeholder)).flatten()
        if not len(distinct):
            return
        for style in PATTERNS:
            if self.values > 1000 and self.fits[style] < self.values / 2:
                continue  # hopeless, and matching is the costly part
            fitting = matches(distinct, style)
            self.fits[style] += pc.sum(counts.filter(fitting), min_count=0).as_py()
            if fitting.false_count:
                self.misfit.setdefault(style, distinct.filter(pc.invert(fitting))[0].as_py()[:80])
        for mark in _MARKS.keys() - self.marks.keys():
            if len(marked := distinct.filter(pc.match_substring_regex(distinct, _MARKS[mark]))):
                self.marks[mark] = marked[0].as_py()[:80]
        if len(self.examples) <= _FEW:
            self.examples.update(text[:80] for text in distinct[: _FEW + 1].to_pylist())
        self.values += pc.sum(counts).as_py()

    def merge(self, other: "Evidence") -> None:
        self.values += other.values
        self.placeholders += other.placeholders
        self.fits.update(other.fits)
        self.misfit, self.marks = other.misfit | self.misfit, other.marks | self.marks
        if len(self.examples) <= _FEW:
            self.examples |= other.examples

    def best_styles(self) -> list[str]:
        """The styles that read the most values."""
        most = max(self.fits.values(), default=0)
        return [style for style in PATTERNS if most and self.fits[style] == most]


@dataclass(frozen=True)
class Reading:
    kind: str
    style: str = ""
    strays: int = 0  # values that the style cannot read, which count as missing
    problem: str = ""
    warning: str = ""


def readings(columns: dict[str, Evidence], separator: str, settings: JobSettings) -> dict[str, Reading]:
    """Read each column. Where two styles fit, a setting decides, or else the other columns do."""
    proven = {
        styles[0]
        for seen in columns.values()
        if len(styles := seen.best_styles()) == 1 and seen.fits[styles[0]] == seen.values
    }
    return {name: _reading(name, seen, proven, separator, settings) for name, seen in columns.items()}


def _reading(name: str, seen: Evidence, proven: set[str], separator: str, settings: JobSettings) -> Reading:
    styles = seen.best_styles()
    if not seen.values:
        return Reading("text" if seen.placeholders else "empty")
    is_code = {"zero-led", "long"} & seen.marks.keys() or (
        styles == ["dmy"] and "version" in seen.marks and len(seen.marks["version"]) < 8
    )
    if not styles or is_code or seen.fits[styles[0]] < seen.values / 2:
        return Reading("text")
    strays = seen.values - seen.fits[styles[0]]
    what = "dates" if styles[0] in DATE_STYLES else "booleans" if styles[0] == "boolean" else "numbers"
    stray = f"Column '{name}' holds {what} but also {strays:,} other value(s), such as '{seen.misfit.get(styles[0])}'"
    rivals = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}
    if strays and styles[0] in rivals and _fits(seen.misfit.get(styles[0], ""), rivals[styles[0]]):
        return Reading("text", problem=f"{stray}, written the other way round. Write them all alike.")
    if strays and (strays > _STRAY_SHARE * seen.values or len(seen.examples) <= _FEW):
        return Reading("text", warning=f"{stray}, so it is read as text.")
    style = styles[0]
    if style != "integer" and len(styles) > 1:
        option = "csv_date_order" if style in DATE_STYLES else "csv_decimal"
        chosen = {getattr(settings, option)} & set(styles) or proven & set(styles)
        if not chosen and style == "point" and separator != ";" and "comma-marked" not in seen.marks:
            chosen = {"point"}
        if not chosen and style == "point" and not any("." in text or "," in text for text in seen.examples):
            chosen = {"point"}
        if len(chosen) != 1:
            example = max(sorted(seen.examples), key=len)
            flag = option.replace("_", "-")
            return Reading(
                "text",
                problem=(
                    f"Column '{name}' holds values such as '{example}', which can be read in two ways. Say which with "
                    f"--{flag} {' or '.join(styles)}."
                ),
            )
        style = chosen.pop()
    dated = "timestamp" if "timed" in seen.marks else "date"
    kind = dated if style in DATE_STYLES else style if style in ("boolean", "integer") else "float"
    return Reading(kind, style, strays, warning=f"{stray}. They count as missing." if strays else "")


def _fits(text: str, style: str) -> bool:
    return bool(matches(pa.array([text]), style)[0].as_py())
