"""A searcher that lives on while its index, its lexicon and its process change; and the async one."""

import asyncio
import logging
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from opensearchpy import AsyncOpenSearch

from qidf import AsyncSearcher, QidfError, Searcher, build_lexicon
from qidf.cluster.flow import run
from qidf.search import keeper, scoring, snapshot
from qidf.search.options import Search
from support import corpus
from support.relay import Relay, error

PROSE = {f"p{n}": f"The zebras of the plain are walking to river number {n}." for n in range(150)}


def ids(searcher, text):
    return [hit.id for hit in searcher.search(text).hits]


def move_alias(lab, alias, old, new):
    actions = [{"remove": {"index": old, "alias": alias}}, {"add": {"index": new, "alias": alias}}]
    lab("POST", "/_aliases", {"actions": actions})


def test_a_swapped_alias_is_followed_at_once_and_so_is_the_automatic_q(lab, index, code, caplog):
    alias = f"{lab.prefix}-live"
    english = {"properties": {"text": {"type": "text", "analyzer": "english"}}}
    prose = lab.index(PROSE, mappings=english, aliases={alias: {}})
    searcher = Searcher(lab.url, alias)
    assert searcher.search("zebras").q == 1
    for old, new, text in ((prose, index, code[1]["d3"]), (index, prose, "zebras walking")):
        move_alias(lab, alias, old, new)
        with caplog.at_level(logging.INFO, "qidf"):
            result = searcher.search(text)
        assert result.hits
        assert result == Searcher(lab.url, new).search(text)
    assert "is being read again" in caplog.text


def test_an_index_that_was_made_again_under_its_name_is_noticed(lab, monkeypatch):
    monkeypatch.setattr(scoring, "TRUSTED_SECONDS", 0)
    monkeypatch.setattr(snapshot, "SHORTEST_LIFE_SECONDS", 0)
    index = lab.index({"old": "alpha"})
    searcher = Searcher(lab.url, index, q=0.5)
    assert ids(searcher, "alpha") == ["old"]
    lab("DELETE", f"/{index}")
    lab("PUT", f"/{index}", {"mappings": {"properties": {"text": {"type": "text", "analyzer": "whitespace"}}}})
    lab.write(index, {"new": "Beta"})
    assert any(ids(searcher, "Beta") or time.sleep(0.02) for _ in range(500))


def test_the_automatic_q_follows_an_index_that_grows(lab):
    index = lab.index(dict(list(PROSE.items())[:20]))
    searcher = Searcher(lab.url, index)
    assert searcher.search("zebras").q == 1
    # With no local names, the mixture has so few identifiers that some samples of it pass for prose.
    lab.write(index, corpus.make(local_names=5)[0])
    assert searcher.search("parse").q == Searcher(lab.url, index).search("parse").q < 1


@pytest.mark.parametrize("shards", [1, 3])
def test_a_searcher_in_steady_use_needs_one_request_for_common_words_and_two_for_others(lab, code, shards):
    index, texts = lab.index(code[0], shards), ["open the socket", "open helper16 helper17 helper18 helper19"]
    with Relay(lab.url) as relay:
        searcher = Searcher(relay.url, index, q=0.5)
        for number in range(keeper.LOOK_UPS_BEFORE_READING_AHEAD):
            assert not [call for call in relay.calls if b"random_score" in call.body]
            searcher.search(f"helper{number}")
        for thread in threading.enumerate():
            if thread.name.startswith("qidf "):
                thread.join(30)
        for requests, text in enumerate(texts, start=1):
            relay.calls.clear()
            assert searcher.search(text, explain=True) == Searcher(lab.url, index, q=0.5).search(text, explain=True)
            assert len(relay.calls) == requests


def test_no_search_waits_while_the_mapping_is_read_again(lab, index):
    stalled, release = threading.Event(), threading.Event()

    def stalling(call, forward):
        if call.method == "GET":
            stalled.set()
            release.wait(30)
        return forward(call)

    with Relay(lab.url) as relay:
        searcher = Searcher(relay.url, index, q=0.5, cache_seconds=0)
        relay.rule = stalling
        assert ids(searcher, "parse")
        assert stalled.wait(30)
        assert ids(searcher, "config")
        assert [thread for thread in threading.enumerate() if thread.name == "qidf reading"]
        release.set()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_wait_for_its_parents_threads(lab, index):
    sampling, release = threading.Event(), threading.Event()

    def stalling_once(call, forward):
        if b"random_score" in call.body and not sampling.is_set():
            sampling.set()
            release.wait(60)
        return forward(call)

    with Relay(lab.url, stalling_once) as relay, ThreadPoolExecutor(1) as pool:
        searcher = Searcher(relay.url, index)
        in_parent = pool.submit(ids, searcher, "parse")
        assert sampling.wait(30)
        if not (child := os.fork()):
            threading.Timer(20, os._exit, [2]).start()
            try:
                os._exit(0 if ids(searcher, "parse") else 1)
            finally:
                os._exit(3)
        status = os.waitpid(child, 0)[1]
        release.set()
        assert status == 0
        assert in_parent.result()


@pytest.fixture
def lexicons(lab, code, tmp_path):
    """An index, and two lexicons of which only the second knows `foldPaperCrane`."""
    index, older, newer = lab.index(code[0] | {"kettle": "polishBrassKettle"}), tmp_path / "older", tmp_path / "newer"
    build_lexicon(lab.url, index, older)
    lab.write(index, {"crane": "foldPaperCrane"})
    build_lexicon(lab.url, index, newer)
    return index, older, newer


@pytest.mark.parametrize("in_background", [False, True])
def test_a_lexicon_may_be_truncated_copied_over_or_replaced(lab, lexicons, tmp_path, monkeypatch, in_background):
    monkeypatch.setattr(keeper, "AWAITED_LEXICON", -1 if in_background else 2**30)
    index, older, newer = lexicons
    file = shutil.copyfile(older, tmp_path / "live")
    searcher = Searcher(lab.url, index, q=0.9, lexicon=file)

    def settles_on(expected, note=""):
        for _ in range(500 if in_background else 1):
            assert ids(searcher, "polishBrassKettle")[0] == "kettle"
            result = searcher.search("paper crane brass")
            found = {hit.id for hit in result.hits}
            assert found <= {"kettle", "crane"}
            if found == expected and note in " ".join(result.notes):
                return True
            time.sleep(0.01)
        return False

    assert settles_on({"kettle"})
    shutil.copyfile(newer, file)
    assert settles_on({"kettle", "crane"})
    os.truncate(file, file.stat().st_size // 2)
    assert settles_on(set(), "Searching without the lexicon")
    shutil.copyfile(older, tmp_path / "next").replace(file)
    assert settles_on({"kettle"})
    build_lexicon(lab.url, lab.index({"other": "paperCrane"}), tmp_path / "other")
    shutil.copyfile(tmp_path / "other", file)
    assert settles_on(set(), "Searching without the lexicon")
    shutil.copyfile(newer, file)
    assert settles_on({"kettle", "crane"})


def test_searches_go_on_while_the_lexicon_is_overwritten_again_and_again(lab, lexicons, tmp_path):
    index, older, newer = lexicons
    file = shutil.copyfile(older, tmp_path / "live")
    searcher = Searcher(lab.url, index, q=0.9, lexicon=file)
    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(ids, searcher, "polishBrassKettle") for _ in range(90)]
        while not searches[-1].done():
            for source in (older, newer):
                shutil.copyfile(source, file)
                time.sleep(0.002)
    assert {search.result()[0] for search in searches} == {"kettle"}


def test_a_searcher_may_start_before_its_lexicon_exists(lab, lexicons, tmp_path):
    index, older, _ = lexicons
    with pytest.raises(QidfError, match="no lexicon"):
        Searcher(lab.url, index, lexicon=tmp_path / "later")
    searcher = Searcher(lab.url, index, q=0.9, lexicon=tmp_path / "later", require_lexicon=False)
    assert "without the lexicon" in searcher.search("polishBrassKettle").notes[0]
    assert searcher.run(searcher.flows.window(Search("brass"))) is None
    older.replace(tmp_path / "later")
    assert ids(searcher, "brass") == ["kettle"]


def test_a_flows_requests_go_through_its_driver_alone(lab, lexicons):
    index, _, file = lexicons
    with Relay(lab.url) as own:
        flows = Searcher(own.url, index, lexicon=file).flows
        own.calls.clear()
        search = Search("paper crane brass", [{"ids": {"values": ["crane"]}}])
        window = run(flows.window(search, {"text": 2.0}, params={"preference": "mine"}), lab.cluster.read)
        assert not own.calls
    assert [hit["_id"] for hit in window.hits] == ["crane"]
    assert lab.scores(index, window.clause).keys() == {"crane", "kettle"}


@pytest.mark.parametrize("own_client", [False, pytest.param(True, marks=pytest.mark.opensearch)])
def test_the_async_searcher_gives_the_same_results(lab, code, lexicons, own_client):
    index, _, file = lexicons
    texts, options = [*list(code[1].values())[:5], "größe", "<=>"], {"start": 2, "total": True, "lines": 2}

    async def searches(**settings):
        client = AsyncOpenSearch(lab.url) if own_client else lab.url
        async with AsyncSearcher(client, index, **settings) as searcher:
            together = await searcher.search_many(texts, 30, explain=True, **options)
            singly = await asyncio.gather(*(searcher.search(text, 30, explain=True, **options) for text in texts))
            found = singly, together, await searcher.query(texts[0])
        if own_client:
            assert await client.ping()
            await client.close()
        return found

    for settings in ({}, {"lexicon": file}):
        searcher = Searcher(lab.url, index, **settings)
        expected = searcher.search_many(texts, 30, explain=True, **options)
        assert asyncio.run(searches(**settings)) == (expected, expected, searcher.query(texts[0]))


def test_the_async_searcher_serves_one_loop_after_another_and_raises_the_same_errors(lab, index):
    async def search(searcher, **options):
        try:
            return await searcher.search("parse", **options)
        finally:
            await searcher.close()

    searcher = AsyncSearcher(lab.url, index, q=0.5)
    assert asyncio.run(search(searcher)).hits
    with pytest.raises(QidfError, match="No field `lang`"):
        asyncio.run(search(searcher, filters={"term": {"lang": "go"}}))
    with pytest.raises(QidfError, match="There is no index"):
        asyncio.run(search(AsyncSearcher(lab.url, f"{index}-missing")))


def test_a_data_stream_is_searched_and_followed_through_a_rollover(lab):
    stream = f"{lab.prefix}-stream"
    template = {"index_patterns": [stream], "data_stream": {}, "template": {"settings": {"number_of_replicas": 0}}}
    lab("PUT", f"/_index_template/{stream}", template)
    try:
        lab("PUT", f"/{stream}/_create/old", {"@timestamp": 1, "text": "alpha beta"}, refresh=True)
        searcher = Searcher(lab.url, stream, "text")
        assert ids(searcher, "alpha") == ["old"]
        lab("POST", f"/{stream}/_rollover")
        assert ids(searcher, "alpha") == ["old"]
        lab("PUT", f"/{stream}/_create/new", {"@timestamp": 2, "text": "beta gamma"}, refresh=True)
        assert [(term.term, term.df) for term in searcher.search("beta", explain=True).terms] == [("beta", 2)]
    finally:
        lab("DELETE", f"/_data_stream/{stream}")
        lab("DELETE", f"/_index_template/{stream}")


@pytest.mark.parametrize("refused", ["the indices behind the alias", "preference", "an index in a body"])
def test_hosts_that_refuse_some_requests_give_the_same_ranking(lab, code, refused):
    alias = f"{lab.prefix}-name"
    index = lab.index(code[0], 2, aliases={alias: {}})

    def host(call, forward):
        if refused == "the indices behind the alias" and (index in call.path or call.path == f"/{alias}"):
            return error(403, "security_exception")
        if refused == "preference" and ("preference" in call.params or b'"preference"' in call.body):
            return error(400, "illegal_argument_exception", "[preference] is not supported")
        named = call.path.endswith(("_msearch", "_mget", "_mtermvectors")) and (
            b'{"index":' in call.body or b'{"_index":"' in call.body
        )
        if refused == "an index in a body" and named:
            return error(400, "illegal_argument_exception", "explicit index in multi search is not allowed")
        return forward(call)

    texts = list(code[1].values())[:4]
    with Relay(lab.url, host) as relay:
        automatic = Searcher(relay.url, alias).search(texts[0])
        # A preset weighs a term's repeats, which only term vectors tell. Plain q-log needs none.
        results = Searcher(relay.url, alias, q=automatic.q).search_many(texts)
    unrefused = Searcher(lab.url, alias).search(texts[0])
    assert (automatic.q, automatic.hits[0].id) == (unrefused.q, unrefused.hits[0].id)
    for result, expected in zip(results, Searcher(lab.url, alias, q=results[0].q).search_many(texts), strict=True):
        assert [(hit.id, hit.score) for hit in result.hits] == [(hit.id, hit.score) for hit in expected.hits]
