"""Cutting text where the field's analyzer cuts it, but keeping the spelling that the analyzer throws away.

The lexicon needs no more of the analyzer than that. A spelling goes back to the engine in a `match` query, and the
engine applies its own case folding, stemming and stop words.
"""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from qidf.cluster.flow import run
from qidf.cluster.target import Target
from qidf.statistics.analysis import query_stacks
from qidf.text.words import WORD_BYTES, encoded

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

    @classmethod
    def of(cls, target: Target, index: str) -> "Tokenizer":
        """Learned from what that index's analyzer makes of each symbol in each position."""
        # Each text has a plain word too, so that every index's analyzer makes some term of it.
        places = ("xq{}7", "xq{}qx", "7{}7")
        texts = [" ".join(["xq", *(place.format(symbol) for symbol in string.punctuation)]) for place in places]
        made = run(query_stacks(target.name, target.field, [*texts, "XqXq 数据库"]), target.cluster.read)
        if not all(stack.analyzed for stacks in made for stack in stacks):
            # Document-level security hides the analyzer's work. Most fields have the standard one.
            return cls()
        *seen, others = (
            " ".join(term for stack in stacks if index in (stack.indices or [index]) for term in stack.terms)
            for stacks in made
        )
        anywhere, letters, digits = ({symbol for symbol in string.punctuation if symbol in own} for own in seen)
        kept = ("".join(sorted(symbols)) for symbols in (anywhere, letters - anywhere, digits - anywhere))
        return cls(next(kept), next(kept), next(kept), "XqXq" not in others, "数据库" not in others)

    @cached_property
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
        blanking, joining, joins_letters, joins_digits = self._tables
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

    def tokens(self, text: str) -> list[bytes]:
        return self.spaced([self.encode(text)])[0].split()
