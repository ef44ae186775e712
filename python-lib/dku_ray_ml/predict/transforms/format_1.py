"""How the categories of a run of release 0.1 are read, so that it predicts as it did."""

import pyarrow as pa
import pyarrow.compute as pc

from ...columns.extensions import stored
from ...columns.spelling import parse
from ...columns.values import as_text, kind_of
from .vocabulary import Vocabulary


class VerbatimVocabulary(Vocabulary):
    """The rules of a run that records none: its categories are as they were written, in any Unicode form."""

    def look_up(self, column: pa.Array) -> tuple[pa.Array, pa.Array]:
        texts = as_text(stored(column), self._name)
        codes = pc.index_in(texts, self._known)
        if codes.null_count == texts.null_count:
            return texts, codes
        if kind_of(stored(column).type) == "text":
            return texts, pc.coalesce(codes, pc.index_in(pc.utf8_trim_whitespace(texts), self._known))
        return texts, pc.coalesce(codes, pc.index_in(texts, self._known_values, skip_nulls=True))

    def _as_values(self, texts: pa.Array) -> pa.Array:
        return pc.coalesce(*(as_text(parse(texts, style), self._name) for style in ("integer", "point", "boolean")))
