import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.memo import OVERHEAD, Memo
from qidf.rank.document import ParsedTexts
from qidf.search.budget import tokens_in
from qidf.search.field import weighted_fields
from qidf.search.passages import WIDEST_LINE, LineFinder, joined
from qidf.search.plan import ENOUGH_HITS, PRUNED_BELOW, Term, TermPlan


def finder(words):
    return LineFinder(words, ParsedTexts(0))


def test_a_token_is_four_characters_rounded_up():
    assert [tokens_in(text) for text in ("", "a", "abcd", "abcde")] == [0, 1, 1, 2]


@given(st.lists(st.text("ab é", max_size=60) | st.just("the needle"), max_size=80), st.integers(2, 400))
def test_passages_fit_their_tokens_hold_the_word_and_are_the_lines_that_they_say(lines, tokens):
    passages = finder({"needle": 1}).best_passages("\n".join(lines), tokens, first_line=421)
    assert tokens_in(joined(passages)) <= tokens
    assert ("needle" in joined(passages)) == ("the needle" in lines)
    for passage in passages:
        whole = "\n".join(lines[passage.start_line - 421 : passage.end_line - 420])
        assert passage.text == whole or (passage.text.strip(".") in whole and tokens_in(whole) > tokens)


def test_the_line_that_declares_a_name_is_chosen_before_those_that_mention_it():
    lines = ["// see SetTrustedProxies", *["filler"] * 9] * 90 + ["func (e *Engine) SetTrustedProxies(p []string) {"]
    (passage,) = finder({"settrustedproxies": 1}).best_passages("\n".join(lines), 30, path="gin.go")
    assert passage.end_line == 901


@given(st.lists(st.tuples(st.integers(0, 30), st.floats(0, 100))))
def test_pruning_drops_only_light_known_terms_and_only_with_enough_hits_in_hand(figures):
    plan = TermPlan.of(
        [Term("text", str(at), df, weight, {}) for at, (df, weight) in enumerate(figures)], 0.5, 1000, True
    )
    terms, kept = plan.terms, plan.kept
    for term in (term for term in terms if term not in kept):
        assert term.df
        assert term.weight < PRUNED_BELOW * terms[0].weight
        assert max(other.df for other in kept) >= ENOUGH_HITS


def test_the_cache_keeps_the_latest_entries_within_its_room():
    memo = Memo(3 * (OVERHEAD + 1))
    assert len(memo.values("abcdef", lambda keys: keys)) == 6
    assert list(memo.known("abcdef")) == ["d", "e", "f"]


@pytest.mark.parametrize("field", ["title^", "title^0", "title^-1", "title^nan", "title^inf", "title^x"])
def test_a_fields_weight_must_be_a_positive_number(field):
    with pytest.raises(QidfError, match="must be a number above 0"):
        weighted_fields(field)


def test_the_heaviest_lines_are_shown_in_order_and_clipped_around_the_match():
    text = "def other():\n  common\n" + "x " * 500 + "runQueries" + " y" * 500 + "\n  rare common"
    lines = finder({"rare": 9, "queri": 5, "common": 1, "the": 20}).matching_lines(text, 2)
    assert [line.number for line in lines] == [3, 4]
    assert "runQueries" in lines[0].text
    assert len(lines[0].text) <= WIDEST_LINE + 6


@pytest.mark.parametrize(
    ("word", "line"),
    [
        ("settrustedproxi", "set_trusted_proxies(x)"),
        ("self.load_config", "return self.load_config(path)"),
        ("queries", "runQuery()"),
        ("数据", "x = '数据库'"),
        ("conf", "the Configuration"),
    ],
)
def test_a_line_is_found_by_a_stem_a_term_or_failing_those_a_piece_of_a_word(word, line):
    assert [one.text for one in finder({word: 1}).matching_lines(f"first\n{line}\nlast", 3)] == [line]


@given(st.text(), st.dictionaries(st.text(max_size=3), st.floats(0, 9)))
def test_any_text_with_something_in_it_shows_a_line(text, weights):
    assert finder(weights).matching_lines(text, 3) or not text.strip()
