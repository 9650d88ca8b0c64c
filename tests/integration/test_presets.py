"""The scripts of each preset against the numpy copy, and what they do to other fields and to `search`."""

from collections import Counter

import pytest

from qidf import QidfError, Searcher, install_similarity, recommend_q, rollback, status
from qidf.cluster.target import describe
from qidf.recommend.presets import PRESETS
from qidf.similarity.record import records_of
from qidf.statistics.standard import standard_terms
from qidf.weighting import stored_length

TITLED = {"properties": {"text": {"type": "text"}, "title": {"type": "text"}, "tag": {"type": "keyword"}}}


@pytest.fixture
def titled(lab, code):
    """Each document has a short title and a tag, and the index its own k1 and b."""
    documents = {
        key: {"text": text, "title": " ".join(code[1][key].split()[1 : 2 + at % 4]), "tag": f"t{at % 7}"}
        for at, (key, text) in enumerate(code[0].items())
    }
    return lab.index(documents, 1, {"similarity.default": {"type": "BM25", "k1": 0.9, "b": 0.4}}, TITLED)


@pytest.mark.parametrize(("preset", "form"), [*((name, "lucene") for name in PRESETS), ("files", "rsj")])
def test_the_cluster_scores_every_document_as_numpy_does(lab, url, index, code, preset, form):
    install_similarity(url, index, q=0.7, preset=preset, idf=form)
    formula = records_of(describe(lab.cluster, index)[0])["default"].formula
    counts = {key: Counter(standard_terms(text)) for key, text in code[0].items()}
    mean_length = sum(own.total() for own in counts.values()) / len(counts)
    for term in ("parse", "helper2", code[1]["d7"].split()[0].lower()):
        holders = {key: own for key, own in counts.items() if term in own}
        df, ttf = len(holders), sum(own[term] for own in holders.values())
        expected = {
            key: formula.score(df, len(counts), own[term], stored_length(own.total()), mean_length, ttf)
            for key, own in holders.items()
        }
        assert lab.scores(index, term, len(counts)) == pytest.approx(expected, rel=1e-5)


def test_short_fields_keep_their_bm25_scores_and_a_rollback_restores_the_rest(lab, url, titled):
    short = [{"match": {"title": "parse config"}}, {"term": {"tag": "t3"}}]
    *before, text_before = (lab.scores(titled, query, 400) for query in (*short, "parse config"))
    assert "keep their BM25 scores" in " ".join(install_similarity(url, titled, "text").notes)
    for query, scores in zip(short, before, strict=True):
        assert lab.scores(titled, query, 400) == pytest.approx(scores, rel=1e-5)
    assert lab.scores(titled, "parse config", 400) != pytest.approx(text_before, rel=0.01)
    blended = {"multi_match": {"query": "parse the helper1", "fields": ["text", "title"], "type": "cross_fields"}}
    assert min(lab.scores(titled, blended, 400).values()) > 0
    assert not install_similarity(url, titled, "text").steps
    assert status(url, titled).drift == []
    rollback(url, titled)
    assert lab.scores(titled, "parse config", 400) == text_before


def test_search_scores_as_match_does_under_a_preset_in_long_and_short_fields(lab, url, titled, code):
    plan, text = install_similarity(url, titled, "text"), code[1]["d5"]
    for fields in (["text"], ["title"], ["title", "text"]):
        result = Searcher(url, titled, fields, prune=False).search(text, 400)
        match = {"multi_match": {"query": text, "fields": fields, "type": "most_fields"}}
        assert {hit.id: hit.score for hit in result.hits} == pytest.approx(lab.scores(titled, match, 400), rel=1e-4)
    assert result.q == plan.q


def test_search_with_no_install_takes_the_recommended_formula(url, index, code):
    advice, text = recommend_q(url, index), code[1]["d5"]
    automatic, given, plain = (
        Searcher(url, index, **options).search(text).hits
        for options in ({}, {"q": advice.q, "preset": advice.preset}, {"q": advice.q})
    )
    assert automatic == given != plain


def test_a_number_alone_replaces_a_preset_with_plain_q_log_and_one_is_bm25(lab, url, qidf, index):
    before = lab.scores(index, "parse the config")
    qidf("install-similarity", index, "--preset", "chunks", "--yes")
    assert "q = 0.95 with the chunks preset" in qidf("status", index).stdout
    install_similarity(url, index, q=1)
    assert lab.scores(index, "parse the config") == pytest.approx(before, rel=1e-5)
    with pytest.raises(QidfError, match="plain q-log"):
        install_similarity(url, index, preset="files", method="paper")
