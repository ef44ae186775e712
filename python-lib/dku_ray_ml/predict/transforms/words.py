"""A text's score by the words, and pairs of words, that it holds."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from ...columns.arrays import Matrix, Vector
from .derived import PRECISION, Derived, Inputs, positions, unlearned
from .text import Texts

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han, where each character is a word
_PUNCTUATION = r"\x00-/:-@\[-`{-\xbf" + "\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20"
_WORD = re.compile(f"[^{_PUNCTUATION}{UNSPACED}]+|[!?{UNSPACED}]")
_READ_CHARACTERS, _TEXTS_AT_ONCE = 20_000, 2000


def words_of(text: str) -> list[str]:
    return _WORD.findall(text[:_READ_CHARACTERS].casefold())


def term_keys(texts: Texts, numbers: Mapping[str, int]) -> Iterator[tuple[Vector, Vector]]:
    """Rows, and a key for each known word and pair of such words in them. A row's keys come together."""
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        words = [words_of(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
        rows = start + np.repeat(np.arange(len(words)), [len(some) for some in words])
        found = np.fromiter(map(numbers.get, chain.from_iterable(words), repeat(0)), np.int64, len(rows))
        is_pair = (rows[1:] == rows[:-1]) & (found[1:] > 0) & (found[:-1] > 0)
        pairs = found[:-1][is_pair] * (len(numbers) + 1) + found[1:][is_pair]
        span = (len(numbers) + 1) ** 2
        keys = np.sort(np.concatenate([(rows * span + found)[found > 0], rows[1:][is_pair] * span + pairs]))
        yield np.divmod(keys[np.diff(keys, prepend=-1) > 0], span)


@dataclass(eq=False)
class Words(Derived):
    words: list[str] = field(default_factory=list)
    # A word's number from 1; for a pair, first * (len(words) + 1) + second.
    keys: Vector = field(default_factory=unlearned)
    # A text's score is divided by the root of the sum of their squares.
    rarities: Vector = field(default_factory=unlearned)
    weights: Vector = field(default_factory=unlearned)  # for each key in turn, one for each feature

    kind = "words"

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, 1)}

    def apply(self, inputs: Inputs) -> Matrix:
        texts, weights = inputs.texts[self.sources[0]], self.weights.reshape(-1, self.width)
        sums, squares = np.zeros((self.width, len(texts))), np.zeros(len(texts))
        for rows, keys in term_keys(texts, self.numbers):
            terms = positions(self.keys, keys)
            rows, terms = rows[terms >= 0], terms[terms >= 0]
            squares += np.bincount(rows, self.rarities[terms] ** 2, len(texts))
            sums += [np.bincount(rows, column[terms], len(texts)) for column in weights.T]
        scores: Matrix = (sums * PRECISION / np.sqrt(np.maximum(squares, 1))).T
        return scores
