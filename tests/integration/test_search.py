import json
import random
import string
from concurrent.futures import ThreadPoolExecutor

import pytest

from qidf.errors import QidfError
from qidf.install.operations import install_similarity
from qidf.search import scoring
from qidf.search.searcher import Searcher
from qidf.statistics.analysis import query_terms
from qidf.statistics.standard import standard_terms
from support.relay import Relay, error

FILES = {"properties": {"text": {"type": "text"}, "title": {"type": "text"}, "path": {"type": "keyword"}}}


def scores(searcher, text, size=20, **options):
    return {hit.id: hit.score for hit in searcher.search(text, size, **options).hits}


def assert_alike(ours, theirs, scaled=False):
    """The same ranking, ties aside."""
    factor = max(theirs.values()) / max(ours.values()) if scaled else 1
    assert [score * factor for score in ours.values()] == pytest.approx(list(theirs.values()), rel=1e-4)
    assert all(ours[key] * factor == pytest.approx(theirs[key], rel=1e-4) for key in ours.keys() & theirs.keys())
    assert len(ours.keys() & theirs.keys()) >= len(theirs) / 2


def searches_only(call, forward):
    """A host that grants the right to search, and nothing else."""
    return forward(call) if call.path.endswith(("_search", "_msearch", "_field_caps")) else error(403)


def analyzed_by(lab, documents, indexing, searching=None, **analysis):
    field = {"type": "text", "analyzer": indexing, "search_analyzer": searching or indexing}
    return lab.index(documents, settings={"analysis": analysis}, mappings={"properties": {"text": field}})


@pytest.fixture
def queries(code):
    return list(code[1].values())[:12]


@pytest.mark.parametrize(("q", "idf"), [(0.5, "lucene"), (0.1, "rsj"), (1.5, "lucene")])
def test_without_pruning_the_ranking_is_the_installed_similaritys(lab, index, code, queries, q, idf):
    lab.write(index, dict(list(code[0].items())[:30]))
    ours = [scores(Searcher(lab.url, index, q=q, idf=idf, prune=False), text) for text in queries]
    install_similarity(lab.url, index, q=q, idf=idf)
    for text, found in zip(queries, ours, strict=True):
        assert_alike(found, lab.scores(index, text), scaled=True)


@pytest.mark.parametrize("shards", [1, 3])
def test_q_is_not_applied_twice_on_an_installed_index(lab, code, queries, shards, monkeypatch):
    monkeypatch.setattr(scoring, "TRUSTED_SECONDS", 0)
    plain, installed = lab.index(code[0]), lab.index(code[0], shards)
    early = Searcher(lab.url, installed, q=0.3, prune=False)
    early.search(queries[0])
    install_similarity(lab.url, installed, q=0.5)
    automatic = Searcher(lab.url, installed, prune=False)
    assert automatic.search(queries[0]).q == 0.5
    for text in queries[:4]:
        assert_alike(scores(automatic, text), lab.scores(installed, text, search_type="dfs_query_then_fetch"))
        assert_alike(scores(early, text), scores(Searcher(lab.url, plain, q=0.3, prune=False), text))


def test_scores_depend_neither_on_shards_nor_on_how_each_index_behind_a_name_scores(lab, index, code, queries):
    documents, alias = list(code[0].items()), f"{lab.prefix}-both"
    lab.index(dict(documents[:100]), 3, aliases={alias: {}})
    install_similarity(lab.url, lab.index(dict(documents[100:]), aliases={alias: {}}), q=0.2)
    one, mixed = (Searcher(lab.url, name, q=0.5, prune=False) for name in (index, alias))
    for text in queries:
        assert_alike(scores(mixed, text), scores(one, text))


def without_metadata(call, forward):
    return error(403) if call.method == "GET" and "/_" not in call.path else forward(call)


@pytest.mark.parametrize(("required", "rule"), [(False, None), (True, None), (False, without_metadata)])
def test_through_a_routed_alias_the_ranking_is_still_the_installed_similaritys(lab, code, queries, required, rule):
    alias = f"{lab.prefix}-tenant"
    mappings = {"_routing": {"required": required}, "properties": {"text": {"type": "text"}}}
    index = lab.index(code[0], 4, mappings=mappings, aliases={alias: {"routing": "0"}}, routing=lambda key: key[-1])
    with Relay(lab.url, rule) as relay:
        searcher = Searcher(relay.url, alias, q=0.5, prune=False)
        ours = [scores(searcher, text) for text in queries]
    install_similarity(lab.url, index, q=0.5)
    for text, own in zip(queries, ours, strict=True):
        assert_alike(own, lab.scores(alias, text, search_type="dfs_query_then_fetch"), scaled=True)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_host_that_allows_only_searches_gives_the_same_ranking(lab, code, queries, shards):
    index = lab.index(code[0], shards)
    with Relay(lab.url, searches_only) as relay:
        locked, free = Searcher(relay.url, index, q=0.5), Searcher(lab.url, index, q=0.5)
        for text in queries[:4]:
            assert_alike(scores(locked, text), scores(free, text))
        relay.calls.clear()
        locked.search(queries[0])
        assert len(relay.calls) == 1
        automatic = Searcher(relay.url, index).search(queries[0])
    assert automatic.hits[0].id == "d0"
    assert "estimated from" in automatic.notes[0]


@pytest.mark.parametrize("analyzer", ["standard", "english", "whitespace"])
def test_a_new_text_of_words_seen_before_is_one_round_trip(lab, code, analyzer):
    with Relay(lab.url) as relay:
        searcher = Searcher(relay.url, analyzed_by(lab, code[0], analyzer), q=0.5)
        searcher.search_many(["parse the config", "größe file unheard"])
        relay.calls.clear()
        assert len(searcher.search("config file größe unheard parse").hits) == 10
        assert len(relay.calls) == 1


def test_statistics_expire(lab, index):
    kept, expiring = Searcher(lab.url, index, q=0.5), Searcher(lab.url, index, q=0.5, cache_seconds=0)
    for searcher in (kept, expiring):
        searcher.search("zebra")
    lab.write(index, {"new": "zebra"})
    assert [searcher.search("zebra", explain=True).terms[0].df for searcher in (kept, expiring)] == [0, 1]


@pytest.mark.parametrize("padding", [0, 1200])
def test_a_document_indexed_a_moment_ago_is_found_by_its_new_identifier(lab, index, padding):
    searcher = Searcher(lab.url, index, q=0.5)
    text = " ".join([*(f"unknown{n}" for n in range(padding)), "parse the frobnicateWidget"])
    assert "new" not in scores(searcher, text)
    lab.write(index, {"new": "def frobnicateWidget(self): pass"})
    assert searcher.search(text).hits[0].id == "new"


def test_pruning_drops_light_terms_but_never_hits(lab, code):
    index = lab.index({k: {"text": text, "path": f"p{int(k[1:]) % 25}"} for k, text in code[0].items()}, mappings=FILES)
    pruning, whole = (Searcher(lab.url, index, q=0.3, prune=prune) for prune in (True, False))
    text = code[1]["d7"]
    assert not all(term.searched for term in pruning.search(text, explain=True).terms)
    assert all(term.searched for term in whole.search(text, explain=True).terms)
    for size in (1, 10, 100, 1000):
        for filters in (None, {"term": {"path": "p3"}}):
            assert len(scores(pruning, text, size, filters=filters)) == len(scores(whole, text, size, filters=filters))


def test_a_query_past_the_clause_limit_keeps_its_heaviest_terms(lab):
    common = " ".join(f"w{n}" for n in range(1500))
    index = lab.index({**{f"c{n}": common for n in range(30)}, "rare": "needle", "other": "hay"})
    searcher = Searcher(lab.url, index, q=0.5, prune=False)
    assert "rare" in scores(searcher, f"{common} needle", 40)
    assert "rare" in lab.scores(index, searcher.query(f"{common} needle"), 40)
    crowding = {"bool": {"must_not": [{"match_phrase": {"text": f"no such{n}"}} for n in range(300)]}}
    assert "rare" in scores(searcher, f"{common} needle", 40, filters=crowding)


def test_any_text_is_ordinary_text(lab, index):
    searcher = Searcher(lab.url, index, q=1, prune=False)
    for text in ("", " \n", "*", "nowhere", "\ud800", "\0", "x" * 5000, '{"match_all": {}}'):
        assert searcher.search(text).hits == []
        assert lab.scores(index, searcher.query(text)) == {}
    for text in ('text:parse AND -(file OR "config"~2)^3 /x*/ \\', "parse parse PARSE é file"):
        assert_alike(scores(searcher, text), lab.scores(index, text))
    with pytest.raises(QidfError, match="limit is 1,000,000"):
        searcher.search("x" * 1_000_001)


def test_the_local_standard_analyzer_agrees_with_the_engines(lab, index):
    chance = random.Random(0)
    alphabets = ("ab1_.:',; ", string.printable + "\0\x1f\x7f")
    texts = ["".join(chance.choices(alphabet, k=60)) for alphabet in alphabets for _ in range(200)]
    for text, terms in zip(texts, query_terms(lab.cluster, index, "text", texts), strict=True):
        assert sorted(standard_terms(text)) == sorted(terms.elements()), text


def test_the_fields_own_search_analyzer_makes_the_terms(lab):
    filters = {
        "same": {"type": "synonym_graph", "synonyms": ["dir, folder", "db, data base"]},
        "parts": {"type": "word_delimiter_graph", "preserve_original": True},
    }
    analyzers = {name: {"tokenizer": "whitespace", "filter": [name, "lowercase"]} for name in filters}
    texts = ["open dir", "open the folder now", "folder list", "data base", "db opening", "parse file", "parsefile"]
    documents = dict(zip("abcdefg", texts, strict=True))
    cases = [("english", "english", "Opens the folders"), ("standard", "same", "open dir dir")]
    for analyzer, searching, text in [*cases, ("standard", "same", "db"), ("standard", "parts", "parseFile")]:
        index = analyzed_by(lab, documents, analyzer, searching, filter=filters, analyzer=analyzers)
        assert_alike(scores(Searcher(lab.url, index, q=1, prune=False), text), lab.scores(index, text))


def test_filters_weighted_fields_sources_and_highlights(lab):
    documents = {
        "a": {"title": "other", "text": "needle here", "path": "a.py"},
        "b": {"title": "needle", "text": "other here", "path": "b.py"},
    }
    index = lab.index(documents, mappings=FILES)
    assert list(scores(Searcher(lab.url, index, ["title^3", "text"], q=0.5), "needle")) == ["b", "a"]
    searcher = Searcher(lab.url, index, {"title": 1, "text": 3}, q=0.5)
    assert [hit.source for hit in searcher.search("needle").hits] == [documents["a"], documents["b"]]
    (hit,) = searcher.search(
        "needle", filters=[{"term": {"path": "b.py"}}], source=["path"], highlight=True, lines=1
    ).hits
    assert (hit.source, hit.highlight) == ({"path": "b.py"}, {"title": ["<em>needle</em>"]})


@pytest.mark.parametrize("rule", [None, searches_only])
def test_an_aliass_filter_holds_and_adds_no_terms(lab, rule):
    alias = f"{lab.prefix}-public"
    only = {"bool": {"filter": {"term": {"text": "public"}}, "must_not": {"term": {"text": "draft"}}}}
    lab.index({"a": "public größe", "b": "secret größe", "c": "public"}, aliases={alias: {"filter": only}})
    with Relay(lab.url, rule) as relay:
        result = Searcher(relay.url, alias, q=0.5).search("größe secret", explain=True)
    assert ([hit.id for hit in result.hits], {term.term for term in result.terms}) == (["a"], {"größe", "secret"})


def test_a_searcher_follows_an_alias_to_a_new_index(lab):
    alias = f"{lab.prefix}-current"
    old = lab.index({"old": "alpha"}, aliases={alias: {}})
    searcher = Searcher(lab.url, alias, q=0.5)
    searcher.search("alpha")
    lab("DELETE", f"/{old}")
    lab.index({"new": "beta"}, aliases={alias: {}})
    assert list(scores(searcher, "beta")) == ["new"]


def test_an_empty_index_says_so_and_is_searched_once_it_fills(lab):
    index = lab.index({})
    searcher = Searcher(lab.url, index)
    assert "is empty" in searcher.search("alpha").notes[0]
    lab.write(index, {"a": "alpha"})
    assert list(scores(searcher, "alpha")) == ["a"]


def test_threads_share_a_searcher_and_batches_go_through_msearch(lab, index, code):
    texts = list(code[1].values())[:60]
    shared = Searcher(lab.url, index, q=0.5, cache_bytes=8000)
    with ThreadPoolExecutor(6) as pool, Relay(lab.url) as relay:
        singly = list(pool.map(shared.search, texts))
        assert Searcher(relay.url, index, q=0.5).search_many(texts) == singly
    assert len(relay.calls) < 10


def test_the_command_shows_paths_lines_and_weights_as_text(lab, qidf):
    documents = {
        "a": {"text": "first\nthe needle [b] \x1b[2J\nlast", "path": "src/a.py"},
        "b": {"text": "needle", "path": "b"},
    }
    index = lab.index(documents, mappings=FILES)
    shown = qidf("search", index, "needle", "--explain", "--filter", "path=src/a.py").stdout
    assert "1. src/a.py" in shown
    assert "2: the needle [b] \ufffd[2J" in shown
    assert "df" in shown
    assert "2. " not in shown
    found = json.loads(qidf("search", index, "needle", "--q", "0.5", "--budget", "3", "--json").stdout)
    assert [(hit["id"], hit["text"]) for hit in found["hits"]] == [("b", "needle")]
    clause = json.loads(qidf("search", index, "needle", "--q", "0.5", "--show-query").stdout)
    assert list(lab.scores(index, clause)) == ["b", "a"]


def test_the_command_writes_a_run_and_names_wrong_usage(index, code, qidf, tmp_path):
    queries, run = tmp_path / "queries.jsonl", tmp_path / "run.txt"
    queries.write_text(json.dumps({"_id": "q1", "text": code[1]["d5"]}))
    qidf("search", index, "--q", "0.5", "--queries", queries, "--run", run)
    assert run.read_text().startswith("q1 Q0 d5 1 ")
    assert "either TEXT" in qidf("search", index, status=2).stderr
    assert "FIELD=VALUE" in qidf("search", index, "x", "--filter", "path", status=2).stderr
    assert "Its text fields" in qidf("search", index, "x", "--field", "txt", status=1).stderr
