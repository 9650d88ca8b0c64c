import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import RR, R, nDCG
from scipy import stats

from qidf.metrics.bootstrap import paired_bootstrap
from qidf.metrics.ranking import ndcg, recall, recall_within, reciprocal_rank
from qidf.replay.judged import held_out

documents = st.integers(0, 40).map(str)


@given(st.lists(documents, unique=True, min_size=1), st.dictionaries(documents, st.integers(-1, 4), min_size=1))
def test_metrics_equal_ir_measures(ranking, grades):
    run = {"q": {document: float(-rank) for rank, document in enumerate(ranking)}}
    ours = {
        nDCG @ 10: ndcg(ranking, grades),
        RR @ 10: reciprocal_rank(ranking, grades),
        R @ 10: recall(ranking, grades, 10),
        R @ 100: recall(ranking, grades, 100),
    }
    assert ours == pytest.approx(ir_measures.calc_aggregate(ours, {"q": grades}, run), abs=1e-6)


def test_an_id_that_two_indices_hold_counts_once():
    assert ndcg(["a", "a"], {"a": 1}) == recall(["a", "a"], {"a": 1}, 10) == 1


@pytest.mark.parametrize(("budget", "expected"), [(9, 0), (10, 0.5), (114, 0.5), (115, 1)])
def test_a_document_counts_only_if_it_fits_the_budget_whole(budget, expected):
    assert recall_within(["a", "x", "b"], {"a": 1, "b": 1}, [10, 100, 5], budget) == expected


def test_the_bootstrap_agrees_with_the_t_test_on_normal_differences():
    chance = np.random.default_rng(1)
    baseline = chance.random(400)
    run = baseline + chance.normal(0.012, 0.1, 400)
    (found,), reference = paired_bootstrap(run, baseline), stats.ttest_rel(run, baseline)
    assert (found.low, found.high) == pytest.approx(reference.confidence_interval(), abs=5e-4)
    assert found.p_value == pytest.approx(reference.pvalue, abs=0.02)
    assert (found.wins, found.ties, found.losses) == (np.sum(run > baseline), 0, np.sum(run < baseline))


def test_equal_runs_and_a_handful_of_wins_are_not_significant():
    assert paired_bootstrap(np.ones(50), np.ones(50))[0].p_value == 1
    assert paired_bootstrap(np.ones(3), np.zeros(3))[0].p_value == 0.25


def test_choosing_among_runs_that_differ_by_noise_gains_nothing_on_held_out_queries():
    trials = np.random.default_rng(0).normal(0, 1, (200, 20, 50))
    assert np.mean([scores.mean(axis=1).max() for scores in trials]) > 0.2
    assert abs(np.mean([held_out(scores).mean() for scores in trials])) < 0.04
