from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf import QidfError
from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.predictor import given_recipe, predict, within_sampling_error
from qidf.recommend.presets import Recipe
from qidf.recommend.profile import IndexProfile, LogProfile, index_profile, log_profile
from qidf.recommend.sweep import recipes_to_try

CODE = IndexProfile(documents=50_000, median_words=30, long_words=110, identifiers=0.2, splitting=0, comments=0)
RECIPES = [Recipe(), *recipes_to_try()]
shares, lengths = st.floats(0, 1), st.floats(1, 1e5)
indices = st.builds(IndexProfile, st.integers(1, 10**10), lengths, lengths, shares, shares, shares, st.booleans())
logs = st.builds(LogProfile, st.integers(1, 10**6), st.floats(1, 5000), shares)


@given(indices, st.none() | logs)
def test_every_prediction_is_among_the_recipes_that_judgments_measure(index, log):
    assert predict(index, log) in RECIPES


@given(indices, st.none() | logs)
def test_prose_is_left_alone_and_split_identifiers_keep_a_high_q(index, log):
    assert predict(replace(index, identifiers=0.01), log).is_bm25
    assert predict(replace(index, identifiers=0.2, splitting=1), log).q >= 0.8


@pytest.mark.parametrize(
    ("sizes", "preset"),
    [([120, 150, 160, 180, 220], "chunks"), ([20, 80, 200, 700, 9000], "files"), ([8, 15, 30, 60, 150], "functions")],
)
def test_the_preset_follows_the_documents_lengths(sizes, preset):
    assert predict(index_profile(["max_size = limit; " * (size // 2) for size in sizes * 4], 5000)).preset == preset


def test_comments_raise_q_and_queries_that_name_rare_terms_lower_it():
    assert predict(replace(CODE, comments=1)).q > predict(CODE).q
    assert predict(CODE, LogProfile(100, 10, naming=0.6)).q < predict(CODE, LogProfile(100, 10, naming=0.1)).q


def test_an_index_on_a_border_may_be_on_either_side_and_a_clear_one_may_not():
    assert {recipe.preset for recipe in within_sampling_error(replace(CODE, long_words=340))} == {"files", "functions"}
    assert within_sampling_error(CODE) == {predict(CODE)}


def test_a_q_alone_is_plain_and_a_preset_alone_has_its_usual_q():
    asked = [given_recipe(*options) for options in ((None, None), (0.5, None), (None, "files"), (0.5, "files"))]
    assert asked == [None, Recipe(0.5), Recipe(0.8, "files"), Recipe(0.5, "files")]
    with pytest.raises(QidfError, match="files, chunks, functions"):
        given_recipe(None, "file")


def test_a_profile_tells_code_from_prose_about_chemistry():
    assert index_profile(["The p53 protein and H2O2 are studied in CD4 cells."], 1).is_code is False
    assert index_profile(["int max_size = getLimit(x);", ""], 2).is_code is True


def test_queries_that_match_nothing_do_not_count():
    assert log_profile([[1, 50, 0], [0, 0], [], [9]]) == LogProfile(queries=2, median_terms=2, naming=0.5)


def chosen(best, height, queries, predicted):
    """From scores that peak at the recipe `best`, and are lower under any other preset."""
    peak = np.array([(1 - best.q) ** 2 - (r.q - best.q) ** 2 - 0.1 * (r.preset != best.preset) for r in RECIPES])
    scores = 0.4 + height * peak[:, None] * np.random.default_rng(0).normal(1, 2, queries)
    choice = choose_by_judgments(RECIPES, scores, predicted)
    return RECIPES[choice.row], choice.is_decided


def test_many_judgments_overrule_the_prediction_and_few_do_not():
    best, predicted = Recipe(0.4, "chunks"), Recipe(0.8, "files")
    assert chosen(best, 1, 4000, predicted) == (best, True)
    assert chosen(best, 1, 4, predicted) == (predicted, False)
    assert chosen(best, 1, 4, None) == (Recipe(), False)


def test_judgments_that_show_harm_give_bm25():
    assert chosen(Recipe(), 0.3, 200, Recipe(0.55, "functions")) == (Recipe(), True)
