"""An estimate of what reindexing with an identifier-aware analyzer would give: BM25 over the sources, run here."""

import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from qidf import progress
from qidf.cluster.dsl import LARGEST_PAGE, among_ids, everything, filtered, has_field
from qidf.cluster.request import Json
from qidf.cluster.searching import DocumentAddress, count, scan
from qidf.cluster.target import Target
from qidf.evaluate.routes import Contender
from qidf.judgments.filters import by_filters
from qidf.lexicon.arrays import spans
from qidf.recommend.sweep import Sweep
from qidf.search.budget import tokens_in
from qidf.statistics.random_order import RandomOrder, sampled_texts
from qidf.statistics.vectors import batch_size, texts_of
from qidf.text.analyzer import analyzed_terms
from qidf.text.words import runs_in
from qidf.weighting import Floats, idf, saturation, stored_length

#: An index with more tokens than this is sampled.
MOST_TOKENS = 6_000_000
#: BM25 all but ignores a document this long, and splitting all of it would take gigabytes.
LONGEST_TEXT = 2_000_000
#: A term that this share of the documents hold has its scores kept for every document.
COMMON_SHARE = 0.2


class ReindexEstimate(NamedTuple):
    contender: Contender
    share_read: float


class _InvertedIndex:
    """An inverted index of `texts`, for the `wanted` terms only. Each distinct word is split once."""

    def __init__(self, texts: Iterable[str], wanted: Collection[str]) -> None:
        numbers: dict[bytes, int] = defaultdict(itertools.count().__next__)
        words, times, distinct = array("i"), array("i"), []
        for text in texts:
            counts = Counter(runs_in(text))
            words.extend(map(numbers.__getitem__, counts))
            times.extend(counts.values())
            distinct.append(len(counts))
        # An entry is one word in one text. Sorted by word, each word's entries are one slice.
        order = np.argsort(words)
        self._rows = np.repeat(np.arange(len(distinct), dtype=np.int32), distinct)[order]
        self._times, entry_words = np.asarray(times)[order], np.asarray(words)[order]
        self._starts = np.searchsorted(entry_words, np.arange(len(numbers) + 1))
        self._words_with: dict[str, list[int]] = defaultdict(list)
        terms_in_word = np.zeros(len(numbers))
        for word, number in numbers.items():
            terms = analyzed_terms(word.decode())
            terms_in_word[number] = len(terms)
            for term in terms:
                if term in wanted:
                    self._words_with[term].append(number)
        #: The number of terms in each text.
        self.lengths = np.bincount(self._rows, self._times * terms_in_word[entry_words], len(distinct)).astype(np.int64)

    def of(self, term: str) -> tuple[NDArray[np.int32], Floats]:
        """The positions of the texts that hold a wanted term, and how often each holds it."""
        words = np.array(self._words_with[term], np.int64)
        entries = spans(self._starts[words], self._starts[words + 1] - self._starts[words])
        rows, places = np.unique(self._rows[entries], return_inverse=True)
        return rows, np.bincount(places, self._times[entries]).astype(np.float64)


def _everything(sweep: Sweep) -> Iterator[tuple[DocumentAddress, str]]:
    shards = sweep.analyzed.shards
    target = shards.target
    body: Json = {"query": has_field(target.field), "size": 5 * batch_size(shards.mean_length)}
    with closing(scan(target.cluster, target.whole, body | {"_source": target.source_paths})) as pages:
        yield from ((DocumentAddress.of(hit), target.text_of(hit)) for page in pages for hit in page)


def _rivals(sweep: Sweep, others: Sequence[Contender]) -> list[DocumentAddress]:
    """The documents that matter most: the relevant ones, and those that rank high by another route."""
    tops = (top[:3] for route in others for top in route.tops)
    return list(dict.fromkeys(itertools.chain(sweep.judged.relevant, *tops)))


def _matching(target: Target, filters: Sequence[Json], addresses: list[DocumentAddress]) -> Floats:
    """1 for each document that passes the filters and any alias's own, and 0 for the others."""
    if not filters and target.whole == target.name:
        return np.ones(len(addresses))
    query = filtered(everything(), filters)
    # Read the shorter list: all that pass, or those that pass among the documents given.
    if count(target.cluster, target.name, query) <= len(addresses):
        searches = [query]
    else:
        ids = chunked((address.id for address in addresses), LARGEST_PAGE)
        searches = [filtered(query, among_ids(some)) for some in ids]
    passing: set[DocumentAddress] = set()
    for search in searches:
        body = {"query": search, "size": LARGEST_PAGE, "_source": False}
        with closing(scan(target.cluster, target.name, body)) as pages:
            passing.update(DocumentAddress.of(hit) for page in pages for hit in page)
    return np.array([address in passing for address in addresses], dtype=np.float64)


def estimate_reindexed(
    sweep: Sweep, others: Sequence[Contender], sizes: dict[DocumentAddress, int]
) -> ReindexEstimate | None:
    """None where the index keeps no sources to analyze. Notes the tokens of each document that it reads in `sizes`."""
    shards, queries, formula = sweep.analyzed.shards, sweep.analyzed.queries, sweep.formulas[0][0]
    if not any(sampled_texts(shards.target, 8)):
        return None
    addresses: list[DocumentAddress] = []
    if shards.live * shards.mean_length <= MOST_TOKENS:
        certain, total, documents = shards.live, shards.live, _everything(sweep)
    else:
        rivals = _rivals(sweep, others)
        drawn = RandomOrder(shards.target, shards.target.whole).addresses(int(MOST_TOKENS / shards.mean_length))
        chosen = list(dict.fromkeys(itertools.chain(rivals, drawn)))
        certain, total = len(rivals), len(chosen)
        documents = zip(chosen, texts_of(shards.target, chosen, shards.mean_length), strict=True)

    def texts() -> Iterator[str]:
        with progress.task("Analyzing sources as a reindex would", total) as advance:
            for address, text in documents:
                addresses.append(address)
                sizes[address] = tokens_in(text)
                advance(1)
                yield text[:LONGEST_TEXT]

    asked = [Counter(analyzed_terms(query.text)) for query in queries]
    postings = _InvertedIndex(texts(), {term for counts in asked for term in counts})
    # Each document drawn at random stands for its share of those not read.
    stands_for = np.ones(len(addresses))
    stands_for[certain:] = (shards.live - certain) / max(len(addresses) - certain, 1)
    live, mean_length = stands_for.sum(), np.average(postings.lengths, weights=stands_for)
    stored, row_of = stored_length(postings.lengths), {address.id: row for row, address in enumerate(addresses)}

    postings_of = cache(postings.of)

    def scored(rows: NDArray[np.int32], tf: Floats, lengths: NDArray[Any]) -> Floats:
        return idf(stands_for[rows].sum(), live) * saturation(tf, lengths[rows], mean_length, formula.k1, formula.b)

    @cache
    def scores_of(term: str) -> tuple[NDArray[np.int32] | slice, Floats]:
        """Where one term adds to the scores, and how much. A whole column is added far faster than most of its rows."""
        rows, tf = postings.of(term)
        scores = scored(rows, tf, stored)
        if len(rows) < len(addresses) * COMMON_SHARE:
            return rows, scores
        return slice(None), np.bincount(rows, scores, len(addresses)).astype(np.float64)

    def bm25(at: int) -> Floats:
        """Each document's score for one query."""
        texts, score = queries[at].leave_out, np.zeros(len(addresses))
        if not (left_out := {row_of[key]: Counter(analyzed_terms(texts[key])) for key in texts if key in row_of}):
            for term, repeats in asked[at].items():
                places, scores = scores_of(term)
                score[places] += repeats * scores
            return score
        lengths = stored.copy()
        for row, without in left_out.items():
            lengths[row] = stored_length(max(postings.lengths[row] - without.total(), 0))
        for term, repeats in asked[at].items():
            rows, tf = postings_of(term)
            for row, without in left_out.items():
                tf = tf - without[term] * (rows == row)
            score[rows[tf > 0]] += repeats * scored(rows[tf > 0], tf[tf > 0], lengths)
        return score

    tops: list[list[DocumentAddress]] = [[] for _ in queries]
    rankings: list[list[str]] = [[] for _ in queries]
    for filters, places in by_filters(queries):
        allowed = _matching(shards.target, filters, addresses)
        for at in places:
            score = bm25(at) * allowed
            (top,) = (score >= np.partition(score, -min(10, len(score)))[-10:][0]).nonzero()
            top = top[(-score[top]).argsort(kind="stable")[:10]]
            for row in top[score[top] > 0].tolist():
                tops[at].append(addresses[row])
                rankings[at] += [addresses[row].id, *(f"{row}\0{n}" for n in range(1, min(round(stands_for[row]), 10)))]
    share = min(len(addresses) / live, 1.0)
    label = f"Reindexed, identifiers split (estimate{f' from {share:.0%} of the index' if share < 1 else ''})"
    return ReindexEstimate(Contender("reindex", label, tops, sweep.judged.metrics(rankings)), share)
