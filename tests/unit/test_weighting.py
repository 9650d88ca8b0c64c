import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf import QidfError
from qidf.recommend.presets import PRESETS, Recipe
from qidf.similarity.scripts import formula_in, similarity_settings
from qidf.weighting import Formula, checked_q, idf, ln_q, paper_q, stored_length

qs = st.floats(0, 2)
forms = st.sampled_from(["lucene", "rsj"])


def test_ln_q_follows_the_papers_definition():
    assert ln_q(9, 0.5) == pytest.approx((9**0.5 - 1) / 0.5)
    assert ln_q(9, 0) == pytest.approx(8)
    assert ln_q(9, 2) == pytest.approx(1 - 1 / 9)


@pytest.mark.parametrize("q", [1, 1 - 1e-15, 1 + 1e-12])
def test_ln_q_is_the_logarithm_at_and_near_one(q):
    assert ln_q(1000, q) == pytest.approx(math.log(1000), rel=1e-9)


@given(qs, forms, st.integers(1, 10**9))
def test_a_rarer_term_never_weighs_less_and_no_weight_is_negative(q, form, documents):
    weights = idf(np.unique(np.geomspace(1, 2 * documents, 30).astype(int)), documents, q, form)
    assert np.isfinite(weights).all()
    assert (weights >= 0).all()
    assert (np.diff(weights) <= 1e-12).all()


def test_the_papers_q_is_clipped():
    assert [paper_q(0), paper_q(0.0566), paper_q(0.5)] == pytest.approx([1, 0.588, 0.05], abs=1e-3)


def test_lengths_are_stored_as_lucene_stores_them():
    assert stored_length([0, 23, 40, 41, 57, 100, 1000]).tolist() == [0, 23, 40, 40, 56, 96, 984]


@pytest.mark.parametrize("q", [-0.1, 2.1, 1e9, math.nan, math.inf])
def test_a_q_out_of_range_is_refused(q):
    with pytest.raises(QidfError, match="from 0 to 2"):
        checked_q(q)


@given(qs, forms, st.floats(0, 10), st.floats(0, 1), st.floats(1e-12, 1e6))
def test_a_formula_can_be_read_back_from_its_scripts(q, form, k1, b, scale):
    formula = Formula(abs(q), form, k1, b, k1 + 1, scale)
    assert formula_in(" ".join(similarity_settings("default", formula).values())) == formula


presets = st.sampled_from(list(PRESETS))


@given(qs, forms, presets, st.floats(0, 5000), st.floats(1e-12, 1e6))
def test_a_preset_can_be_read_back_from_its_scripts(q, form, preset, mean_length, scale):
    formula = replace(Recipe(abs(q), preset).formula(Formula(k1=0.9, b=0.4), form, mean_length), scale=scale)
    assert formula_in(" ".join(similarity_settings("default", formula).values())) == formula


@given(qs, presets, st.integers(1, 10**9), st.integers(1, 10**9), st.integers(0, 10**12))
def test_under_a_preset_a_score_rises_with_tf_and_falls_with_length(q, preset, df, documents, ttf):
    """Lucene skips blocks of documents on that assumption."""
    steps = np.geomspace(1, 10**6, 25)
    scores = Recipe(q, preset).formula(Formula()).score(df, documents, steps[:, None], steps, 300, ttf)
    assert np.isfinite(scores).all()
    assert (scores >= 0).all()
    assert (np.diff(scores, axis=0) >= 0).all()
    assert (np.diff(scores, axis=1) <= 0).all()


def test_a_term_that_repeats_outweighs_one_as_rare_that_does_not():
    formula = Recipe(0.8, "files").formula(Formula())
    assert formula.weight(50, 10_000, ttf=400) > formula.weight(50, 10_000) > formula.weight(50, 10_000, ttf=55)


def test_only_a_field_far_shorter_than_the_target_keeps_bm25():
    formula = Recipe(0.8, "functions").formula(Formula(k1=0.9), mean_length=30)
    assert [formula.on_field(length) for length in (6, 20)] == [Formula(k1=0.9), formula]
