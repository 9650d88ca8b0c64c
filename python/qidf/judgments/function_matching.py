"""Which of a file's documents hold a function, and how much of its comment each one holds.

Texts are compared by their words, since an indexer may change indentation and line ends, or strip the comments.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

from qidf.judgments.comments import Function
from qidf.text.parts import WORD

#: Fewer words of a comment at a chunk's edge could be there by chance.
FEWEST_AT_AN_EDGE = 2


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


class IndexedText:
    def __init__(self, text: str) -> None:
        self.text, self.words = text, WORD.findall(text)
        self._spaced = _spaced(self.words)

    def holds(self, words: list[str]) -> bool:
        return _spaced(words) in self._spaced

    def places(self, words: list[str]) -> Iterator[range]:
        """The positions of each run of these words."""
        wanted, at = _spaced(words), 0
        while (at := self._spaced.find(wanted, at)) >= 0:
            first = self._spaced.count(" ", 0, at)
            yield range(first, first + len(words))
            at += len(wanted) - 1

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [word.span() for word in WORD.finditer(self.text)]

    def excerpt(self, place: range) -> str:
        return self.text[self._spans[place[0]][0] : self._spans[place[-1]][1]]


def holders(function: Function, documents: Mapping[str, IndexedText]) -> list[str]:
    """The documents that hold the function's signature and, of those, the most of its lines."""
    lines = [words for line in function.code.splitlines() if (words := WORD.findall(line))]
    if not lines:
        return []
    name, comment = WORD.findall(function.name), WORD.findall(function.comment)
    signature = next((line for line in lines if _spaced(name) in _spaced(line)), lines[0])

    def share(key: str) -> float:
        return sum(len(line) for line in lines if documents[key].holds(line)) / sum(map(len, lines))

    found = [key for key, document in documents.items() if document.holds(signature)]
    # The signature may have changed since it was indexed, or a chunk may end in the middle of it.
    found = found or [key for key, document in documents.items() if document.holds(name) and share(key) >= 0.5]
    # Two classes may have the same method, word for word, under different comments.
    merits = {key: (share(key), documents[key].holds(comment)) for key in found}
    return [key for key in found if merits[key] == max(merits.values())]


def comment_in(document: IndexedText, function: Function, is_holder: bool) -> str:
    """The function's comment as far as the document holds it, in the document's own spelling, or ""."""
    comment = WORD.findall(function.comment)
    whole = list(document.places(comment))
    places = whole or _at_an_edge(document, comment)
    if is_holder:
        # An indexer may keep the summary alone, or copy it into a title as well.
        copies = document.places(WORD.findall(function.summary))
        places = places + [copy for copy in copies if not any(copy[0] in at or at[0] in copy for at in places)]
    if places == whole and len(whole) == 1 and function.comment in document.text:
        return function.comment
    return "\n".join(map(document.excerpt, places))


def _at_an_edge(document: IndexedText, comment: list[str]) -> list[range]:
    """The part of a comment that a chunk ends or begins with."""
    words, size = document.words, len(document.words)
    for length in range(min(len(comment), size), FEWEST_AT_AN_EDGE - 1, -1):
        # A chunk of fixed size may have half a word at its very edge.
        for torn in (0, 1):
            first = size - torn - length
            if first >= 0 and words[first] == comment[0] and words[first : first + length] == comment[:length]:
                return [range(first, first + length)]
            if first >= 0 and words[torn] == comment[-length] and words[torn : torn + length] == comment[-length:]:
                return [range(torn, torn + length)]
    return []
