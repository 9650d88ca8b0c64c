"""The clauses and options that searches are built from, each spelled once."""

from collections.abc import Iterable, Sequence

from qidf.cluster.request import Json

#: The engines allow 1,024 clauses by default. The rest is left for filters.
MOST_CLAUSES = 1000
#: The most hits that one search may ask for, by default.
LARGEST_PAGE = 10_000


def statistics_of(index_wide: bool) -> dict[str, str]:
    """The option that makes every shard score by the whole index's df, where that is wanted."""
    return {"search_type": "dfs_query_then_fetch"} if index_wide else {}


def in_shard(number: int) -> dict[str, str]:
    return {"preference": f"_shards:{number}"}


def in_indices(*names: str) -> Json:
    return {"terms": {"_index": list(names)}}


def everything() -> Json:
    return {"match_all": {}}


def has_field(field: str) -> Json:
    return {"exists": {"field": field}}


def among_ids(ids: Iterable[str]) -> Json:
    return {"ids": {"values": list(ids)}}


def constant_score(clause: Json, score: float) -> Json:
    return {"constant_score": {"filter": clause, "boost": score}}


def term_query(field: str, term: str, boost: float = 1.0) -> Json:
    return {"term": {field: term if boost == 1 else {"value": term, "boost": boost}}}


def match_query(field: str, text: str, boost: float = 1.0) -> Json:
    return {"match": {field: text if boost == 1 else {"query": text, "boost": boost}}}


def any_of(clauses: Sequence[Json]) -> Json:
    # A bool query with no clauses would match every document.
    return {"bool": {"should": list(clauses)}} if clauses else {"match_none": {}}


def filtered(query: Json, filters: Json | Sequence[Json] | None) -> Json:
    if not filters:
        return query
    return {"bool": {"must": query, "filter": list(filters) if isinstance(filters, Sequence) else [filters]}}


def counting(query: Json) -> Json:
    return {"query": query, "size": 0, "track_total_hits": True}


def explaining(query: Json) -> Json:
    """A search for one explained hit from each shard, and nothing more."""
    cheap = {"size": 1, "terminate_after": 1, "_source": False, "track_total_hits": False}
    return {"query": query, "explain": True} | cheap
