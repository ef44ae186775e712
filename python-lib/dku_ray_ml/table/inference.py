"""Deciding what a text file's column holds, from all of its values and not the first few."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from ..spec.settings import JobSettings
from .arrays import blank_where
from .spelling import DATE_STYLES, MISSING, PATTERNS, PLACEHOLDERS, matches

_MARKS = {
    "zero-led": r"^0\d+$",
    "long": r"^\d{19,}$",
    "timed": ":",
    "marked": "[.,]",
    "comma-marked": ",",
    "version": r"^(\d\.\d+|\d+\.\d)\.\d\d$",
    "adorned": r"^\+|[$€£¥%]|^\d+[eE]\d|:\d\d(\.\d+)? ?[+-]\d",  # with more than the value: a unit, a zone
}
_RIVALS = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}
_FEW = 50
_STRAY_SHARE = 0.01


def tidy(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Strings as people mean them: trimmed, with NA and its kin as null."""
    texts = pc.utf8_trim_whitespace(texts)
    if pc.any(pc.starts_with(texts, '"')).as_py():  # a space came before the opening quote
        texts = pc.replace_substring_regex(texts, r'^"([^"]*)"$', r"\1")
    return blank_where(pc.is_in(texts, pa.array(["", *(missing or MISSING)])), texts)


@dataclass
class Evidence:
    """How a column's values are written."""

    values: int = 0
    placeholders: int = 0
    fits: Counter[str] = field(default_factory=Counter)
    misfit: dict[str, str] = field(default_factory=dict)  # by style, a value that it cannot read
    marks: Counter[str] = field(default_factory=Counter)
    examples: set[str] = field(default_factory=set)

    def observe(self, texts: pa.Array) -> None:
        if self.values > 1000 and max(self.fits.values(), default=0) < self.values / 2:
            self.values += len(texts) - texts.null_count  # plainly words, and matching is the costly part
            return
        tally = pc.value_counts(texts.drop_null())
        is_placeholder = pc.is_in(tally.field(0), pa.array(PLACEHOLDERS))
        self.placeholders += pc.sum(tally.field(1).filter(is_placeholder), min_count=0).as_py()
        distinct, counts = tally.filter(pc.invert(is_placeholder)).flatten()
        if not len(distinct):
            return
        for style in PATTERNS:
            if self.values > 1000 and self.fits[style] < self.values / 2:
                continue
            fitting = matches(distinct, style)
            self.fits[style] += pc.sum(counts.filter(fitting), min_count=0).as_py()
            if fitting.false_count:
                self.misfit.setdefault(style, distinct.filter(pc.invert(fitting))[0].as_py()[:80])
        for mark, pattern in _MARKS.items():
            self.marks[mark] += pc.sum(counts.filter(pc.match_substring_regex(distinct, pattern)), min_count=0).as_py()
        if len(self.examples) <= _FEW:
            self.examples.update(text[:80] for text in distinct[: _FEW + 1].to_pylist())
        self.values += pc.sum(counts).as_py()

    def merge(self, other: "Evidence") -> None:
        self.values += other.values
        self.placeholders += other.placeholders
        self.fits.update(other.fits)
        self.marks.update(other.marks)
        self.misfit = other.misfit | self.misfit
        if len(self.examples) <= _FEW:
            self.examples |= other.examples

    def best_styles(self) -> list[str]:
        """The styles that read the most values, if they read at least half and the values are no codes."""
        most = max(self.fits.values(), default=0)
        is_code = self.marks["long"] or self.marks["version"] or self.marks["zero-led"] > _STRAY_SHARE * self.values
        return (
            [style for style in PATTERNS if self.fits[style] == most]
            if 2 * most >= self.values > 0 and not is_code
            else []
        )

    def kind(self, style: str) -> str:
        dated = "timestamp" if self.marks["timed"] else "date"
        return dated if style in DATE_STYLES else style if style in ("boolean", "integer") else "float"

    def strays(self, name: str, style: str) -> str:
        """A sentence on the values that the style cannot read; empty if there are none."""
        what = "dates" if style in DATE_STYLES else "booleans" if style == "boolean" else "numbers"
        is_all_read = self.fits[style] == self.values
        return (
            ""
            if is_all_read
            else f"Column '{name}' holds {what} but also other values, such as '{self.misfit.get(style)}'"
        )


@dataclass(frozen=True)
class Reading:
    kind: str
    style: str = ""
    is_lossy: bool = False  # the parsed values say less than the text
    problem: str = ""
    warning: str = ""


def readings(
    columns: dict[str, Evidence], separator: str, settings: JobSettings, trained: Mapping[str, str]
) -> dict[str, Reading]:
    """Read each column. `trained` has the style that training used for some; an empty one stands for text.

    Where two styles fit, a setting decides, else the other columns, else training.
    """
    proven = {
        styles[0]
        for seen in columns.values()
        if len(styles := seen.best_styles()) == 1 and seen.fits[styles[0]] == seen.values
    }
    preferences: list[set[str]] = [{settings.csv_decimal, settings.csv_date_order}, proven, set(trained.values())]
    return {name: _reading(name, seen, preferences, separator, trained.get(name)) for name, seen in columns.items()}


def _reading(name: str, seen: Evidence, preferences: list[set[str]], separator: str, trained: str | None) -> Reading:
    styles = seen.best_styles()
    if trained == "" or not styles:
        return Reading("text" if seen.values or seen.placeholders else "empty")
    style = styles[0]
    if strays := seen.strays(name, style):
        if style in _RIVALS and _fits(seen.misfit.get(style, ""), _RIVALS[style]):
            return Reading("text", problem=f"{strays}, written the other way round. Write them all alike.")
        if not trained and (seen.values - seen.fits[style] > _STRAY_SHARE * seen.values or len(seen.examples) <= _FEW):
            return Reading("text", warning=f"{strays}, so it is read as text.")
    if style != "integer" and len(styles) > 1:
        is_plain = style == "point" and (
            not seen.marks["marked"] or (separator != ";" and not seen.marks["comma-marked"])
        )
        choices = [preferred & set(styles) for preferred in (*preferences, {style} if is_plain else set())]
        if not (style := next((choice.pop() for choice in choices if len(choice) == 1), "")):
            flag, example = (
                "--csv-date-order" if styles[0] in DATE_STYLES else "--csv-decimal",
                max(sorted(seen.examples), key=len),
            )
            return Reading(
                "text",
                problem=(
                    f"Column '{name}' holds values such as '{example}', which can be read in two ways. Say which with "
                    f"{flag} {' or '.join(styles)}."
                ),
            )
    is_lossy = bool(strays or seen.marks["adorned"] or seen.marks["zero-led"])
    return Reading(seen.kind(style), style, is_lossy, warning=f"{strays}. They count as missing." if strays else "")


def _fits(text: str, style: str) -> bool:
    return bool(matches(pa.array([text]), style)[0].as_py())
