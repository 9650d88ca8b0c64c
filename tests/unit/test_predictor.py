from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qidf.recommend.judged_choice import choose_by_judgments
from qidf.recommend.predictor import q_from_index, q_from_log
from qidf.recommend.profile import IndexProfile, LogProfile, index_profile, log_profile
from qidf.replay.judged import GRID

CODE = IndexProfile(documents=50_000, shards=1, median_words=30, identifiers=0.2, splitting=0, comments=0)
shares = st.floats(0, 1)
indices = st.builds(
    IndexProfile, st.integers(1, 10**10), st.integers(1, 2000), st.floats(1, 1e5), shares, shares, shares
)
logs = st.builds(LogProfile, st.integers(1, 10**6), st.floats(1, 5000), shares)


@given(indices, logs)
def test_no_index_or_log_leads_outside_the_fitted_range(index, log):
    assert 0.55 <= q_from_index(index) <= 1
    assert 0.3 <= q_from_log(index, log) <= 1


@given(indices, logs)
def test_prose_is_left_alone_and_split_identifiers_nearly_so(index, log):
    assert q_from_index(replace(index, identifiers=0.01)) == q_from_log(replace(index, identifiers=0.01), log) == 1
    split = replace(index, identifiers=0.2, splitting=1)
    assert min(q_from_index(split), q_from_log(split, log)) >= 0.85


def test_comments_raise_q_and_queries_that_name_rare_terms_lower_it():
    assert q_from_index(replace(CODE, comments=1)) > q_from_index(CODE)
    assert q_from_log(CODE, LogProfile(100, 10, naming=0.6)) < q_from_log(CODE, LogProfile(100, 10, naming=0.1))


def test_a_profile_tells_code_from_prose_about_chemistry():
    assert index_profile(["The p53 protein and H2O2 are studied in CD4 cells."], 1).is_code == 0
    assert index_profile(["int max_size = getLimit(x);", ""], 2).is_code == 1


def test_queries_that_match_nothing_do_not_count():
    assert log_profile([[1, 50, 0], [0, 0], [], [9]]) == LogProfile(queries=2, median_terms=2, naming=0.5)


def curve(best, height, queries):
    peak = (1 - best) ** 2 - (np.array(GRID) - best) ** 2
    return 0.4 + height * peak[:, None] * np.random.default_rng(0).normal(1, 2, queries)


def test_many_judgments_overrule_the_prediction_and_few_do_not():
    assert abs(choose_by_judgments(curve(0.3, 1, 2000), predicted=0.8).q - 0.3) < 0.06
    assert choose_by_judgments(curve(0.3, 1, 4), predicted=0.8).q is None


def test_judgments_that_show_harm_give_one():
    assert choose_by_judgments(curve(1.0, 0.3, 200), predicted=0.55).q == 1
