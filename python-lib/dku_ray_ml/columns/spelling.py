"""The ways in which numbers, dates and booleans are written as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Vector, blank_where, is_visible_ascii, to_numpy

_GAP = "[ '\u2019\u00a0\u202f]"
_CURRENCY = "[$€£¥]"


def _number(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_GAP})\d{{3}})+)"
    digits = rf"({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?"
    sign, before, after = "[+\u2212-]?", f"({_CURRENCY}{_GAP}?)?", f"({_GAP}?(%|{_CURRENCY}))?"
    owed = rf"{before}\( ?{before}{digits}{after} ?\){after}|{before}{digits}{after} ?-{after}"  # as ledgers have it
    return rf"^({sign}{before}{sign}{digits}{after}|{owed}|[+-]?(?i:inf|infinity))$"


_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>0?[1-9]|1[0-2])", r"(?P<day>0?[1-9]|[12]\d|3[01])"
_SHORT_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:[T ](?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[AaPp][Mm])?(?:Z|UTC|(?P<sign>[+-])(?P<east_hours>\d\d):?(?P<east_minutes>\d\d)?)?)?$"
)
PATTERNS = {
    "boolean": r"^(?i:true|false)$",
    "integer": r"^[+-]?\d{1,18}$",
    "point": _number(r"\.", ","),
    "comma": _number(",", r"\."),
    "iso": rf"^{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME}",
    "dmy": rf"^{_DAY}[-/.]{_MONTH}[-/.]{_SHORT_YEAR}{_TIME}",
    "mdy": rf"^{_MONTH}[-/]{_DAY}[-/]{_SHORT_YEAR}{_TIME}",
}
_DURATION = (  # as pandas writes one, or a time of day
    r"^(?:(?P<days>-?\d+) days?,? ?)?\+?(?:(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_ZONE = r":\d\d(?:\.\d+)? ?(?:[AaPp][Mm])?(?P<zone>Z|UTC|[+-]\d\d:?(?:\d\d)?)$"
_MONTH_NAMES = "January February March April May June July August September October November December".split()
BOUND = r"^\s*(?:[<>]=?|[≤≥]) ?([-+.,]?\d)"  # the start of a reading past a limit, such as <0.5
DATE_STYLES = ("iso", "dmy", "mdy")
MISSING = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"]
# Missing among numbers or dates, yet a fair category among words.
PLACEHOLDERS = [
    "?",
    "-",
    "--",
    ".",
    "\u2013",
    "\u2014",
    "None",
    "none",
    "na",
    "NaT",
    "#DIV/0!",
    "#VALUE!",
    "#NUM!",
    *MISSING,
]


def matches(texts: pa.Array, style: str) -> pa.Array:
    texts = _narrow(texts)
    return pc.match_substring_regex(_year_first(texts) if style == "iso" else texts, PATTERNS[style])


def parse(texts: pa.Array, style: str) -> pa.Array:
    """Read strings written in `style`. Those that are not become null."""
    texts = _narrow(texts)
    if style in DATE_STYLES:
        distinct = pc.dictionary_encode(texts)
        return _instants(distinct.dictionary, style).take(distinct.indices)
    if style == "duration":
        return _seconds(texts)
    if style == "boolean":
        return pc.equal(pc.utf8_lower(blank_where(pc.invert(matches(texts, style)), texts)), "true")
    try:
        if style != "comma":
            return texts.cast(pa.int64() if style == "integer" else pa.float64())
    except pa.ArrowInvalid:
        pass
    texts = blank_where(pc.invert(matches(texts, style)), texts)
    if style == "integer":
        return pc.utf8_ltrim(texts, "+").cast(pa.int64())
    group = r"\." if style == "comma" else ","
    plain = pc.replace_substring_regex(texts, f"{group}|{_GAP}|{_CURRENCY}|%", "")
    plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "\u2212", "-")
    plain = pc.replace_substring_regex(plain, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    numbers = blank_where(pc.match_substring_regex(plain, "^[+-]{2}"), plain).cast(pa.float64())
    return pc.if_else(pc.match_substring(texts, "%"), pc.divide(numbers, 100.0), numbers)


def zones_of(texts: pa.Array) -> pa.Array:
    """The zone that each date ends with, as written; empty if it has none, and null if it is no date."""
    zones = pc.struct_field(pc.extract_regex(texts, _ZONE), "zone")
    return pc.coalesce(zones, pc.if_else(pc.match_substring_regex(texts, r"\d ?([AaPp][Mm])?$"), "", None))


def from_compact(numbers: Vector) -> pa.Array:
    """Numbers such as 20240131 as instants; null where one is no such date."""
    is_near = ((numbers > 19_000_000) & (numbers < 22_000_000)) | (numbers == 99_991_231)
    whole = np.where(is_near, numbers, 0).astype(np.int64)
    months = whole // 100 % 100
    month = ((whole // 10_000 - 1970) * 12 + months - 1).astype("datetime64[M]")
    day = month.astype("datetime64[D]") + (whole % 100 - 1).astype("timedelta64[D]")
    is_date = is_near & (whole == numbers) & (months >= 1) & (months <= 12) & (day.astype("datetime64[M]") == month)
    return pa.array(day.astype("datetime64[ms]"), mask=~is_date)


def _narrow(texts: pa.Array) -> pa.Array:
    """With the full-width digits of East Asian keyboards as plain ones."""
    if is_visible_ascii(texts) or not pc.string_is_ascii(texts).false_count:
        return texts
    return pc.if_else(pc.match_substring_regex(texts, "[\uff10-\uff19]"), pc.utf8_normalize(texts, "NFKC"), texts)


def _seconds(texts: pa.Array) -> pa.Array:
    parts = pc.extract_regex(blank_where(pc.is_in(texts, pa.array(["", "+"])), texts), _DURATION)
    days, hours, minutes, seconds = (
        to_numpy(pc.utf8_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.float64()))
        for name in ("days", "hours", "minutes", "seconds")
    )
    nanoseconds = ((days * 24 + hours) * 60 + minutes) * 60e9 + np.rint(seconds * 1e9)
    return pa.array(nanoseconds / 1e9, from_pandas=True)


def _year_first(texts: pa.Array) -> pa.Array:
    """Dates with one reading only, as ISO: 5 Mar 2024, March 5, 2024, and the month 2024-03 as its first day."""
    if pc.match_substring_regex(texts, r"^(\d\d?[ -])?[A-Za-z]{3,9}[ -][\d, ]*\d{4}").true_count:
        for number, name in enumerate(_MONTH_NAMES, 1):
            month = f"(?i:{name}|{name[:3]})"
            for layout in (rf"^(\d\d?)[ -]{month}[ -](\d{{4}})", rf"^{month} (\d\d?),? (\d{{4}})"):
                texts = pc.replace_substring_regex(texts, layout, rf"\2-{number:02d}-\1")
    return pc.replace_substring_regex(texts, r"^(\d{4}-\d\d)$", r"\1-01")


def _instants(texts: pa.Array, style: str) -> pa.Array:
    parts = pc.extract_regex(_year_first(texts), PATTERNS[style])

    def text(name: str) -> pa.Array:
        return pc.fill_null(pc.struct_field(parts, name), "")

    def number(name: str) -> Vector:
        return to_numpy(pc.utf8_lpad(text(name), 1, "0").cast(pa.float64()))

    year = number("year")
    year = year + np.where(to_numpy(pc.utf8_length(text("year"))) == 2, np.where(year < 69, 2000, 1900), 0)
    month = ((year - 1970) * 12 + number("month") - 1).astype(np.int64).astype("datetime64[M]")
    day = month.astype("datetime64[D]") + (number("day") - 1).astype(np.int64).astype("timedelta64[D]")
    half = to_numpy(pc.utf8_lower(text("half")))
    hour = np.where(half == "", number("hour"), number("hour") % 12 + 12 * (half == "pm"))
    east = (number("east_hours") * 60 + number("east_minutes")) * np.where(to_numpy(text("sign")) == "-", -1, 1)
    micros = np.rint(((hour * 60 + number("minute") - east) * 60 + number("second")) * 1e6).astype(np.int64)
    invalid = to_numpy(parts.is_null()) | (day.astype("datetime64[M]") != month)
    return pa.array(day.astype(np.int64) * 86_400_000_000 + micros, pa.timestamp("us"), mask=invalid)
