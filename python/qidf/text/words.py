"""From text to words, and from a word to the stemmed parts that the lexicon knows it by."""

import re
import string
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache
from typing import Generic, TypeVar
from zlib import crc32

import Stemmer

from qidf.text.parts import UNSPACED, pieces_of

WORD_BYTES = frozenset((string.ascii_letters + string.digits + "_").encode()) | frozenset(range(128, 256))
WORDS_ONLY = bytes(byte if byte in WORD_BYTES else 32 for byte in range(256))
#: Anything longer is data, not a name.
LONGEST_WORD = 160
SLICE_CHARACTERS = 2**20
KEY_BYTES, LINE_KEY = 4, 0
REMEMBERED_WORDS = 200_000

_LINE = bytes(KEY_BYTES)
_WORDS_AND_LINES = WORDS_ONLY[:10] + b"\0" + WORDS_ONLY[11:]
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_BLANK = re.compile(r"\s")
Key = TypeVar("Key", str, bytes)
Value = TypeVar("Value")


class Remembered(dict[Key, Value], Generic[Key, Value]):
    """A function's results. A hit costs half of what it does in `lru_cache`, and nearly every word is one."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function: Callable[[Key], Value] = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= REMEMBERED_WORDS:
            self.clear()
        value = self._function(key)
        if len(key) <= LONGEST_WORD:
            self[key] = value
        return value


@cache
def _spacer(apart: bool) -> Callable[[re.Match[str]], str]:
    import regex

    symbols, unspaced = regex.compile(r"\W"), regex.compile(UNSPACED)
    return lambda run: unspaced.sub(r" \g<0> " if apart else r"\g<0>", symbols.sub(" ", run[0]))


def encoded(text: str, apart: bool = True) -> bytes:
    """UTF-8 in which every byte beyond ASCII belongs to a word, so that byte tables can split it.

    `apart` makes a word of each Chinese or Japanese character.
    """
    return (text if text.isascii() else _NOT_ASCII.sub(_spacer(apart), text)).encode()


def words_in(text: str) -> list[bytes]:
    """Each run of word characters."""
    return encoded(text).translate(WORDS_ONLY).split()


def runs_in(text: str) -> list[bytes]:
    """As `words_in`, but quicker: symbols beyond ASCII are left in, for `packed_keys` to deal with once."""
    return text.encode(errors="replace").translate(WORDS_ONLY).split()


def packed_text(text: str) -> tuple[bytes, int]:
    """The keys of a text's parts, with `LINE_KEY` before and after each line; and how many words it has."""
    pieces, words = [_LINE], 0
    for piece in slices(text):
        lined = piece.encode(errors="replace").translate(_WORDS_AND_LINES)
        spaced = lined.replace(b"\0", b" \0 ")
        runs = spaced.split()
        words += len(runs) - (len(spaced) - len(lined)) // 2
        pieces.append(b"".join(map(packed_keys, runs)))
    return b"".join([*pieces, _LINE]), words


def slices(text: str) -> Iterator[str]:
    """A long text in pieces, cut at white space: its words take ten times its memory."""
    start = 0
    while len(text) - start > SLICE_CHARACTERS:
        end = start + SLICE_CHARACTERS
        blank = _BLANK.search(text, end, end + SLICE_CHARACTERS)
        yield text[start : (start := blank.end() if blank else end)]
    yield text[start:]


class _Stemmers(threading.local):
    """A stemmer holds state, so threads cannot share one."""

    def __init__(self) -> None:
        self.stem: Callable[[str], str] = Stemmer.Stemmer("english", 0).stemWord


_stemmers = _Stemmers()


def stem_of(piece: str) -> str:
    return _stemmers.stem(piece.lower())


def key_of(part: str) -> int:
    """The file keeps parts as 32-bit hashes, so about one rare part in a thousand shares its key on a large index."""
    return crc32(part.encode())


def _pieces(word: bytes) -> list[str]:
    return pieces_of(word.decode(errors="ignore")) if len(word) <= LONGEST_WORD else []


def parts_of(word: bytes) -> list[str]:
    """The stemmed parts of a word. Those of a compound are followed by the whole, as one more part."""
    pieces = _pieces(word)
    return list(map(stem_of, [*pieces, "".join(pieces)] if len(pieces) > 1 else pieces))


def _packed(piece: str) -> bytes:
    return key_of(stem_of(piece)).to_bytes(KEY_BYTES, sys.byteorder)


_packed_piece = Remembered(_packed).__getitem__


def _packed_run(run: bytes) -> bytes:
    if run == b"\0":
        return _LINE
    if not run.isalnum():
        words = run.translate(WORDS_ONLY).split() if run.isascii() else words_in(run.decode(errors="ignore"))
        if words != [run]:
            return b"".join(map(packed_keys, words))
    pieces = _pieces(run)
    keys = b"".join(map(_packed_piece, pieces))
    return keys + _packed("".join(pieces)) if len(pieces) > 1 else keys


#: The keys of `parts_of` each word in a run, as bytes. A join makes an array of them with no loop in Python.
packed_keys: Callable[[bytes], bytes] = Remembered(_packed_run).__getitem__
