"""What the lexicon's labels say of each file for a query, before any text is fetched."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from qidf.lexicon.arrays import Integers, distinct, positions, run_starts, spans
from qidf.lexicon.scope import Scope
from qidf.rank.query import FUNCTION_WORD, GUESS, INNER, MEANT, SHORTENED, ParsedQuery
from qidf.text.labels import Keys, Place, labelled, path_key
from qidf.weighting import Floats, idf

#: How many of the query's heaviest parts are looked up in each place.
LOOKED_UP = {
    Place.FILE_PART: 40,
    Place.FILE: 60,
    Place.FOLDER_PART: 16,
    Place.DECLARED: 60,
    Place.TYPE: 60,
    Place.DECLARED_PART: 16,
}
MENTIONED_PATHS = 120
#: A part that more documents hold says too little to be worth the reading of its labels.
COMMONEST = 100_000


class Evidence:
    """The rows of a file's evidence. They are plain numbers, with which numpy is quicker than with an enum."""

    #: The summed weights of its labels in each place of `LOOKED_UP`, and of the query's paths that end as its own does.
    NAME_PARTS, NAME, FOLDERS, DECLARED, TYPES, DECLARED_PARTS, MENTIONED = range(7)
    #: How many parts of its name the query holds; and its name and declared names, over how many files have each.
    NAME_PARTS_HELD, RARE_NAME, RARE_DECLARED = range(7, 10)
    DECLARING = slice(DECLARED, DECLARED_PARTS + 1)
    ROWS = 10


def _mentioned_paths(query: ParsedQuery) -> Keys:
    mentions = query.mentions
    keys = [path_key(mentions.literal.replace("\\", "/").rpartition("/")[2])] if mentions.literal else []
    for chain in mentions.chains:
        for first, second in pairwise(chain[-4:]):
            keys += path_key(first, second), path_key(f"{first}.{second}")
        keys.append(path_key(".".join(chain[-3:])))
    return np.array(list(dict.fromkeys(keys))[:MENTIONED_PATHS], np.uint32)


class QueryLabels:
    """The labels that a query looks for, and the files that have them."""

    def __init__(self, query: ParsedQuery, scope: Scope, file_of: Integers) -> None:
        """`file_of` has the file of each of the lexicon's documents."""
        usable = (query.df < COMMONEST) & (~query.marked(FUNCTION_WORD) | query.marked(INNER))
        names = dict.fromkeys((Place.DECLARED, Place.TYPE), usable & ~query.marked(SHORTENED))
        by_place = {place: np.flatnonzero(names.get(place, usable))[:most] for place, most in LOOKED_UP.items()}
        keys = [labelled(query.keys[parts], place) for place, parts in by_place.items()]
        keys.append(labelled(_mentioned_paths(query), Place.PATH_END))
        self._keys, parts = np.concatenate(keys), np.concatenate(list(by_place.values()))
        lists = scope.documents_labelled(self._keys)
        self._documents = np.concatenate([np.zeros(0, np.int64), *lists])
        self._labels = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        self._file_of_each = file_of[self._documents]

        # A label counts once in a file, however many of the file's chunks have it.
        pairs = distinct(self._file_of_each << 16 | self._labels)
        files, labels = pairs >> 16, pairs & 0xFFFF
        having = np.maximum(np.bincount(labels, minlength=len(lists)), 1)
        rarity = idf(having, max(scope.documents, 1), 0.85)
        emphasis, places = (
            query.weights[parts] / (query.rarity[parts] + 1e-9),
            np.repeat(np.arange(len(keys)), list(map(len, keys))),
        )
        own, paths = slice(len(parts)), slice(len(parts), None)
        #: What each label (columns) adds to each row of a file's evidence.
        self._adds = adds = np.zeros((Evidence.ROWS, len(lists)))
        weights = (np.sqrt(rarity[own] * emphasis * query.weights[parts]), rarity[paths] / np.sqrt(having[paths]))
        adds[places, np.arange(len(lists))] = np.concatenate(weights)
        adds[Evidence.NAME_PARTS_HELD, own] = (places[own] == Evidence.NAME_PARTS) * np.where(
            query.marked(GUESS & ~MEANT)[parts], 0.5, 1
        )
        adds[Evidence.RARE_NAME, own] = (places[own] == Evidence.NAME) * emphasis / having[own]
        adds[Evidence.RARE_DECLARED, own] = (places[own] == Evidence.DECLARED) * emphasis / having[own]

        self._pairs, self._starts, self._table_size = pairs, run_starts(files), len(file_of)
        #: Those with any of the labels, in order. A file's number is that of its first document.
        self.files = files[self._starts]

    def summed(self, shares: Mapping[int, float]) -> Floats:
        """For each of `files`, the sum of these shares of some rows of its evidence."""
        weights = np.array(list(shares.values())) @ self._adds[list(shares)]
        return np.add.reduceat(weights.take(self._pairs & 0xFFFF), self._starts)

    def of_files(self, files: Integers) -> Floats:
        """The whole evidence, in a column for each. A large index has too many files to work that out for them all."""
        starts, ends = self._pairs.searchsorted(np.array([files, files + 1]) << 16)
        has_label = np.zeros((self._adds.shape[1], len(files)))
        has_label[self._pairs[spans(starts, ends - starts)] & 0xFFFF, np.arange(len(files)).repeat(ends - starts)] = 1
        return self._adds @ has_label

    def of_labels(self, labels: Keys) -> Floats:
        """The evidence of a document that the lexicon has not read, from its own sorted labels."""
        evidence: Floats = self._adds @ (positions(labels, self._keys) >= 0)
        return evidence

    def declared_in(self, files: Integers) -> tuple[Integers, Floats]:
        """The labelled documents of these files, in order, and the weight of what each itself declares."""
        is_wanted = np.zeros(self._table_size, np.bool_)
        is_wanted[files] = True
        (chosen,) = is_wanted.take(self._file_of_each).nonzero()
        documents, which = np.unique(self._documents[chosen], return_inverse=True)
        weights = self._adds[Evidence.DECLARING].sum(axis=0)
        return documents, np.bincount(which, weights[self._labels[chosen]], len(documents)).astype(float)
