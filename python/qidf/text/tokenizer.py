"""Cutting text where the field's analyzer cuts it, but keeping the spelling that the analyzer throws away.

The lexicon needs no more of the analyzer than that. A spelling goes back to the engine in a `match` query, and the
engine applies its own case folding, stemming and stop words.
"""

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, filterfalse

import numpy as np
from numpy.typing import NDArray

from qidf.text.words import LONGEST_WORD, WORD_BYTES, encoded

#: An analyzer that keeps this many ASCII symbols splits at white space alone.
NEARLY_ALL_SYMBOLS = 24


def _table(members: bytes) -> NDArray[np.bool_]:
    return np.isin(np.arange(256), list(members))


LETTERS = _table(string.ascii_letters.encode() + bytes(range(128, 256)))
DIGITS = _table(string.digits.encode())


@dataclass(frozen=True)
class Tokenizer:
    #: The ASCII symbols that stay in a token: anywhere, between two letters, and between two digits.
    anywhere: str = "_"
    between_letters: str = "'.:"
    between_digits: str = "',.;"
    folds_case: bool = True
    splits_ideographs: bool = True

    @cache  # noqa: B019
    def _tables(self) -> tuple[bytes, bytes, NDArray[np.bool_], NDArray[np.bool_]]:
        letters, digits = self.between_letters.encode(), self.between_digits.encode()
        kept = WORD_BYTES - {ord("_")} | {*self.anywhere.encode(), *letters, *digits}
        blanking = bytes(byte if byte in kept else 32 for byte in range(256))
        return blanking, _table(letters + digits).tobytes(), _table(letters), _table(digits)

    def fold(self, spelling: str) -> str:
        """In lower case, if the analyzer makes one term of spellings that differ only by case."""
        return spelling.lower() if self.folds_case else spelling

    def encode(self, text: str) -> bytes:
        if len(self.anywhere) >= NEARLY_ALL_SYMBOLS:
            return text.encode(errors="replace")
        return encoded(text, self.splits_ideographs)

    def spaced(self, texts: Sequence[bytes]) -> list[bytes]:
        """Each encoded text with spaces in place of all that is in no token. Many at once, for numpy's sake."""
        blanking, joining, joins_letters, joins_digits = self._tables()
        joined = b" ".join([b"", *texts, b""]).translate(blanking)
        data = np.frombuffer(joined, np.uint8).copy()
        at = np.flatnonzero(np.frombuffer(joined.translate(joining), np.bool_))
        before, symbol, after = data[at - 1], data[at], data[at + 1]
        stays = joins_letters[symbol] & LETTERS[before] & LETTERS[after]
        stays |= joins_digits[symbol] & DIGITS[before] & DIGITS[after]
        data[at[~stays]] = 32
        joined = data.tobytes()
        starts = accumulate((len(text) + 1 for text in texts), initial=1)
        return [joined[start : start + len(text)] for start, text in zip(starts, texts, strict=False)]

    def distinct_tokens(self, texts: Sequence[bytes]) -> Iterator[set[bytes]]:
        """Of each text in UTF-8, less those that are too long for a name."""
        for spaced in self.spaced(texts):
            tokens = set(spaced.split())
            if not spaced.isascii():
                # Only these can hold a symbol beyond ASCII, and looking for those in the whole text is slow.
                wide = list(filterfalse(bytes.isascii, tokens))
                tokens.difference_update(wide)
                tokens.update(self.tokens(b" ".join(wide).decode()))
            if len(spaced) > LONGEST_WORD and max(map(len, tokens), default=0) > LONGEST_WORD:
                tokens = {token for token in tokens if len(token) <= LONGEST_WORD}
            yield tokens

    def tokens(self, text: str) -> list[bytes]:
        return self.spaced([self.encode(text)])[0].split()
