"""Documents drawn from an index, with their terms and each term's index-wide df."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import compress, islice
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from qidf import progress
from qidf.cluster.client import concurrently
from qidf.cluster.dsl import has_field, term_query
from qidf.cluster.searching import DocumentAddress, requestfuls, scan, search
from qidf.cluster.target import Target
from qidf.statistics.random_order import HITS_PER_PAGE, RandomOrder
from qidf.statistics.shards import Counts, ShardStatistics
from qidf.statistics.vectors import term_vectors, unreadable

FEWEST_LOOKED_UP = 2000
#: In tokens: the length of an ordinary function.
USUAL_LENGTH = 60
#: Beyond this, a `filters` aggregation slows down faster than it saves requests.
TERMS_PER_RECOUNT = 250
#: A term's df is checked by a search if this many deleted versions of one document could explain it.
REWRITES_ALLOWED_FOR = 8


def _recount(target: Target, terms: Sequence[str]) -> list[int]:
    field = target.field
    filters = {"filters": {"filters": [term_query(field, term) for term in terms]}}
    body = {"query": {"terms": {field: terms}}, "size": 0, "track_total_hits": False, "aggs": {"df": filters}}
    reply = search(target.cluster, target.whole, body, request_cache="false")
    return [bucket["doc_count"] for bucket in reply["aggregations"]["df"]["buckets"]]


class Sample:
    def __init__(self, shards: ShardStatistics) -> None:
        self.shards = shards
        #: Each term's number, which indexes `df`.
        self.vocabulary: dict[str, int] = {}
        #: For each document, its terms' numbers and their frequencies.
        self.documents: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []
        #: Over live documents. Where `looked_up`, it is exact if 1; with deletions, higher ones are estimates.
        self.df: Counts = np.zeros(0, dtype=np.int64)
        #: A look-up costs a seek in every shard, so only a random share of the terms may get one.
        self.looked_up = np.zeros(0, dtype=np.bool_)
        self.is_whole = False
        self._random_documents = RandomOrder(shards.target, shards.target.whole)

    def draw(self, count: int) -> None:
        """Add up to `count` more random documents."""
        wanted = len(self.documents) + count
        known = len(self.vocabulary)
        self._read(
            self._random_documents.addresses(count),
            "Sampling documents",
            min(count, self.shards.live - len(self.documents)),
        )
        if len(self.documents) < wanted or len(self.documents) >= self.shards.live:
            self._take_as_whole()
        else:
            self._look_up(known)

    def _look_up(self, known: int) -> None:
        """Find the df of the terms after the first `known`."""
        held = self.df_in_sample()
        # The share of terms to look up balances the cost of more look-ups against that of more documents. It is lower
        # for long documents, where each further term adds less to the estimate.
        cost = len(self.shards.shards) * max(self.shards.mean_length / USUAL_LENGTH, 1)
        share = max(1.3 / math.sqrt(cost), FEWEST_LOOKED_UP / len(self.vocabulary))
        new = list(islice(self.vocabulary, known, None))
        chosen = np.array([crc32(term.encode()) for term in new]) < share * 2**32
        df = np.zeros(len(new), dtype=np.int64)
        df[chosen] = self._live_df(list(compress(new, chosen)), held[known:][chosen])
        self.df, self.looked_up = np.concatenate([self.df, df]), np.concatenate([self.looked_up, chosen])
        # A term that was not looked up gets the df of a looked-up term that about as many sampled documents hold.
        order = np.argsort(held, kind="stable")
        looked_up_at = np.flatnonzero(self.looked_up[order])
        self.df[order] = self.df[order[looked_up_at[np.searchsorted(looked_up_at[:-1], np.arange(len(order)))]]]

    def read_all(self) -> None:
        target = self.shards.target
        body = {"query": has_field(target.field), "size": HITS_PER_PAGE, "_source": False}
        with closing(scan(target.cluster, target.whole, body)) as pages:
            self._read(
                (DocumentAddress.of(hit) for page in pages for hit in page), "Reading every document", self.shards.live
            )
        self._take_as_whole()

    def _take_as_whole(self) -> None:
        self.is_whole, self.df, self.looked_up = (
            True,
            self.df_in_sample(),
            np.ones(len(self.vocabulary), dtype=np.bool_),
        )

    def df_in_sample(self) -> Counts:
        """How many of the sampled documents hold each term."""
        return np.bincount(np.concatenate([terms for terms, _ in self.documents]), minlength=len(self.vocabulary))

    def _read(self, addresses: Iterable[DocumentAddress], label: str, total: int) -> None:
        target, numbers = self.shards.target, self.vocabulary

        with progress.task(label, total) as advance:
            for vector in term_vectors(target, addresses, self.shards.mean_length):
                terms = np.array([numbers.setdefault(term, len(numbers)) for term in vector], dtype=np.int32)
                self.documents.append((terms, np.array([e["term_freq"] for e in vector.values()], dtype=np.int32)))
                advance(1)
        if not numbers:
            raise unreadable(target)

    def _live_df(self, terms: list[str], held: Counts) -> Counts:
        stored = self.shards.frequencies(terms).sum(axis=0)
        df: Counts = np.maximum(stored, held)
        if not self.shards.has_deletions:
            return df
        copies = max(self.shards.documents.sum() / self.shards.live, 1.0)
        doubtful = np.flatnonzero((held == 1) & (stored > 1) & (stored <= REWRITES_ALLOWED_FOR * copies))
        df = np.where(df > 1, np.maximum(np.rint(df / copies).astype(np.int64), np.maximum(held, 2)), df)
        groups = requestfuls((terms[at] for at in doubtful), TERMS_PER_RECOUNT)
        counts = concurrently(lambda group: _recount(self.shards.target, group), groups)
        df[doubtful] = [max(count, 1) for group in counts for count in group]
        return df
