"""What a build and a refresh read, on the hosts and under the roles that users have."""

import json
import random
import shutil
from pathlib import Path

import pytest

from qidf.errors import QidfError
from qidf.lexicon.build import build_lexicon
from qidf.lexicon.file import Lexicon
from qidf.lexicon.refresh import refresh_lexicon
from qidf.search.searcher import Searcher
from qidf.text.labels import labels_of
from qidf.text.words import key_of
from support.relay import Relay, error

KEYWORD = {"type": "keyword"}
MAPPINGS = {"properties": {"text": {"type": "text"}, "path": KEYWORD, "repo": KEYWORD}}
#: qidf 0.1.0 built this through the alias below, on the documents of the test that uses it. Never make it again.
FORMAT_1, ITS_ALIAS = Path(__file__).parent / "data" / "built-by-0.1.0.lexicon", "qidf-test-format-1"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "code.lexicon"


def source(name, repo="one"):
    return {"text": f"class {name}: pass", "path": f"{name}/{name}.py", "repo": repo}


def knows(file, stem):
    return bool(Lexicon(file).scope(None).df([key_of(stem)])[0])


def listed(lexicon, document):
    """The ids of the documents that have all of this one's labels."""
    lists = lexicon.scope(None).documents_labelled(labels_of(document["text"], document["path"])[0])
    return set.intersection(*(set(lexicon.table.ids(numbers)) for numbers in lists))


def delete(lab, index, ids):
    lab("POST", f"/{index}/_bulk", [{"delete": {"_id": one}} for one in ids], refresh=True)


def bars_sequence_numbers(call, forward):
    if b'"_seq_no"' in call.body or b"seq_no_primary_term" in call.body:
        return error(400, "illegal_argument_exception", "Cannot query field [_seq_no]: sequence numbers are disabled")
    return forward(call)


def takes_no_preference(call, forward):
    if "preference" in call.params or b'"preference"' in call.body:
        return error(400, "illegal_argument_exception", "request contains unrecognized parameter: [preference]")
    return forward(call)


def reads_only_the_alias(call, forward):
    name, _, endpoint = call.path[1:].partition("/")
    allowed = name == "_search" or (name.endswith("-alias") and endpoint in ("_search", "_msearch", "_field_caps"))
    return forward(call) if allowed else error(403, "security_exception", "no permissions")


@pytest.mark.parametrize("rule", [None, bars_sequence_numbers, takes_no_preference, reads_only_the_alias])
def test_after_any_changes_a_refresh_reads_just_those_and_lists_just_the_live_documents(lab, file, rule):
    chance, alias = random.Random(7), f"{lab.prefix}-alias"
    live, gone = {f"d{n}": source(f"First{n}") for n in range(300)}, []
    index = lab.index(live, 3, mappings=MAPPINGS, aliases={alias: {}})
    with Relay(lab.url, rule) as relay:
        assert build_lexicon(relay.url, alias, file).read == 300
        for turn, count in enumerate((1, 3, 12)):
            chosen = chance.sample(sorted(live), 2 * count)
            gone += [live.pop(one) for one in chosen]
            written = {one: source(f"Turn{turn}{one}", "two") for one in (*chosen[:count], f"new{turn}")}
            delete(lab, index, chosen[count:])
            lab.write(index, written)
            live |= written
            summary = refresh_lexicon(relay.url, alias, file)
            assert (summary.read, summary.removed, summary.documents) == (count + 1, 2 * count, len(live))
        lexicon = Lexicon(file)
        assert (refresh_lexicon(relay.url, alias, file).read, lexicon.file.changed()) == (0, False)
    assert all(name in listed(lexicon, document) for name, document in live.items())
    assert not any(listed(lexicon, document) for document in gone)


def test_a_refresh_lists_few_ids_and_a_low_result_window_is_no_obstacle(lab, file):
    index = lab.index({str(n): f"name{n}" for n in range(3000)}, settings={"max_result_window": 500})
    with Relay(lab.url) as relay:
        assert build_lexicon(relay.url, index, file).read == 3000
        whole, relay.bytes = relay.bytes, 0
        delete(lab, index, ["7", "2999"])
        lab.write(index, {"1500": "otherName"})
        summary = refresh_lexicon(relay.url, index, file)
        assert (summary.read, summary.removed, relay.bytes < whole / 10) == (1, 3, True)
        relay.calls.clear()
        assert refresh_lexicon(relay.url, index, file).removed == 0
        assert not any("scroll" in call.target for call in relay.calls)


def test_an_index_that_was_emptied_and_filled_again_is_followed(lab, file):
    index = lab.index({"a": source("Kettle")}, mappings=MAPPINGS)
    build_lexicon(lab.url, index, file)
    delete(lab, index, ["a"])
    assert refresh_lexicon(lab.url, index, file).documents == 0
    lab.write(index, {"a": source("Crane")})
    assert refresh_lexicon(lab.url, index, file).documents == 1
    assert [listed(Lexicon(file), source(name)) for name in ("Kettle", "Crane")] == [set(), {"a"}]


def test_a_file_of_0_1_0_searches_and_a_refresh_upgrades_it(lab, qidf, file):
    documents = {
        "a": {"text": "def polishBrassKettles(x): pass", "path": "src/kettle.py"},
        "b": {"text": "fn fold_paper_crane() {}", "path": "src/crane.rs"},
    }
    lab.index(documents, 2, mappings=MAPPINGS, aliases={ITS_ALIAS: {}})
    shutil.copy(FORMAT_1, file)
    assert Lexicon(file).format == 1
    assert [hit.id for hit in Searcher(lab.url, ITS_ALIAS, lexicon=file).search("brass polishing").hits] == ["a"]
    assert "older format" in qidf("lexicon", "refresh", ITS_ALIAS, "--output", file).stdout
    assert (Lexicon(file).format, listed(Lexicon(file), documents["b"])) == (2, {"b"})


def test_a_filtered_aliass_lexicon_is_its_own_and_follows_its_filter(lab, file):
    one, two = f"{lab.prefix}-one", f"{lab.prefix}-two"
    aliases = {name: {"filter": {"term": {"repo": name[-3:]}}} for name in (one, two)}
    index = lab.index({"a": source("Kettle"), "b": source("Crane", "two")}, mappings=MAPPINGS, aliases=aliases)
    build_lexicon(lab.url, one, file)
    for other in (two, index):
        with pytest.raises(QidfError, match="is the lexicon of"):
            Searcher(lab.url, other, lexicon=file)
        with pytest.raises(QidfError, match="is the lexicon of"):
            refresh_lexicon(lab.url, other, file)
    lab("PUT", f"/{index}/_alias/{one}", aliases[two])
    assert "filter" in refresh_lexicon(lab.url, one, file).reason
    assert (knows(file, "crane"), knows(file, "kettl")) == (True, False)
    build_lexicon(lab.url, index, file)
    assert [hit.id for hit in Searcher(lab.url, two, lexicon=file).search("crane kettle").hits] == ["b"]


@pytest.mark.parametrize("rule", [None, reads_only_the_alias])
@pytest.mark.parametrize("routings", ["a", "ab", "bcd"])
def test_a_routed_aliass_lexicon_has_the_documents_of_its_shards_and_follows_them(lab, file, routings, rule):
    alias, documents = f"{lab.prefix}-alias", {key: source(f"Kettle{key.upper()}") for key in "abcdefgh"}
    index = lab.index(documents, 8, mappings=MAPPINGS, aliases={alias: {"search_routing": ",".join(routings)}})

    def assert_is_current():
        lexicon = Lexicon(file)
        assert set(lexicon.table.ids(lexicon.table.live.nonzero()[0])) == set(lab.scores(alias, {"match_all": {}}))

    with Relay(lab.url, rule) as relay:
        build_lexicon(relay.url, alias, file)
        assert_is_current()
        lab.write(index, {"new": source("Crane")}, routing=lambda key: routings[-1])
        lab("DELETE", f"/{index}/_doc/{routings[0]}", refresh=True)
        assert refresh_lexicon(relay.url, alias, file).read == 1
        assert_is_current()


def test_where_shards_are_read_together_one_that_catches_up_is_not_taken_for_a_new_index(lab, file):
    def reader_with_no_preference(call, forward):
        return reads_only_the_alias(call, lambda allowed: takes_no_preference(allowed, forward))

    alias = f"{lab.prefix}-alias"
    index = lab.index({f"d{n}": source(f"First{n}") for n in range(60)}, 4, mappings=MAPPINGS, aliases={alias: {}})
    with Relay(lab.url, reader_with_no_preference) as relay:
        build_lexicon(relay.url, alias, file)
        for turn in range(5):
            lab.write(index, {f"n{turn}x{n}": source(f"Later{n}") for n in range(40)})
            assert refresh_lexicon(relay.url, alias, file).read == 40
        lab("DELETE", f"/{index}")
        lab("PUT", f"/{index}", {"settings": {"number_of_shards": 4}, "mappings": MAPPINGS, "aliases": {alias: {}}})
        lab.write(index, {f"e{n}": source(f"Other{n}") for n in range(300)})
        assert "made again" in refresh_lexicon(relay.url, alias, file).reason


def test_a_role_that_cannot_see_filters_is_refused_another_alias_and_follows_a_change(lab, file):
    one, two = f"{lab.prefix}-one-alias", f"{lab.prefix}-two-alias"
    aliases = {one: {"filter": {"term": {"repo": "one"}}}, two: {"filter": {"term": {"repo": "two"}}}}
    index = lab.index({"a": source("Kettle"), "b": source("Crane", "two")}, mappings=MAPPINGS, aliases=aliases)
    with Relay(lab.url, reads_only_the_alias) as relay:
        build_lexicon(relay.url, one, file)
        with pytest.raises(QidfError, match="is the lexicon of"):
            refresh_lexicon(relay.url, two, file)
        lab("PUT", f"/{index}/_alias/{one}", aliases[two])
        refresh_lexicon(relay.url, one, file)
    assert [listed(Lexicon(file), source(name)) for name in ("Kettle", "Crane")] == [set(), {"b"}]


@pytest.mark.parametrize("rule", [None, reads_only_the_alias])
def test_each_index_behind_an_alias_is_cut_as_its_own_analyzer_cuts_it(lab, file, rule):
    alias = f"{lab.prefix}-alias"
    lab.index({}, aliases={alias: {}})
    lab.index({}, mappings={"properties": {}}, aliases={alias: {}})
    for shards, analyzer in enumerate(("whitespace", "standard", "simple"), 1):
        mappings = {"properties": {"text": {"type": "text", "analyzer": analyzer}}}
        lab.index({analyzer: "x = garden.brassKettle(y)"}, shards, mappings=mappings, aliases={alias: {}})
    with Relay(lab.url, rule) as relay:
        assert build_lexicon(relay.url, alias, file).read == 3
        hits = Searcher(relay.url, alias, lexicon=file).search("kettle").hits
    assert {hit.id for hit in hits} == {"whitespace", "standard", "simple"}


@pytest.mark.parametrize(
    "mappings", [{"dynamic": False}, {"properties": {"about": {"type": "object", "enabled": False}}}]
)
def test_a_path_that_the_mapping_does_not_list_can_be_named_and_is_kept(lab, file, mappings):
    mappings = mappings | {"properties": {"text": {"type": "text"}, **mappings.get("properties", {})}}
    index = lab.index({"1": {"text": "brassKettle", "about": {"where": "src/a.py"}}}, mappings=mappings)
    build_lexicon(lab.url, index, file, "text", path_field="about.where")
    assert [hit.path for hit in Searcher(lab.url, index, lexicon=file).search("kettle").hits] == ["src/a.py"]
    refreshed = refresh_lexicon(lab.url, index, file)
    assert (refreshed.path_field, refreshed.read) == ("about.where", 0)


def test_named_fields_are_recorded_and_kept_and_lines_may_count_from_zero(lab, qidf, file):
    properties = {"text": {"type": "text"}, "where": KEYWORD, "owner": {"type": "long"}, "at": {"type": "integer"}}
    chunks = {str(at): {"text": f"chunk{at}", "where": "a.py", "owner": 7, "at": at} for at in (0, 50)}
    index = lab.index(chunks, mappings={"properties": properties})
    assert "--path-field" in qidf("lexicon", "build", index, "--output", file).stdout
    named = ("--path-field", "where", "--repo-field", "owner", "--line-field", "at")
    assert json.loads(qidf("lexicon", "refresh", index, "--output", file, *named, "--json").stdout)["full_scan"]
    lab.write(index, {"other": {"text": "x", "where": "a.py", "owner": 8, "at": 10}})
    summary = refresh_lexicon(lab.url, index, file)
    assert (summary.read, summary.path_field, summary.repo_field, summary.line_field) == (1, "where", "owner", "at")
    lexicon = Lexicon(file)
    numbers = lexicon.table.numbers(["0", "50", "other"])
    assert lexicon.table.start_line[numbers].tolist() == [1, 51, 11]
    assert (len(set(lexicon.table.file[numbers])), lexicon.scope(["7"]).documents) == (2, 2)
    hit = Searcher(lab.url, index, lexicon=file).search("chunk50").hits[0]
    assert (hit.repo, hit.path, hit.start_line) == ("7", "a.py", 51)


def test_a_file_that_is_no_lexicon_is_left_alone(lab, file):
    file.write_text("my notes, which are long enough to be a preamble")
    for command in (build_lexicon, refresh_lexicon):
        with pytest.raises(QidfError, match="not a qidf lexicon"):
            command(lab.url, lab.index({"a": "x"}), file)
    assert file.read_text().startswith("my notes")
