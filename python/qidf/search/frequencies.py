"""Index-wide term statistics, as the engine counts them, by whichever API the host allows."""

import logging
from collections.abc import Collection, Sequence

from qidf.cluster.dsl import explaining, match_query, statistics_of, term_query
from qidf.cluster.flow import Flow, searches
from qidf.cluster.searching import hits_of
from qidf.cluster.target import Target
from qidf.errors import ClusterError
from qidf.memo import OVERHEAD, Memo
from qidf.similarity.probe import read_explanation
from qidf.statistics.shards import (
    TERMS_PER_REQUEST,
    Shard,
    TermCount,
    counts_in,
    routed,
    routed_statistics_requests,
    statistics_requests,
    vector_in,
)
from qidf.weighting import USUAL_REPEATS

log = logging.getLogger(__name__)
#: The errors that mean that a name no longer stands for the indices that it did.
INDEX_GONE = ("index_not_found_exception", "index_closed_exception")
#: Terms times shards.
MOST_READ_AHEAD = 60_000


class Frequencies:
    def __init__(self, target: Target, shards: Sequence[Shard], room: int, analyzed: bool = True) -> None:
        """With no `shards`, term vectors are not tried. Without `analyzed`, the terms are words as they were typed."""
        self._target, self._shards, self._room = target, shards, room
        #: The same shards with a routing each, once they are known.
        self._routed: Sequence[Shard] = ()
        self._query = term_query if analyzed else match_query
        self._memo: Memo[TermCount] = Memo(room)
        #: The documents that have the field, at the last look-up that could tell.
        self.documents = 1
        #: How many calls have had to ask the cluster.
        self.look_ups = 0

    @property
    def cheap_terms(self) -> int:
        """How many terms are worth reading ahead of need: few enough for half of the cache, and for the cluster."""
        return min(MOST_READ_AHEAD // len(self._shards), self._room // (2 * OVERHEAD)) if self._shards else 0

    def of(self, terms: Sequence[str], doubted: Collection[str] = ()) -> Flow[dict[str, TermCount]]:
        """A term among `doubted` is looked up again if no document held it the last time."""
        known = self._memo.known(terms)
        new = list(dict.fromkeys(t for t in terms if t not in known or (t in doubted and not known[t].df)))
        if not new:
            return known
        self.look_ups += 1
        found = yield from self._look_up(new)
        self._memo.keep(found)
        return known | found

    def learn_routings(self) -> Flow[None]:
        """Make a look-up one request for each index, where it is one for each shard."""
        if len(self._shards) > len(self._target.indices):
            shards = yield from routed(self._target, self._shards)
            # An empty shard may fill. The trial raises where the host refuses this API.
            if len(shards) == len(self._shards):
                yield list(routed_statistics_requests(self._target, shards, ["qidf"]))
                self._routed = shards

    def _look_up(self, terms: list[str]) -> Flow[dict[str, TermCount]]:
        if shards := self._shards:
            try:
                return (yield from self._from_term_vectors(shards, terms))
            except ClusterError as error:
                if error.kind in INDEX_GONE or not (error.unavailable or error.status == 500):
                    raise
                log.info("Reading df from explanations, since term vectors were refused (%s).", error.status)
                self._shards = ()
        return (yield from self._from_explanations(terms))

    def _from_term_vectors(self, shards: Sequence[Shard], terms: list[str]) -> Flow[dict[str, TermCount]]:
        if self._routed and len(terms) * len(shards) <= TERMS_PER_REQUEST:
            batches = yield list(routed_statistics_requests(self._target, self._routed, terms))
            replies = [reply for batch in batches for reply in batch["docs"]]
        else:
            replies = yield list(statistics_requests(self._target, shards, terms))
        vectors = [vector_in(reply, self._target.field) for reply in replies]
        self.documents = max(sum(v.get("field_statistics", {}).get("doc_count", 0) for v in vectors[: len(shards)]), 1)
        found = dict.fromkeys(terms, TermCount())
        for vector in vectors:
            for term, (df, ttf) in counts_in(vector).items():
                if before := found.get(term):
                    found[term] = TermCount(before.df + df, before.ttf + ttf)
        return found

    def _from_explanations(self, terms: list[str]) -> Flow[dict[str, TermCount]]:
        """A hit's explanation quotes the term's df. Unlike a count, it costs the same however common the term is."""
        target = self._target
        header = statistics_of(index_wide=target.shards > 1)
        pairs = [(header, explaining(self._query(target.field, term))) for term in terms]
        found = dict.fromkeys(terms, TermCount())
        for term, reply in zip(terms, (yield from searches(target.name, pairs, per_request=100)), strict=True):
            for hit in hits_of(reply):
                explained = read_explanation(hit, target.field)
                df, self.documents = map(int, explained.inputs[:2])
                # BM25's explanation has no ttf, so the term is taken to repeat as much as usual.
                found[term] = TermCount(
                    df, round(explained.inputs[5] if explained.scripted else df / (1 - USUAL_REPEATS))
                )
        return found
