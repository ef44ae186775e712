"""Finding values in a vocabulary, in whatever form a file or a frame gives them."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ...columns.arrays import blank_where
from ...columns.matching import indexes_by_key, value_key
from ...columns.spelling import MISSING, parse
from ...columns.values import as_names, as_text, kind_of, normalised

_PAST_FLOAT64 = r"^[+-]?\d{16,}(\.0*)?$"  # such digits would meet those of another code
_ZERO_LED = r"^[+-]?0\d\d"  # a code, where 01 can be a month


class Vocabulary:
    def __init__(self, values: list[str], name: str, kind: str, date_style: str, ignores_case: bool) -> None:
        """`kind` is what training found in the column."""
        self._known, self._name, self._kind = pa.array(values, pa.string()), name, kind
        self._styles = dict.fromkeys(("point", "comma", "boolean", "iso", date_style, "duration"))
        self._ignores_case = ignores_case

    def look_up(self, column: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The values as text, null where missing, and their codes, null where unknown."""
        texts = as_names(column, self._name)
        codes = pc.index_in(texts, self._known)
        if codes.null_count == texts.null_count:
            return texts, codes
        distinct = pc.dictionary_encode(texts)
        spelled = normalised(distinct.dictionary)
        codes = pc.index_in(spelled, self._known)
        is_text = kind_of(column.type) in ("text", "binary")
        if not (is_text and self._kind == "text"):  # one side has values, whose spelling means nothing
            unknown = blank_where(codes.is_valid(), spelled)
            unknown = blank_where(pc.match_substring_regex(unknown, _ZERO_LED), unknown)
            codes = pc.coalesce(codes, pc.index_in(self._as_values(unknown), self._known_values, skip_nulls=True))
        if self._kind == "float" and kind_of(column.type) == "float":  # perhaps a float32 that was widened on its way
            wide = parse(spelled, "point")
            narrow = wide.cast(pa.float32(), safe=False)
            narrow = blank_where(pc.not_equal(narrow, wide), narrow)
            codes = pc.coalesce(codes, pc.index_in(as_text(narrow, self._name), self._known))
        is_marker = pc.and_(codes.is_null(), pc.is_in(spelled, pa.array(MISSING)))
        spelled = blank_where(is_marker, spelled)
        if self._ignores_case and is_text:
            codes = pc.coalesce(codes, self._codes_of_alike(blank_where(codes.is_valid(), spelled)))
        return spelled.take(distinct.indices), codes.take(distinct.indices)

    def _codes_of_alike(self, texts: pa.Array) -> pa.Array:
        return pa.array([text and self._by_key.get(value_key(text)) for text in texts.to_pylist()], pa.int32())

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return indexes_by_key(self._known.to_pylist())

    @cached_property
    def _known_values(self) -> pa.Array:
        """Null where two categories are the same value."""
        forms = self._as_values(self._known)
        values, counts = pc.value_counts(forms).flatten()
        return blank_where(pc.is_in(forms, values.filter(pc.greater(counts, 1))), forms)

    def _as_values(self, texts: pa.Array) -> pa.Array:
        """One spelling for each number, boolean, date or duration."""
        short = blank_where(pc.match_substring_regex(texts, _PAST_FLOAT64), texts)
        readings = [parse(pc.replace_substring_regex(texts, r"\.0$", ""), "integer")]
        readings += [parse(short, style) for style in self._styles]
        return pc.coalesce(*(as_text(reading, self._name) for reading in readings))
