"""What holds of every search, with a lexicon or without, whatever the ranker. These use only the public API."""

import json
import random

import pytest

from qidf import QidfError, Searcher, build_lexicon
from support.relay import Relay, error

KEYWORD = {"type": "keyword"}
FILES = {"properties": {"text": {"type": "text"}, "repo": KEYWORD, "path": KEYWORD}}
CHUNKS = {"properties": FILES["properties"] | {"start_line": {"type": "integer"}}}
ANALYSIS = {
    "filter": {
        "same": {"type": "synonym_graph", "synonyms": ["dir, folder", "db, data base"]},
        "grams": {"type": "ngram", "min_gram": 3, "max_gram": 3},
        "starts": {"type": "edge_ngram", "min_gram": 2, "max_gram": 8},
        "parts": {"type": "word_delimiter", "preserve_original": True},
    },
    "analyzer": {
        "folded": {"tokenizer": "standard", "filter": ["lowercase", "asciifolding"]},
        "synonyms": {"tokenizer": "standard", "filter": ["lowercase", "same"]},
        "grams": {"tokenizer": "standard", "filter": ["lowercase", "grams"]},
        "starts": {"tokenizer": "standard", "filter": ["lowercase", "starts"]},
        "parts": {"tokenizer": "whitespace", "filter": ["parts", "lowercase"]},
        "pairs": {"tokenizer": "standard", "filter": ["lowercase", "shingle"]},
    },
}
ANALYZERS = [*ANALYSIS["analyzer"], "standard", "simple", "whitespace", "english", "french", "russian", "cjk"]
VOCABULARY = """parse parsing parseConfig config_file HTTPServer utf8 a.b.c x+=1 the dir folder db data base l’élève
élève eleve größe grosse café cafe книга книги книгами 读取配置文件 配置 設定ファイル 데이터베이스 <=>
3.14 🙂""".split()  # noqa: SIM905


@pytest.fixture(params=["plain", "lexicon"])
def searcher_for(request, lab, tmp_path):
    def make(index, field="text", url=lab.url):
        if request.param == "plain":
            return Searcher(url, index, field, q=0.3)
        build_lexicon(lab.url, index, file := tmp_path / index, "text")
        return Searcher(url, index, field, lexicon=file)

    return make


def ids(result):
    return [hit.id for hit in result.hits]


def analyzed_field(name):
    return {"type": "text", "analyzer": "standard" if name == "synonyms" else name, "search_analyzer": name}


def random_texts(seed, count, most_words):
    chance = random.Random(seed)
    return [" ".join(chance.choices(VOCABULARY, k=chance.randint(1, most_words))) for _ in range(count)]


def analyzed_index(lab, documents, aliases=None, **analyzers):
    properties = {field: analyzed_field(name) for field, name in analyzers.items()}
    return lab.index(documents, settings={"analysis": ANALYSIS}, mappings={"properties": properties}, aliases=aliases)


def assert_finds_all_that_match_finds(lab, index, searcher, seed, fields=("text",)):
    texts = [*VOCABULARY, *random_texts(seed, 12, 4)]
    lines = [
        line
        for text in texts
        for line in ({}, {"query": {"multi_match": {"query": text, "fields": fields}}, "size": 200, "_source": False})
    ]
    replies = lab("POST", f"/{index}/_msearch", lines)["responses"]
    assert any(reply["hits"]["hits"] for reply in replies)
    for text, reply, result in zip(texts, replies, searcher.search_many(texts, 200, source=False), strict=True):
        assert {hit["_id"] for hit in reply["hits"]["hits"]} <= set(ids(result)), text


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_with_a_lexicon_or_without_all_that_match_finds_is_found(lab, tmp_path, analyzer):
    index = analyzed_index(lab, dict(enumerate(random_texts(analyzer, 120, 6))), text=analyzer)
    build_lexicon(lab.url, index, file := tmp_path / "lexicon")
    for searcher in (Searcher(lab.url, index, lexicon=file), Searcher(lab.url, index, q=0.3)):
        assert_finds_all_that_match_finds(lab, index, searcher, analyzer)


def test_a_second_field_is_searched_by_its_own_analyzer(lab, searcher_for):
    pairs = zip(random_texts(1, 60, 2), random_texts(2, 60, 2), strict=True)
    documents = {at: {"text": text, "title": title} for at, (text, title) in enumerate(pairs)}
    index = analyzed_index(lab, documents, text="standard", title="whitespace")
    assert_finds_all_that_match_finds(lab, index, searcher_for(index, ["text", "title"]), 3, ["text", "title"])


def refusing(*words):
    """A host that refuses the requests whose path or body holds one of the words."""

    def rule(call, forward):
        if b'"profile"' in call.body and "profile" in words:
            reason = "A search request cannot be profiled if document level security is enabled"
            return error(400, "security_exception", reason)
        describes = call.method == "GET" and "/_" not in call.path and "mapping" in words
        return error(403) if describes or any(word in call.target for word in words) else forward(call)

    return rule


@pytest.mark.parametrize("rule", [None, refusing("mapping", "vectors")], ids=["owner", "reader"])
def test_an_alias_over_different_analyzers_and_empty_indices_loses_no_document(lab, searcher_for, rule):
    alias = {(name := f"{lab.prefix}-all"): {}}
    analyzed_index(lab, {}, alias, text="standard")
    for analyzer in ("english", "whitespace", "cjk"):
        texts = random_texts(analyzer, 40, 4)
        analyzed_index(lab, {f"{analyzer}{at}": text for at, text in enumerate(texts)}, alias, text=analyzer)
    unmapped = lab.index({}, mappings={"properties": {}}, aliases=alias)
    with Relay(lab.url, rule) as relay:
        searcher = searcher_for(name, url=relay.url)
        assert_finds_all_that_match_finds(lab, name, searcher, 4)
        lab.write(unmapped, {"late": "Latecomers"})
        assert ids(searcher.search("Latecomers")) == ["late"]


def test_a_host_that_refuses_profiles_and_term_vectors_still_finds_all(lab, searcher_for):
    index = analyzed_index(lab, dict(enumerate(random_texts(5, 60, 4))), text="french")
    with Relay(lab.url, refusing("profile", "vectors")) as relay:
        assert_finds_all_that_match_finds(lab, index, searcher_for(index, url=relay.url), 6)
        assert Searcher(relay.url, index).search("élève").hits


@pytest.fixture
def chunks(lab, code):
    documents = {
        key: {"text": text, "repo": f"r{at % 3}", "path": f"f{at // 4}.py", "start_line": 1 + 50 * (at % 4)}
        for at, (key, text) in enumerate(code[0].items())
    }
    return lab.index(documents, 2, mappings=CHUNKS)


@pytest.mark.parametrize("filters", [None, {"term": {"repo": "r1"}}])
def test_pages_join_without_gap_or_repeat_and_the_order_never_depends_on_the_size(chunks, code, searcher_for, filters):
    searcher, texts = searcher_for(chunks), [*list(code[1].values())[:8], "parse", "helper1 the"]
    whole = searcher.search_many(texts, 400, filters=filters, source=False, total=True)
    for result in whole:
        scores = [hit.score for hit in result.hits]
        assert len(set(ids(result))) == len(scores) == result.total > 0
        assert scores == sorted(scores, reverse=True)
    for start, size in ((0, 1), (0, 10), (0, 20), (7, 9), (15, 30), (60, 25), (390, 20)):
        pages = searcher.search_many(texts, size, start=start, filters=filters, source=False)
        assert [ids(page) for page in pages] == [ids(result)[start : start + size] for result in whole], (start, size)
        assert pages[0].total is None


def test_every_hit_of_a_later_page_has_its_highlight_and_its_source(chunks, code, searcher_for):
    hits = searcher_for(chunks).search("parse", 40, start=5, highlight=True).hits
    assert len(hits) == 40
    for hit in hits:
        assert hit.text == hit.source["text"] == code[0][hit.id]
        assert "<em>" in hit.highlight["text"][0]


@pytest.mark.parametrize("first", [0, 1])
def test_a_hit_has_its_repository_path_and_the_files_own_line_numbers(lab, searcher_for, first):
    place = {"repo": "gin", "path": "gin.go"}
    documents = {
        "head": place | {"text": "package gin", "start_line": first},
        "body": place | {"text": "filler\n" * 30 + "the needle\nfiller", "start_line": 420 + first},
    }
    (hit,) = searcher_for(lab.index(documents, mappings=CHUNKS)).search("needle", lines=1, source=False).hits
    assert (hit.repo, hit.path, hit.start_line, hit.numbering) == ("gin", "gin.go", 421, "file")
    assert [(line.number, line.text) for line in hit.lines] == [(451, "the needle")]


def test_where_a_chunks_start_is_unknown_the_command_says_that_the_numbers_are_the_chunks(lab, qidf):
    documents = {key: {"text": f"one\n{key}", "path": "a.py", "at": 21} for key in ("needle", "hay")}
    index = lab.index(documents, mappings=FILES)
    assert "lines of the chunk)\n      2: needle" in qidf("search", index, "needle", "--q", "0.5").stdout
    shown = qidf("search", index, "needle hay", "--q", "0.5", "--line-field", "at", "--from", "1", "--total").stdout
    assert shown.startswith("2. a.py")
    assert shown.endswith("22: hay\n2 hits in all.\n")
    assert "chunk" not in shown


def test_a_budget_returns_the_best_passages_of_a_file_that_is_too_long(lab, searcher_for):
    definition = "func (engine *Engine) SetTrustedProxies(proxies []string) error {"
    lines = ["// SetTrustedProxies is below", *["\tfiller := other(words)"] * 3000, definition, "\treturn nil", "}"]
    documents = {f"other{n}": {"text": "set the trusted proxies\n" * 30, "path": f"{n}.go"} for n in range(5)}
    searcher = searcher_for(
        lab.index(documents | {"gin": {"text": "\n".join(lines), "path": "gin.go"}}, mappings=FILES)
    )
    for budget in (20, 200, 4000):
        hits = searcher.search("SetTrustedProxies", budget=budget, source=False).hits
        assert sum(hit.tokens for hit in hits) <= budget
        assert (hits[0].id, hits[0].excerpt) == ("gin", True)
        assert definition in hits[0].text
        assert all(one.text == "\n".join(lines[one.start_line - 1 : one.end_line]) for one in hits[0].passages)
    whole = searcher.search("SetTrustedProxies", budget=100_000).hits[0]
    assert (whole.text, whole.excerpt) == ("\n".join(lines), False)


@pytest.mark.parametrize("hidden_by", ["filter", "alias", "deletion"])
def test_no_name_is_shown_that_the_returned_hits_do_not_hold(lab, tmp_path, hidden_by):
    ours, alias = {"term": {"repo": "ours"}}, f"{lab.prefix}-tenant"
    documents = {
        "ours": {"text": "def loadStripeKey(): pass", "repo": "ours", "path": "keys.py"},
        "theirs": {"text": "def stripeKey_sk_live_51Hsecret(): stri, keylive", "repo": "theirs", "path": "hush.py"},
    }
    index = lab.index(documents, mappings=FILES, aliases={alias: {}})
    build_lexicon(lab.url, alias, file := tmp_path / "lexicon")
    searcher = Searcher(lab.url, alias, lexicon=file)
    assert "51Hsecret" in searcher.search("stripe key live", explain=True, source=False).model_dump_json()
    if hidden_by == "alias":
        lab("POST", "/_aliases", {"actions": [{"add": {"index": index, "alias": alias, "filter": ours}}]})
    elif hidden_by == "deletion":
        lab("DELETE", f"/{index}/_doc/theirs", refresh=True)
    result = searcher.search("stripe key live", explain=True, lines=3, filters=ours if hidden_by == "filter" else None)
    shown = result.model_dump_json().lower()
    assert ids(result) == ["ours"]
    assert "loadStripeKey" in [name for term in result.terms for name in term.identifiers]
    assert not [word for word in ("sk_live", "secret", "keyliv", '"stri"', "hush", "theirs") if word in shown]


def test_only_the_source_fields_that_were_asked_for_are_returned(lab, searcher_for):
    source = {"text": "needle", "file": {"lang": "go", "path": "a.go", "owner": "x"}, "tags": [{"a": 1, "b": 2}]}
    index = lab.index({"a": source})
    searcher = searcher_for(index)
    for selected in (["file.lang"], ["file"], ["tags.a", "*.owner"], ["fi*"], ["nothing"]):
        expected = lab("POST", f"/{index}/_search", {"_source": selected})["hits"]["hits"][0]["_source"]
        assert searcher.search("needle", source=selected, lines=1).hits[0].source == expected
    (bare,) = searcher.search("needle", source=False).hits
    assert (bare.source, bare.text) == ({}, None)


def test_a_filter_on_a_field_that_does_not_exist_lists_the_fields(lab, searcher_for):
    index = lab.index({"a": {"text": "needle", "repo": "r"}}, mappings=FILES)
    searcher = searcher_for(index)
    for filters in ({"term": {"lang": "go"}}, [{"bool": {"must_not": [{"range": {"lang": {"gt": 1}}}]}}]):
        with pytest.raises(QidfError, match=r"No field `lang`.*`path`, `repo`, `text`"):
            searcher.search("needle", filters=filters)
    assert searcher.search("needle", filters={"bool": {"must_not": {"exists": {"field": "lang"}}}}).hits
    lab.write(index, {"b": {"text": "needle", "lang": "go"}})
    assert ids(searcher.search("needle", filters={"term": {"lang": "go"}})) == ["b"]


def test_an_empty_result_says_why(lab, searcher_for):
    searcher = searcher_for(lab.index({"a": {"text": "needle <=>", "repo": "r"}}, mappings=FILES))
    for text, options, expected in (
        ("<=>", {}, "made no term of `<=>`"),
        ("Zebra", {}, "No document holds any of these terms in `text`: zebra."),
        ("needle", {"filters": {"term": {"repo": "s"}}}, "No document passes the filters"),
        ("zebra", {"filters": {"term": {"repo": "r"}}}, "No document that passes the filters holds"),
        ("needle", {"start": 5}, "no more than 5 hits"),
    ):
        result = searcher.search(text, **options)
        assert result.hits == []
        assert expected in result.notes[-1]


def test_an_enormous_query_costs_the_cluster_little(lab, searcher_for):
    chinese = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9FA0), k=100_000)))
    with Relay(lab.url) as relay:
        searcher = searcher_for(lab.index({"a": chinese[:20], "b": "other"}), url=relay.url)
        for text, expected in ((chinese, ["a"]), ("x" * 1_000_000, [])):
            relay.calls.clear()
            assert ids(searcher.search(text, explain=True)) == expected
            assert len(relay.calls) < 10
            assert sum(len(call.body) for call in relay.calls) < 400_000


def test_each_query_of_a_run_is_searched_within_its_own_repository(lab, qidf, tmp_path):
    index = lab.index({repo: {"text": "needle", "repo": repo} for repo in "ab"}, mappings=FILES)
    queries, run = tmp_path / "queries.jsonl", tmp_path / "run.txt"
    rows = ({"_id": f"q{repo}", "text": "needle", "metadata": {"repo": repo}} for repo in "ab")
    queries.write_text("\n".join(map(json.dumps, rows)))
    qidf("search", index, "--q", "0.5", "--queries", queries, "--run", run)
    assert [line.split()[:3] for line in run.read_text().splitlines()] == [["qa", "Q0", "a"], ["qb", "Q0", "b"]]
