"""Finding and replacing text clauses, with no cluster. That covers the bodies that need a plugin or Elasticsearch."""

import copy
import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf.serve.rewrite import SCORING_KEYS, ClauseRanking, text_clauses, window_scores
from qidf.serve.searches import PassOn, SearchRequest

TEXT = {"match": {"text": {"query": "parse config"}}}
IN_REPO, VECTOR = {"term": {"repo": "a"}}, {"field": "vector", "query_vector": [0.1, 0.25], "k": 4}
RANKING = ClauseRanking([("code", "7"), ("code", "3")], [9.0, 4.0], {"term": {"text": "parseconfig"}})
JSON = {"content-type": "application/vnd.elasticsearch+json; compatible-with=8"}
HYBRID_BODIES = {
    "beside knn": lambda text: {
        "query": {"bool": {"must": [text], "filter": [IN_REPO]}},
        "knn": VECTOR,
        "rank": {"rrf": {}},
    },
    "rrf": lambda text: {
        "retriever": {"rrf": {"retrievers": [{"standard": {"query": text}}, {"knn": VECTOR}], "filter": IN_REPO}}
    },
    "linear": lambda text: {
        "retriever": {
            "linear": {"retrievers": [{"retriever": {"standard": {"query": text, "filter": IN_REPO}}, "weight": 2}]}
        }
    },
    "hybrid": lambda text: {
        "query": {"hybrid": {"queries": [{"bool": {"must": text, "filter": IN_REPO}}, {"knn": {"vector": VECTOR}}]}}
    },
    "a vector query that must match": lambda text: {
        "query": {"bool": {"must": [{"neural": {"vector": {"query_text": "a"}}}, text, IN_REPO]}}
    },
}


@pytest.mark.parametrize("name", HYBRID_BODIES)
def test_in_a_hybrid_search_only_the_text_clause_changes(name):
    body = HYBRID_BODIES[name](place := copy.deepcopy(TEXT))
    (clause,) = text_clauses(body, "text")
    assert (clause.text, clause.window_filters) == ("parse config", [IN_REPO])
    clause.rank(RANKING)
    assert "parseconfig" in json.dumps(place)
    assert body == HYBRID_BODIES[name](place)


def test_a_filter_of_one_branch_does_not_narrow_another():
    branches = [{"bool": {"must": {"match": {"title": "a"}}, "filter": IN_REPO}}, copy.deepcopy(TEXT)]
    (clause,) = text_clauses({"query": {"bool": {"should": branches}}}, "text")
    assert clause.window_filters == []


def test_a_phrase_that_boosts_the_same_text_is_left_as_a_boost():
    should = [{"match_phrase": {"text": "parse config"}}, copy.deepcopy(TEXT)]
    (clause,) = text_clauses({"query": {"bool": {"should": should}}}, "text")
    assert clause.place is should[1]


def test_a_clause_with_no_fields_is_ranked_only_if_the_index_searches_the_field_by_default():
    body = {"query": {"multi_match": {"query": "parse"}}}
    assert text_clauses(body, "text", ["title", "te*^2"])
    with pytest.raises(PassOn, match="no_text_clause"):
        text_clauses(body, "text", ["title"])


@given(st.lists(st.floats(0, 1e6, width=32, allow_subnormal=False).map(lambda x: round(x, 6))), st.integers(1, 100))
def test_the_windows_scores_fall_strictly_from_the_original_top_score(original, count):
    scores = np.float32(window_scores(sorted(original, reverse=True), count))
    assert scores[0] == np.float32(max(original, default=0) or 1)
    assert (np.diff(scores) < 0).all() and scores[-1] > 0


KEYS = st.sampled_from(
    [*SCORING_KEYS, "query", "must", "should", "filter", "match", "multi_match", "text", "fields", "sort", "highlight"]
)
ANY_JSON = st.recursive(
    st.sampled_from([None, 1, "text", "a b", TEXT]).map(copy.deepcopy),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
)


@given(st.dictionaries(st.sampled_from(["query", "retriever", "sort", "highlight", "post_filter"]), ANY_JSON))
def test_any_json_is_ranked_or_passed_on_and_finding_clauses_changes_nothing(body):
    before = copy.deepcopy(body)
    try:
        clauses = text_clauses(body, "text")
    except PassOn:
        clauses = []
    assert body == before
    for clause in clauses:
        clause.rank(RANKING)
    assert (body != before) == bool(clauses)


def test_the_lines_of_an_msearch_that_are_not_ranked_keep_their_bytes():
    body = b'{"index": "other"}\n{"size": 1.50}\n{"routing": "r"}\n{"size":  2}\n'
    request = SearchRequest.parse("/code/_msearch?preference=p", JSON, body, ["code"])
    (search,) = request.searches
    assert search.shard_options == {"routing": "r", "preference": "p"}
    assert request.encoded([search]) == body.replace(b":  2", b":2")


@pytest.mark.parametrize(
    ("target", "headers", "body", "reason"),
    [
        ("/code/_search", {"content-type": "application/cbor"}, b"{}", "not_json"),
        ("/code/_search", JSON | {"accept": "application/yaml"}, b"{}", "not_json"),
        ("/code/_search", JSON | {"content-encoding": "br"}, b"{}", "not_json"),
        ("/code/_search", JSON | {"content-encoding": "gzip"}, gzip.compress(b"{}", mtime=0)[:-3], "not_json"),
        ("/code/_search", JSON | {"content-encoding": "gzip"}, gzip.compress(b" " * 10**7, mtime=0), "too_large"),
        ("/code/_search", JSON, b"[" * 100_000, "not_json"),
        ("/code/_search?explain=true&explain=false", JSON, b"{}", "unknown_option"),
        ("/code/_msearch", JSON, b"{}\n{}", "not_json"),
        ("/code/_msearch", JSON, b"\n{}\n", "not_json"),
        ("/code/_msearch", JSON, b"{}\n{}\n" * 1001, "too_large"),
    ],
    ids=range(10),
)
def test_a_request_that_cannot_be_read_with_certainty_is_passed_on(target, headers, body, reason):
    with pytest.raises(PassOn, match=reason):
        SearchRequest.parse(target, headers, body, ["code"])
