"""The candidates hold the answer: what the engine must be asked so that the ranker can see the right document."""

import pytest

from qidf import Searcher, build_lexicon
from support import corpus
from support.corpus import WORDS
from support.relay import Relay

KEYWORD = {"type": "keyword"}
SPLITTING = {
    "analysis": {
        "analyzer": {"default": {"tokenizer": "symbols", "filter": ["lowercase"]}},
        "tokenizer": {"symbols": {"type": "simple_pattern_split", "pattern": "[^a-zA-Z0-9]"}},
    }
}
NAMES = [first + second.title() for first in WORDS for second in WORDS]


@pytest.fixture
def searching(lab, code, tmp_path):
    """A searcher over files by path, among 400 others. A path's first folder is its repository and its team."""

    def make(files, shards=1, settings=None, text=None):
        files = {f"lib/{key}.py": own for key, own in code[0].items()} | files
        documents = {
            p: {"text": own, "path": p, "repo": p.split("/")[0], "team": p.split("/")[0]} for p, own in files.items()
        }
        properties = {"text": {"type": "text"} | (text or {}), "path": KEYWORD, "repo": KEYWORD, "team": KEYWORD}
        index = lab.index(documents, shards, settings, {"properties": properties})
        build_lexicon(lab.url, index, tmp_path / "lexicon")
        return Searcher(lab.url, index, lexicon=tmp_path / "lexicon")

    return make


def paths(searcher, text, size=10, **options):
    return [hit.path for hit in searcher.search(text, size, **options).hits]


@pytest.mark.parametrize("shards", [1, 3])
def test_a_definition_is_found_behind_more_callers_than_the_engine_returns(searching, shards):
    callers = {f"app/{name}.py": f"x = settle_berth({name}) + settle_berth(0)" for name in NAMES[:150]}
    searcher = searching(callers | {"app/fees.py": "x = y\n" * 300 + "def settle_berth(stay):\n"}, shards)
    hit = searcher.search("settle_berth", explain=True).hits[0]
    assert hit.path == "app/fees.py"
    assert max(hit.reasons, key=hit.reasons.get) in ("declarations", "exact match") and hit.reasons["declarations"] > 0


def test_a_file_is_found_by_a_name_that_its_text_lacks_but_never_past_a_filter(searching):
    searcher = searching({"a/tide_table.c": "int x;", "b/tide_table.c": "int y;", "a/Makefile": "cc tide_table.c"})
    for field in ("repo", "team"):
        result = searcher.search("tide_table.c", filters={"term": {field: "a"}}, total=True)
        assert [hit.path for hit in result.hits] == ["a/tide_table.c", "a/Makefile"] and result.total == 2


@pytest.mark.parametrize("text", [None, {"index_options": "freqs"}], ids=["positions", "no positions"])
def test_a_name_that_the_analyzer_splits_is_found_behind_its_words(searching, text):
    others = {f"app/{name}.py": f"list(users, {name})" for name in NAMES[:150]}
    searcher = searching(others | {"app/cli.py": "x = y\n" * 100 + "api.list_users()"}, 1, SPLITTING, text)
    assert paths(searcher, "list_users")[0] == "app/cli.py"


def test_an_expression_is_found_behind_its_numbers(searching):
    others = {f"app/{name}.c": f"{name}(1, 31)" for name in NAMES[:150]}
    assert paths(searching(others | {"app/irq.h": "x = y;\n" * 50 + "z = 1 << 31;"}), "1 << 31")[0] == "app/irq.h"


@pytest.mark.parametrize(("name", "count"), [("moorVessel", 300), ("bollard", 300), ("bollard", 1400)])
def test_a_name_inside_many_different_tokens_finds_them_all(searching, name, count):
    files = {f"app/{owner}.py": f"{owner}.{name}()" for owner in NAMES[:count]}
    plain = {f"app/plain{number}.py": name for number in range(120)}
    found = paths(searching(files | plain), name, 2000)
    assert len(found) == len(set(found)) and set(found) == {*files, *plain}


def test_a_name_inside_thousands_of_tokens_can_be_highlighted(searching):
    calls = [f"{owner}{other}.bollard()" for owner in NAMES for other in "ab"]
    searcher = searching({f"app/{at}.py": "bollard " + " ".join(calls[at::30]) for at in range(30)})
    hits = searcher.search("bollard", highlight=True).hits
    assert len(hits) == 10 and all("<em>" in hit.highlight["text"][0] for hit in hits)


def test_another_repositorys_names_do_not_crowd_out_those_inside_the_filter(searching):
    theirs = {f"theirs/{word}.py": f"x = moorVessel{word.title()} + {word}MoorVessel" for word in WORDS}
    ours = {f"ours/{name}.py": f"vessel = {name}" for name in NAMES[:150]}
    searcher = searching(theirs | ours | {"ours/a.py": "x = moorVesselAtNorthernQuayBeforeDusk"})
    assert paths(searcher, "moor vessel", filters={"term": {"repo": "ours"}})[0] == "ours/a.py"


def test_files_that_a_filter_hides_do_not_take_the_places_of_those_that_it_shows(searching):
    theirs = {f"theirs/{name}/mooring.py": "x" for name in NAMES[:150]}
    searcher = searching(theirs | {"ours/deep/mooring_rules.py": "y"})
    assert paths(searcher, "mooring", filters={"term": {"team": "ours"}}) == ["ours/deep/mooring_rules.py"]


def test_copies_on_other_branches_give_way_unless_told_not_to(searching):
    copies = {f"v{number}/lease.py": "def renew_lease(lease):\n    return lease" for number in range(60)}
    searcher = searching(copies | {"main/cron.py": "def nightly():\n    renew_lease(x)"})
    assert paths(searcher, "renew_lease")[1] == "main/cron.py"
    assert "main/cron.py" not in paths(searcher, "renew_lease", diverse=False)
    assert set(paths(searcher, "renew_lease", 100)) >= set(copies)


@pytest.mark.parametrize("change", ["none", "a new document", "the same index in another order", "other ids"])
def test_ids_that_come_from_the_lexicon_give_the_hits_that_the_engines_own_would(
    lab, code, tmp_path, monkeypatch, change
):
    documents, text = code[0], " ".join(WORDS[:3])
    build_lexicon(lab.url, index := lab.index(documents), file := tmp_path / "lexicon")
    with Relay(lab.url) as relay:
        searcher = Searcher(relay.url, index, lexicon=file)
        searcher.search(text)
        if change == "a new document":
            lab.write(index, {"new": text})
        elif change != "none":
            lab("DELETE", f"/{index}")
            lab("PUT", f"/{index}", {"mappings": {"properties": {"text": {"type": "text"}}}})
            renamed = {f"x{key}": own for key, own in documents.items()}
            lab.write(index, renamed if change == "other ids" else dict(reversed(documents.items())))
        found = [hit.id for hit in searcher.search(text).hits]
        relay.calls.clear()
        assert [hit.id for hit in searcher.search(text).hits] == found
        assert any(b"_none_" in call.body for call in relay.calls) == (change == "none")
    monkeypatch.setattr("qidf.search.hit_ids.HitIds.are_known", lambda *_: False)
    assert found == [hit.id for hit in Searcher(lab.url, index, lexicon=file).search(text).hits]
    assert len(found) == 10
    assert ("new" in found) == (change == "a new document")


@pytest.mark.parametrize("indices", [3, 30])
def test_indices_that_use_the_same_ids_rank_as_one_index_of_all_their_documents_does(lab, tmp_path, indices):
    parts = [corpus.make(40, seed) for seed in range(indices)]
    alias, searchers = f"{lab.prefix}-all", []
    for texts, _ in parts:
        lab.index(texts, aliases={alias: {}})
    together = lab.index(dict(enumerate(text for texts, _ in parts for text in texts.values())))
    for name in (alias, together):
        build_lexicon(lab.url, name, tmp_path / name)
        searchers.append(Searcher(lab.url, name, lexicon=tmp_path / name))
    for text in list(parts[-1][1].values())[:15]:
        apart, whole = ([hit.text for hit in searcher.search(text).hits] for searcher in searchers)
        assert apart == whole
