import json
import random
from collections import Counter

import pytest

from qidf import QidfError, recommend_q
from qidf.cluster.target import Target
from qidf.statistics.shards import ShardStatistics
from support import corpus
from support.relay import Relay, error


def words(text):
    return text.lower().replace("(", " ").replace("):", " ").split()


def h_tok(documents):
    df = Counter(term for text in documents.values() for term in set(words(text)))
    return sum(count == 1 for count in df.values()) / sum(len(words(text)) for text in documents.values())


@pytest.fixture(scope="module")
def large():
    return corpus.make(8000)[0]


@pytest.mark.parametrize("shards", [1, 5, 20])
def test_the_sample_finds_the_whole_indexs_density_on_any_number_of_shards(lab, url, large, shards):
    index = lab.index(large, shards)
    sampled = recommend_q(url, index)
    assert sampled.sampled_documents < len(large) / 2
    assert sampled.q_paper == pytest.approx(1 - 7.28 * h_tok(large), abs=0.015)
    assert sampled.h_tok_interval[0] < sampled.h_tok < sampled.h_tok_interval[1]
    assert recommend_q(url, index) == sampled
    assert recommend_q(url, index, exact=True).h_tok == pytest.approx(h_tok(large), rel=1e-12)


@pytest.mark.parametrize("change", ["rewritten", "deleted"])
def test_dead_documents_do_not_count(lab, url, large, change):
    index = lab.index(large, 2, {"merge.policy.deletes_pct_allowed": 50, "merge.policy.segments_per_tier": 100})
    chosen = random.Random(0).sample(sorted(large), 2400)
    live = large
    if change == "rewritten":
        lab.write(index, {key: large[key] for key in chosen})
    else:
        lab("POST", f"/{index}/_bulk", [{"delete": {"_id": key}} for key in chosen], refresh=True)
        live = {key: large[key] for key in large.keys() - chosen}
    assert lab("GET", f"/{index}/_stats/docs")["_all"]["total"]["docs"]["deleted"] > 1000
    assert recommend_q(url, index).q_paper == pytest.approx(1 - 7.28 * h_tok(live), abs=0.015)


def test_required_routing_and_documents_without_the_field_change_nothing(lab, url, large):
    mappings = {"_routing": {"required": True}, "properties": {"text": {"type": "text"}, "kind": {"type": "keyword"}}}
    others = {f"commit{number}": {"kind": "commit"} for number in range(3000)}
    index = lab.index(large | others, 4, mappings=mappings, routing=lambda key: key[-1])
    found = recommend_q(url, index)
    assert found.documents == len(large)
    assert found.q_paper == pytest.approx(1 - 7.28 * h_tok(large), abs=0.015)


def test_a_term_in_one_of_three_shards_has_the_same_df_on_every_call(lab, code):
    shards = ShardStatistics(Target.resolve(lab.cluster, lab.index(code[0] | {"x": "lonely"}, 3), None))
    tables = [shards.frequencies(["lonely", "def", "absent"]).tolist() for _ in range(6)]
    assert all(table == tables[0] for table in tables)
    assert [sum(column) for column in zip(*tables[0], strict=True)] == [1, 400, 0]


def test_an_alias_with_a_filter_still_gives_the_whole_indexs_figure(lab, url, code):
    lab.index(code[0], aliases={f"{lab.prefix}-few": {"filter": {"ids": {"values": ["d1"]}}}})
    assert recommend_q(url, f"{lab.prefix}-few").h_tok == pytest.approx(h_tok(code[0]))


TEXT = {"type": "text"}


@pytest.mark.parametrize(
    ("mappings", "source", "field"),
    [
        ({"properties": {"a": {"type": "keyword", "fields": {"words": TEXT}}}}, lambda t: {"a": t}, "a.words"),
        ({"properties": {"blob": {"properties": {"content": TEXT}}}}, lambda t: {"blob": {"content": t}}, None),
        ({"properties": {"title": TEXT, "content": TEXT}}, lambda t: {"title": "x", "content": t.split("\n")}, None),
        ({"properties": {"a": TEXT | {"copy_to": "all"}, "all": TEXT}}, lambda t: {"a": t[:4], "all": t[4:]}, "all"),
        ({"_source": {"enabled": False}, "properties": {"text": TEXT | {"term_vector": "yes"}}}, str, None),
    ],
    ids=["multi-field", "object", "usual name", "copy_to", "stored vectors"],
)
def test_fields_of_other_shapes_give_the_right_figure(lab, url, large, mappings, source, field):
    documents = dict(list(large.items())[:2500])
    index = lab.index({key: source(text) for key, text in documents.items()}, 2, mappings=mappings)
    assert recommend_q(url, index, field).h_tok == pytest.approx(h_tok(documents), abs=0.001)


@pytest.mark.parametrize(
    ("documents", "mappings", "field", "cause"),
    [
        ({}, None, None, "is empty"),
        ({}, {"dynamic": True}, None, "is empty"),
        ({"1": {"n": 1}}, None, "text", "No document .* has text"),
        ({"1": "a b"}, None, "txet", "No field `txet`.*text fields: `text`"),
        ({"1": {"a": "x", "b": "y"}}, {"dynamic": True}, None, "`field=`.*`a`, `b`"),
        ({"1": {"k": "x"}}, {"properties": {"k": {"type": "keyword"}, "t": TEXT}}, "k", "type `keyword`.*`t`"),
        ({"1": {"m": "x"}}, {"properties": {"m": {"type": "match_only_text"}}}, "m", "type `match_only_text`"),
        (
            {"1": {"n": {"t": "x"}}},
            {"properties": {"n": {"type": "nested", "properties": {"t": TEXT}}}},
            "n.t",
            "nested",
        ),
        ({"1": "a b"}, {"_source": {"enabled": False}, "properties": {"text": TEXT}}, None, "_source"),
    ],
)
def test_an_index_that_cannot_be_measured_is_refused_with_the_cause(lab, url, documents, mappings, field, cause):
    with pytest.raises(QidfError, match=cause):
        recommend_q(url, lab.index(documents, 5, mappings=mappings), field)


def test_one_document_on_five_shards_is_too_few_to_change_anything(lab, url):
    found = recommend_q(url, lab.index({"1": "def parseConfig(): return config"}, 5))
    assert found.q == 1
    assert "too few" in found.reason


def test_the_right_to_read_documents_is_enough(lab, url, large):
    index = lab.index(large, 2)

    def reader(call, forward):
        allowed = ("_search", "_msearch", "_mget", "_termvectors", "_mtermvectors", "_field_caps")
        return forward(call) if call.path.endswith(allowed) else error(403, "security_exception")

    with Relay(url, reader) as relay:
        assert recommend_q(relay.url, index) == recommend_q(url, index)


def test_a_host_that_hides_the_shard_count_gives_the_same_figure(lab, url, code):
    index = lab.index(code[0], 3)

    def serverless(call, forward):
        status, reply = forward(call)
        return status, reply.replace(b"index.number_of_shards", b"index.hidden_by_the_host")

    with Relay(url, serverless) as relay:
        assert recommend_q(relay.url, index) == recommend_q(url, index)


def test_the_command_prints_a_summary_or_one_json_object(qidf, index, code):
    found = json.loads(qidf("recommend-q", index, "--json", "--method", "paper").stdout)
    assert found["h_tok"] == pytest.approx(h_tok(code[0]))
    assert found["q"] == pytest.approx(1 - 7.28 * found["h_tok"], abs=0.005)
    assert sum(row["share_of_terms"] for row in found["df_distribution"]) == pytest.approx(1)
    shown = qidf("recommend-q", index).stdout
    assert f"{found['h_tok']:.4f}" in shown
    assert found["examples"][0]["term"] in shown


def test_a_full_scan_releases_its_scroll(lab, url, index):
    recommend_q(url, index, exact=True)
    assert lab("GET", f"/{index}/_stats/search")["_all"]["total"]["search"]["scroll_current"] == 0
