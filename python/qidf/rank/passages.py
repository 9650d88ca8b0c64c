"""The features that come from where a query's parts lie in the candidates' texts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qidf.lexicon.arrays import Integers, distinct, positions, run_starts
from qidf.rank.document import ParsedText
from qidf.rank.model import Columns
from qidf.rank.query import CAPITALISED, GUESS, JOINED, MEANT, SHORTENED, TITLE, WHOLE, ParsedQuery
from qidf.text.declarations import Kind
from qidf.text.labels import Keys, path_keys
from qidf.text.paths import read_path
from qidf.text.words import LINE_KEY, key_of, packed_keys, stem_of, words_in
from qidf.weighting import Floats, saturation

#: Passages, in parts and line ends: a few lines, and a function. A text's head is as long as the second.
SHORT_PASSAGE, LONG_PASSAGE = 32, 200
#: The order of this many of the query's opening words counts.
ORDERED_WORDS = 400
IMPORTING = "import from use using require include export package"


class Matches(NamedTuple):
    """Each place in the texts' joined keys that holds a part of the query, with its text and its part's number."""

    places: Integers
    texts: Integers
    parts: Integers

    def where(self, chosen: NDArray[np.bool_]) -> "Matches":
        return Matches(self.places[chosen], self.texts[chosen], self.parts[chosen])


class TextEvidence(NamedTuple):
    #: Sums of parts' weights, for the caller to scale.
    sums: Columns
    #: For the sums that are linear in the weights: how strongly each part (columns) counts in each text (rows).
    by_part: Columns
    #: The share of each text's lines that import or re-export.
    imports: Floats


@cache
def _importing() -> Keys:
    return np.array(sorted(key_of(stem_of(word)) for word in IMPORTING.split()), np.uint32)


class TextReader:
    """Finds one query's parts in texts."""

    def __init__(self, query: ParsedQuery) -> None:
        self.query, self._width = query, len(query.keys)
        self._order = query.keys.argsort()
        self._sorted = query.keys[self._order]
        # A table on the keys' low bits rules out nearly every part at a fraction of a binary search's cost.
        self._sieve = np.zeros(2**16, np.bool_)
        self._sieve[query.keys.astype(np.uint16)] = True
        opening = words_in(query.text[: 10 * ORDERED_WORDS])[:ORDERED_WORDS]
        said = self._matches([np.frombuffer(b"".join(map(packed_keys, opening)), np.uint32)])[0]
        self._runs = {size: distinct(self._runs_in(said, size)[1]) for size in (2, 3, 5)}

    def _matches(self, texts: Sequence[Keys]) -> tuple[Matches, Keys, Integers]:
        """Also the joined keys, and where each text starts in them."""
        keys, sizes = np.concatenate(texts), np.array(list(map(len, texts)))
        starts = sizes.cumsum() - sizes
        places = np.flatnonzero(self._sieve.take(keys.astype(np.uint16)))
        found = positions(self._sorted, keys[places])
        places = places[found >= 0]
        return Matches(places, starts.searchsorted(places, "right") - 1, self._order[found[found >= 0]]), keys, starts

    @staticmethod
    def _runs_in(matches: Matches, size: int) -> tuple[Integers, Integers]:
        """Each run of `size` neighbouring parts: its first match, and its parts as the bytes of one number."""
        at = np.flatnonzero(matches.places[size - 1 :] - matches.places[: 1 - size] == size - 1)
        return at, sum((matches.parts[at + step] << 8 * step for step in range(size)), np.zeros(len(at), np.int64))

    def _counts(self, matches: Matches, count: int) -> Floats:
        """A row for each text, and a column for each part."""
        cells = np.bincount(matches.texts * self._width + matches.parts, minlength=count * self._width)
        return cells.reshape(count, self._width).astype(float)

    def _in_order(self, matches: Matches, size: int, count: int) -> Floats:
        """The weight of the query's runs of `size` parts that each text has. A light part makes a light run."""
        runs, (at, codes) = self._runs[size], self._runs_in(matches, size)
        held = np.zeros((count, len(runs) + 1))
        held[matches.texts[at], positions(runs, codes)] = 1
        weights = self.query.weights[runs[:, None] >> 8 * np.arange(size) & 255]
        scores: Floats = held[:, :-1] @ np.sqrt(weights.min(axis=1) * weights.mean(axis=1))
        return scores

    def _passages(self, matches: Matches, passages: Integers, count: int) -> tuple[Floats, Floats]:
        """For each text: the weight of the distinct parts in its best passage, and a soft sum over its passages."""
        pairs = np.sort((matches.texts << 24 | passages) << 8 | matches.parts)
        pairs = pairs[run_starts(pairs)]
        starts, best = run_starts(pairs >> 8), np.zeros(count)
        weights, owners = np.add.reduceat(self.query.weights[pairs & 255], starts), pairs[starts] >> 32
        np.maximum.at(best, owners, weights)
        return best, np.bincount(owners, np.square(weights * weights), count).astype(float) ** 0.25

    def _in_paths(self, packed: Sequence[bytes]) -> Floats:
        return np.minimum(self._counts(self._matches([np.frombuffer(p, np.uint32) for p in packed])[0], len(packed)), 1)

    def read(self, texts: Sequence[ParsedText], paths: Sequence[str | None], mean_words: float) -> TextEvidence:
        query, count, weights = self.query, len(texts), self.query.weights
        matches, keys, starts = self._matches([text.keys for text in texts])
        counts, offsets = self._counts(matches, count), matches.places - starts[matches.texts]
        words = np.array([text.words for text in texts], float)[:, None]
        breaks = np.flatnonzero(keys == LINE_KEY)
        is_import = positions(_importing(), keys.take(breaks + 1, mode="clip")) >= 0
        lines, first_lines = breaks.searchsorted(matches.places) - 1, breaks.searchsorted(starts)
        imported = self._counts(matches.where(is_import[lines]), count)
        named = self._matches([text.name_parts for text in texts])[0]
        declared = self._counts(named, count)
        by_part = {
            "text: BM25": saturation(counts - imported / 2, words, mean_words, 1.2, 0.75),
            "text: repeats": saturation(counts - imported, words, mean_words, 6, 0.4),
            "text: present": np.minimum(counts, 1),
            "text: density": np.log1p(300 * counts / (words + 100)) / 2,
            "passages: head": np.minimum(self._counts(matches.where(offsets < LONG_PASSAGE), count), 2) / 2,
            "passages: first line": np.minimum(self._counts(self._matches([t.first_line for t in texts])[0], count), 1),
            "declarations: parts here": (declared := declared / (declared + 1)),
            "path: name's parts": (in_name := self._in_paths([path_keys(read_path(p or "")).name for p in paths])),
            "path: folders' parts": (
                in_folders := self._in_paths([path_keys(read_path(p or "")).folders for p in paths])
            ),
        }
        # A part that the path already gives adds little by also being in the text. It is the others that tell.
        in_path, repeated = np.maximum(in_name, in_folders), by_part["text: repeats"]
        by_part |= {
            "path: name or text": np.maximum(in_name, by_part["text: BM25"]),
            "path: name or declaration": np.maximum(in_name, declared),
            "path: name, declaration or head": np.maximum(np.maximum(in_name, declared), by_part["passages: head"]),
            "path: anywhere in it, or repeats": np.maximum(in_path, repeated),
            "path: name, and repeats": in_name * repeated,
            "declarations: parts that repeat": declared * repeated,
        }
        body, in_title = by_part["text: BM25"], weights * query.marked(TITLE)
        of_names = weights * query.marked(WHOLE | CAPITALISED)
        sums = {name: strengths @ weights for name, strengths in by_part.items()} | {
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
            **{f"passages: {size} parts in order": self._in_order(matches, size, count) for size in self._runs},
        }
        sums["passages: best line"] = self._passages(matches, lines - first_lines[matches.texts], count)[0]
        for name, size in (("short", SHORT_PASSAGE), ("long", LONG_PASSAGE)):
            # Two sets of passages, half a passage apart, so that no close group is always cut in two.
            (one, several), (other, _) = (
                self._passages(matches, (offsets + by) // size, count) for by in (0, size // 2)
            )
            sums[f"passages: best {name} one"], sums[f"passages: good {name} ones"] = np.maximum(one, other), several
        rest = in_path[matches.texts, matches.parts] == 0
        beside_path = self._passages(matches.where(rest), offsets[rest] // (2 * SHORT_PASSAGE), count)[0]
        sums["passages: best one with the path"] = beside_path + in_path @ weights
        imports = np.add.reduceat(is_import, first_lines, dtype=float) / np.diff(first_lines, append=len(breaks))
        return TextEvidence(sums | self._names(texts, named), by_part, imports)

    def _names(self, texts: Sequence[ParsedText], named: Matches) -> Columns:
        """How well the query matches single declared names."""
        query, count = self.query, len(texts)
        sizes, kinds = (
            np.concatenate(arrays) for arrays in zip(*((t.name_sizes, t.kinds) for t in texts), strict=True)
        )
        each = np.array([len(text.names) for text in texts])
        owners, which = np.repeat(np.arange(count), each), sizes.cumsum().searchsorted(named.places, "right")
        sure = np.where(query.marked(GUESS & ~MEANT), 0.5, 1)
        cover = np.bincount(which, sure[named.parts], len(sizes)) / sizes
        shared = np.bincount(which, query.weights[named.parts], len(sizes))
        whole = np.append(query.weights, 0)[
            np.append(self._order, -1)[positions(self._sorted, np.concatenate([text.names for text in texts]))]
        ]
        is_first = np.zeros(len(sizes), bool)
        is_first[(each.cumsum() - each)[each > 0]] = True
        is_type, is_function = kinds == Kind.TYPE, kinds == Kind.FUNCTION
        table = {
            "declarations: best type's name": shared * cover * is_type,
            "declarations: best function's name": shared * cover * is_function,
            "declarations: best covered name": shared * (cover >= 1) * (sizes > 1),
            "declarations: first name": shared * is_first,
            "declarations: first name, covered": shared * cover**2 * is_first,
            "declarations: named type": whole * is_type,
            "declarations: named function": whole * is_function,
            "declarations: named constant": whole * (kinds == Kind.CONSTANT),
        }
        best = np.zeros((len(table), count))
        if len(sizes):
            best[:, each > 0] = np.maximum.reduceat(np.array(list(table.values())), np.flatnonzero(is_first), axis=1)
        good = np.sqrt(np.bincount(owners, (shared * cover) ** 2, count))
        return dict(zip(table, best, strict=True)) | {"declarations: good names": good}
