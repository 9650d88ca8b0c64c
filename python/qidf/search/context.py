"""One attempt at a batch of searches: what it searches, and how its requests notice that the index has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qidf.cluster.dsl import any_of, constant_score, has_field, in_indices, statistics_of
from qidf.cluster.flow import Flow, searches
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of
from qidf.search.field import SearchedField
from qidf.search.snapshot import IndexSnapshot

#: An `_msearch` asks for about this many sources at most, in at most this many searches.
SOURCES_PER_REQUEST, SEARCHES_PER_REQUEST = 500, 50
#: The score of any document in an index that the snapshot does not know. No real score comes near it.
UNKNOWN_INDEX_SCORE = 1e30


class OutdatedError(Exception):
    """The index is not as the snapshot says. The search starts again with a new one."""


@dataclass
class SearchContext:
    snapshot: IndexSnapshot
    #: With their weights.
    fields: dict[SearchedField, float]
    #: How many of the engine's clauses a query may take, filters aside.
    most_clauses: int
    #: The caller's own `routing` and `preference`.
    params: Mapping[str, str] = field(default_factory=dict)
    #: Whether the next request also checks the snapshot.
    verifies: bool = True

    def search(self, bodies: Sequence[Json], scored: bool = True) -> Flow[list[Json]]:
        """The reply to each body, if `scored` by index-wide df. The bodies hold the caller's filters themselves."""
        if not bodies:
            return []
        # A boost undoes the engine's weight only if every shard weighs a term by its index-wide df.
        header = {**statistics_of(scored and any(one.target.shards > 1 for one in self.fields)), **self.params}
        pairs: list[tuple[Json, Json]] = [(header, {"track_total_hits": False} | body) for body in bodies]
        verifies, self.verifies = self.verifies, False
        checks = {one.scoring: check for one in self.fields if verifies and (check := one.scoring.check())}
        if verifies and [index.name for index in self.snapshot.indices] != [self.snapshot.name]:
            pairs[0][1]["query"] = any_of([bodies[0]["query"], self._in_unknown_index()])
        sources = max(body["size"] if body.get("_source", True) else 0 for body in bodies)
        per_request = max(1, min(SEARCHES_PER_REQUEST, SOURCES_PER_REQUEST // max(sources, 1))) + len(checks)
        pairs[:0] = [({}, check) for check in checks.values()]
        replies = yield from searches(self.snapshot.name, pairs, per_request)
        scores_as_before = all(scoring.holds(reply) for scoring, reply in zip(checks, replies, strict=False))
        if not all(hits_of(reply) for reply in replies[: len(checks)]):
            # The known document is gone. So may the index be, and another have its name.
            self.snapshot.expire()
        if verifies and not (scores_as_before and self._has_same_indices(replies[len(checks)])):
            raise OutdatedError
        return replies[len(checks) :]

    def _in_unknown_index(self) -> Json:
        """Shows at once that an alias has moved, whatever the new index's analyzer. Known shards skip the clause."""
        known = dict.fromkeys(index.name for one in self.fields for index in one.target.indices)
        having = any_of([has_field(one.name) for one in self.fields])
        elsewhere = {"bool": {"filter": having, "must_not": in_indices(*known)}}
        return constant_score(elsewhere, UNKNOWN_INDEX_SCORE)

    def _has_same_indices(self, reply: Json) -> bool:
        if (reply["hits"].get("max_score") or 0) > UNKNOWN_INDEX_SCORE / 2:
            return False
        if self.params:
            return True
        shards = reply.get("_shards", {}).get("total")
        self.snapshot.searched_shards = self.snapshot.searched_shards or shards
        return bool(self.snapshot.searched_shards == shards)
