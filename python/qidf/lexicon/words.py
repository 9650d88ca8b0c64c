"""From text to words, and from a word to the stemmed parts that the lexicon knows it by."""

import re
import string
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Generic, TypeVar
from zlib import crc32

import Stemmer

from qidf.lexicon.parts import UNSPACED, split_identifier

WORD_BYTES = frozenset((string.ascii_letters + string.digits + "_").encode()) | frozenset(range(128, 256))
WORDS_ONLY = bytes(byte if byte in WORD_BYTES else 32 for byte in range(256))
#: Anything longer is data, not a name.
LONGEST_WORD = 160
SLICE_CHARACTERS = 2**20
REMEMBERED_WORDS = 200_000

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_BLANK = re.compile(r"\s")
_threads = threading.local()
Key = TypeVar("Key")
Value = TypeVar("Value")


class Remembered(dict[Key, Value], Generic[Key, Value]):
    """A function's results. A hit costs half of what it does in `lru_cache`, and nearly every word is one."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= REMEMBERED_WORDS:
            self.clear()
        value = self[key] = self._function(key)
        return value


@cache
def _spacer() -> Callable[[re.Match[str]], str]:
    import regex

    symbols, unspaced = regex.compile(r"\W"), regex.compile(UNSPACED)
    return lambda run: unspaced.sub(r" \g<0> ", symbols.sub(" ", run[0]))


def encoded(text: str) -> bytes:
    """UTF-8 in which every byte beyond ASCII belongs to a word, so that byte tables can split it."""
    return (text if text.isascii() else _NOT_ASCII.sub(_spacer(), text)).encode()


def words_in(text: str) -> list[bytes]:
    """Each run of word characters."""
    return encoded(text).translate(WORDS_ONLY).split()


def slices(text: str) -> Iterator[str]:
    """A long text in pieces, cut at white space: its words take ten times its memory."""
    start = 0
    while len(text) - start > SLICE_CHARACTERS:
        end = start + SLICE_CHARACTERS
        blank = _BLANK.search(text, end, end + SLICE_CHARACTERS)
        yield text[start : (start := blank.end() if blank else end)]
    yield text[start:]


def _stem(part: str) -> str:
    # A stemmer holds state, so threads cannot share one.
    if not hasattr(_threads, "stem"):
        _threads.stem = Stemmer.Stemmer("english", 0).stemWord
    return str(_threads.stem(part))


stems = Remembered(_stem)


def parts_of(word: bytes) -> tuple[str, ...]:
    """The stemmed parts of a word. Those of a compound are followed by the whole, as one more part."""
    if len(word) > LONGEST_WORD:
        return ()
    pieces = split_identifier(word.decode(errors="ignore"))
    if len(pieces) > 1:
        return (*map(stems.__getitem__, pieces), _stem("".join(pieces)))
    return (stems[pieces[0]],) if pieces else ()


def key_of(part: str) -> int:
    """The file keeps parts as 32-bit hashes. A collision only adds candidates, which rescoring then ranks low."""
    return crc32(part.encode())
