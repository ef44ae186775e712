"""A text's score: a ridge regression on the TF-IDF of its words and pairs of words, each counted once."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from ...columns.arrays import Matrix, Vector
from .derived import PRECISION, Derived, Inputs, positions, unlearned
from .text import Texts

_PUNCTUATION = r"\x00-/:-@\[-`{-\xbf" + "\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20"
# Scripts with no spaces between the words. There, each character with its vowel signs and other marks counts as one.
UNSPACED = (
    "\u0e00-\u109f"  # Thai, Lao, Tibetan, Myanmar
    "\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\ua980-\ua9ff\uaa60-\uaadf"  # Khmer, Tai, Balinese, Javanese and their kin
    "\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f\ua000-\ua4cf"  # kana, Bopomofo, Yi
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
_MARKS = "".join(
    character
    for character in map(chr, (*range(0x0E00, 0x1B80), *range(0xA980, 0xAAE0)))
    if unicodedata.category(character).startswith("M")
)
TOKEN_PATTERN = f"[^{_PUNCTUATION}{UNSPACED}]+|[!?]|[{UNSPACED}][{_MARKS}]*"
_FORMAT_2_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_FORMAT_2_PATTERN = f"[^{_PUNCTUATION}{_FORMAT_2_UNSPACED}]+|[!?{_FORMAT_2_UNSPACED}]"
_READ_CHARACTERS, _TEXTS_AT_ONCE = 20_000, 2000


def words_of(text: str, token_pattern: str) -> list[str]:
    return re.findall(token_pattern, text[:_READ_CHARACTERS].casefold())


def term_keys(texts: Texts, numbers: Mapping[str, int], token_pattern: str) -> Iterator[tuple[Vector, Vector]]:
    """Rows, and a key for each known word and pair of such words in them. A row's keys come together."""
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        words = [words_of(text, token_pattern) for text in texts[start : start + _TEXTS_AT_ONCE]]
        rows = start + np.repeat(np.arange(len(words)), [len(some) for some in words])
        found = np.fromiter(map(numbers.get, chain.from_iterable(words), repeat(0)), np.int64, len(rows))
        is_pair = (rows[1:] == rows[:-1]) & (found[1:] > 0) & (found[:-1] > 0)
        pairs = found[:-1][is_pair] * (len(numbers) + 1) + found[1:][is_pair]
        span = (len(numbers) + 1) ** 2
        keys = np.sort(np.concatenate([(rows * span + found)[found > 0], rows[1:][is_pair] * span + pairs]))
        yield np.divmod(keys[np.diff(keys, prepend=-1) > 0], span)


@dataclass(eq=False)
class TfidfRidge(Derived):
    words: list[str] = field(default_factory=list)
    # A word's number from 1; for a pair, first * (len(words) + 1) + second.
    keys: Vector = field(default_factory=unlearned)
    idf: Vector = field(default_factory=unlearned, metadata={"stored_as": "rarities"})  # of each key
    weights: Vector = field(default_factory=unlearned)  # for each key in turn, one for each feature
    token_pattern: str = _FORMAT_2_PATTERN  # what a word is

    kind = "words"

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, 1)}

    def apply(self, inputs: Inputs) -> Matrix:
        texts, weights = inputs.texts[self.sources[0]], self.weights.reshape(-1, self.width)
        sums, squares = np.zeros((self.width, len(texts))), np.zeros(len(texts))
        for rows, keys in term_keys(texts, self.numbers, self.token_pattern):
            terms = positions(self.keys, keys)
            rows, terms = rows[terms >= 0], terms[terms >= 0]
            squares += np.bincount(rows, self.idf[terms] ** 2, len(texts))
            sums += [np.bincount(rows, column[terms], len(texts)) for column in weights.T]
        scores: Matrix = (sums * PRECISION / np.sqrt(np.maximum(squares, 1))).T
        return scores
