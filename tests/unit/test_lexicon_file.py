import base64
import errno
import os
import stat
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.lexicon.build import VocabularyLimit
from qidf.lexicon.counting import Document, counted
from qidf.lexicon.draft import drafting
from qidf.lexicon.file import Lexicon, LexiconFile
from qidf.lexicon.layout import Checkpoint, Origin
from qidf.lexicon.scope import RecentValues
from qidf.lexicon.tally import Tally
from qidf.processes import start_module
from qidf.text.labels import labels_of
from qidf.text.parts import split_identifier
from qidf.text.tokenizer import Tokenizer
from qidf.text.words import key_of, parts_of, runs_in, stem_of, words_in
from qidf.weighting import idf

ORIGIN = Origin(index="code", field="text", tokenizer=Tokenizer())
TEXTS = ["def parseConfigFile(path): return self.load_config(path)", "größeÄndern(config)"]
#: The lexicon of TEXTS, as format 1 was first written. Never make it again: users have such files.
FORMAT_1 = """
cWlkZi1sZXgBAAAAXRIO6jkBAAB7ImluZGV4IjoiY29kZSIsImZpZWxkIjoidGV4dCIsInRva2VuaXplciI6eyJhbnl3aGVyZSI6Il8iLCJiZXR3ZWVu
X2xldHRlcnMiOiInLjoiLCJiZXR3ZWVuX2RpZ2l0cyI6IicsLjsiLCJmb2xkc19jYXNlIjp0cnVlfSwiYnVpbHRfYXQiOiIyMDI3LTAxLTAyVDEwOjMy
OjMxLjI0MDYyMFoiLCJjaGVja3BvaW50cyI6W3siaW5kZXgiOiJjb2RlIiwidXVpZCI6InUiLCJzaGFyZCI6MCwiaGlnaGVzdCI6MSwibmV3ZXN0Ijoi
YiIsInBlbmRpbmciOltdfV0sImRvY3VtZW50cyI6Miwid29yZHMiOjksInNlY3Rpb25zIjpbNTIsMTYsNDMsNywxNiw4OF19AAAAD4tUC2HhxAwd5AYl
ianTWyWciXhjOUt7CP5NiRA2n4z0aX2XDz+ep/GEe618L4rUZeVr1wAAAAAAAAAAAAAAACsAAAAAAAAAKLUv/SCkFQEAuAEBAgEDAQAEAQYCAgYCAwMF
BgADAwMABBAAMpeiEbGGBQAAAAAABxUtLxUVLwAAAAAAAAAAAFgAAAAAAAAAKLUv/SBifQIARAQBAQBjb25maWcKZGVmCmdyw7bDn2XDhG5kZXJuCnBh
cnNlQ0ZpbGUKcGF0aApyZXR1cm4Kc2VsZi5sb2FkX2NvbmZpZwMAEEp4QK8AsA==
"""


def written(path, *pages, onto=False, delete=(), characters=0):
    """A page is a list of documents or texts. With `onto`, the lexicon at `path` is added to."""
    old = LexiconFile(path) if onto else None
    checkpoints = old.header.checkpoints if old else [Checkpoint(index="code", uuid="u", shard=0)]
    with drafting(path, ORIGIN, checkpoints, old) as draft:
        if delete:
            draft.delete(old.table.numbers(delete))
        pages = ([Document(one[:99], one) if isinstance(one, str) else one for one in page] for page in pages)
        list(draft.add(((page, Tokenizer()) for page in pages), characters))
    return Lexicon(path)


def holders(scope, stem):
    return dict(scope.terms(scope.terms_holding([key_of(stem)])[0]))


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "code.lexicon"
    path.write_bytes(base64.b64decode(FORMAT_1))
    return path


@pytest.fixture(params=[1, 2])
def either_format(request, stored):
    if request.param == 2:
        written(stored, [*TEXTS, *map(str, range(30))])
        written(stored, ["recentName"], onto=True, delete=["1"])
    return stored


def test_a_file_of_format_1_opens_as_one_scope_with_no_documents(stored):
    lexicon = Lexicon(stored)
    scope = lexicon.scope(["any"])
    assert (lexicon.header.index, lexicon.header.field, scope.documents, scope.words) == ("code", "text", 2, 9)
    assert holders(scope, "config") == {"config": 1, "parseConfigFile": 1, "self.load_config": 1}
    assert holders(scope, "ändern") == {"größeÄndern": 1}
    assert scope.df([key_of("config"), key_of("path"), 7]).tolist() == [2, 1, 0]
    assert (scope.pieces_containing("conf", 5), len(scope.documents_labelled([7])[0])) == ([], 0)
    assert (len(lexicon.table), lexicon.table.numbers(["a"]).tolist()) == (0, [-1])


PIECES = ["get", "Files", "HTTP", "_", ".", " ", " ", "2", "é", "数", "—", "x", "\ndef ", "():\n", "テスト"]
REPOS = ["a", "b", "c"]
SOURCES = st.tuples(
    st.lists(st.sampled_from(PIECES), max_size=60).map("".join),
    st.sampled_from([*REPOS, None]),
    st.sampled_from(["src/get_files.py", "x.py", None]),
    st.sampled_from([None, 1, 51]),
)
#: For each refresh: the documents that it adds, and the places of those that it deletes.
REFRESHES = st.lists(st.tuples(st.lists(SOURCES, max_size=5), st.sets(st.integers(0, 12), max_size=3)), max_size=3)


def tokens_of(document):
    return {token.decode() for token in Tokenizer().tokens(document.text) if len(token) <= 160}


def stems_of(token):
    stems = [stem for word in words_in(token) for stem in parts_of(word)]
    return set(stems) if len(stems) <= 24 else set()


def check_scope(lexicon, repos, read, live):
    """`read` has every document that was ever read, and `live` those that are left."""
    scope, term_df = lexicon.scope(repos), Counter(token for one in read for token in tokens_of(one))
    if repos and {one.repo for one in read} >= set(repos):
        read, live = ([one for one in some if one.repo in repos] for some in (read, live))
    assert (scope.documents, scope.words) == (len(read), sum(len(runs_in(one.text)) for one in read))
    stems, tokens = sorted({"absent"}.union(*map(stems_of, term_df))), set().union(*map(tokens_of, read))
    part_df = Counter(stem for one in read for stem in set().union(*map(stems_of, tokens_of(one))))
    assert scope.df(list(map(key_of, stems))).tolist() == [part_df[stem] for stem in stems]
    for stem, numbers in zip(stems, scope.terms_holding(list(map(key_of, stems))), strict=True):
        assert (np.diff(numbers) > 0).all()
        assert sorted(scope.terms(numbers)) == sorted((one, term_df[one]) for one in tokens if stem in stems_of(one))
    pieces = {piece for token in term_df if stems_of(token) for piece in split_identifier(token)}
    for fragment in ("et", "スト"):
        expected = [piece for piece in pieces if fragment in piece and part_df[stem_of(piece)]]
        assert scope.pieces_containing(fragment, 2) == sorted(expected, key=lambda one: (len(one.encode()), one))[:2]
    labels = {one.id: set(labels_of(one.text, one.path)[0].tolist()) for one in live}
    keys = [7, *{key for one in read for key in labels_of(one.text, one.path)[0].tolist()}]
    for key, numbers in zip(keys, scope.documents_labelled(keys), strict=True):
        assert lexicon.table.ids(numbers) == [name for name, own in labels.items() if key in own]


@settings(max_examples=40)
@given(st.lists(SOURCES, max_size=10), REFRESHES, st.sampled_from([1, 20, 10**6]), st.sampled_from([0, 0.5, 99]))
def test_a_file_is_exact_however_it_was_cut_up_and_refreshed(tmp_path, monkeypatch, first, refreshes, room, share):
    monkeypatch.setattr("qidf.lexicon.draft.SEGMENT_TERMS", room)
    monkeypatch.setattr("qidf.lexicon.draft.RECENT_SHARE", share)
    monkeypatch.setattr("qidf.lexicon.merging.KEYS_AT_ONCE", 7)
    monkeypatch.setattr("qidf.lexicon.postings.LONG_LIST", 5)
    monkeypatch.setattr("qidf.lexicon.postings.LISTS_PER_BLOCK", 4)
    read, live = [], []
    for sources, places in [([("first", "a", None, None), *first], ()), *refreshes]:
        added = [Document(f"é{at}", *source, 0, at) for at, source in enumerate(sources, len(read))]
        gone = [one.id for at, one in enumerate(live) if at in places]
        lexicon = written(tmp_path / "a", *([one] for one in added), onto=bool(read), delete=gone)
        read, live = read + added, [one for one in live if one.id not in gone] + added
    for repos in (None, ["a"], ["b"], ["c", "b"], ["a", "unseen"]):
        check_scope(lexicon, repos, read, live)
    table, (point,) = lexicon.table, lexicon.header.checkpoints
    assert (table.numbers([one.id for one in read]) >= 0).tolist() == [one in live for one in read]
    numbers = dict(zip(live, table.numbers([one.id for one in live]), strict=True))
    for one, number in numbers.items():
        row = (table.words[number], table.traits[number], table.start_line[number])
        assert row == (len(runs_in(one.text)), labels_of(one.text, one.path)[1], one.start_line or 0)
    for one, other in combinations(live, 2):
        same = one.path is not None and (one.repo, one.path) == (other.repo, other.path)
        assert (table.file[numbers[one]] == table.file[numbers[other]]) == same
    assert (point.documents, point.revision_sum) == (len(live), sum(one.revision for one in live))
    assert point.newest == (live[-1].id if live else None)


def test_merged_segments_make_the_same_file_as_one_count_does(tmp_path, monkeypatch):
    words = ("Red", "Green", "Red", "Blue")
    pages = [[Document(f"{w}{n}", f"def get{w}{n}(sharedName{n % 50})", w, "a.py") for n in range(300)] for w in words]
    whole = written(tmp_path / "whole", *pages)
    monkeypatch.setattr("qidf.lexicon.draft.SEGMENT_TERMS", 100)
    merged, body = written(tmp_path / "merged", *pages), slice(*whole.segment_offsets)
    assert merged.path.read_bytes()[body] == whole.path.read_bytes()[body]
    assert merged.header.model_dump(exclude={"built_at"}) == whole.header.model_dump(exclude={"built_at"})
    assert sorted(tmp_path.iterdir()) == [merged.path, whole.path]
    assert merged.scope(["Red"]).df([key_of("get"), key_of("7"), key_of("blue")]).tolist() == [600, 12, 0]
    assert merged.table.numbers(["Red1", "Blue1"]).tolist() == [-1, 901]


@pytest.mark.parametrize("killed", [False, True])
def test_child_processes_make_the_same_file_and_their_death_loses_nothing(tmp_path, monkeypatch, killed):
    texts = ["class Größe:\n  def load_file(): \ud800", "", "a—b.c 数据"]
    pages = [
        [Document(f"{n} {at}", f"{text} w{n}", "a", "src/sizes.py") for at, text in enumerate(texts)] for n in range(20)
    ]
    alone, children = written(tmp_path / "alone", *pages), []

    def start(name):
        children.append(start_module(name))
        if killed:
            children[-1].kill()
        return children[-1]

    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("qidf.processes.start_module", start)
    if not killed:
        monkeypatch.setattr("qidf.lexicon.counting.labels_of_each", None)
    shared, body = written(tmp_path / "shared", *pages, characters=10**9), slice(*alone.segment_offsets)
    assert shared.path.read_bytes()[body] == alone.path.read_bytes()[body]
    assert [child.poll() is not None for child in children] == [True, True]


def test_a_document_that_is_counted_in_slices_counts_once(tmp_path, monkeypatch):
    pages = [
        [Document("a", "x"), Document("b", "def loadFile():\n" + "one loadFile twoThree " * 40 + "last", "r", "a.py")]
    ]
    whole = written(tmp_path / "whole", *pages)
    for module in ("lexicon.counting", "text.words"):
        monkeypatch.setattr(f"qidf.{module}.SLICE_CHARACTERS", 50)
    sliced, body = written(tmp_path / "sliced", *pages), slice(*whole.segment_offsets)
    assert sliced.path.read_bytes()[body] == whole.path.read_bytes()[body]


def test_many_terms_are_compressed_with_a_dictionary_and_read_back(stored):
    names = [f"loadName{n * 7919}" for n in range(15_000)]
    lexicon = written(stored, [" ".join(names)])
    assert "terms dictionary" in lexicon.header.segments[0].bundle.sections
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(holders, lexicon.scope(None), "load").result() == dict.fromkeys(names, 1)


def test_a_refresh_copies_the_base_and_weighs_new_terms_by_the_whole_index(stored):
    base = written(stored, [f"common word{n}" for n in range(100)])
    before = stored.read_bytes()[slice(*base.segment_offsets)]
    scope = (refreshed := written(stored, ["commonZebra"], onto=True)).scope(None)
    assert refreshed.segments[0].df is base.segments[0].df
    assert stored.read_bytes()[slice(*base.segment_offsets)] == before
    weights = scope.term_weights(scope.terms_holding([key_of("zebra")])[0])
    assert weights == pytest.approx([idf([101, 1, 1], 101).sum()], rel=0.02)


def test_pieces_are_found_inside_run_together_names_in_any_script(stored):
    scope = written(stored, ["gettariffcode Tariffs nextWaypoint データベースサーバー 사용자계정관리"]).scope(None)
    found = [scope.pieces_containing(fragment, 5) for fragment in ("Tariff", "waypoi", "サーバー", "계정", "", "s\nw")]
    assert found == [["tariffs", "gettariffcode"], ["waypoint"], ["データベースサーバー"], ["사용자계정관리"], [], []]


def test_a_change_to_any_byte_and_any_cut_are_refused(either_format):
    whole = either_format.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            either_format.write_bytes(damaged)
            with pytest.raises(QidfError, match=r"damaged|not a qidf lexicon|newer qidf"):
                Lexicon(either_format)


def test_a_file_that_is_overwritten_under_a_reader_gives_an_error_and_no_wrong_data(either_format, tmp_path):
    whole = either_format.read_bytes()
    # Its frames are sound, and lie at the same offsets as those of the file of format 2.
    twin = written(tmp_path / "twin", [text.replace("parse", "parsa") for text in [*TEXTS, *map(str, range(30))]])
    for contents in (b"", whole[:100], bytes(len(whole)), twin.path.read_bytes()):
        either_format.write_bytes(whole)
        os.utime(either_format, (0, 0))
        lexicon = Lexicon(either_format)
        assert not lexicon.file.changed()
        either_format.write_bytes(contents)
        assert lexicon.file.changed()
        with pytest.raises(QidfError, match="overwritten while it was open"):
            holders(lexicon.scope(None), "config")


def test_a_newer_format_and_a_missing_file_are_refused_by_name(stored):
    whole = stored.read_bytes()
    stored.write_bytes(whole[:8] + struct.pack("<I", 3) + whole[12:])
    with pytest.raises(QidfError, match=r"newer qidf .* \(format 3\)"):
        Lexicon(stored)
    with pytest.raises(QidfError, match="no lexicon file"):
        Lexicon(stored.with_name("absent"))


def test_a_new_file_is_private_and_a_replacement_keeps_the_mode_and_spares_open_readers(tmp_path):
    old = written(path := tmp_path / "new", TEXTS)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    written(path, ["other words"], onto=True)
    assert (stat.S_IMODE(path.stat().st_mode), old.file.changed()) == (0o640, True)
    assert "parseConfigFile" in holders(old.scope(None), "config")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(stored, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = stored.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(QidfError, match="No space"):
        written(stored, ["other words"])
    assert (stored.read_bytes(), list(stored.parent.iterdir())) == (before, [stored])


def test_threads_and_forked_processes_share_a_lexicon(stored, monkeypatch):
    monkeypatch.setattr("qidf.lexicon.file.LISTS_ROOM", 10_000)
    lexicon = written(stored, [Document(str(n), f"name{n} other{n}", str(n % 3)) for n in range(600)])

    def all_right(_):
        found = (holders(lexicon.scope([str(n % 3)]), str(n)) for n in range(600))
        return all(own == {f"name{n}": 1, f"other{n}": 1} for n, own in enumerate(found))

    if not (child := os.fork()):
        try:
            os._exit(0 if all_right(0) else 1)
        finally:
            os._exit(2)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(all_right, range(3)))
    assert os.waitpid(child, 0)[1] == 0


def test_the_cache_keeps_what_is_in_use_and_no_more_than_its_room():
    cache = RecentValues(100_000)
    for key in range(1000):
        cache.put(key, "value", 1000)
        assert cache.get(0) == "value"
    assert sum(cache.get(key) is not None for key in range(1000)) <= 100


@pytest.mark.parametrize(("distinct", "stops_at"), [(10**6, 400), (150, None)])
def test_a_vocabulary_is_refused_early_only_if_it_keeps_growing(distinct, stops_at):
    tally, limit, stopped = Tally({}), VocabularyLimit(1000, 10_000, "code"), None
    try:
        for start in range(0, 10_000, 100):
            page = [Document("", f"w{n % distinct}") for n in range(start, start + 100)]
            for batch in counted([(page, Tokenizer())], 0):
                list(tally.add(*batch))
                limit.check(tally.documents, tally.terms)
    except QidfError:
        stopped = tally.documents
    assert stopped == stops_at
