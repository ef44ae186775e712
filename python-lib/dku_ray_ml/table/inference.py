"""Deciding what a text file's column holds: from its role, and then from all of its values, not the first few."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ..columns.spelling import DATE_STYLES, MISSING, matches
from ..errors import listed
from ..spec.settings import JobSettings
from .evidence import FEW, STRAY_SHARE, Evidence

_RIVALS = {"point": "comma", "comma": "point", "dmy": "mdy", "mdy": "dmy"}
_CAPITAL_CODE = re.compile(r"(?!YES$|TRUE$|FALSE$)[A-Z]{2,5}")


@dataclass(frozen=True)
class Hints:
    """What is known of a table's columns before it is read."""

    styles: Mapping[str, str] = field(default_factory=dict)  # as training read them; an empty one stands for text
    markers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # what means missing in these text columns
    names: Collection[str] = ()  # columns that hold names and not amounts
    target: str = ""
    parsed: Collection[str] | None = None  # set: all other columns stay as they are written
    keeps_bounds: bool = True  # false: a value such as <0.5 is missing, as it was for runs before format 3
    expected: Collection[str] = ()  # columns that the table may name in another spelling
    others: Collection[str] = ()  # columns of the training table that are not those

    def is_verbatim(self, name: str) -> bool:
        return self.parsed is not None and name not in self.parsed

    def under(self, spellings: Mapping[str, Sequence[str]]) -> "Hints":
        """With what is known of each column also under its other `spellings`."""
        ours = {own: name for name, owns in spellings.items() for own in owns}

        def extended(names: Collection[str]) -> list[str]:
            return [*names, *(own for own, name in ours.items() if name in names)]

        return replace(
            self,
            styles={own: self.styles[ours.get(own, own)] for own in extended(self.styles)},
            markers={own: self.markers[ours.get(own, own)] for own in extended(self.markers)},
            names=extended(self.names),
            parsed=None if self.parsed is None else extended(self.parsed),
        )


@dataclass(frozen=True)
class Reading:
    kind: str
    style: str = ""
    is_lossy: bool = False  # the parsed values say less than the text, or rest on a guess
    needs_style: bool = False  # the same text in a frame cannot be read without knowing its style
    problem: str = ""
    warning: str = ""
    markers: tuple[str, ...] = ()  # what means missing here


def readings(columns: dict[str, Evidence], separator: str, settings: JobSettings, hints: Hints) -> dict[str, Reading]:
    """Where two styles fit a column, a setting decides, else the other columns, else training."""
    typed = [(styles, seen) for seen in columns.values() if (styles := seen.best_styles())]
    whole = [(styles, seen) for styles, seen in typed if seen.fits[styles[0]] == seen.values]
    preferences: list[set[str]] = [
        {settings.csv_decimal, settings.csv_date_order},
        {styles[0] for styles, _ in whole if len(styles) == 1},
        set(hints.styles.values()),
    ]
    proven_markers = {marker for _, seen in whole for marker in seen.markers} | {"\\N"}
    found = {}
    for name, seen in columns.items():
        reading = _reading(name, seen, preferences, separator, hints)
        if name in hints.names and not _keeps_names(reading, seen, name == hints.target):
            reading = Reading("text")
        if name == hints.target and reading.kind == "float" and (same := seen.same_fractions(reading.style)):
            merged = f"{listed(same)} in '{name}' are read as one number. If they are classes, set the task."
            reading = replace(reading, warning=f"{reading.warning} {merged}".strip())
        if reading.kind == "text" and not settings.csv_missing:
            reading = _with_markers(reading, name, seen, proven_markers, hints)
        found[name] = replace(reading, markers=tuple(MISSING)) if reading.style else reading
    return found


def _keeps_names(reading: Reading, seen: Evidence, is_target: bool) -> bool:
    """A "?" among codes is one more code, but among labels it is no label."""
    has_odd_names = seen.placeholders > seen.markers.total() and not is_target
    return reading.kind == "empty" or (bool(reading.style) and seen.keeps_names(reading.style) and not has_odd_names)


def _with_markers(reading: Reading, name: str, seen: Evidence, proven: set[str], hints: Hints) -> Reading:
    """Whether NA and its kin are names in a column of text. They are not if this table's numbers use them too."""
    if name in hints.markers:
        return replace(reading, markers=hints.markers[name])
    are_names = seen.values and (seen.has_empties or (name in hints.names and name != hints.target))
    is_among_codes = seen.examples and all(map(_CAPITAL_CODE.fullmatch, seen.examples))  # North America, Namibia
    markers = tuple(m for m in MISSING if m in proven or not (are_names or (m == "NA" and is_among_codes)))
    if not seen.values and seen.placeholders == seen.markers.total():
        return Reading("empty", markers=markers)
    if name == hints.target and (guessed := [m for m in markers if seen.markers[m] and m not in proven]):
        warning = (
            f"'{guessed[0]}' in '{name}' is taken as no label. If it is a class, set --csv-missing to another word."
        )
        return replace(reading, markers=markers, warning=f"{reading.warning} {warning}".strip())
    return replace(reading, markers=markers)


def _reading(name: str, seen: Evidence, preferences: list[set[str]], separator: str, hints: Hints) -> Reading:
    styles, trained = seen.best_styles(), hints.styles.get(name)
    if trained == "" or not styles:
        return Reading("text" if seen.values or seen.placeholders else "empty")
    style = styles[0]
    if strays := seen.strays(name, style):
        if style in _RIVALS and _fits(seen.misfit(style), _RIVALS[style]):
            return Reading("text", problem=f"{strays}, written the other way round. Write them all alike.")
        if not trained and (seen.values - seen.fits[style] > STRAY_SHARE * seen.values or len(seen.examples) <= FEW):
            return Reading("text")
        if seen.marks["bound"] and hints.keeps_bounds:
            return Reading("text")  # whoever reads the column knows what to make of <0.5
    is_guessed = False
    if style != "integer" and len(styles) > 1:
        is_plain = style == "point" and (
            not seen.marks["marked"] or (separator != ";" and not seen.marks["comma-marked"])
        )
        choices = [preferred & set(styles) for preferred in (*preferences, {style} if is_plain else set())]
        is_guessed = len(choices[0]) != 1
        if not (style := next((choice.pop() for choice in choices if len(choice) == 1), "")):
            flag = "--csv-date-order" if styles[0] in DATE_STYLES else "--csv-decimal"
            example = max(sorted(seen.examples), key=len)
            return Reading(
                "text",
                problem=(
                    f"Column '{name}' holds values such as '{example}', which can be read in two ways. Say which with "
                    f"{flag} {' or '.join(styles)}."
                ),
            )
    is_lossy = bool(strays or any(seen.marks[mark] for mark in ("adorned", "zero-led", "month", "short-year")))
    is_lossy |= is_guessed and style in DATE_STYLES
    needs_style = bool(strays or style in ("comma", "dmy", "mdy") or seen.marks["comma-marked"])
    warnings = [strays and f"{strays}. They count as missing.", seen.date_guess(name, style, is_guessed)]
    return Reading(seen.kind(style), style, is_lossy, needs_style, warning=" ".join(filter(None, warnings)))


def _fits(text: str, style: str) -> bool:
    return bool(matches(pa.array([text]), style)[0].as_py())
