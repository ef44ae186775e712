"""How the values of a column of text are written, counted so that it adds up across files and workers."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, blank_where, to_numpy
from ..columns.privacy import MIN_ROWS
from ..columns.spelling import BOUND, DATE_STYLES, MISSING, PATTERNS, PLACEHOLDERS, matches, parse, zones_of
from ..errors import rare_example

STRAY_SHARE = 0.01
FEW = 50
_MARKS = {
    "zero-led": r"^0\d+$",
    "long": r"^\d{19,}$",
    "timed": ":",
    "marked": "[.,]",
    "comma-marked": ",",
    "bound": BOUND,
    "compact-date": r"^(0|(19|20|21|99)\d\d[01]\d[0-3]\d)$",
    "version": r"^(\d\.\d+|\d+\.\d)\.\d\d$",
    "adorned": r"^\+|[$€£¥%]|^\d+[eE]\d|:\d\d(\.\d+)? ?[+-]\d",  # with more than the value: a unit, a zone
}
_DATE_MARKS = {
    "month": r"^\d{4}-\d\d$",
    "season": rf"^\d\d({'|'.join(f'{year:02}-{year + 1:02}' for year in range(12))})$",
    "short-year": r"^\d\d?[-/.]\d\d?[-/.]\d\d($|[T ])",
    "full-date": r"^(\d{4}[-/.]\d\d[-/.]\d\d|\d\d[-/.]\d\d[-/.]\d{4})($|[T ])",
}
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_NAME_MARKS = {
    "whole": rf"^({_WHOLE}|\+1)$",
    "point-zero": rf"^{_WHOLE}[.,]0$",
    "point-zeros": rf"^{_WHOLE}[.,]00$",
    "fraction": rf"^{_WHOLE}[.,]\d{{0,16}}[1-9]$",
}


@dataclass
class Evidence:
    """A *style* is a way to write numbers, dates or booleans, such as with a decimal comma."""

    values: int = 0
    placeholders: int = 0  # such as NA, which are missing in a column of numbers
    markers: Counter[str] = field(default_factory=Counter)  # the placeholders that can mean missing among words too
    has_empties: bool = False
    fits: Counter[str] = field(default_factory=Counter)  # by style: the values that it can read
    misfits: dict[str, tuple[int, str]] = field(default_factory=dict)  # by style: a common value that it cannot read
    marks: Counter[str] = field(default_factory=Counter)  # the values that match each pattern of `_MARKS`
    zones: set[str] = field(default_factory=set)  # an empty one for dates that have none
    examples: set[str] = field(default_factory=set)

    def observe(self, texts: pa.Array, holds_names: bool = False) -> None:
        self.has_empties |= texts.null_count > 0
        is_numbers = self.values > 1000 and not (self._is_ruled_out("point") or holds_names)
        if is_numbers and not len(texts := self._count_plain_numbers(texts.drop_null())):
            return
        markers, counts = pc.value_counts(texts.filter(pc.is_in(texts, pa.array(MISSING)))).flatten()
        self.markers.update(dict(zip(markers.to_pylist(), counts.to_pylist(), strict=True)))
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
            if self._is_ruled_out(style):
                continue
            fitting = matches(distinct, style)
            self.fits[style] += pc.sum(counts.filter(fitting), min_count=0).as_py()
            if fitting.false_count:
                unread = pc.if_else(fitting, 0, counts)
                index = pc.index(unread, pc.max(unread)).as_py()
                self._note_misfit(style, (counts[index].as_py(), distinct[index].as_py()[:80]))
        marks = _MARKS | (_NAME_MARKS if holds_names else {})
        if any(self.fits[style] for style in DATE_STYLES):
            marks |= _DATE_MARKS
            self.zones.update(pc.unique(zones_of(distinct)).drop_null().to_pylist())
        for mark, pattern in marks.items():
            self.marks[mark] += pc.sum(counts.filter(pc.match_substring_regex(distinct, pattern)), min_count=0).as_py()
        if len(self.examples) <= FEW:
            self.examples.update(text[:80] for text in distinct[: FEW + 1].to_pylist())
        self.values += pc.sum(counts).as_py()

    def _is_ruled_out(self, style: str) -> bool:
        return self.values > 1000 and self.fits[style] < self.values / 2

    def _count_plain_numbers(self, texts: pa.Array) -> pa.Array:
        """Count values such as 17 and -2.5 as the patterns would, at a tenth of their cost. Returns the others."""
        if (numbers := _cast(texts)) is None:
            numbers = _cast(blank_where(pc.is_in(texts, pa.array(PLACEHOLDERS)), texts))
        if numbers is None:
            return texts
        lengths, point = to_numpy(pc.binary_length(texts)), to_numpy(pc.find_substring(texts, "."))
        is_plain = np.isfinite(numbers) & ~to_numpy(pc.starts_with(texts, "+"))
        # While the column may have decimal commas, a point is left to the patterns: 1.234 fits both, and 2.5 clashes.
        is_decimal = is_plain & (point > 0) & self._is_ruled_out("comma")
        is_zero = is_plain & (lengths == 1) & (numbers == 0)
        is_whole = is_plain & (point < 0) & (lengths < 8)  # a longer one could be a date or a code
        if is_whole.any():
            is_digits = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
            is_whole &= to_numpy(pc.and_not(is_digits, pc.starts_with(texts, "0"))) | is_zero
        decimals, wholes = int(is_decimal.sum()), int(is_whole.sum())
        self.fits.update({style: wholes for style in ("comma", "integer") if not self._is_ruled_out(style)})
        self.fits["point"] += decimals + wholes
        self.values += decimals + wholes
        self.marks.update({"marked": decimals, "compact-date": int(is_zero.sum())})
        if len(self.examples) <= FEW:
            counted = pc.unique(texts.filter(is_decimal | is_whole))
            self.examples.update(text[:80] for text in counted[: FEW + 1].to_pylist())
        return texts.filter(~(is_decimal | is_whole))

    def merge(self, other: "Evidence") -> None:
        self.values += other.values
        self.placeholders += other.placeholders
        self.markers.update(other.markers)
        self.has_empties |= other.has_empties
        self.fits.update(other.fits)
        self.marks.update(other.marks)
        self.zones |= other.zones
        for style, misfit in other.misfits.items():
            self._note_misfit(style, misfit)
        if len(self.examples) <= FEW:
            self.examples |= other.examples

    def _note_misfit(self, style: str, counted: tuple[int, str]) -> None:
        self.misfits[style] = max(self.misfits.get(style, counted), counted, key=lambda one: one[0])

    def misfit(self, style: str) -> str:
        return self.misfits.get(style, (0, ""))[1]

    def best_styles(self) -> list[str]:
        """The styles that read the most values, if they read at least half and the values are no codes."""
        most = max(self.fits.values(), default=0)
        is_code = self.marks["long"] or self.marks["version"] or self.marks["zero-led"] > STRAY_SHARE * self.values
        is_seasons = self.marks["season"] == most  # 2010-11, 2011-12
        return (
            [style for style in PATTERNS if self.fits[style] == most]
            if 2 * most >= self.values > 0 and not is_code and not is_seasons
            else []
        )

    def kind(self, style: str) -> str:
        dated = "timestamp" if self.marks["timed"] else "date"
        return dated if style in DATE_STYLES else style if style in ("boolean", "integer") else "float"

    def keeps_names(self, style: str) -> bool:
        """Whether reading the values in this style loses none, and turns no two labels or ids into one value."""
        marks = self.marks
        if self.fits[style] != self.values:
            return False
        if style in DATE_STYLES:
            return marks["full-date"] == self.values
        if style == "boolean" or (style == "integer" and not marks["zero-led"] and not marks["adorned"]):
            return True
        plain = [marks["whole"], marks["point-zero"], marks["fraction"]]
        # 7 and 7.0 are one number written by two tools, but 250 and 250.0 beside 250.1 are codes.
        return (sum(plain) == self.values and not all(plain)) or marks["point-zeros"] == self.values

    def same_fractions(self, style: str) -> list[str]:
        """Two spellings of one number, such as 250.1 and 250.10, among a few values that may be codes."""
        texts = sorted(self.examples) if len(self.examples) <= FEW else []
        numbers = parse(pa.array(texts, pa.string()), style).to_pylist()
        repeated = [number for number in numbers if number and number % 1 and numbers.count(number) > 1]
        return [text for text, number in zip(texts, numbers, strict=True) if number in repeated[:1]]

    def strays(self, name: str, style: str) -> str:
        """A sentence on the values that the style cannot read; empty if there are none."""
        what = "dates" if style in DATE_STYLES else "booleans" if style == "boolean" else "numbers"
        if self.fits[style] == self.values:
            return ""
        rows, value = self.misfits.get(style, (0, ""))
        example = f", such as '{value}'" if rows >= MIN_ROWS else rare_example(value)
        return f"Column '{name}' holds {what} but also other values{example}"

    def date_guess(self, name: str, style: str, is_order_guessed: bool = False) -> str:
        """A warning about what reading these dates takes for granted; empty if nothing."""
        guesses = [
            (is_order_guessed, "the order of day and month follows other data (--csv-date-order sets it)"),
            (self.marks["short-year"], "a year of two digits comes last, and lies from 1969 to 2068"),
            (self.marks["month"], "a month stands for its first day"),
        ]
        if style not in DATE_STYLES or not (made := [guess for applies, guess in guesses if applies]):
            return ""
        text = "2024-03" if self.marks["month"] else "03/04/24" if self.marks["short-year"] else "03/04/2024"
        shown = (
            f" So '{text}' is {parse(pa.array([text]), style)[0].as_py():%Y-%m-%d}."
            if style != "iso" or self.marks["month"]
            else ""
        )
        return (
            f"Column '{name}' is read as dates, on the guess that {', and that '.join(made)}.{shown} If that is "
            "wrong, write them like 2024-01-31, or treat them as categories."
        )


def _cast(texts: pa.Array) -> Vector | None:
    try:
        return to_numpy(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
