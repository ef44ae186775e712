"""Telling that two column names, or two values, differ only in how they were typed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_BETWEEN_WORDS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")


def value_key(text: str) -> str:
    """The same for "Très bien", "TRES_BIEN" and "très-bien.", but not for A+ and A-."""
    folded = unicodedata.normalize("NFKD", _INVISIBLE.sub("", text)).casefold()
    return re.sub(r"(?<=[^\W\d])\.$", "", _BETWEEN_WORDS.sub(" ", _LATIN_ACCENTS.sub("", folded)).strip())


def indexes_by_key(values: Iterable[str]) -> dict[str, int]:
    """Each value's index under its `value_key`, unless another value has that key too."""
    keys = list(map(value_key, values))
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def name_key(name: str) -> str:
    """The same for order_date, "Order Date" and orderDate, but not for x1_2 and x12."""
    return re.sub(r"(?<!\d)[ .-]+|[ .-]+(?!\d)", "", value_key(name))


def other_spellings(
    wanted: Collection[str], present: Iterable[str], others: Collection[str] = ()
) -> dict[str, list[str]]:
    """Maps each wanted column that has another spelling to the present names that match it, the exact one first.

    `others` are known to be different columns, however alike their names are.
    """
    by_key, known = defaultdict(list), {*wanted, *others}
    for name in present if wanted else ():
        by_key[name_key(name)].append(name)
    uses = Counter(map(name_key, known))
    found = {name: by_key[key] for name in wanted if uses[key := name_key(name)] == 1}
    return {name: sorted(spellings, key=name.__ne__) for name, spellings in found.items() if set(spellings) - {name}}
