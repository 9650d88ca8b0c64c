"""Scoring a candidate's source as an identifier-aware index would: BM25 over stemmed parts."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from qidf.rank.passages import Integers, Matches, passage_scores
from qidf.rank.question import Question
from qidf.text.parts import WORD
from qidf.text.words import KEY_BYTES, key_of, packed_keys, runs_in
from qidf.weighting import Floats, saturation

K1, B = 1.5, 0.8
#: The first line says what a function, a chunk or an article is. A part there adds this much to its saturated count.
FIRST_LINE, FIRST_LINE_CHARACTERS = 3.0, 160
#: The most that a score gains when the query holds every part of the name that the first line declares.
NAMED = 0.3
#: The word before the first bracket, or the second of a short line such as `def name` or `class Name < Base`.
_NAME = re.compile(r"\b(\w++)\(|^\w+ (?:self\.)?(\w+)(?:\W+\w+){0,3}\W*$")
#: The first line that has a letter and is no annotation.
_FIRST_LINE = re.compile(r"^[ \t]*+(?!@|#\[)(?=.*?[^\W\d_])(.*)", re.MULTILINE)


def without(text: str, passage: str) -> str:
    """`text` less each run of the words of `passage`, whatever lies between them."""
    wanted, words = WORD.findall(passage), list(WORD.finditer(text))
    spelled = [word[0] for word in words]
    kept, start, at = [], 0, 0
    while wanted and at < len(words):
        if spelled[at] == wanted[0] and spelled[at : at + len(wanted)] == wanted:
            kept.append(text[start : words[at].start()])
            at += len(wanted)
            start = words[at - 1].end()
        else:
            at += 1
    return "".join([*kept, text[start:]])


def _first_line(text: str) -> str:
    match = _FIRST_LINE.search(text, 0, 4 * FIRST_LINE_CHARACTERS)
    return match[1][:FIRST_LINE_CHARACTERS] if match else ""


def _keys(words: list[bytes]) -> bytes:
    return b"".join(map(packed_keys, words))


def _name_keys(line: str) -> bytes:
    """Those of the declared name's parts, less the whole."""
    match = _NAME.search(line)
    keys = _keys(runs_in(match[1] or match[2])) if match else b""
    return keys[:-KEY_BYTES] or keys


class Rescorer:
    def __init__(self, question: Question, pack: Callable[[str], tuple[bytes, int]]) -> None:
        """`pack` is `packed_text`, or a cache of it."""
        self._pack = pack
        weights = dict(sorted((key_of(one.stem), one.weight) for one in question.sought))
        self._keys, self._weights = np.array(list(weights), np.uint32), np.array(list(weights.values()))
        # A table on the keys' low bits rules out nearly every part at a fraction of a binary search's cost.
        self._sieve = np.zeros(2**16, np.bool_)
        self._sieve[self._keys.astype(np.uint16)] = True
        self._exact = question.exact
        said = self._matches(np.frombuffer(_keys(question.opening), np.uint32), np.zeros(1, np.intp))
        neighbours = (said.columns[:-1] << 16 | said.columns[1:])[said.places[1:] - said.places[:-1] == 1]
        self._pairs = np.array(sorted(set(neighbours.tolist())), np.intp)

    def _matches(self, keys: NDArray[np.uint32], starts: Integers) -> Matches:
        places = np.flatnonzero(self._sieve.take(keys.astype(np.uint16)))
        columns = self._keys.searchsorted(keys[places])
        held = self._keys.take(columns, mode="clip") == keys[places]
        return Matches(places[held], starts.searchsorted(places[held], side="right") - 1, columns[held])

    def scores(self, texts: Sequence[str], mean_length: float | None = None) -> Floats:
        """`mean_length` is in words. Without it, the texts' own mean serves."""
        bodies, words = zip(*map(self._pack, texts), strict=True)
        lines = list(map(_first_line, texts))
        rows = [*bodies, *(_keys(runs_in(line)) for line in lines), *map(_name_keys, lines)]
        sizes = np.array(list(map(len, rows))) // KEY_BYTES
        keys, starts = np.frombuffer(b"".join(rows), np.uint32), sizes.cumsum() - sizes
        matches, width = self._matches(keys, starts), len(self._keys)
        counts = np.bincount(matches.rows * width + matches.columns, minlength=len(rows) * width)
        body, head, name = counts.reshape(3, len(texts), width)
        lengths = np.array(words)[:, None]
        mean = mean_length or max(float(lengths.mean()), 1.0)
        # The first line's count is scaled up by what `saturation` scales down: it is as telling in a long text.
        frequencies = body + FIRST_LINE * head * (1 - B + B * lengths / mean)
        scores: Floats = saturation(frequencies, lengths, mean, K1, B) @ self._weights
        scores *= 1 + NAMED * name.sum(axis=1) / np.maximum(sizes[-len(texts) :], 1)
        in_bodies = matches.where(matches.rows < len(texts))
        scores += passage_scores(keys, starts[: len(texts)], in_bodies, self._weights, self._pairs)
        if self._exact:
            scores += self._exactness(texts, self._exact) * (scores.max() + 1)
        return scores

    @staticmethod
    def _exactness(texts: Sequence[str], identifier: str) -> Floats:
        """1 for a text that holds the identifier, which puts it above every text that does not."""
        lowered = identifier.lower()
        # With the literal first, the search runs at the speed of `find`.
        pattern = re.compile(rf"{re.escape(lowered)}(?!\w)(?<!\w.{{{len(lowered)}}})")
        return np.array([pattern.search(text.lower()) is not None for text in texts], dtype=np.float64)
