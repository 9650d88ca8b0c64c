import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from qidf.errors import QidfError
from qidf.install.operations import install_similarity
from qidf.lexicon import reading
from qidf.lexicon.build import build_lexicon
from qidf.lexicon.file import Lexicon
from qidf.lexicon.refresh import refresh_lexicon
from qidf.search.searcher import Searcher
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from qidf.text.words import key_of
from support.relay import Relay, error

#: By id: a document, and words that find it only through an identifier's parts.
HIDDEN = {
    "camel": ("def polishBrassKettles(x): pass", "polishing a brass kettle"),
    "acronym": ("new XMLZebraCrossing();", "xml zebra"),
    "snake": ("fn fold_paper_crane() {}", "paper crane"),
    "digits": ("decode = base64Walrus", "walrus 64"),
    "dotted": ("x = garden.sprinkle(y)", "sprinkle"),
    "umlaut": ("void größeÄndern()", "ändern"),
    "cyrillic": ("функция получитьИмя()", "имя"),
    "chinese": ("x = 读取配置File()", "配置"),
}
DOCUMENTS = {key: text for key, (text, _) in HIDDEN.items()}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "code.lexicon"


def ids(searcher, text, size=10, **options):
    return [hit.id for hit in searcher.search(text, size, **options).hits]


def searching(lab, index, file, field=None):
    build_lexicon(lab.url, index, file, "text")
    return Searcher(lab.url, index, field, lexicon=file)


def searches_only(call, forward):
    return forward(call) if call.path.endswith(("_search", "_msearch", "scroll", "_field_caps")) else error(403)


def open_scrolls(lab, index):
    return lab("GET", f"/{index}/_stats/search")["_all"]["total"]["search"]["scroll_current"]


@pytest.mark.parametrize("analyzer", ["standard", "whitespace", "pattern", "english", "simple"])
def test_words_find_the_identifiers_that_hold_them(lab, code, file, analyzer):
    index = lab.index(code[0] | DOCUMENTS, 2, mappings={"properties": {"text": {"type": "text", "analyzer": analyzer}}})
    searcher = searching(lab, index, file)
    # This analyzer drops letters beyond ASCII.
    lost = {"cyrillic", "chinese"} if analyzer == "pattern" else set()
    for key in HIDDEN.keys() - lost:
        assert ids(searcher, HIDDEN[key][1])[:1] == [key]


def test_the_yardstick_analyzer_keeps_each_run_whole_and_split(lab):
    index = lab.index({}, settings={"analysis": IDENTIFIER_ANALYZER})
    reply = lab("POST", f"/{index}/_analyze", {"analyzer": "identifiers", "text": "a.parseHTTPFile(x_1)"})
    assert " ".join(token["token"] for token in reply["tokens"]) == "a parsehttpfile parse http file x_1 x 1"


def test_an_exact_identifier_ranks_its_own_documents_first(lab, code, file):
    own = {
        "long": "start\n" + "filler words " * 300 + "parseConfigFile",
        "dotted": "x\n" * 50 + "self.parseConfigFile()",
    }
    alike = {f"like{n}": f"def parse_config_file(): parse config file parseConfigFiles{n}" for n in range(80)}
    searcher = searching(lab, lab.index(code[0] | alike | own), file)
    for text in ("parseConfigFile", "parseconfigfile()"):
        assert set(ids(searcher, text, 2)) == own.keys()


def test_the_file_that_declares_the_words_together_beats_one_that_scatters_them(lab, code, file):
    filler = "\n".join(list(code[0].values())[:60])
    scattered = filler.join(["x\n", "\nkettle kettle\n", "\nbrass brass\n", "\npolish polish"])
    index = lab.index({"scattered": scattered, "declares": f"{filler * 2}\ndef polishKettle(brass):\n{filler}"})
    searcher = searching(lab, index, file)
    assert ids(searcher, "polish the brass kettle") == ["declares", "scattered"]
    lab.write(index, {"declares": "brass\n".join(["x\n", filler, filler])})
    assert ids(searcher, "polish the brass kettle") == ["scattered", "declares"]


def test_filters_budget_fields_and_explain_keep_working(lab, file):
    documents = {
        "a": {"text": "def brassKettle(): " + "pass " * 50, "title": "other", "lang": "py"},
        "b": {"text": "x\nfunc polishKettle()", "title": "brassKettle", "lang": "go"},
    }
    properties = {"text": {"type": "text"}, "title": {"type": "text"}, "lang": {"type": "keyword"}}
    index = lab.index(documents, mappings={"properties": properties})
    searcher = searching(lab, index, file)
    assert ids(searcher, "brass kettle") == ["a", "b"]
    assert ids(searcher, "brass kettle", filters={"term": {"lang": "go"}}) == ["b"]
    (excerpt,) = searcher.search("brass kettle", budget=20).hits
    assert (excerpt.id, excerpt.excerpt, excerpt.tokens) == ("a", True, 20)
    assert ids(Searcher(lab.url, index, ["title^5", "text"], lexicon=file), "brass kettle") == ["b", "a"]
    assert set(lab.scores(index, searcher.query("kettle"))) == {"a", "b"}
    result = searcher.search("brass kettles", source=False, lines=1, explain=True)
    reached = {term.term: (term.df, set(term.identifiers)) for term in result.terms}
    assert reached["kettles"] == (2, {"brassKettle", "polishKettle"})
    assert (result.hits[1].source, result.hits[1].lines[0].number) == ({}, 2)


def test_any_text_is_ordinary_text_and_a_long_one_works(lab, code, file):
    searcher = searching(lab, lab.index(code[0] | DOCUMENTS), file)
    for text in ("", "*", "_", "nowhere", "\ud800", "x" * 5000, "(?P<", "\0"):
        assert ids(searcher, text) == []
    assert ids(searcher, " ".join(f"zz{n}q" for n in range(3000)) + " paper crane", 400).count("snake") == 1


def test_rescoring_can_leave_out_a_comment(lab, file):
    documents = {
        "commented": "# Polishes the\n#  kettle.\ndef other():\n  kettle",
        "named": "x = 1\ny = polishKettle(z)",
    }
    searcher = searching(lab, lab.index(documents), file)
    results = searcher.search_many(["Polishes the kettle."] * 2, leave_out=[{}, {"commented": "Polishes the kettle."}])
    assert [result.hits[0].id for result in results] == ["commented", "named"]


def test_threads_share_a_lexicon_and_an_install_does_not_change_its_ranking(lab, index, code, file):
    searcher, texts = searching(lab, index, file), list(code[1].values())[:40]
    with ThreadPoolExecutor(6) as pool:
        before = list(pool.map(lambda text: ids(searcher, text, 3), texts))
    install_similarity(lab.url, index, q=0.3)
    after = Searcher(lab.url, index, lexicon=file).search_many(texts, 3)
    assert [[hit.id for hit in result.hits] for result in after] == before


@pytest.mark.parametrize("rule", [None, searches_only])
def test_a_stale_lexicon_finds_exact_terms_and_a_refresh_reads_only_what_changed(lab, code, file, rule):
    index = lab.index(code[0], 3)
    with Relay(lab.url, rule) as relay:
        assert build_lexicon(relay.url, index, file).read == 400
        lab.write(index, {"new": "def polishBrassKettles(): pass", "d1": "fold_paper_crane"})
        lab("DELETE", f"/{index}/_doc/d2", refresh=True)
        stale = Searcher(relay.url, index, lexicon=file)
        assert ids(stale, "who calls polishBrassKettles in the config file")[0] == "new"
        assert ids(stale, "brass kettle") == []
        summary = refresh_lexicon(relay.url, index, file)
        assert (summary.read, summary.full_scan, summary.documents) == (2, False, 400)
        fresh = Searcher(relay.url, index, lexicon=file)
        assert (ids(fresh, "brass kettle"), ids(fresh, "paper crane")) == (["new"], ["d1"])
        assert refresh_lexicon(relay.url, index, file).read == 0
    assert open_scrolls(lab, index) == 0


@pytest.mark.parametrize("rule", [None, searches_only])
def test_an_index_that_was_made_again_is_read_in_full(lab, file, rule):
    index = lab.index({"a": "oldName", "b": "olderName"})
    with Relay(lab.url, rule) as relay:
        build_lexicon(relay.url, index, file)
        lab("DELETE", f"/{index}")
        lab("PUT", f"/{index}", {"settings": {"number_of_replicas": 0}})
        lab.write(index, DOCUMENTS)
        assert refresh_lexicon(relay.url, index, file).full_scan
    assert ids(Searcher(lab.url, index, lexicon=file), "brass") == ["camel"]


def test_an_alias_is_read_through_its_filter_and_a_new_index_behind_it_is_taken_in(lab, file):
    alias = {f"{lab.prefix}-public": {"filter": {"term": {"text": "public"}}}}
    (name,) = alias
    lab.index({"a": "public openName", "b": "hiddenName"}, 2, aliases=alias)
    build_lexicon(lab.url, name, file)
    lab.index({"c": "public laterName"}, 3, aliases=alias)
    assert refresh_lexicon(lab.url, name, file).read == 1
    assert Lexicon(file).scope(None).df(list(map(key_of, ["open", "hidden", "later"]))).tolist() == [1, 0, 1]


def test_another_indexs_or_fields_lexicon_is_refused(lab, file):
    index = lab.index({"a": {"text": "someName", "title": "x"}})
    build_lexicon(lab.url, index, file, "text")
    for name, field in ((lab.index({"a": "x"}), None), (index, "title")):
        with pytest.raises(QidfError, match=f"is the lexicon of `text` in `{index}`"):
            Searcher(lab.url, name, field, lexicon=file)
        with pytest.raises(QidfError, match="is the lexicon of"):
            refresh_lexicon(lab.url, name, file, field)


def test_an_index_with_nothing_to_read_is_refused_by_cause(lab, file):
    sourceless = {"_source": {"enabled": False}, "properties": {"text": {"type": "text"}}}
    cases = {
        "is empty": lab.index({}),
        "No document": lab.index({"a": {"count": 1}}),
        "_source": lab.index({"a": "x"}, mappings=sourceless),
    }
    for cause, index in cases.items():
        with pytest.raises(QidfError, match=cause):
            build_lexicon(lab.url, index, file)
    assert not file.exists()


def test_a_build_that_fails_releases_its_scrolls_and_writes_nothing(lab, code, file, monkeypatch):
    monkeypatch.setattr(reading, "DOCUMENTS_PER_PAGE", 20)
    index = lab.index(code[0], 4)
    with pytest.raises(QidfError, match=r"too many distinct terms.*max_terms="):
        build_lexicon(lab.url, index, file, max_terms=100)

    def failing(call, forward):
        return error(500) if (call.method, call.path) == ("POST", "/_search/scroll") else forward(call)

    with Relay(lab.url, failing) as relay, pytest.raises(QidfError, match="injected"):
        build_lexicon(relay.url, index, file)
    assert (open_scrolls(lab, index), list(file.parent.iterdir())) == (0, [])


def test_the_commands_build_refresh_and_search(lab, qidf, file):
    index = lab.index(DOCUMENTS)
    assert json.loads(qidf("lexicon", "build", index, "--output", file, "--json").stdout)["read"] == len(DOCUMENTS)
    lab.write(index, {"new": "def rinseKettle(): pass"})
    assert "Read 1 new" in qidf("lexicon", "refresh", index, "--output", file).stdout
    assert "rinse reached rinseKettle" in qidf("search", index, "rinse kettle", "--lexicon", file, "--explain").stdout
    file.write_bytes(file.read_bytes()[:-1])
    assert "damaged" in qidf("search", index, "kettle", "--lexicon", file, status=1).stderr
