"""What a ranked search through the gateway returns, and what is left alone."""

import gzip
import json
import random
import time
from collections import Counter

import pytest

from qidf import Searcher
from support import corpus
from support.gateway import BY_PARTS, LANGUAGES, MAPPINGS, REPOS, SECRET, Gateway, documents, ids, match, until
from support.lab import Lab

DOCUMENTS = documents()
REFRESH_SECONDS = 2


@pytest.fixture(scope="module")
def served(url, tmp_path_factory):
    """A gateway, an index of three shards, and an index that the tests may write to."""
    folder = tmp_path_factory.mktemp("gateway")
    with Lab.named_for(url, __name__) as lab:
        names = lab.index(DOCUMENTS, shards=3, mappings=MAPPINGS), lab.index(documents(20), mappings=MAPPINGS)
        lexicons = [word for name in names for word in ("--lexicon", folder / f"{name}.lexicon")]
        with Gateway(folder, url, *names, *lexicons, "--field", "content", "--refresh", REFRESH_SECONDS) as gateway:
            gateway.lexicon = lexicons[1]
            yield gateway, *names


@pytest.fixture
def gateway(served):
    return served[0]


@pytest.fixture
def index(served):
    return served[1]


def test_a_filtered_match_has_the_order_of_qidf_search_and_the_scale_of_the_match(gateway, index, url):
    searcher, in_repo = Searcher(url, index, lexicon=gateway.lexicon), {"term": {"repo": "api"}}
    for text in ("parse config file", "open socket", BY_PARTS, "queue worker timer"):
        body = {"query": {"bool": {"must": {"match": {"content": text}}, "filter": in_repo}}}
        ranked, original = gateway.search(index, body), gateway.original(index, body)
        assert ids(ranked) == [hit.id for hit in searcher.search(text, filters=in_repo).hits] != ids(original)
        scores = [[hit["_score"] for hit in reply["hits"]["hits"]] for reply in (ranked, original)]
        assert scores[0][: len(scores[1])] == pytest.approx(scores[1], rel=0.002)


def must(clause, **more):
    return {"query": {"bool": {"must": clause, **more}}}


def gitea(kind, text):
    either = [
        {"multi_match": {"query": text, "fields": ["content"], "type": kind}},
        {"multi_match": {"query": text, "fields": ["filename^10"], "type": "phrase_prefix"}},
    ]
    fragments = {"fields": {"content": {}, "filename": {}}, "number_of_fragments": 0, "type": "fvh"}
    fragments["fields"]["filename"] = {"type": "unified"}
    return must([{"bool": {"should": either}}, {"terms": {"repo_id": [0, 1]}}]) | {
        "aggs": {"language": {"terms": {"field": "language"}}},
        "highlight": fragments,
        "sort": [{"_score": {"order": "desc"}}, {"stars": {"order": "asc"}}],
    }


IN_API = {"term": {"repo": "api"}}
WIDENED = {
    "haystack": lambda text: must(
        [{"multi_match": {"query": text, "fuzziness": "AUTO", "type": "most_fields", "operator": "OR"}}], filter=IN_API
    ),
    "langchain": lambda text: must([{"match": {"content": {"query": text}}}], filter=[]),
    "llamaindex": lambda text: must({"match": {"content": {"query": text}}}, filter=[IN_API]),
    "gitea": lambda text: gitea("best_fields", text),
    "two fields": lambda text: {"query": {"multi_match": {"query": text, "fields": ["content", "filename^2"]}}},
    "plain words": lambda text: {"query": {"simple_query_string": {"query": text, "fields": ["con*"]}}},
    "function_score": lambda text: {"query": {"function_score": {**match(text), "weight": 2}}},
}
DEMANDING = {
    "gitea": gitea("phrase_prefix", "return sel"),
    "forgejo": must({"multi_match": {"query": "self return", "fields": ["content"], "type": "phrase"}})
    | {"sort": ["_score", {"stars": "asc"}]},
    "gitlab": must(
        {"simple_query_string": {"query": "parse file", "default_operator": "and", "_name": "blob:match"}},
        filter=[{"exists": {"field": "repo"}}],
    )
    | {"highlight": {"fields": {"content": {}}}},
    "most words": match({"query": "parse file cache token", "minimum_should_match": "75%"}),
    "a highlight of its own": match(
        "parse", highlight={"fields": {"content": {"highlight_query": match("if")["query"]}}}
    ),
}


@pytest.mark.parametrize("application", WIDENED)
def test_applications_find_an_identifier_by_its_parts_and_lose_no_hit(gateway, index, application):
    body = WIDENED[application](BY_PARTS)
    assert ids(gateway.search(index, body))[0] == "proxies"
    assert "proxies" not in ids(gateway.original(index, body))
    body = WIDENED[application]("parse config") | {"size": 500}
    assert set(ids(gateway.search(index, body))) > set(ids(gateway.original(index, body)))


@pytest.mark.parametrize("application", DEMANDING)
def test_a_clause_that_demands_more_keeps_its_documents_and_their_highlights(gateway, index, application):
    body = DEMANDING[application] | {"size": 500}
    ranked, original = gateway.search(index, body), gateway.original(index, body)
    assert ids(ranked) != ids(original)

    def by_id(reply):
        return {hit["_id"]: (hit.get("highlight"), hit.get("matched_queries")) for hit in reply["hits"]["hits"]}

    assert by_id(ranked) == by_id(original)
    assert ranked.get("aggregations") == original.get("aggregations")


def test_a_boosted_field_beside_the_ranked_one_keeps_its_scores(gateway, index):
    body = {"query": {"multi_match": {"query": "socket", "fields": ["content", "filename^10"]}}, "size": 5}
    assert gateway.search(index, body)["hits"]["hits"] == gateway.original(index, body)["hits"]["hits"]


def test_aggregations_are_the_same_whatever_the_post_filter_selects(gateway, index):
    body = match("socket", aggs={"languages": {"terms": {"field": "language"}}})
    replies = [gateway.search(index, body | {"post_filter": {"term": {"language": one}}}) for one in LANGUAGES]
    counts = {one: reply["hits"]["total"]["value"] for one, reply in zip(LANGUAGES, replies, strict=True)}
    for reply in replies:
        assert {one["key"]: one["doc_count"] for one in reply["aggregations"]["languages"]["buckets"]} == counts


def test_a_text_with_more_words_than_the_engine_takes_is_ranked(gateway, index):
    body = match(f"{BY_PARTS} " + " ".join(f"w{number}x" for number in range(1500)))
    assert "proxies" in ids(gateway.search(index, body))


def random_request(chance):
    """A body, and the test that each of its hits must pass."""
    text = " ".join(chance.sample(corpus.WORDS, chance.randint(1, 3)))
    clause = chance.choice(
        [
            {"match": {"content": {"query": text, "_name": "text", "operator": chance.choice(["or", "or", "and"])}}},
            {"multi_match": {"query": text, "_name": "text", "fields": ["content"], "fuzziness": 1, "boost": 3}},
            {"simple_query_string": {"query": text, "_name": "text", "fields": ["content"]}},
        ]
    )
    repo, language, stars = chance.choice(REPOS), chance.choice(LANGUAGES), chance.randrange(12)
    limits = {
        "filter": ({"term": {"repo": repo}}, lambda source: source["repo"] == repo),
        "must_not": ({"term": {"language": language}}, lambda source: source["language"] != language),
        "post_filter": ({"range": {"stars": {"gte": stars}}}, lambda source: source["stars"] >= stars),
    }
    limits = {key: limit for key, limit in limits.items() if chance.random() < 0.5}
    query = {"bool": {"must": clause} | {key: limits[key][0] for key in limits.keys() - {"post_filter"}}}
    if chance.random() < 0.3:
        query = {"function_score": {"query": query, "field_value_factor": {"field": "stars", "modifier": "ln2p"}}}
    extras = {
        "_source": ["repo", "stars"],
        "aggs": {"languages": {"terms": {"field": "language"}}},
        "highlight": {"fields": {"content": {"type": chance.choice(["unified", "plain", "fvh"])}}},
        **chance.choice([{"sort": ["_score", {"key": "asc"}]}, {"collapse": {"field": "stars"}}]),
        "version": True,
    }
    body = {"query": query} | {key: value for key, value in extras.items() if chance.random() < 0.5}
    body |= {"post_filter": limits["post_filter"][0]} if "post_filter" in limits else {}
    return body, lambda key: all(holds(DOCUMENTS[key]) for _, holds in limits.values())


def shape(value):
    if isinstance(value, dict):
        return {key: shape(inside) for key, inside in value.items()}
    return sorted({json.dumps(shape(one), sort_keys=True) for one in value}) if isinstance(value, list) else "value"


@pytest.mark.parametrize("seed", range(24))
def test_a_random_request_keeps_its_meaning_and_its_pages_join(gateway, index, seed):
    chance = random.Random(seed)
    body, is_allowed = random_request(chance)
    whole, original = (ask(index, body | {"size": 500}) for ask in (gateway.search, gateway.original))
    hits = whole["hits"]["hits"]
    assert shape(whole) == shape(original) or not ids(original)
    assert all(map(is_allowed, ids(whole)))
    assert all(hit["matched_queries"] == ["text"] for hit in hits)
    if "highlight" in body:
        assert all("<em>" in hit["highlight"]["content"][0] for hit in hits)
    if "collapse" not in body:
        assert whole["hits"]["total"]["value"] == len(hits)
        assert set(ids(whole)) >= set(ids(original))
        if "aggs" in body:
            counts = {one["key"]: one["doc_count"] for one in whole["aggregations"]["languages"]["buckets"]}
            found = Counter(DOCUMENTS[key]["language"] for key in ids(whole))
            # Aggregations come before a `post_filter`.
            assert Counter(counts) >= found if "post_filter" in body else counts == found
    size, paged = chance.randint(12, 30), []
    while len(paged) < min(len(hits), 60):
        place = {"search_after": paged[-1]["sort"]} if paged and "sort" in body else {"from": len(paged)}
        paged += (page := gateway.search(index, body | place | {"size": size})["hits"]["hits"])
        assert page
    assert paged == hits[: len(paged)]


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (match("stripe key", explain=True), ""),
        (match("stripe key"), "?explain"),
        (match("stripe key"), "?size=3;explain=true"),
        (match("stripe key", profile=True), ""),
        (match("stripe key load", aggs={"best": {"top_hits": {"explain": True}}}), ""),
        (match("stripe key load", collapse={"field": "repo", "inner_hits": {"name": "a", "explain": "true"}}), ""),
        (match("stripe key", sort=["stars"]), ""),
        (match("stripe key"), "?sort=stars:asc"),
        (match("stripe key"), "?scroll=1s"),
        (match("stripe key", terminate_after=5), ""),
        ({"query": {"simple_query_string": {"query": "stripe -key"}}}, ""),
        ({"query": {"bool": {"filter": match("stripe key")["query"]}}}, ""),
        ({"query": {"match": {"filename": "stripe key"}}}, ""),
    ],
)
def test_a_search_that_could_show_the_lexicon_or_is_not_understood_is_passed_on(gateway, index, body, options):
    body = body | {"query": {"bool": {"must": body["query"], "filter": IN_API}}}
    assert SECRET.lower() not in json.dumps(gateway.search(index, body, "passed", options)).lower()


def test_a_bad_search_gets_the_engines_own_error(gateway, index):
    for body in (match({"query": "stripe key", "nonsense": 1}), match("stripe key", size=10**6), b'{"query": '):
        replies = [gateway.request("POST", f"/{index}/_search", body, {"X-Qidf": mode}) for mode in ("on", "off")]
        assert replies[0].status == replies[1].status == 400
        assert replies[0].json()["error"]["type"] == replies[1].json()["error"]["type"]
        assert b"sk_live" not in replies[0].data


def test_a_body_past_the_size_or_depth_limit_is_passed_on(gateway, index):
    padded = json.dumps(match("parse")).encode()[:-1] + b" " * 2**21 + b"}"
    meta = {}
    for _ in range(60):
        meta = {"a": meta}
    deep = match("parse", aggs={"a": {"max": {"field": "stars"}, "meta": meta}})
    original = ids(gateway.original(index, match("parse")))
    for body, headers in ((padded, {}), (gzip.compress(padded), {"content-encoding": "gzip"}), (deep, {})):
        assert ids(gateway.search(index, body, "passed", headers=headers)) == original


def test_a_search_may_be_compressed_and_sent_with_no_length(gateway, index):
    packed = gzip.compress(json.dumps(match(BY_PARTS)).encode())
    headers = {"content-encoding": "gzip", "accept-encoding": "gzip"}
    assert ids(gateway.search(index, iter([packed[:9], packed[9:]]), headers=headers))[0] == "proxies"


def test_an_msearch_has_only_its_searches_of_served_indices_ranked(gateway, index):
    lines = [{}, match(BY_PARTS), {"index": "qidf-test-none"}, match("a"), {"index": [index]}, match(BY_PARTS, size=1)]
    reply = gateway.request("POST", f"/{index}/_msearch", [*lines, {}, match(BY_PARTS, sort="stars")])
    first, missing, second, by_stars = reply.json()["responses"]
    assert reply.headers["x-qidf"] == "ranked"
    assert (ids(first)[0], missing["status"], ids(second), ids(by_stars)) == ("proxies", 404, ["proxies"], [])


def test_routing_keeps_a_search_to_its_shard(gateway, index):
    body, options = match("parse config", size=500), "?routing=a"
    inside = ids(gateway.search(index, {"size": 500}, "passed", options))
    assert set() < set(ids(gateway.search(index, body, options=options))) < set(inside) < set(DOCUMENTS)


def test_other_requests_and_their_replies_are_untouched(gateway, index, url):
    for method, target in (("GET", f"/{index}/_doc/d1?pretty"), ("HEAD", f"/{index}"), ("GET", "/a%2Fb/_doc/..%2F")):
        headers = {"accept-encoding": "gzip", "x-opaque-id": "mine"}
        through, direct = (gateway.http.request(method, base + target, headers=headers) for base in (gateway.url, url))
        assert (through.status, through.data) == (direct.status, direct.data)
        assert all(through.headers[name] == value for name, value in direct.headers.items())
        assert "x-qidf" not in through.headers


@pytest.mark.parametrize("target", ["/_nodes/_all/http", "/_nodes/http", "/_nodes/http,settings?flat_settings"])
def test_a_client_that_sniffs_is_given_the_address_that_it_used(gateway, target):
    nodes = gateway.request("GET", target, headers={"host": "search.test:9280", "accept-encoding": "gzip"}).json()
    assert {node["http"]["publish_address"] for node in nodes["nodes"].values()} == {"search.test:9280"}


def test_a_new_identifier_is_found_by_its_parts_within_two_refresh_periods(served):
    gateway, _, index = served
    body, age = match("frobnicate gizmo"), f'qidf_lexicon_age_seconds{{index="{index}"}}'
    assert ids(gateway.search(index, body)) == []
    gateway.request("PUT", f"/{index}/_doc/new?refresh", {"content": "def frobnicateTheGizmo(): pass"})
    written = time.time()
    # Counted in refreshes and not in seconds, which a busy machine would stretch. One may have been under way.
    until(lambda: time.time() - gateway.metric(age) > written + 0.2)
    assert ids(gateway.search(index, body)) == ["new"]
