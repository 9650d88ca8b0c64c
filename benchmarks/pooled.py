"""A judged set reduced to each query's likely hits, so that thousands of formulas can be scored with no cluster.

Texts are split by a copy of the standard tokenizer's rules. On the real sets, BM25 is within 0.002 of the engine's.
"""

import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from qidf.recommend.presets import PRESETS, Recipe
from qidf.recommend.profile import SAMPLED_DOCUMENTS, index_profile, log_profile
from qidf.statistics.standard import TOKEN
from qidf.text.analyzer import identifier_terms
from qidf.text.parts import WORD
from qidf.weighting import Formula, stored_length

#: A query's pool is the union of its top `DEPTH` under these.
ANCHORS = [recipe.formula(Formula()) for recipe in (Recipe(), Recipe(0.3), *(Recipe(0.8, name) for name in PRESETS))]
DEPTH = 20
_split = cache(identifier_terms)


def standard(text):
    return re.findall(TOKEN, text.lower())


def identifier_aware(text):
    return list(chain.from_iterable(map(_split, WORD.findall(text))))


class Document(NamedTuple):
    text: str
    #: What judgments name. The chunks of a file share it.
    key: str
    repo: str = ""


class JudgedQuery(NamedTuple):
    text: str
    grades: dict[str, int]
    #: The repository that it is searched in, and the group that cross-validation holds it out with.
    repo: str
    group: str


@dataclass
class Pooled:
    name: str
    index: object
    log: object
    groups: np.ndarray
    documents: int
    mean_length: float
    #: Of each term of the queries.
    df: np.ndarray
    ttf: np.ndarray
    #: A row for each query and each place in its pool, a column for each term; and each entry's other figures.
    tf: sparse.csr_array
    times_asked: np.ndarray
    length: np.ndarray
    #: For each relevant file in a pool: its query, its share of the ideal DCG, and which places of the pool hold it.
    asked_by: np.ndarray
    worth: np.ndarray
    places: np.ndarray

    def ndcg(self, formulas):
        """NDCG@10: formulas by queries. They must differ in their weights alone."""
        tf, queries = self.tf, len(self.groups)
        parts = formulas[0].saturation(self.df[tf.indices], self.documents, tf.data, self.length, self.mean_length)
        weights = np.column_stack([formula.weight(self.df, self.documents, self.ttf) for formula in formulas])
        scores = sparse.csr_array((parts * self.times_asked, tf.indices, tf.indptr), tf.shape) @ weights
        scores = scores.reshape(queries, -1, len(formulas))
        # Ties go to the earlier document.
        scores = (scores * (1 - 1e-12 * np.arange(scores.shape[1]))[:, None])[self.asked_by]
        rank = (scores > (scores * self.places[:, :, None]).max(axis=1, keepdims=True)).sum(axis=1)
        gains = self.worth[:, None] * (rank < 10) / np.log2(rank + 2)
        return np.array([np.bincount(self.asked_by, own, queries) for own in gains.T], dtype=np.float32)


class InvertedIndex:
    """The postings of the terms that the `texts` of some queries hold."""

    def __init__(self, documents, texts, analyze):
        self.analyze, self.numbers = analyze, defaultdict(count().__next__)
        for term in chain.from_iterable(map(analyze, texts)):
            self.numbers[term]
        self.documents, columns, counts, lengths = list(documents), [], [], []
        for document in self.documents:
            terms = Counter(analyze(document.text))
            wanted = [term for term in terms if term in self.numbers]
            columns.append(np.array([self.numbers[term] for term in wanted], dtype=np.int32))
            counts.append(np.array([terms[term] for term in wanted], dtype=np.float32))
            lengths.append(terms.total())
        starts = np.cumsum([0, *map(len, columns)])
        held = sparse.csr_array(
            (np.concatenate(counts), np.concatenate(columns), starts), (len(lengths), len(self.numbers))
        )
        self.df, self.ttf = np.bincount(held.indices, minlength=held.shape[1]), held.sum(axis=0, dtype=np.float64)
        self.count, self.lengths = np.count_nonzero(lengths), stored_length(lengths)
        self.mean_length = sum(lengths) / self.count
        repos = np.array([document.repo for document in self.documents])
        self.by_repo = {repo: (rows := np.flatnonzero(repos == repo), held[rows].tocsc()) for repo in set(repos)}
        sampled = random.Random(0).sample(self.documents, min(SAMPLED_DOCUMENTS, len(self.documents)))
        self.profile = index_profile([one.text for one in sampled], self.count, lambda text: len(analyze(text)))

    def _pool(self, query):
        """The query's terms and how often it has each, its pool's documents, and their tf of those terms."""
        counts = Counter(self.numbers[term] for term in self.analyze(query.text))
        terms, times = np.array(list(counts), dtype=np.intp), np.array(list(counts.values()))
        rows, held = self.by_repo[query.repo]
        found, kept = held[:, terms].tocoo(), np.zeros(len(rows), dtype=bool)
        df, ttf, length = self.df[terms], self.ttf[terms], self.lengths[rows[found.row]]
        for formula in ANCHORS:
            parts = formula.saturation(df[found.col], self.count, found.data, length, self.mean_length)
            scores = np.bincount(found.row, parts * (formula.weight(df, self.count, ttf) * times)[found.col], len(rows))
            top = np.argpartition(-scores, min(DEPTH, len(rows) - 1))[:DEPTH]
            kept[top[scores[top] > 0]] = True
        return terms, times, rows[kept], found.tocsr()[np.flatnonzero(kept)]

    def pooled(self, name, queries):
        pools = list(map(self._pool, queries))
        width = max(len(rows) for _, _, rows, _ in pools)
        entries, sizes, relevant = [], np.zeros((len(queries), width), dtype=np.int64), []
        for at, (query, (terms, times, rows, tf)) in enumerate(zip(queries, pools, strict=True)):
            sizes[at, : len(rows)] = np.diff(tf.indptr)
            lengths = np.repeat(self.lengths[rows], np.diff(tf.indptr))
            entries.append((tf.data, terms[tf.indices], times[tf.indices], lengths))
            keys = np.array([self.documents[row].key for row in rows] + [""] * (width - len(rows)))
            grades = {key: grade for key, grade in query.grades.items() if grade > 0}
            ideal = sum(grade / np.log2(rank + 2) for rank, grade in enumerate(sorted(grades.values())[::-1][:10]))
            relevant += [(at, grade / ideal, keys == key) for key, grade in grades.items() if key in keys]
        data, columns, times, lengths = map(np.concatenate, zip(*entries, strict=True))
        return Pooled(
            name,
            self.profile,
            log_profile([self.df[terms].tolist() for terms, *_ in pools]),
            np.array([query.group for query in queries]),
            self.count,
            self.mean_length,
            self.df,
            self.ttf,
            sparse.csr_array((data, columns, np.cumsum([0, *sizes.ravel()])), (sizes.size, len(self.df))),
            times,
            lengths,
            *map(np.array, zip(*relevant, strict=True)),
        )
