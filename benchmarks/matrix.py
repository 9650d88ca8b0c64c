"""A whole corpus as a sparse matrix, to rank by any weighting without a search.

The standard analyzer's terms come from a real cluster, once, and are cached. Scores use the product's formulas and
Lucene's stored lengths, so they agree with the engine's.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import Stemmer
from more_itertools import chunked
from scipy import sparse

from benchmarks.corpora import drop, load
from qidf.cluster.client import concurrently
from qidf.cluster.target import Target
from qidf.statistics.vectors import analyzed
from qidf.text.analyzer import identifier_terms
from qidf.text.parts import WORD
from qidf.weighting import idf, saturation, stored_length

GRID = np.round(np.arange(0.05, 1.001, 0.05), 2)


def new_numbering():
    """Gives each key the next number when it is first asked for."""
    return defaultdict(itertools.count().__next__)


def counts_of(rows, numbering):
    """A row for each list of words, and a column for each word's number."""
    numbers = [np.fromiter(map(numbering.__getitem__, row), dtype=np.int32) for row in rows]
    starts = np.cumsum([0, *map(len, numbers)])
    columns = np.concatenate([np.zeros(0, dtype=np.int32), *numbers])
    counts = sparse.csr_array(
        (np.ones(len(columns), dtype=np.float32), columns, starts), (len(numbers), len(numbering))
    )
    counts.sum_duplicates()
    return counts


def _standard(cluster, texts, cache):
    if not cache.exists():
        target = Target.resolve(cluster, load(cluster, "qidf-benchmark-analyzer", []), "text")
        terms, columns, counts = new_numbering(), [], []
        for vectors in concurrently(lambda batch: list(analyzed(target, batch)), chunked(texts, 100)):
            columns += [np.fromiter(map(terms.__getitem__, vector), np.int32) for vector in vectors]
            counts += [np.fromiter((entry["term_freq"] for entry in v.values()), np.float32) for v in vectors]
        drop(cluster, target.name)
        starts, joined = np.cumsum([0, *map(len, columns)]), np.frombuffer("\n".join(terms).encode(), np.uint8)
        np.savez(cache, counts=np.concatenate(counts), columns=np.concatenate(columns), starts=starts, terms=joined)
    saved = np.load(cache)
    counts = sparse.csr_array((saved["counts"], saved["columns"], saved["starts"]))
    return counts, saved["terms"].tobytes().decode().split("\n")


def _analyze(cluster, texts, analyzer, cache):
    numbering = new_numbering()
    if analyzer == "identifiers":
        words = new_numbering()
        by_word = counts_of(map(WORD.findall, texts), words)
        return by_word @ counts_of(map(identifier_terms, words), numbering), list(numbering)
    if analyzer == "whitespace":
        return counts_of((text.lower().split() for text in texts), numbering), list(numbering)
    counts, terms = _standard(cluster, texts, cache)
    if analyzer == "stemmed":
        stems = counts_of(([stem] for stem in Stemmer.Stemmer("porter").stemWords(terms)), numbering)
        return counts @ stems, list(numbering)
    return counts, terms


@dataclass(frozen=True)
class Matrix:
    texts: list[str]
    terms: list[str]
    #: Documents by terms, and queries by terms.
    documents: sparse.csr_array
    queries: sparse.csr_array
    query_texts: list[str]
    #: For each query, the grade of each relevant document, by row.
    relevant: list[dict[int, int]]
    shards: int = 1

    @classmethod
    def by_split(cls, cluster, corpus, analyzer, cache):
        documents = corpus.documents()
        row = {key: at for at, key in enumerate(documents)}
        splits = {split: corpus.judged(split) for split in ("dev", "test") if corpus.qrels_file(split)}
        asked = [text for texts, _ in splits.values() for text in texts.values()]
        counts, terms = _analyze(cluster, [*documents.values(), *asked], analyzer, cache / f"{corpus.name}.npz")
        matrices, start, held = {}, len(row), counts[: len(row)]
        for split, (texts, grades) in splits.items():
            relevant = [{row[d]: g for d, g in grades[query].items() if g > 0 and d in row} for query in texts]
            own = counts[start : start + len(texts)]
            matrices[split] = cls(list(documents.values()), terms, held, own, list(texts.values()), relevant)
            start += len(texts)
        return matrices

    @property
    def df(self):
        return np.bincount(self.documents.indices, minlength=len(self.terms))

    @property
    def hapax_density(self):
        return float(np.sum(self.df == 1) / self.documents.sum(dtype=np.float64))

    def subsample(self, size):
        """`size` documents: those of as many queries as fill half of it, and random others."""
        kept, asked = {}, 0
        while asked < len(self.relevant) and len(kept) < size // 2:
            kept |= self.relevant[asked]
            asked += 1
        others = (row for row in np.random.default_rng(0).permutation(len(self.texts)).tolist() if row not in kept)
        rows = sorted([*kept, *itertools.islice(others, max(size - len(kept), 0))])
        new = {row: at for at, row in enumerate(rows)}
        return replace(
            self,
            texts=[self.texts[row] for row in rows],
            documents=self.documents[rows],
            queries=self.queries[:asked],
            query_texts=self.query_texts[:asked],
            relevant=[{new[row]: grade for row, grade in grades.items()} for grades in self.relevant[:asked]],
        )

    def scores(self, weights, entry=None):
        """For each query, documents by weightings. `weights(df, documents)` gives terms by weightings."""
        parts = []
        for shard in range(self.shards):
            held = self.documents[shard :: self.shards].tocsc()
            length = held.sum(axis=1, dtype=np.float64)
            inputs = held.data, stored_length(length)[held.indices], length.sum() / np.count_nonzero(length)
            values = entry(held, *inputs) if entry else saturation(*inputs, 1.2, 0.75)
            scored = sparse.csc_array((values.astype(np.float32), held.indices, held.indptr), held.shape)
            parts.append((scored, np.diff(held.indptr), np.count_nonzero(length)))
        for start, end in itertools.pairwise(self.queries.indptr):
            terms, repeats = self.queries.indices[start:end], self.queries.data[start:end, None]
            each = [m[:, terms] @ (weights(df[terms], n) * repeats).astype(np.float32) for m, df, n in parts]
            whole = np.empty((len(self.texts), each[0].shape[1]), np.float32) if self.shards > 1 else each[0]
            for shard, part in enumerate(each if self.shards > 1 else ()):
                whole[shard :: self.shards] = part
            yield whole

    def ndcg(self, weights, entry=None):
        """NDCG@10: queries by weightings."""
        rows = []
        for scores, grades in zip(self.scores(weights, entry), self.relevant, strict=True):
            gained = np.zeros(scores.shape[1])
            for row, grade in grades.items():
                ahead = np.count_nonzero(scores[:row] >= scores[row], axis=0)
                ahead += np.count_nonzero(scores[row:] > scores[row], axis=0)
                gained += grade * ((ahead < 10) & (scores[row] > 0)) / np.log2(ahead + 2)
            best = sorted(grades.values(), reverse=True)[:10]
            rows.append(gained / (sum(grade / np.log2(at + 2) for at, grade in enumerate(best)) or 1))
        return np.array(rows)


def q_log(qs=GRID):
    return lambda df, documents: np.column_stack([idf(df, documents, q) for q in qs])
