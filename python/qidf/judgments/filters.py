"""Keeping each query within its own repository, or within the filters that its metadata gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson
from more_itertools import map_reduce
from pydantic import BaseModel

from qidf.cluster.dsl import everything, filtered
from qidf.cluster.locations import LocationFields
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, search, search_many
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.judgments.queries import Query


class FilterCounts(BaseModel):
    """What came of the repositories and filters that the queries name."""

    filtered: int = 0
    #: Of those, the queries whose filters no document passes.
    matching_nothing: int = 0
    #: The queries that name a repository, where the index has no field for one.
    without_repo_field: int = 0

    def notes(self) -> Iterator[str]:
        if self.filtered:
            yield f"{self.filtered:,} queries were searched within the repository or filter in their metadata."
        if self.matching_nothing:
            yield f"{self.matching_nothing:,} queries have a repository or filter that no document matches: misses."
        if self.without_repo_field:
            yield (
                f"{self.without_repo_field:,} queries name a repository, but qidf found no field for it in the index, "
                "and searched all of it. If it has several, name their field with --repo-field, or "
                "give each query a `metadata.filter`."
            )


def by_filters(queries: Sequence[Query]) -> list[tuple[list[Json], list[int]]]:
    """Each distinct list of filters, with the positions of the queries that have it."""
    groups = map_reduce(range(len(queries)), lambda at: orjson.dumps(queries[at].filters))
    return [(list(queries[places[0]].filters), places) for places in groups.values()]


def with_filters(
    target: Target, queries: Sequence[Query], locations: LocationFields
) -> tuple[list[Query], FilterCounts]:
    """The queries, each with its repository among its `filters`. Refuses filters that leave no query a document."""
    resolved = [
        replace(query, repo=None, filters=(*query.filters, locations.repo_filter(query.repo)))
        if query.repo and locations.repo
        else query
        for query in queries
    ]
    groups = [(filters, places) for filters, places in by_filters(resolved) if filters]
    one_hit = {"size": 1, "terminate_after": 1, "_source": False, "track_total_hits": False}
    bodies = ({"query": filtered(everything(), filters)} | one_hit for filters, _ in groups)
    replies = search_many(target.cluster, target.name, (({}, body) for body in bodies))
    empty = [group for group, reply in zip(groups, replies, strict=True) if not hits_of(reply)]
    if empty and len(empty) == len(groups):
        raise _nothing_matches(target, locations, empty[0][0])
    return resolved, FilterCounts(
        filtered=sum(len(places) for _, places in groups),
        matching_nothing=sum(len(places) for _, places in empty),
        without_repo_field=sum(bool(query.repo) for query in resolved),
    )


def _nothing_matches(target: Target, locations: LocationFields, filters: list[Json]) -> QidfError:
    theirs = ""
    if locations.repo:
        hits = hits_of(search(target.cluster, target.name, {"size": 1, "_source": locations.source_paths}))
        theirs = "".join(f"; in the index, one `{locations.repo}` is {locations.of(hit).repo!r}" for hit in hits)
    return QidfError(
        f"No document of `{target.name}` matches the repository or filter of any query. One filter is "
        f"{orjson.dumps(filters).decode()[:200]}{theirs}. Correct `metadata.repo` or `metadata.filter` in the queries."
    )
