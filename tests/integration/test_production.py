"""The traps of clusters that others depend on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qidf import QidfError, install_similarity, rollback, status, throwaway
from support import corpus
from support.lab import Lab
from support.relay import Relay, error

QUERY = "parse config file the return helper7"


@pytest.fixture
def alias(lab, index):
    lab("PUT", f"/{index}/_alias/{lab.prefix}")
    return lab.prefix


@pytest.fixture
def cluster_setting(lab):
    changed = []

    def change(key, value):
        changed.append(key)
        lab("PUT", "/_cluster/settings", {"persistent": {key: value}})

    yield change
    lab("PUT", "/_cluster/settings", {"persistent": dict.fromkeys(changed)})


def test_an_open_scroll_stops_the_install_unless_allowed(lab, url, index):
    lab("POST", f"/{index}/_search", {"size": 1}, scroll="1m")
    assert "--allow open-searches" in install_similarity(url, index, q=0.5, dry_run=True).obstacles[0]
    with pytest.raises(QidfError, match="open scrolls"):
        install_similarity(url, index, q=0.5)
    install_similarity(url, index, q=0.5, allow=["open-searches"])
    assert status(url, index).installed


def test_a_point_in_time_stops_the_install(lab, url, index):
    lab("POST", f"/{index}/{'_search/point_in_time' if lab.cluster.engine.opensearch else '_pit'}", keep_alive="1m")
    with pytest.raises(QidfError, match="points in time"):
        install_similarity(url, index, q=0.5)


@pytest.mark.opensearch
@pytest.mark.parametrize("via", ["in-place", "clone"])
def test_where_close_is_disabled_the_read_only_route_is_named(lab, url, index, alias, cluster_setting, via):
    cluster_setting("cluster.indices.close.enable", False)
    state = lab.state(index)
    with pytest.raises(QidfError, match=r"forbids closing.*qidf search"):
        install_similarity(url, alias, q=0.5, via=via)
    assert lab.state(index) == state


def test_during_a_snapshot_nothing_changes(lab, url, index, alias):
    slow = {"location": lab.prefix, "max_snapshot_bytes_per_sec": "10kb"}
    lab("PUT", f"/_snapshot/{lab.prefix}", {"type": "fs", "settings": slow})
    lab("PUT", f"/_snapshot/{lab.prefix}/one", {"indices": index})
    state = lab.state(index)
    try:
        for via in ("in-place", "clone"):
            with pytest.raises(QidfError, match=r"snapshot.*qidf search"):
                install_similarity(url, alias, q=0.5, via=via)
        assert lab.state(index) == state
    finally:
        lab("DELETE", f"/_snapshot/{lab.prefix}/one")
        lab("DELETE", f"/_snapshot/{lab.prefix}")


@pytest.mark.slow
def test_a_node_that_forbids_scripts_is_found_out_before_or_after_the_close(code):
    with throwaway.opensearch(settings={"script.allowed_types": "none"}, heap="256m") as url, Lab(url, "q") as lab:
        index = lab.index(code[0])
        state = lab.state(index)
        with pytest.raises(QidfError, match=r"script\.allowed_types"):
            install_similarity(url, index, q=0.5)

        def hide_settings(call, forward):
            return error(403) if call.path == "/_cluster/settings" else forward(call)

        with Relay(url, hide_settings) as relay, pytest.raises(QidfError, match=r"inline.*as it was"):
            install_similarity(relay.url, index, q=0.5, allow=["skipped-checks"])
        assert lab.state(index) == state


def test_a_data_stream_is_pointed_to_the_read_only_route(lab, url):
    name = f"{lab.prefix}-stream"
    lab("PUT", f"/_index_template/{name}", {"index_patterns": [name], "data_stream": {}})
    lab("POST", f"/{name}/_doc", {"@timestamp": 1, "text": "x"}, refresh=True)
    try:
        with pytest.raises(QidfError, match=r"data stream.*qidf search"):
            install_similarity(url, name, q=0.5)
    finally:
        lab("DELETE", f"/_data_stream/{name}")
        lab("DELETE", f"/_index_template/{name}")


def test_a_role_that_may_close_but_not_open_closes_nothing(lab, url, index):
    state = lab.state(index)

    def rule(call, forward):
        return error(403, "security_exception") if call.path.endswith(("_open", "_settings")) else forward(call)

    with Relay(url, rule) as relay, pytest.raises(QidfError, match="`manage`"):
        install_similarity(relay.url, index, q=0.5)
    assert not any(call.path.endswith("_close") for call in relay.calls)
    assert lab.state(index) == state


@pytest.mark.opensearch
def test_concurrent_and_serial_searches_agree_after_a_default_install(lab, url):
    racing = {
        "search.concurrent_segment_search.mode": "all",
        "search.concurrent.max_slice_count": 4,
        "merge.policy.segments_per_tier": 100,
    }
    documents, queries = corpus.make(20_000)
    index, items = lab.index({}, settings=racing), list(documents.items())
    for start in range(0, len(items), 2000):
        lab.write(index, dict(items[start : start + 2000]))
    state, asked = lab.state(index), list(queries.values())[:25]

    def concurrent_searches():
        return lab("GET", f"/{index}/_stats/search")["_all"]["total"]["search"]["concurrent_query_total"]

    lab.scores(index, asked[0])
    assert concurrent_searches() > 0
    for q in (0.3, 0.5, 0.7):
        install_similarity(url, index, q=q)
        serial = [lab.scores(index, query, 200) for query in asked]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda query: lab.scores(index, query, 200), asked)) == serial
        assert concurrent_searches() == 0
    rollback(url, index)
    assert lab.state(index) == state


def test_two_installs_at_once_cannot_corrupt_the_record(lab, url, index):
    state = lab.state(index)
    for _ in range(4):
        both_planned = threading.Barrier(2)

        def install(q, both_planned=both_planned):
            try:
                return install_similarity(url, index, q=q, review=lambda plan: both_planned.wait(30)).q
            except QidfError:
                return None

        with ThreadPoolExecutor(2) as pool:
            winners = [q for q in pool.map(install, (0.3, 0.6)) if q]
        found = status(url, index)
        assert winners == ([found.q] if found.installed else [])
        assert not found.unfinished
        rollback(url, index)
        assert lab.state(index) == state


def test_a_plan_that_another_install_overtook_is_not_applied(url, index):
    with pytest.raises(QidfError, match="changed after the plan"):
        install_similarity(url, index, q=0.3, review=lambda plan: install_similarity(url, index, q=0.6))
    assert status(url, index).q == 0.6


def test_the_clone_route_checks_its_needs_first(lab, url, index, alias, cluster_setting):
    def obstacles(name=alias, through=url):
        return " ".join(install_similarity(through, name, q=0.5, via="clone", dry_run=True).obstacles)

    def full_and_managed(call, forward):
        if "_ism" in call.path:
            return 200, {index: {"index.plugins.index_state_management.policy_id": "hot-warm"}}
        code, reply = forward(call)
        return code, reply.replace(b'"available_in_bytes":', b'"available_in_bytes":9,"was":')

    assert obstacles() == ""
    assert "is not an alias" in obstacles(index)
    if not lab.cluster.engine.opensearch:
        lab("PUT", f"/{index}/_settings", {"index.lifecycle.name": "hot-warm"})
    with Relay(url, full_and_managed) as relay:
        assert "Free disk" in obstacles(through=relay.url)
        assert "lifecycle policy" in obstacles(through=relay.url)
    lab("PUT", f"/{index}/_settings", {"number_of_replicas": 9})
    assert "is yellow" in obstacles()
    cluster_setting("cluster.routing.allocation.enable", "primaries")
    assert "allocation.enable" in obstacles()


APPLICATIONS = {
    "Haystack": ({"content": {"type": "text"}, "score": {"type": "float"}}, "content"),
    "Gitea": ({"content": {"type": "text", "analyzer": "pattern", "term_vector": "with_positions_offsets"}}, "content"),
    "GitLab": (
        {
            "blob": {"properties": {"content": {"type": "text", "analyzer": "code"}, "path": {"type": "text"}}},
            "join_field": {"type": "join", "relations": {"project": "blob"}},
        },
        "blob.content",
    ),
    "RAGFlow": ({"content": {"type": "text"}, "title_tks": {"type": "text", "similarity": "theirs"}}, "content"),
}


@pytest.mark.parametrize("application", APPLICATIONS)
def test_the_indices_that_applications_make_install_and_roll_back(lab, url, code, application):
    properties, field = APPLICATIONS[application]
    own = {
        "similarity.theirs": {"type": "scripted", "script.source": "return query.boost;"},
        "analysis.filter.parts": {"type": "word_delimiter_graph", "preserve_original": True},
        "analysis.analyzer.code": {"tokenizer": "whitespace", "filter": ["parts", "lowercase", "flatten_graph"]},
    }
    documents = {key: {field: text} for key, text in code[0].items()}
    index = lab.index(documents, 2, own, {"properties": properties}, routing=lambda key: key[-1])
    query = {"match": {field: {"query": "parse confg", "fuzziness": "AUTO"}}}
    state, scores = lab.state(index), lab.scores(index, query)
    install_similarity(url, index, q=0.6)
    assert lab.scores(index, query) != scores
    assert lab.state(index)[index]["settings"]["index.similarity.theirs.script.source"] == "return query.boost;"
    rollback(url, index)
    assert (lab.state(index), lab.scores(index, query)) == (state, scores)
