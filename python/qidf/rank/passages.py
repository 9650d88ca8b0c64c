"""The features that come from where a query's parts lie in the candidates' texts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.arrays import Integers, KeyFinder, distinct, positions
from qidf.rank.document import ParsedText, joined_keys
from qidf.rank.model import Columns
from qidf.rank.query import CAPITALISED, GUESS, JOINED, MEANT, SHORTENED, TITLE, WHOLE, ParsedQuery
from qidf.text.declarations import Kind
from qidf.text.labels import path_keys
from qidf.text.paths import FilePath
from qidf.text.words import LINE_KEY, key_of, stem_of
from qidf.weighting import Floats, saturation

#: Passages, in parts and line ends: a few lines, and a function. A text's head is as long as the second.
SHORT_PASSAGE, LONG_PASSAGE = 32, 200
#: The order of the query's parts counts in runs of these lengths.
RUN_SIZES = (2, 3, 5)
_STEPS, _BYTES = np.arange(max(RUN_SIZES))[:, None], 256 ** np.arange(max(RUN_SIZES), dtype=np.int64)
IMPORTING = "import from use using require include export package"


class Matches(NamedTuple):
    """Each place in the texts' joined keys that holds a part of the query, with its text and its part's number."""

    places: Integers
    texts: Integers
    parts: Integers

    def where(self, chosen: NDArray[np.bool_] | Integers) -> "Matches":
        return Matches(self.places[chosen], self.texts[chosen], self.parts[chosen])


class TextEvidence(NamedTuple):
    #: Sums of parts' weights, for the caller to scale.
    sums: Columns
    #: For the sums that are linear in the weights: how strongly each part (columns) counts in each text (rows).
    by_part: Columns
    #: The share of each text's lines that import or re-export.
    imports: Floats


@cache
def _importing() -> KeyFinder:
    return KeyFinder(np.array([key_of(stem_of(word)) for word in IMPORTING.split()], np.uint32))


def _runs_in(places: Integers, parts: Integers, size: int) -> tuple[Integers, Integers]:
    """Each run of `size` neighbouring matches: its first match, and its parts as the bytes of one number."""
    (at,) = (places[size - 1 :] - places[: 1 - size] == size - 1).nonzero()
    return at, _BYTES[:size] @ parts[at + _STEPS[:size]]


class _Passages:
    """Weighs the passages of some texts, however those are cut."""

    def __init__(self, matches: Matches, starts: Integers, end: int, weights: Floats) -> None:
        """`starts` has the place at which each text begins, and the last of them ends at `end`."""
        # Sorted by part, the repeats of a part within a passage stand together.
        self._order = matches.parts.astype(np.uint8).argsort(kind="stable")
        places, self._texts, self._parts = matches.where(self._order)
        self._starts, self._end, self._offsets = starts, end, places - starts[self._texts]
        self._weights, self._is_same_part = weights[self._parts], self._parts[1:] == self._parts[:-1]

    def _weighed(self, passages: Integers, count: int, weights: Floats) -> Floats:
        """The weight of the distinct parts in each of `count` passages, given the passage of each match."""
        weights = weights.copy()
        weights[1:][(passages[1:] == passages[:-1]) & self._is_same_part] = 0
        return np.bincount(passages, weights, count).astype(float, copy=False)

    def best_lines(self, lines: Integers, first_lines: Integers, count: int) -> Floats:
        """`lines` has each match's line, among the `count` lines of all the texts."""
        return np.maximum.reduceat(self._weighed(lines[self._order], count, self._weights), first_lines)

    def of_size(self, size: int, shift: int = 0, skipped: Floats | None = None) -> tuple[Floats, Integers]:
        """The weight of each passage, and each text's first passage. `skipped` is 1 by text and part not to count."""
        # A text has at most two passages beyond the whole ones: one at each end.
        firsts = self._starts // size + np.arange(0, 2 * len(self._starts), 2)
        passages = (self._offsets + shift) // size + firsts[self._texts]
        weights = self._weights if skipped is None else self._weights * (1 - skipped[self._texts, self._parts])
        return self._weighed(passages, self._end // size + 2 * len(firsts), weights), firsts


class TextReader:
    """Finds one query's parts in texts."""

    def __init__(self, query: ParsedQuery) -> None:
        self.query, self._finder = query, KeyFinder(query.keys)
        places, parts = self._finder.find(query.said)
        self._runs = {size: distinct(_runs_in(places, parts, size)[1]) for size in RUN_SIZES}

    def _counts(self, matches: Matches, count: int) -> Floats:
        """A row for each text, and a column for each part."""
        width = len(self.query.keys)
        cells = np.bincount(matches.texts * width + matches.parts, minlength=count * width)
        return cells.reshape(count, width).astype(float)

    def _in_order(self, matches: Matches, size: int, count: int) -> Floats:
        """The weight of the query's runs of `size` parts that each text has. A light part makes a light run."""
        if not len(runs := self._runs[size]):
            return np.zeros(count)
        at, codes = _runs_in(matches.places, matches.parts, size)
        held = np.zeros((count, len(runs) + 1))
        held[matches.texts[at], positions(runs, codes)] = 1
        weights = self.query.weights[runs >> 8 * _STEPS[:size] & 255]
        scores: Floats = held[:, :-1] @ np.sqrt(weights.min(axis=0) * weights.sum(axis=0) / size)
        return scores

    def read(self, texts: Sequence[ParsedText], files: Sequence[FilePath], mean_words: float) -> TextEvidence:
        query, count, weights, paths = self.query, len(texts), self.query.weights, list(map(path_keys, files))
        # Six things are searched for each text, all in one pass.
        keys, sizes = joined_keys(
            [text.keys for text in texts]
            + [text.name_parts for text in texts]
            + [text.names for text in texts]
            + [text.first_line for text in texts]
            + [path.name for path in paths]
            + [path.folders for path in paths]
        )
        starts, (places, parts) = sizes.cumsum() - sizes, self._finder.find(keys)
        cuts = places.searchsorted(starts)
        everywhere = Matches(places, np.repeat(np.arange(len(sizes)), np.diff(cuts, append=len(places))), parts)
        matches, in_parts, in_names = (
            Matches(places[own] - starts[first], everywhere.texts[own], parts[own])
            for first in (0, count, 2 * count)
            for own in [slice(cuts[first], cuts[first + count])]
        )
        counts, declared, _, *others = self._counts(everywhere, len(sizes)).reshape(6, count, len(weights))
        in_first_line, in_name, in_folders = np.minimum(others, 1)
        starts, end = starts[:count], int(starts[count])

        (breaks,) = (keys[:end] == LINE_KEY).nonzero()
        is_import = np.zeros(len(breaks), np.bool_)
        is_import[_importing().find(keys[:end].take(breaks + 1, mode="clip"))[0]] = True
        lines, first_lines = breaks.searchsorted(matches.places) - 1, breaks.searchsorted(starts)
        imported = self._counts(matches.where(is_import[lines]), count)
        in_head = self._counts(matches.where(matches.places - starts[matches.texts] < LONG_PASSAGE), count)
        words = np.array([text.words for text in texts], float)[:, None]
        by_part = {
            "text: BM25": (body := saturation(counts - imported / 2, words, mean_words, 1.2, 0.75)),
            "text: repeats": (repeated := saturation(counts - imported, words, mean_words, 6, 0.4)),
            "text: present": np.minimum(counts, 1),
            "text: density": np.log1p(300 * counts / (words + 100)) / 2,
            "passages: head": (in_head := np.minimum(in_head, 2) / 2),
            "passages: first line": in_first_line,
            "declarations: parts here": (declared := declared / (declared + 1)),
            "path: name's parts": in_name,
            "path: folders' parts": in_folders,
            # A part that the path already gives adds little by also being in the text. It is the others that tell.
            "path: name or text": np.maximum(in_name, body),
            "path: name or declaration": (named := np.maximum(in_name, declared)),
            "path: name, declaration or head": np.maximum(named, in_head),
            "path: anywhere in it, or repeats": np.maximum(in_path := np.maximum(in_name, in_folders), repeated),
            "path: name, and repeats": in_name * repeated,
            "declarations: parts that repeat": declared * repeated,
        }
        in_title, of_names = weights * query.marked(TITLE), weights * query.marked(WHOLE | CAPITALISED)
        passages = _Passages(matches, starts, end, weights)
        sums = {
            **{name: strengths @ weights for name, strengths in by_part.items()},
            "text: BM25 of the title": body @ in_title,
            "text: repeats of the title": repeated @ in_title,
            "text: repeats of names": repeated @ of_names,
            "path: parts of the title": in_name @ in_title,
            "path: parts of names": in_name @ of_names,
            "declarations: parts of names": declared @ of_names,
            "text: whole identifiers": body @ (weights * query.rarity * query.marked(WHOLE)),
            "text: rare words": body @ (weights * query.rarity**2 * ~query.marked(JOINED | SHORTENED)),
            "text: imported": np.minimum(imported, 1) @ weights,
            "declarations: parts of the title": declared @ in_title,
            **{f"passages: {size} parts in order": self._in_order(matches, size, count) for size in RUN_SIZES},
            "passages: best line": passages.best_lines(lines, first_lines, len(breaks)),
        }
        for name, size in (("short", SHORT_PASSAGE), ("long", LONG_PASSAGE)):
            # Two sets of passages, half a passage apart, so that no close group is always cut in two.
            (one, firsts), (other, _) = passages.of_size(size), passages.of_size(size, size // 2)
            sums[f"passages: best {name} one"] = np.maximum.reduceat(np.maximum(one, other), firsts)
            sums[f"passages: good {name} ones"] = np.add.reduceat(np.square(one * one), firsts) ** 0.25
        beside_path = np.maximum.reduceat(*passages.of_size(2 * SHORT_PASSAGE, skipped=in_path))
        sums["passages: best one with the path"] = beside_path + in_path @ weights
        imports = np.add.reduceat(is_import, first_lines, dtype=float) / np.diff(first_lines, append=len(breaks))
        sums |= self._names(texts, sizes[2 * count : 3 * count], in_parts, in_names)
        return TextEvidence(sums, by_part, imports)

    def _names(self, texts: Sequence[ParsedText], each: Integers, in_parts: Matches, in_names: Matches) -> Columns:
        """How well the query matches single declared names, of which the texts have `each`."""
        query, count = self.query, len(texts)
        sizes = np.frombuffer(b"".join([text.name_sizes for text in texts]), np.uint8)
        kinds = np.frombuffer(b"".join([text.kinds for text in texts]), np.uint8)
        which = sizes.cumsum(dtype=np.int64).searchsorted(in_parts.places, "right")
        sure = np.where(query.marked(GUESS & ~MEANT), 0.5, 1)
        cover = np.bincount(which, sure[in_parts.parts], len(sizes)) / sizes
        shared = np.bincount(which, query.weights[in_parts.parts], len(sizes))
        whole = np.bincount(in_names.places, query.weights[in_names.parts], len(sizes))
        firsts, is_first = (each.cumsum() - each)[each > 0], np.zeros(len(sizes), bool)
        is_first[firsts] = True
        is_type, is_function, covered = kinds == Kind.TYPE.value, kinds == Kind.FUNCTION.value, shared * cover
        table = {
            "declarations: best type's name": covered * is_type,
            "declarations: best function's name": covered * is_function,
            "declarations: best covered name": shared * ((cover >= 1) & (sizes > 1)),
            "declarations: first name": shared * is_first,
            "declarations: first name, covered": covered * cover * is_first,
            "declarations: named type": whole * is_type,
            "declarations: named function": whole * is_function,
            "declarations: named constant": whole * (kinds == Kind.CONSTANT.value),
        }
        best = np.zeros((len(table), count))
        if len(sizes):
            best[:, each > 0] = np.maximum.reduceat(np.array(list(table.values())), firsts, axis=1)
        good = np.sqrt(np.bincount(np.repeat(np.arange(count), each), covered**2, count))
        return dict(zip(table, best, strict=True)) | {"declarations: good names": good}
