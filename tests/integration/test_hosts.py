"""Reading commands on hosts and roles that refuse things. A relay plays each, in front of a real cluster."""

import json
import re
import tempfile

import pytest

from qidf import ClusterError, QidfError, Searcher, build_lexicon, evaluate_q, recommend_q, status
from qidf.cluster.client import Cluster
from qidf.cluster.target import Target
from qidf.statistics.shards import ShardStatistics
from support import corpus
from support.relay import Relay, error

#: Small, so that an ordinary test index outgrows it.
WINDOW = 60


def forbidden(call):
    return error(403, "security_exception", f"action is unauthorized for {call.path}")


def is_metadata(call):
    return call.method == "GET" and not call.path.endswith("_field_caps")


def reader(call, forward):
    """The role has `read`, and nothing else."""
    return forbidden(call) if is_metadata(call) else forward(call)


def only(alias, inner=None):
    """Elasticsearch's rule: a right to an alias gives none to its indices."""

    def rule(call, forward):
        named = {call.path.split("/")[1], *re.findall(r'"_?index":"([^"]+)"', call.body.decode())}
        if named - {alias, "", "_search", "_mget", "_mtermvectors"}:
            return forbidden(call)
        return inner(call, forward) if inner else forward(call)

    return rule


def no_explicit_index(call, forward):
    """`rest.action.multi.allow_explicit_index: false`, with an access policy for one index's URLs."""
    if call.path.startswith("/_m") or (re.search(r"/_m\w+$", call.path) and re.search(rb'"_?index":"', call.body)):
        return error(400, "illegal_argument_exception", "explicit index in multi search is not allowed")
    return forward(call)


def no_sequence_numbers(call, forward):
    if b'"_seq_no"' in call.body:
        reason = "_seq_no cannot be queried when [index.disable_sequence_numbers] is [true]"
        return error(400, "illegal_argument_exception", reason)
    return forward(call)


def serverless(call, forward):
    if refused := re.search(r'\b(preference|routing)(=|":)', call.target + call.body.decode()):
        return error(400, "illegal_argument_exception", f"[{refused[1]}] is not available in serverless mode")
    return error(410, "api_not_available_exception") if "/_stats" in call.path else forward(call)


def small_requests(call, forward):
    return (413, b"<html>Request Entity Too Large</html>") if len(call.body) > 6000 else forward(call)


def document_level_security(call, forward):
    if b'"profile":true' in call.body:
        return error(400, "illegal_argument_exception", "A search request cannot be profiled under this security")
    return forward(call)


@pytest.fixture(scope="module")
def small():
    return corpus.make(150)


def with_lexicon(cluster, name, text):
    with tempfile.TemporaryDirectory() as folder:
        build_lexicon(cluster, name, output=(lexicon := f"{folder}/lexicon"))
        return [hit.id for hit in Searcher(cluster, name, lexicon=lexicon, q=0.5).search(text, 3).hits]


def outcomes(cluster, name, small):
    """What the reading commands give, as far as that is the same on every host."""
    queries = dict(list(small[1].items())[:12])
    qrels = {key: {key: 1} for key in queries}
    # A relevant document that no query finds makes the evaluation look far down the ranking.
    qrels["d0"]["absent"] = 1
    evaluation = evaluate_q(cluster, name, queries=queries, qrels=qrels, q=[0.5])
    hits = Searcher(cluster, name, q=0.5).search(next(iter(queries.values())), 3).hits
    return {
        "search": [(hit.id, round(hit.score, 3)) for hit in hits],
        "automatic q": round(Searcher(cluster, name).search("word").q, 1),
        "with a lexicon": with_lexicon(cluster, name, queries["d1"]),
        "h_tok": recommend_q(cluster, name, exact=True).h_tok,
        "sampled h_tok": recommend_q(cluster, name).h_tok,
        "ndcg": [run.ndcg for run in evaluation.runs],
        "recall": [deep.within_tokens for deep in evaluation.deep_recall],
    }


@pytest.mark.parametrize(
    ("host", "shards"),
    [
        (no_explicit_index, 2),
        (no_sequence_numbers, 2),
        (small_requests, 2),
        (document_level_security, 1),
        (serverless, 1),
        ("alias", 2),
        ("alias, read only", 2),
    ],
)
def test_reading_commands_give_the_same_results_on_a_host_that_refuses_things(lab, url, small, host, shards):
    lab.index(small[0], shards, aliases={(alias := f"{lab.prefix}-alias"): {}})
    rule = {"alias": only(alias), "alias, read only": only(alias, reader)}.get(host, host)
    with Relay(url, rule) as relay:
        assert outcomes(relay.url, alias, small) == outcomes(url, alias, small)
        if callable(host):
            assert not status(relay.url, alias).installed


def test_many_terms_are_looked_up_through_a_proxy_that_takes_only_small_requests(lab, url):
    terms = [f"term{number}" for number in range(2000)]
    index = lab.index({"a": " ".join(terms), "b": " ".join(terms[::2])})
    with Relay(url, small_requests) as relay:
        shards = ShardStatistics(Target.resolve(Cluster(relay.url), index, None))
        assert shards.frequencies([*terms, "absent"]).tolist() == [[2, 1] * 1000 + [0]]


@pytest.mark.parametrize("rule", [None, reader])
def test_a_small_result_window_changes_no_result(lab, url, small, rule):
    expected = outcomes(url, index := lab.index(small[0]), small)
    lab("PUT", f"/{index}/_settings", {"index.max_result_window": WINDOW})
    with Relay(url, rule) as relay:
        assert outcomes(relay.url, index, small) == expected


def test_an_alias_of_several_indices_is_searched_and_what_needs_more_rights_says_so(lab, url, small):
    alias, documents = f"{lab.prefix}-alias", list(small[0].items())
    for part, shards in ((documents[::2], 1), (documents[1::2], 3)):
        lab.index(dict(part), shards, aliases={alias: {}})
    text = next(iter(small[1].values()))
    expected = Searcher(url, alias).search(text)
    # A preset weighs a term's repeats, which only term vectors tell. Plain q-log needs none.
    plain = Searcher(url, alias, q=0.5).search(text).hits[0].score
    for rule in (only(alias), only(alias, reader)):
        with Relay(url, rule) as relay:
            found = Searcher(relay.url, alias).search(text)
            assert (found.q, found.hits[0].id) == (expected.q, expected.hits[0].id)
            assert Searcher(relay.url, alias, q=0.5).search(text).hits[0].score == pytest.approx(plain)
            with pytest.raises(ClusterError, match="Grant `read` on those indices"):
                recommend_q(relay.url, alias)


def test_a_role_that_covers_only_a_routed_alias_can_search_and_what_needs_the_shards_says_so(lab, url, small):
    alias, text = f"{lab.prefix}-alias", next(iter(small[1].values()))
    lab.index(small[0], 8, aliases={alias: {"search_routing": "b,c,d"}})
    with Relay(url, only(alias, reader)) as relay:
        assert Searcher(relay.url, alias, q=0.5).search(text).hits == Searcher(url, alias, q=0.5).search(text).hits
        with pytest.raises(QidfError, match=r"routed to some shards.*Grant `read`"):
            recommend_q(relay.url, alias)


def test_without_preference_several_shards_are_searched_and_what_needs_it_says_so(lab, url, small):
    index, text = lab.index(small[0], 2), next(iter(small[1].values()))
    with Relay(url, serverless) as relay:
        assert Searcher(relay.url, index).search(text).hits[0].id == Searcher(url, index).search(text).hits[0].id
        with pytest.raises(QidfError, match=r"no `preference`.*qidf search"):
            recommend_q(relay.url, index)


@pytest.mark.parametrize("shown", [0, 1])
def test_a_pattern_whose_metadata_is_hidden_still_covers_every_index(lab, url, shown):
    names = [lab.index({key: "needle"}) for key in "ab"]

    def rule(call, forward):
        code, reply = forward(call)
        return (code, dict(sorted(json.loads(reply).items())[:shown])) if call.path.endswith("*") else (code, reply)

    with Relay(url, rule) as relay:
        assert {hit.id for hit in Searcher(relay.url, f"{lab.prefix}*", q=0.5).search("needle").hits} == {"a", "b"}
        assert recommend_q(relay.url, f"{lab.prefix}*").documents == 2
        with pytest.raises(ClusterError, match=rf"{names[shown]}.*view_index_metadata"):
            status(relay.url, f"{lab.prefix}*")
    with pytest.raises(QidfError, match="No index matches"):
        recommend_q(url, f"{lab.prefix}-none*")


def test_a_reader_is_not_misled_by_types_that_are_reported_as_text(lab, url):
    types = {"content": "match_only_text", "text": "text", "body": "text"}
    properties = {name: {"type": kind} for name, kind in types.items()} | {"code": {"type": "text", "index": False}}
    index = lab.index({"a": dict.fromkeys(properties, "some words")}, mappings={"properties": properties})

    def elasticsearch(call, forward):
        """`text` plays a `semantic_text` field."""
        code, reply = reader(call, forward)
        if call.path.endswith("_field_caps"):
            return code, reply.replace(b"match_only_text", b"text")
        if call.path.endswith("_msearch") and b"multi_match" in call.body:
            reply = json.loads(reply)
            for at, body in enumerate(call.body.splitlines()[1::2]):
                if b'"fields":["text"]' in body:
                    reason = "Field [text] of type [semantic_text] does not support multi_match queries"
                    reply["responses"][at] = error(400, "illegal_argument_exception", reason)[1]
        return code, reply

    with Relay(url, elasticsearch) as relay:
        assert recommend_q(relay.url, index).field == "body"
        for field, cause in {"content": "match_only_text", "text": "semantic_text", "code": "not indexed"}.items():
            with pytest.raises(QidfError, match=cause):
                Searcher(relay.url, index, field, q=0.5).search("words")


@pytest.mark.parametrize("rule", [None, reader])
def test_a_data_stream_is_read_like_an_index(lab, url, small, rule):
    stream = f"stream-{lab.prefix}"
    template = {"settings": {"number_of_replicas": 0}, "mappings": {"properties": {"text": {"type": "text"}}}}
    lab("PUT", f"/_index_template/{stream}", {"index_patterns": [stream], "data_stream": {}, "template": template})
    try:
        sources = (({"create": {"_id": key}}, {"text": text, "@timestamp": 1}) for key, text in small[0].items())
        assert not lab("POST", f"/{stream}/_bulk", [line for pair in sources for line in pair], refresh=True)["errors"]
        with Relay(url, rule) as relay:
            assert outcomes(relay.url, stream, small) == outcomes(url, lab.index(small[0]), small)
    finally:
        lab("DELETE", f"/_data_stream/{stream}")
        lab("DELETE", f"/_index_template/{stream}")
