import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.rank.document import ParsedTexts
from qidf.search.budget import tokens_in
from qidf.search.passages import LineFinder
from qidf.serve.mcp_chunks import Chunk, Stretch, assemble, lines_of
from qidf.serve.mcp_fitting import HitText, add_beginning, add_hits
from qidf.serve.mcp_names import Glob, nearest
from qidf.serve.mcp_reply import Excerpt, FileName, ToolReply

texts = st.text("ab \n\r\té", min_size=1, max_size=200)


def windows(length, size, overlap):
    return [(at, min(at + size + overlap, length)) for at in range(0, length, size)]


@given(texts, st.integers(1, 30), st.integers(0, 40), st.randoms())
def test_chunks_at_any_offsets_give_the_file_and_their_own_lines(text, size, overlap, random):
    chunks = [Chunk(str(start), text[start:end], offset=start) for start, end in windows(len(text), size, overlap)]
    random.shuffle(chunks)
    file = assemble(chunks)
    assert file.stretches == [Stretch(1, lines_of(text))]
    assert not file.inferred
    for chunk in chunks:
        assert file.places[chunk.id][0] == text.count("\n", 0, chunk.offset) + 1


@given(texts, st.integers(1, 5), st.integers(0, 3), st.booleans())
def test_chunks_of_lines_give_the_file_whether_or_not_they_keep_their_last_line_break(text, size, overlap, keep):
    lines = [*lines_of(text), "end"]
    spans = windows(len(lines), size, overlap)
    chunks = [Chunk("", "\n".join(lines[start:end]) + "\n" * keep, line=start + 1) for start, end in spans]
    assert assemble(chunks[::-1]).stretches == [Stretch(1, lines)]


def test_a_missing_chunk_is_a_gap_and_leaves_later_lines_estimated_only_if_no_line_is_stated():
    by_line = [Chunk("a", "one\ntwo\n", line=1), Chunk("c", "four\n", line=4)]
    assert assemble(by_line).stretches == [Stretch(1, ["one", "two"]), Stretch(4, ["four"])]
    by_offset = [Chunk("a", "one\ntwo\n", offset=0), Chunk("c", "four\n", offset=14)]
    assert assemble(by_offset).stretches == [Stretch(1, ["one", "two"]), Stretch(3, ["four"], estimated=True)]
    assert assemble(by_offset[1:]).stretches == [Stretch(1, ["four"], estimated=True)]


def test_a_line_cut_in_two_is_joined_but_two_versions_of_a_line_are_not():
    cut = assemble([Chunk("a", "one\ntwo, ", line=1), Chunk("b", "three\nfour", line=2)])
    assert (cut.stretches, cut.conflicting) == ([Stretch(1, ["one", "two, three", "four"])], False)
    mixed = assemble([Chunk("a", "one\ntwo", line=1), Chunk("b", "uno\ndos", line=1)])
    assert (mixed.stretches, mixed.conflicting) == ([Stretch(1, ["one", "two"])], True)


def test_stripped_chunks_that_state_both_line_and_offset_need_no_inference():
    file = assemble([Chunk("a", "if x:", line=1, offset=0), Chunk("b", "y()", line=4, offset=10)])
    assert (file.stretches, file.inferred) == ([Stretch(1, ["if x:", "", "", "  y()"])], False)


def test_chunks_with_no_place_are_joined_only_where_they_overlap():
    texts = ["def first():\n    return the_value", "return the_value\n\ndef second():", "elsewhere()"]
    file = assemble([Chunk(str(at), text, number=at) for at, text in enumerate(texts)][::-1])
    assert file.stretches == [
        Stretch(1, ["def first():", "    return the_value", "", "def second():"]),
        Stretch(5, ["elsewhere()"], estimated=True),
    ]


@given(st.lists(st.builds(Chunk, st.just(""), st.text("a \n", max_size=30), *[st.none() | st.integers(0, 50)] * 3)))
def test_chunks_that_contradict_each_other_still_give_stretches_in_order(chunks):
    stretches = assemble([chunk._replace(line=chunk.line and chunk.line + 1) for chunk in chunks]).stretches
    assert bool(stretches) == bool(chunks)
    assert all(stretch.lines and stretch.start_line >= 1 for stretch in stretches)


@pytest.mark.parametrize(
    ("glob", "kept", "dropped"),
    [
        ("*.py", ["a.py", "src/deep/a.py"], ["a.pyc", "apy"]),
        ("src/*.py", ["src/a.py", "/home/me/app/src/a.py"], ["src/deep/a.py", "tests/src/a.py"]),
        ("./src/**/*.{ts,tsx}", ["src/a.ts", "src/x/y/a.tsx"], ["src/a.js"]),
        ("src/", ["src/a/b.c", "lib/src/a.c"], ["srcs/a.c"]),
        ("!*_test.go", ["a.go"], ["pkg/a_test.go"]),
        ("app/[id]/p?ge.tsx", ["app/i/page.tsx"], ["app/x/page.tsx"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"], ["app/x/page.tsx"]),
        ("v[!0-4].c++", ["v7.c++"], ["v3.c++", "v7.cc"]),
    ],
)
def test_globs_match_as_ripgreps_do(glob, kept, dropped):
    assert [path for path in kept + dropped if Glob.parse(glob).keeps(path)] == kept


@given(st.text("a/.[]{},!-\\^()|", min_size=1, max_size=12))
def test_any_file_name_as_a_glob_finds_that_file(name):
    assert Glob.parse(f"x/{name}x").keeps(f"x/{name}x")


def test_a_glob_that_would_take_endless_backtracking_is_refused():
    with pytest.raises(QidfError, match="fewer wildcards"):
        Glob.parse("{?,??}" * 30 + "[0-9]").keeps("a" * 80 + "0x")


def test_the_nearest_name_comes_first():
    assert nearest("Flask", ["psf/requests", "pallets/flask", "pallets/flask-login"])[0] == "pallets/flask"
    assert nearest("src/singing.py", ["src/sing/a.py", "lib/signing.py", "src/signing.py"])[0] == "src/signing.py"


nasty = st.text('`~"\n\r\u2028 a:1-\x1b', max_size=30)


@given(st.lists(st.tuples(nasty, nasty, nasty), max_size=6), st.integers(6, 150))
def test_no_name_or_text_leaves_its_place_and_both_forms_keep_the_budget(hits, tokens):
    reply = ToolReply(tokens, structured=True)
    added = [text for repo, path, text in hits if reply.add(Excerpt(FileName(repo, path), 1, 2, text))]
    name = r'(?:[\w./@][^\s`"]*|"(?:[^"\\\n\r\u2028]|\\.)*")'
    blocks = re.findall(rf"(?:{name} )?{name}:1-2\n(`{{3,}})\n((?:(?!\1)[\s\S])*)\n\1(?:\n|\Z)", reply.as_text())
    assert [text for _, text in blocks] == added
    assert tokens_in(reply.as_text()) <= tokens
    assert tokens_in(json.dumps(reply.as_json(), separators=(",", ":"), ensure_ascii=False)) <= tokens


code = st.lists(st.sampled_from(["", '\t\t"a"', "the needle", "`" * 40, "x = 1" * 9]), min_size=1, max_size=90).map(
    "\n".join
)


@given(st.lists(code, min_size=1, max_size=8), st.integers(20, 3000), st.integers(8, 12))
def test_hits_keep_to_the_budget_and_the_limit_and_are_the_lines_that_they_say(texts, tokens, limit):
    reply = ToolReply(tokens, structured=True)
    add_hits(
        reply,
        0,
        [HitText(FileName(None, str(at)), text, 1) for at, text in enumerate(texts)],
        LineFinder({"needle": 1}, ParsedTexts(0)),
        limit,
    )
    assert tokens_in(reply.as_text()) <= tokens
    assert len(reply.excerpts) <= limit
    for file, start, end, text, _ in reply.excerpts:
        assert text.strip(".") in "\n".join(texts[int(file.path)].split("\n")[start - 1 : end])
        assert text.count("\n") == end - start


def test_a_hit_that_has_only_light_words_still_shows_them():
    reply = ToolReply(100)
    add_hits(
        reply,
        0,
        [HitText(FileName(None, "a"), "filler\n" * 500 + "common", 1)],
        LineFinder({"rare": 99, "common": 1}, ParsedTexts(0)),
        1,
    )
    assert reply.excerpts[0].end_line == 501


@given(code, st.integers(80, 600))
def test_reading_page_by_page_gives_every_line_once(text, tokens):
    lines, read = text.split("\n"), []
    while len(read) < len(lines):
        reply, rest = (
            ToolReply(tokens),
            Excerpt(FileName(None, "a"), len(read) + 1, len(lines), "\n".join(lines[len(read) :])),
        )
        add_beginning(reply, [rest], [], len(lines))
        assert tokens_in(reply.as_text()) <= tokens
        read += reply.excerpts[0].text.split("\n")
    assert read == lines
