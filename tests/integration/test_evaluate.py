import json
import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from qidf import QidfError, build_lexicon, evaluate_q, install_similarity, write_report
from qidf.evaluate import comparison, reindexing
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir
from qidf.metrics.ranking import ndcg, recall, recall_within
from qidf.text.analyzer import IDENTIFIER_ANALYZER
from support import corpus
from support.relay import Relay, error

GRID = [0.05, 0.3, 0.5, 0.7, 0.9, 1.5]


@pytest.fixture(scope="module")
def judged():
    """Every other query lacks its function's name, so that no q is perfect."""
    documents, queries = corpus.make(1500)
    chosen = list(queries.items())[:120]
    queries = {key: text.partition(" ")[2] + " helper3" if n % 2 else text for n, (key, text) in enumerate(chosen)}
    return documents, {"queries": queries, "qrels": {key: {key: 1} for key in queries}}


def real(lab, index, files, size=10, **params):
    return {key: list(lab.scores(index, text, size, **params)) for key, text in files["queries"].items()}


def real_ndcg(lab, index, files, **params):
    return np.mean([ndcg(ids, files["qrels"][key]) for key, ids in real(lab, index, files, **params).items()])


@pytest.mark.parametrize(("shards", "dfs"), [(1, False), (5, False), (5, True)])
def test_each_q_scores_as_if_it_were_installed_whether_or_not_one_is(lab, url, judged, shards, dfs):
    documents, files = judged
    index = lab.index(documents, shards, {"similarity.default": {"type": "BM25", "k1": 0.9, "b": 0.4}})
    lab.write(index, dict(list(documents.items())[:100]))
    lab("POST", f"/{index}/_flush")
    params = {"search_type": "dfs_query_then_fetch"} if dfs else {}
    result = evaluate_q(url, index, **files, q=GRID, dfs=dfs, sweep_only=True)
    assert result.notes == []
    assert result.runs[0].ndcg == pytest.approx(real_ndcg(lab, index, files, **params), abs=1e-9)
    for run in result.runs[1:]:
        install_similarity(url, index, q=run.q)
        assert run.ndcg == pytest.approx(real_ndcg(lab, index, files, **params), abs=0.003)
    assert evaluate_q(url, index, **files, q=GRID, dfs=dfs, sweep_only=True).runs == result.runs


@pytest.mark.parametrize("shards", [1, 5])
def test_each_preset_scores_as_if_it_were_installed_and_bm25_is_still_known_under_it(lab, url, judged, shards):
    documents, files = judged
    index = lab.index(documents, shards)
    result = evaluate_q(url, index, **files, sweep_only=True)
    for run in (run for run in result.preset_runs if run.q == 0.8):
        install_similarity(url, index, q=run.q, preset=run.preset)
        assert run.ndcg == pytest.approx(real_ndcg(lab, index, files), abs=0.003)
        again = evaluate_q(url, index, **files, q=[0.5], sweep_only=True)
        assert [f"{run.preset} preset installed" in note for note in again.notes] == [True]
        assert again.runs[0].ndcg == pytest.approx(result.runs[0].ndcg, abs=0.003)


def test_the_printed_command_installs_what_was_measured_and_shows_no_secret(lab, url, qidf, index, code, tmp_path):
    queries = dict(list(code[1].items())[:80])
    qrels = {key: {key: 1} for key in queries}
    files = write_beir(tmp_path, {key: Query(text) for key, text in queries.items()}, qrels)
    signed = url.replace("//", "//someone:hunter2@")
    shown = qidf("evaluate", index, "--queries", files[0], "--qrels", files[1], "--sweep-only", "--url", signed).stdout
    assert "hunter2" not in shown
    (command,) = (shlex.split(line) for line in shown.splitlines() if line.strip().startswith("qidf install"))
    assert command[-2:] == ["--url", url]
    qidf(*command[1:], "--yes")
    assert f"to {real_ndcg(lab, index, {'queries': queries, 'qrels': qrels}):.3f} (" in shown


@pytest.fixture
def in_words(code):
    """Queries that spell a name out in words, which no weighting can find."""
    queries = {f"a.py:{key[1:]}:f": " ".join(text.split()[1:4]) for key, text in list(code[1].items())[:40]}
    return {"queries": queries, "qrels": {key: {f"d{key.split(':')[1]}": 1} for key in queries}}


def test_the_verdict_names_a_temporary_lexicon_as_winner_and_the_rest_shows_it(url, index, in_words, tmp_path):
    result = evaluate_q(url, index, **in_words, q=[0.5])
    assert (result.winner, result.command) == ("lexicon", None)
    assert result.verdict.startswith("Use the lexicon")
    assert "These queries are doc comments" in result.verdict
    assert any("temporary lexicon was built" in note for note in result.notes)
    assert [command.split()[1] for command in result.advised[0].commands] == ["lexicon", "serve"]
    assert result.deep_recall[-1].name == "lexicon"
    assert result.deep_recall[-1].within_tokens[2048] > result.deep_recall[0].within_tokens[2048]
    assert "lexicon" in result.examples_of
    assert any(hit.relevant for hit in result.gained[0].after)


def test_an_index_too_large_for_a_temporary_lexicon_says_so_and_a_reindex_wins(
    url, index, in_words, tmp_path, monkeypatch
):
    monkeypatch.setattr(comparison, "MOST_DOCUMENTS_FOR_A_LEXICON", 100)
    result = evaluate_q(url, index, **in_words, q=[0.5])
    assert (result.winner, result.reindexed.is_better) == ("reindex", True)
    assert any("too large for a temporary one" in note for note in result.notes)
    write_report(result, tmp_path / "report.html")
    assert "Index settings for the identifier-aware analyzer" in (tmp_path / "report.html").read_text()


STACKING = {
    "analysis.filter.parts": {"type": "word_delimiter", "preserve_original": True},
    "analysis.analyzer.parts": {"tokenizer": "standard", "filter": ["parts", "lowercase"]},
}


@pytest.mark.parametrize(
    "mapping",
    [
        {"norms": False},
        {"index_options": "docs"},
        {"analyzer": "parts", "search_analyzer": "standard"},
        {"analyzer": "english"},
    ],
    ids=str,
)
def test_the_replay_follows_the_fields_own_mapping(lab, url, judged, mapping):
    documents, files = judged
    index = lab.index(documents, 1, STACKING, {"properties": {"text": {"type": "text"} | mapping}})
    result = evaluate_q(url, index, **files, q=[0.5], sweep_only=True)
    assert result.notes == []
    assert result.runs[0].ndcg == pytest.approx(real_ndcg(lab, index, files), abs=1e-9)


def test_the_alternatives_and_budgets_match_real_indices_and_need_only_read_rights(lab, url, judged, monkeypatch):
    documents, files = judged
    index = lab.index(documents)

    def reader(call, forward):
        allowed = ("_search", "scroll", "_msearch", "_mget", "_termvectors", "_mtermvectors", "_field_caps")
        return forward(call) if call.path.endswith(allowed) else error(403, "security_exception")

    with Relay(url, reader) as relay:
        result = evaluate_q(relay.url, index, **files)
    assert result.helps
    assert f"install q = {result.q:g}" in result.verdict.lower()
    assert [route.name for route in result.routes] == ["bm25", "install", "tuned bm25", "search", "lexicon", "reindex"]

    mappings = {"properties": {"text": {"type": "text", "analyzer": "identifiers"}}}
    reindexed = lab.index(documents, 1, {"analysis": IDENTIFIER_ANALYZER}, mappings)
    assert result.reindexed.ndcg == pytest.approx(real_ndcg(lab, reindexed, files), abs=0.003)
    tuned = lab.index(documents, 1, {"similarity.default": {"type": "BM25", **result.tuned_bm25.settings}})
    assert result.tuned_bm25.ndcg == pytest.approx(real_ndcg(lab, tuned, files), abs=0.02)

    rankings, bm25 = real(lab, index, files, 1500), result.deep_recall[0]
    assert bm25.recall == pytest.approx(np.mean([recall(ids, {key: 1}, 100) for key, ids in rankings.items()]))
    for budget, found in bm25.within_tokens.items():
        within = (
            recall_within(ids, {k: 1}, [-(-len(documents[d]) // 4) for d in ids], budget) for k, ids in rankings.items()
        )
        assert found == pytest.approx(np.mean(list(within)))

    monkeypatch.setattr(reindexing, "MOST_TOKENS", 15_000)
    sampled = evaluate_q(url, index, **files, q=[0.5]).reindexed
    assert sampled.share_read < 0.7
    assert sampled.ndcg == pytest.approx(result.reindexed.ndcg, abs=0.06)


@pytest.mark.parametrize("key", ["d1", "d2", "d3", "d4"])
def test_a_comment_that_is_indexed_scores_as_if_it_were_not(lab, url, index, code, key):
    documents, comment = code[0], " ".join([*code[1][key].split()[1:8], "remark"])
    commented = lab.index(documents | {key: f"{comment} {documents[key]}"})

    def scores(index, query):
        result = evaluate_q(url, index, queries={key: query}, qrels={key: {key: 1}}, q=[0.5])
        return [*(run.ndcg for run in result.runs[:2]), result.reindexed.ndcg]

    assert scores(commented, comment) == [1, 1, 1]
    assert scores(commented, Query(comment, {key: comment})) == scores(index, comment) != [1, 1, 1]


def test_an_index_with_term_vectors_but_no_sources_is_swept_and_the_rest_left_out(lab, url, index, code):
    mappings = {"_source": {"enabled": False}, "properties": {"text": {"type": "text", "term_vector": "yes"}}}
    queries = dict(list(code[1].items())[:20])
    files = {"queries": queries, "qrels": {key: {key: 1} for key in queries}, "q": [0.5]}
    result = evaluate_q(url, lab.index(code[0], mappings=mappings), **files)
    assert result.runs == evaluate_q(url, index, **files, sweep_only=True).runs
    assert "no sources" in result.notes[-1]
    assert "lexicon was not measured" in result.notes[-2]
    with pytest.raises(QidfError, match="neither its text"):
        evaluate_q(url, lab.index(code[0], mappings=mappings | {"properties": {"text": {"type": "text"}}}), **files)


def test_ids_that_match_nothing_are_counted_and_all_of_them_are_an_error(url, index, code):
    queries = {"d1": code[1]["d1"], "d2": code[1]["d2"], "unjudged": "x"}
    qrels = {"d1": {"d1": 1, "gone": 1}, "d2": {"d2": 1}, "unasked": {"d3": 1}}
    result = evaluate_q(url, index, queries=queries, qrels=qrels, q=[0.5], sweep_only=True)
    assert list(dict(result.coverage).values())[:5] == [2, 1, 1, 3, 1]
    assert result.runs[1].recall == 0.75
    assert not result.helps
    with pytest.raises(QidfError, match=r"None of the 1 relevant.*'gone'"):
        evaluate_q(url, index, queries=queries, qrels={"d1": {"gone": 1}})
    with pytest.raises(QidfError, match="No query id"):
        evaluate_q(url, index, queries=queries, qrels={"other": {"d1": 1}})


def test_the_command_prints_a_table_or_json_and_can_add_the_lexicon(url, qidf, index, code, tmp_path):
    queries = {key: Query(" ".join(text.split()[1:4])) for key, text in list(code[1].items())[:40]}
    files = write_beir(tmp_path, queries, {key: {key: 1} for key in queries})
    build_lexicon(url, index, tmp_path / "lexicon")
    command = ["evaluate", index, "--queries", files[0], "--qrels", files[1], "--q", "0.3,0.6"]
    runs = json.loads(qidf(*command, "--json", "--lexicon", tmp_path / "lexicon").stdout)["runs"]
    assert [(run["name"], run["q"]) for run in runs] == [("bm25", 1), ("q=0.3", 0.3), ("q=0.6", 0.6), ("lexicon", None)]
    assert runs[3]["ndcg@10"] > runs[0]["ndcg@10"] + 0.2
    shown = qidf(*command).stdout
    assert f"{runs[1]['ndcg@10']:.3f}" in shown
    assert "from 0 to 2" in qidf(*command[:-1], "0.5,x", status=2).stderr


def test_the_report_works_offline_in_a_browser_and_shows_odd_queries_as_text(lab, url, code, tmp_path):
    documents, asked = code
    odd = ['<script>document.title="run"</script><img src="x">', "\"quoted\" 'a' {{7*7}} &amp;", "検索 مرحبا 🙂"]
    odd.append(" ".join(f"w{number}" for number in range(5000)))
    index = lab.index({key: f"<b>{text}</b>" for key, text in documents.items()})
    hard = [key for key in asked if key not in list(lab.scores(index, asked[key], 3))][:4]
    queries = {key: f"{asked[key]} {text}" for key, text in zip(hard, odd, strict=True)} | {"d399": ""}
    result = evaluate_q(url, index, queries=queries, qrels={key: {key: 1} for key in queries})
    write_report(result, tmp_path / "report.html")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
        page = playwright.chromium.launch(executable_path=installed, args=quiet).new_page(offline=True)
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert (len(requests), problems) == (1, [])
        assert page.title() == f"qidf evaluation of {index}"
        assert sorted(page.locator(".query").all_text_contents()) == sorted(filter(None, queries.values()))
        assert page.locator("script, img, pre b").count() == 0
        tops = [
            page.locator(part).first.bounding_box()["y"] for part in ("#verdict", "#curve .band", "#budget", ".example")
        ]
        assert tops == sorted(tops)
        assert page.locator("#df rect").count() == 10
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_report_does_not_replace_the_judgments_or_any_other_file(qidf, index, code, tmp_path):
    queries, qrels = write_beir(tmp_path, {"d1": Query(code[1]["d1"])}, {"d1": {"d1": 1}})
    (notes := tmp_path / "notes.html").write_text("<!doctype html><title>Mine</title>")
    for file, cause in ((qrels, "also an input"), (notes, "not a qidf report")):
        before = file.read_bytes()
        assert (
            cause in qidf("evaluate", index, "--queries", queries, "--qrels", qrels, "--report", file, status=1).stderr
        )
        assert file.read_bytes() == before
