"""Queries that name their repository, or a filter, in their metadata."""

import json
import math

import numpy as np
import pytest

from qidf import QidfError, build_lexicon, evaluate_q, recommend_q, write_report
from qidf.evaluate import reindexing
from qidf.judgments.queries import Query
from qidf.metrics.ranking import ndcg
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from support import corpus
from support.lab import Lab

REPOS = ("north", "south", "east", "west")
PLACE = {"repo": {"type": "keyword"}, "path": {"type": "keyword"}}
MAPPINGS = {"properties": {"text": {"type": "text"}} | PLACE}
TEXTS, ASKED = corpus.make(100)
#: Every repository holds the same files, so that only a filter can tell which is meant.
DOCUMENTS = {
    f"{repo}{key}": {"text": TEXTS[key], "repo": repo, "path": f"src/{key}.py"} for repo in REPOS for key in TEXTS
}
REPO_OF = {key: REPOS[at % 4] for at, key in enumerate(list(ASKED)[:40])}
QRELS = {key: {f"{repo}{key}": 1} for key, repo in REPO_OF.items()}


@pytest.fixture(scope="module")
def copies(url):
    with Lab.named_for(url, __name__) as lab:
        yield lab.index(DOCUMENTS, mappings=MAPPINGS)


def saved(folder, metadata):
    records = ({"_id": key, "text": ASKED[key], "metadata": metadata(repo)} for key, repo in REPO_OF.items())
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, records)))
    return {"queries": folder / "queries.jsonl", "qrels": QRELS}


def real_ndcg(lab, index):
    def within(key):
        return {"bool": {"must": {"match": {"text": ASKED[key]}}, "filter": {"term": {"repo": REPO_OF[key]}}}}

    return np.mean([ndcg(list(lab.scores(index, within(key), 10)), QRELS[key]) for key in REPO_OF])


@pytest.mark.parametrize("metadata", [lambda repo: {"repo": repo}, lambda repo: {"filter": {"term": {"repo": repo}}}])
def test_every_run_searches_each_query_within_its_repository(lab, url, copies, tmp_path, metadata):
    build_lexicon(url, copies, tmp_path / "lexicon")
    result = evaluate_q(url, copies, **saved(tmp_path, metadata), q=[0.3], lexicon=tmp_path / "lexicon")
    assert result.notes == ["40 queries were searched within the repository or filter in their metadata."]
    assert result.runs[0].ndcg == pytest.approx(real_ndcg(lab, copies))
    # Among four equal copies, the right one is first only a quarter of the time.
    assert min(result.runs[1].mrr, result.runs[2].mrr, result.deep_recall[0].recall) > 0.9
    assert result.tuned_bm25.ndcg > result.runs[0].ndcg - 0.05
    analyzed = {"properties": {"text": {"type": "text", "analyzer": "identifiers"}} | PLACE}
    reindexed = lab.index(DOCUMENTS, 1, {"analysis": IDENTIFIER_ANALYZER}, analyzed)
    assert result.reindexed.ndcg == pytest.approx(real_ndcg(lab, reindexed), abs=0.003)


def test_an_estimate_from_a_sample_keeps_to_the_filters_too(url, copies, tmp_path, monkeypatch):
    files = saved(tmp_path, lambda repo: {"filter": {"bool": {"must_not": {"term": {"repo": repo}}}}})
    monkeypatch.setattr(reindexing, "MOST_TOKENS", 1000)
    estimate = evaluate_q(url, copies, **files, q=[0.5]).reindexed
    assert estimate.share_read < 0.75
    assert estimate.ndcg == 0


def test_the_report_shows_paths_and_not_ids(url, copies, tmp_path):
    result = evaluate_q(url, copies, **saved(tmp_path, lambda repo: {"repo": repo}), q=[0.3], sweep_only=True)
    write_report(result, tmp_path / "report.html")
    example, page = result.gained[0], (tmp_path / "report.html").read_text()
    assert {hit.repo for hit in example.before + example.after} == {REPO_OF[example.id]}
    assert f">{REPO_OF[example.id]}: src/{example.id}.py<" in page
    assert f"{REPO_OF[example.id]}{example.id}" not in page


def test_a_recommendation_from_judgments_uses_the_filters(url, copies, tmp_path):
    advice = recommend_q(url, copies, **saved(tmp_path, lambda repo: {"repo": repo}))
    assert "40 queries were searched within" in advice.reason


@pytest.mark.parametrize("most_tokens", [10**9, 2000], ids=["whole", "sampled"])
def test_the_estimate_of_a_reindex_keeps_to_an_aliass_filter(lab, url, monkeypatch, most_tokens):
    alias = f"{lab.prefix}-west"
    hidden = {f"east{at}": {"text": "open door " * 5, "repo": "east"} for at in range(400)}
    shown = {"wanted": {"text": "open the door", "repo": "west"}}
    lab.index(hidden | shown, mappings=MAPPINGS, aliases={alias: {"filter": {"term": {"repo": "west"}}}})
    monkeypatch.setattr(reindexing, "MOST_TOKENS", most_tokens)
    result = evaluate_q(url, alias, queries={"1": "open door"}, qrels={"1": {"wanted": 1}}, q=[0.5])
    assert (result.reindexed.share_read < 1) == (most_tokens == 2000)
    assert (result.runs[0].ndcg, result.reindexed.ndcg) == (1, 1)
    with pytest.raises(QidfError, match="the index has 'wanted'"):
        evaluate_q(url, alias, queries={"1": "open door"}, qrels={"1": {"east1": 1}})


def test_a_repository_that_the_index_lacks_is_counted_and_all_of_them_are_an_error(url, copies, tmp_path):
    files = saved(tmp_path, lambda repo: {"repo": repo.replace("west", "gone")})
    assert evaluate_q(url, copies, **files, q=[0.5], sweep_only=True).coverage.filters.matching_nothing == 10
    with pytest.raises(QidfError, match=r"acme/north.*one `repo` is 'north'"):
        evaluate_q(url, copies, **saved(tmp_path, lambda repo: {"repo": f"acme/{repo}"}))


def test_an_index_with_no_known_repository_field_is_searched_whole_unless_one_is_named(lab, url):
    index = lab.index({name: {"text": "open door", "home": name} for name in "ab"})
    files = {"queries": {"1": Query("door", repo="b")}, "qrels": {"1": {"b": 1}}, "q": [0.5], "sweep_only": True}
    whole = evaluate_q(url, index, "text", **files)
    assert (whole.runs[0].mrr, "--repo-field" in whole.notes[0]) == (0.5, True)
    assert evaluate_q(url, index, "text", **files, repo_field="home").runs[0].mrr == 1


@pytest.mark.parametrize("command", [["recommend-q"], ["install-similarity", "--dry-run"]])
def test_a_choice_by_judgments_takes_the_repository_field_too(lab, qidf, tmp_path, command):
    index = lab.index({key: {"text": one["text"], "home": one["repo"]} for key, one in DOCUMENTS.items()})
    (qrels := tmp_path / "qrels").write_text("".join(f"{key} 0 {repo}{key} 1\n" for key, repo in REPO_OF.items()))
    judged = ["--queries", saved(tmp_path, lambda repo: {"repo": repo})["queries"], "--qrels", qrels]

    def said(*more):
        return " ".join(qidf(*command, index, "--field", "text", *judged, *more).stdout.split())

    assert "name their field with --repo-field" in said()
    assert "40 queries were searched within" in said("--repo-field", "home")


def test_a_fraction_is_a_gain(lab, url):
    index = lab.index({"a": "door door", "b": "door bell"})
    result = evaluate_q(url, index, queries={"1": "door"}, qrels={"1": {"a": 0.25, "b": 0.75}}, q=[0.5])
    expected = (0.25 + 0.75 / math.log2(3)) / (0.75 + 0.25 / math.log2(3))
    assert [result.runs[0].ndcg, result.reindexed.ndcg] == pytest.approx([expected, expected])
