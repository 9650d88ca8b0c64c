import base64
import stat
import struct
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.lexicon.build import VocabularyLimit
from qidf.lexicon.draft import drafting, writable
from qidf.lexicon.file import Lexicon
from qidf.lexicon.tally import Tally
from qidf.lexicon.tokenizer import Tokenizer
from qidf.text.words import parts_of, words_in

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


def written(path, *pages, onto=None):
    with drafting(path, "code", "text", Tokenizer(), []) as draft:
        if onto:
            draft.include(onto)
        for page in pages:
            list(draft.add(page))
    return Lexicon(path)


def holders(lexicon, stem):
    return dict(lexicon.terms(lexicon.parts([stem])[stem].terms().tolist()))


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "code.lexicon"
    path.write_bytes(base64.b64decode(FORMAT_1))
    return path


def test_a_stored_file_of_format_1_opens_and_can_be_added_to(stored):
    lexicon = Lexicon(stored)
    assert (lexicon.header.index, lexicon.header.field, lexicon.header.documents) == ("code", "text", 2)
    assert holders(lexicon, "config") == {"config": 1, "parseConfigFile": 1, "self.load_config": 1}
    assert holders(lexicon, "ändern") == {"größeÄndern": 1}
    assert written(stored, ["config"], onto=lexicon).parts(["config"])["config"].df == 3


WORDS = st.lists(st.sampled_from(["get", "Files", "HTTP", "_", ".", " ", " ", "2", "é", "数", "—", "x"]), max_size=200)


@settings(max_examples=40)
@given(st.lists(WORDS.map("".join), max_size=20), st.integers(0, 20), st.sampled_from([1, 30, 10**6]))
def test_a_file_holds_exact_counts_however_it_was_cut_up_and_added_to(tmp_path, monkeypatch, texts, cut, room):
    monkeypatch.setattr("qidf.lexicon.draft.SEGMENT_TERMS", room)
    monkeypatch.setattr("qidf.lexicon.merging.BLOCKS_AT_ONCE", 1)
    texts, cut = ["first", *texts], cut + 1
    pages = [[text] for text in texts]
    lexicon = written(tmp_path / "a", *pages[cut:], onto=written(tmp_path / "a", *pages[:cut]))
    assert lexicon.header.documents == len(texts)
    tokens = [{token.decode() for token in Tokenizer().tokens(text) if len(token) <= 160} for text in texts]
    term_df = Counter(token for held in tokens for token in held)
    stems = {token: [stem for word in words_in(token) for stem in parts_of(word)] for token in term_df}
    stems = {token: set(own) if len(own) <= 24 else set() for token, own in stems.items()}
    part_df = Counter(stem for held in tokens for stem in set().union(*map(stems.get, held)))
    assert {stem: part.df for stem, part in lexicon.parts([*part_df, "absent"]).items()} == part_df
    for stem in part_df:
        assert holders(lexicon, stem) == {token: df for token, df in term_df.items() if stem in stems[token]}


def test_merged_segments_make_the_same_file_as_one_count_does(tmp_path, monkeypatch):
    pages = [[f"get{word}{n} sharedName{n % 50}" for n in range(300)] for word in ("Red", "Green", "Red", "Blue")]
    whole = written(tmp_path / "whole", *pages)
    monkeypatch.setattr("qidf.lexicon.draft.SEGMENT_TERMS", 100)
    monkeypatch.setattr("qidf.lexicon.merging.BLOCKS_AT_ONCE", 2)
    merged, tail = written(tmp_path / "merged", *pages), slice(-sum(whole.header.sections), None)
    assert merged.path.read_bytes()[tail] == whole.path.read_bytes()[tail]
    assert merged.header.model_dump(exclude={"built_at"}) == whole.header.model_dump(exclude={"built_at"})
    assert sorted(tmp_path.iterdir()) == [merged.path, whole.path]


def test_a_change_to_any_byte_and_any_cut_are_refused(stored):
    whole = stored.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            stored.write_bytes(damaged)
            with pytest.raises(QidfError, match=r"damaged|not a qidf lexicon|newer qidf"):
                Lexicon(stored)


def test_a_newer_format_and_a_missing_file_are_refused_by_name(stored):
    whole = stored.read_bytes()
    stored.write_bytes(whole[:8] + struct.pack("<I", 2) + whole[12:])
    with pytest.raises(QidfError, match=r"newer qidf .* \(format 2\)"):
        Lexicon(stored)
    with pytest.raises(QidfError, match="no lexicon file"):
        Lexicon(stored.with_name("absent"))


def test_the_file_is_its_owners_alone_and_an_open_one_outlives_its_replacement(stored):
    old = Lexicon(stored)
    written(stored, ["other words"])
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600
    assert "parseConfigFile" in holders(old, "config")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(stored, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    before = stored.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        written(stored, ["other words"])
    assert (stored.read_bytes(), list(stored.parent.iterdir())) == (before, [stored])


def test_only_an_ordinary_file_is_replaced(tmp_path):
    for place in (tmp_path, Path(tmp_path, "absent", "file")):
        with pytest.raises(QidfError, match="another `output=`"):
            writable(place)


@pytest.mark.parametrize(("distinct", "stops_at"), [(10**6, 400), (150, None)])
def test_a_vocabulary_is_refused_early_only_if_it_keeps_growing(distinct, stops_at):
    tally, limit, stopped = Tally(Tokenizer()), VocabularyLimit(1000, 10_000, "code"), None
    try:
        for start in range(0, 10_000, 100):
            for _ in tally.add([f"w{n % distinct}" for n in range(start, start + 100)]):
                limit.check(tally.documents, tally.size)
    except QidfError:
        stopped = tally.documents
    assert stopped == stops_at
