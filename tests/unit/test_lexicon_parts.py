import re

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from qidf.rank.document import without
from qidf.statistics.standard import TOKEN
from qidf.text.parts import PART, pieces_of, split_identifier
from qidf.text.tokenizer import Tokenizer
from qidf.text.words import SLICE_CHARACTERS, key_of, packed_keys, parts_of, runs_in, slices, words_in


@pytest.mark.parametrize(
    ("word", "parts"),
    [
        ("parseConfigFile", "parse config file"),
        ("XMLHttpRequest", "xml http request"),
        ("getURLsFor", "get urls for"),
        ("__MAX_RETRY_count__", "max retry count"),
        ("utf8ToBase64", "utf 8 to base 64"),
        ("foo.bar", "foo bar"),
        ("größeÄndern", "größe ändern"),
        ("получитьИмя", "получить имя"),
        ("get数据Name", "get 数 据 name"),
        ("cafe\u0301Noir", "cafe\u0301 noir"),
        ("__", ""),
    ],
)
def test_an_identifier_splits_into_its_words(word, parts):
    assert split_identifier(word) == parts.split()


@given(st.text("abABs1_.", max_size=16))
def test_ascii_splits_as_any_script_does_and_loses_no_letter(word):
    assert pieces_of(word) == regex.findall(PART, word)
    assert "".join(pieces_of(word)) == re.sub(r"[_.]", "", word)


def test_a_compound_is_also_a_part_whatever_its_convention():
    assert parts_of(b"readFiles") == parts_of(b"read_file") == ["read", "file", "readfil"]


@given(st.text(max_size=30))
def test_packed_keys_are_those_of_each_words_parts(text):
    packed = np.frombuffer(b"".join(map(packed_keys, runs_in(text))), np.uint32)
    assert packed.tolist() == [key_of(part) for word in words_in(text) for part in parts_of(word)]


@given(st.text("aB1_.:',;( ", max_size=30))
def test_the_default_tokenizer_cuts_as_the_standard_one_does(text):
    assert [token.decode() for token in Tokenizer().tokens(text)] == re.findall(TOKEN, text)


def test_a_long_text_is_sliced_between_words():
    text = "abcdefg " * (SLICE_CHARACTERS // 3)
    assert "".join(pieces := list(slices(text))) == text
    assert [set(piece.split()) for piece in pieces] == [{"abcdefg"}] * 3


def test_a_passage_is_left_out_by_its_words():
    text = "// Reads the\n//   whole file.\nfunc read() { file }"
    assert words_in(without(text, "Reads the whole file.")) == [b"func", b"read", b"file"]
    assert without(text, "Reads another file") == without(text, "") == text
