"""A candidate's text, read into what the features need. That does not depend on the query, so it can be cached."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qidf.lexicon.arrays import Integers
from qidf.text.declarations import Declaration, declarations_in
from qidf.text.labels import Keys, name_keys
from qidf.text.parts import WORD
from qidf.text.words import KEY_BYTES, packed_keys, packed_text, runs_in

#: Of a longer text, the rest is left to the engine's score.
READ_CHARACTERS = 1_000_000
FIRST_LINE_CHARACTERS = 160
#: The first line that has a letter and is no annotation.
_FIRST_LINE = re.compile(r"^[ \t]*+(?!@|#\[)(?=.*?[^\W\d_])(.*)", re.MULTILINE)


class Fetched(NamedTuple):
    """A candidate with its text."""

    id: str
    #: By field. The lexicon's own field is first.
    texts: tuple[str, ...]
    repo: str | None = None
    path: str | None = None
    start_line: int | None = None


@dataclass(frozen=True)
class ParsedText:
    #: The key of each part, with `LINE_KEY` before and after each line.
    keys: Keys
    words: int
    first_line: Keys
    declarations: list[Declaration]
    #: The keys of the declared names' parts, end to end; how many each name has; each whole name's key; its kind.
    name_parts: Keys
    name_sizes: Integers
    names: Keys
    kinds: Integers

    @property
    def bytes(self) -> int:
        return self.keys.nbytes + 250 * len(self.declarations) + 1000


def parse_text(text: str, path: str | None) -> ParsedText:
    text = text[:READ_CHARACTERS]
    packed, words = packed_text(text)
    line = _FIRST_LINE.search(text, 0, 4 * FIRST_LINE_CHARACTERS)
    first_line = b"".join(map(packed_keys, runs_in(line[1][:FIRST_LINE_CHARACTERS]))) if line else b""
    named = [(one, keys) for one in declarations_in(text, path) if (keys := name_keys(one.name))]
    parts = [keys[:-KEY_BYTES] or keys for _, keys in named]
    return ParsedText(
        keys=np.frombuffer(packed, np.uint32),
        words=words,
        first_line=np.frombuffer(first_line, np.uint32),
        declarations=[one for one, _ in named],
        name_parts=np.frombuffer(b"".join(parts), np.uint32),
        name_sizes=np.array([len(own) // KEY_BYTES for own in parts], np.int64),
        names=np.frombuffer(b"".join([keys[-KEY_BYTES:] for _, keys in named]), np.uint32),
        kinds=np.array([one.kind for one, _ in named], np.int64),
    )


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
