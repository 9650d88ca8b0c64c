"""Scoring a candidate's source as an identifier-aware index would: BM25 over stemmed parts."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from qidf.lexicon.question import Question
from qidf.lexicon.words import Remembered, parts_of, slices, words_in
from qidf.weighting import Floats, saturation

K1, B = 1.6, 0.9
#: The first line says what a function, a chunk or an article is. A part there adds this much to its saturated count.
FIRST_LINE, FIRST_LINE_CHARACTERS = 3.0, 160
#: The most that a score gains when the query holds every part of the name that the first line declares.
NAMED = 0.3
#: The word before the first bracket, or the second of a short line such as `def name` or `class Name < Base`.
_NAME = re.compile(r"\b(\w+)\(|^\w+ (?:self\.)?(\w+)(?:\W+\w+){0,3}\W*$")

_parts = Remembered(parts_of)


def without(text: str, passage: str) -> str:
    """`text` less each run of the words of `passage`, whatever lies between them."""
    wanted, words = re.findall(r"\w+", passage), list(re.finditer(r"\w+", text))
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
    """The first line with a word in it, annotations aside."""
    lines = (line.strip() for line in text[: 8 * FIRST_LINE_CHARACTERS].split("\n", 8))
    telling = (line for line in lines if not line.startswith(("@", "#[")) and any(map(str.isalpha, line)))
    return next(telling, "")[:FIRST_LINE_CHARACTERS]


class Rescorer:
    def __init__(self, question: Question) -> None:
        self._columns = columns = {one.stem: at for at, one in enumerate(question.sought)}
        self._weights = np.array([one.weight for one in question.sought])
        self._exact = question.exact
        self._matches = Remembered[bytes, list[int]](lambda word: [columns[p] for p in _parts[word] if p in columns])

    def _counts(self, words: list[bytes]) -> list[int]:
        return list(chain.from_iterable(map(self._matches.__getitem__, words)))

    def scores(self, texts: Sequence[str], mean_length: float | None = None) -> Floats:
        """`mean_length` is in words. Without it, the texts' own mean serves."""
        shape = len(texts), len(self._weights)
        body, head = np.zeros(shape), np.zeros(shape)
        lengths, named = np.zeros(len(texts)), np.zeros(len(texts))
        for at, text in enumerate(texts):
            for piece in slices(text):
                words = words_in(piece)
                lengths[at] += len(words)
                body[at] += np.bincount(self._counts(words), minlength=shape[1])
            line = _first_line(text)
            head[at] = np.bincount(self._counts(words_in(line)), minlength=shape[1])
            named[at] = self._share_of_name(line)
        mean = mean_length or max(float(lengths.mean()), 1.0)
        # The first line's count is scaled up by what `saturation` scales down: it is as telling in a long text.
        norms = (1 - B + B * lengths / mean)[:, None]
        scores: Floats = saturation(body + FIRST_LINE * head * norms, lengths[:, None], mean, K1, B) @ self._weights
        scores *= 1 + NAMED * named
        if self._exact:
            scores += self._exactness(texts, self._exact) * (1 + NAMED) * self._weights.sum()
        return scores

    def _share_of_name(self, line: str) -> float:
        match = _NAME.search(line)
        parts = _parts[(match[1] or match[2]).encode(errors="ignore")] if match else ()
        inner = parts[:-1] or parts
        return sum(part in self._columns for part in inner) / len(inner) if inner else 0.0

    @staticmethod
    def _exactness(texts: Sequence[str], identifier: str) -> Floats:
        """1 for a text that holds the identifier, which puts it above every text that does not."""
        lowered = identifier.lower()
        # With the literal first, the search runs at the speed of `find`.
        pattern = re.compile(rf"{re.escape(lowered)}(?!\w)(?<!\w.{{{len(lowered)}}})")
        return np.array([pattern.search(text.lower()) is not None for text in texts], dtype=np.float64)
