import json
import os
import pty
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from qidf import QidfError, install_similarity, rollback, status
from qidf.weighting import Formula, stored_length
from support import corpus
from support.relay import Relay, error

QUERY = "parse config file the return helper7 helper1"
TUNED = {"similarity.default": {"type": "BM25", "k1": "0.9", "b": "0.3", "discount_overlaps": "false"}}
TEXT = {"type": "text"}


@pytest.mark.parametrize("own", [{}, TUNED], ids=["default", "tuned"])
def test_q_of_one_gives_the_built_in_scores(lab, url, code, own):
    documents = {key: {"text": text, "bare": text} for key, text in code[0].items()}
    index = lab.index(documents, 2, own, {"properties": {"text": TEXT, "bare": TEXT | {"norms": False}}})
    queries = [
        QUERY,
        {"match": {"text": {"query": QUERY, "boost": 3}}},
        {"match": {"bare": QUERY}},
        {"match_phrase": {"text": "return self"}},
        {"match": {"text": {"query": "confg", "fuzziness": 1}}},
        {"multi_match": {"query": QUERY, "fields": ["text", "bare"], "type": "cross_fields"}},
    ]
    before = [lab.scores(index, query, 400) for query in queries]
    assert install_similarity(url, index, q=1).scale == 1
    assert status(url, index).installed
    for query, scores in zip(queries, before, strict=True):
        assert scores
        assert lab.scores(index, query, 400) == pytest.approx(scores, rel=1e-5)


def test_painless_and_numpy_agree_for_any_q(lab, url, code):
    tokens = {key: text.lower().replace("(", " ").replace("):", " ").split() for key, text in code[0].items()}
    index = lab.index({key: " ".join(terms) for key, terms in tokens.items()}, settings=TUNED)
    df = Counter(term for terms in tokens.values() for term in set(terms))
    mean_length = np.mean([len(terms) for terms in tokens.values()])
    asked = [*QUERY.split(), tokens["d3"][1]]

    def expected(formula, key):
        length = stored_length(len(tokens[key]))
        return sum(formula.score(df[t], len(tokens), tokens[key].count(t), length, mean_length) for t in asked)

    bm25 = Formula(k1=0.9, b=0.3)
    bm25 = replace(bm25, gain=round(lab.scores(index, " ".join(asked), 400)["d3"] / expected(bm25, "d3"), 3))

    @settings(max_examples=12)
    @given(st.floats(0, 2), st.sampled_from(["lucene", "rsj"]))
    @example(1 - 1e-12, "lucene")
    @example(2, "rsj")
    def check(q, form):
        formula = replace(bm25, q=q, form=form, scale=install_similarity(url, index, q=q, idf=form).scale)
        scores = lab.scores(index, " ".join(asked), 400)
        assert len(scores) > 300
        assert scores == pytest.approx({key: expected(formula, key) for key in scores}, rel=1e-5)

    check()


@pytest.mark.parametrize("own", [{}, TUNED], ids=["default", "tuned"])
def test_rollback_restores_settings_and_scores_after_any_number_of_installs(lab, url, code, own):
    index = lab.index(code[0], settings=own, mappings={"_meta": {"app": 1}, "properties": {"text": TEXT}})
    state, scores = lab.state(index), lab.scores(index, QUERY)
    for q in (0.5, 0.3):
        install_similarity(url, index, q=q)
        assert status(url, index).q == q
        assert lab.scores(index, QUERY) != scores
        assert lab.state(index)[index]["mappings"] == state[index]["mappings"]
    rollback(url, index)
    assert (lab.state(index), lab.scores(index, QUERY)) == (state, scores)
    assert not status(url, index).installed
    assert not rollback(url, index).steps


def test_the_same_q_again_sends_no_change(url, index):
    install_similarity(url, index, q=0.5)
    with Relay(url) as relay:
        assert "Nothing to do" in install_similarity(relay.url, index, q=0.5).summary
    assert not relay.changes


def test_an_install_lifts_documents_that_hold_the_rare_term(lab, url, code):
    index = lab.index(code[0])

    def found_first():
        return sum(next(iter(lab.scores(index, code[1][key], 1))) == key for key in list(code[1])[:80])

    before = found_first()
    install_similarity(url, index, q=0.3)
    assert before < 70
    assert found_first() == 80


def test_a_named_similarity_is_redefined_and_its_other_fields_are_listed(lab, url, code):
    named = TEXT | {"similarity": "custom_bm25"}
    mappings = {"properties": {"text": named, "title": named, "other": TEXT}}
    documents = {key: {"text": text, "other": text} for key, text in code[0].items()}
    index = lab.index(documents, 1, {"similarity.custom_bm25": {"type": "BM25", "k1": 2}}, mappings)
    state, other = lab.state(index), lab.scores(index, {"match": {"other": QUERY}})
    notes = " ".join(install_similarity(url, index, "text", q=0.5).notes)
    assert "`title`" in notes
    assert "`other`" not in notes
    assert lab.scores(index, {"match": {"other": QUERY}}) == other
    install_similarity(url, index, "other", q=0.7)
    assert sorted(one.q for one in status(url, index).indices[0].installs) == [0.5, 0.7]
    rollback(url, index)
    assert lab.state(index) == state


@pytest.mark.parametrize("form", ["lucene", "rsj"])
def test_cross_fields_over_a_sparse_field_gives_no_negative_score(lab, url, code, form):
    documents = {k: {"text": t} | ({"note": t} if n % 50 == 0 else {}) for n, (k, t) in enumerate(code[0].items())}
    index = lab.index(documents, mappings={"properties": {"text": TEXT, "note": TEXT}})
    install_similarity(url, index, "text", q=0.3, idf=form)
    cross = {"multi_match": {"query": QUERY, "fields": ["text", "note"], "type": "cross_fields"}}
    for query in (cross, {"function_score": {"query": cross, "weight": 2}}):
        assert min(lab.scores(index, query, 400).values()) >= 0


SCRIPTED = {"similarity.default": {"type": "scripted", "script.source": "return query.boost * doc.freq;"}}


@pytest.mark.parametrize(
    ("own", "mapping", "cause"),
    [
        ({}, {"similarity": "BM25"}, 'pinned to the built-in similarity "BM25"'),
        (SCRIPTED, {}, "scripted similarity that qidf did not install"),
        ({"similarity.default.type": "LMDirichlet"}, {}, "LMDirichlet"),
        ({}, {"index_options": "docs"}, "index_options: docs"),
    ],
)
def test_a_field_that_qidf_should_not_change_is_refused(lab, url, code, own, mapping, cause):
    index = lab.index(code[0], 1, own, {"properties": {"text": TEXT | mapping}})
    state = lab.state(index)
    with pytest.raises(QidfError, match=cause):
        install_similarity(url, index, q=0.5)
    assert lab.state(index) == state


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [((b"return weight", b"return 1.001 * weight"), "where the formula gives"), ((b"return weight", b"}{"), "compile")],
    ids=["other scores", "refused put"],
)
def test_a_change_that_does_not_hold_up_is_undone(lab, url, index, tamper, cause):
    state, scores = lab.state(index), lab.scores(index, QUERY)

    def rule(call, forward):
        if call.path.endswith("_settings") and call.method == "PUT":
            call = replace(call, body=call.body.replace(*tamper))
        answer = forward(call)
        return answer[0], answer[1].replace(*reversed(tamper)) if call.method == "GET" else answer[1]

    with Relay(url, rule) as relay, pytest.raises(QidfError, match=f"{cause}.*as it was"):
        install_similarity(relay.url, index, q=0.5)
    assert (lab.state(index), lab.scores(index, QUERY)) == (state, scores)


def test_several_indices_get_one_q_and_one_scale_or_none(lab, url, code):
    names = [lab.index(code[0]), lab.index(dict(list(code[0].items())[:90]), settings=TUNED), lab.index({})]
    pattern, states = f"{lab.prefix}-*", [lab.state(name) for name in names]

    def refuse_last(call, forward):
        return error(500) if call.path == f"/{names[2]}/_settings" and b"scripted" in call.body else forward(call)

    with Relay(url, refuse_last) as relay, pytest.raises(QidfError, match="as it was"):
        install_similarity(relay.url, pattern, q=0.5)
    assert [lab.state(name) for name in names] == states
    install_similarity(url, ",".join(names), q=0.5)
    names.append(lab.index(code[0]))
    assert "still score by BM25" in status(url, pattern).drift[0]
    assert install_similarity(url, pattern, q=0.5).indices == names[3:]
    assert len({(one.q, one.scale) for index in status(url, pattern).indices for one in index.installs}) == 1
    rollback(url, pattern)
    assert [lab.state(name) for name in names[:3]] == states


@pytest.mark.parametrize("q", [0.5, 0.05])
@pytest.mark.parametrize("with_queries", [False, True])
def test_the_median_top_score_stays_near_where_it_was(lab, url, q, with_queries):
    # As in real code, about one token in six is rare.
    documents, asked = corpus.make(local_names=5)
    index, queries = lab.index(documents), list(asked.values())[:41]

    def median():
        return np.median([max(lab.scores(index, query, 1).values()) for query in queries])

    before = median()
    plan = install_similarity(url, index, q=q, queries=queries if with_queries else None)
    if with_queries:
        assert plan.score_spread.before[2] == pytest.approx(before, rel=1e-4)
        assert median() == pytest.approx(before, rel=1e-3)
    else:
        assert 0.5 < median() / before < 2


def test_a_dry_run_changes_nothing_and_its_requests_do_the_install(lab, url, qidf, index, code):
    with Relay(url) as relay:
        shown = qidf("install-similarity", index, "--q", 0.5, "--dry-run", url=relay.url).stdout
    assert not relay.changes
    requests, template = shown.split("Requests, in order:\n\n")[1].split("\n\nSettings for the template")
    for request in requests.split("\n\n"):
        line, _, body = request.partition("\n")
        lab(*line.split(), json.loads(body) if body else None)
    assert status(url, index).q == 0.5
    created = lab.index(code[0], settings=json.loads(template[template.index("{") : template.rindex("}") + 1]))
    assert lab.scores(created, QUERY) == lab.scores(index, QUERY)
    assert rollback(url, created).steps


def test_the_commands_work_end_to_end(lab, qidf, code):
    index = lab.index(code[0], 2)
    state = lab.state(index)
    plan = qidf("install-similarity", index, "--q", 0.5, "--yes").stdout
    assert "wildcard searches" in plan
    assert "dfs_query_then_fetch" in plan
    assert json.loads(qidf("status", index, "--json").stdout).items() >= {"installed": True, "q": 0.5}.items()
    assert "Add --yes" in qidf("rollback", index, status=1).stderr
    qidf("rollback", index, "--yes")
    assert "not installed" in qidf("status", index).stdout
    assert lab.state(index) == state


@pytest.mark.parametrize(("answer", "installed"), [(b"y\n", True), (b"\n", False)])
def test_at_a_terminal_the_plan_is_applied_only_on_a_yes(url, index, answer, installed):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [sys.executable, "-m", "qidf", "install-similarity", index, "--q", "0.5", "--url", url]
    assert subprocess.run(command, stdin=terminal, capture_output=True).returncode == (not installed)
    assert status(url, index).installed == installed


@pytest.mark.parametrize(
    ("arguments", "exit_status", "cause"),
    [
        (["--q", "nan", "--yes"], 2, "from 0 to 2"),
        (["--q", "-1", "--yes"], 2, "from 0 to 2"),
        (["--q", "1e9", "--yes"], 2, "from 0 to 2"),
        (["--field", "[b]\x1b[2J", "--yes"], 1, "No field `[b]\ufffd[2J`"),
        (["--q", "0.5"], 1, "Add --yes"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(lab, qidf, index, arguments, exit_status, cause):
    state = lab.state(index)
    assert cause in qidf("install-similarity", index, *arguments, status=exit_status).stderr
    assert lab.state(index) == state


@pytest.mark.parametrize("command", ["recommend-q", "install-similarity", "status", "rollback"])
def test_a_missing_index_is_named(lab, qidf, command):
    assert f"no index or alias `{lab.prefix}`" in qidf(command, lab.prefix, status=1).stderr


def test_status_reports_a_setting_changed_by_hand_and_rollback_still_works(lab, url, index):
    state = lab.state(index)
    install_similarity(url, index, q=0.5)
    assert status(url, index).drift == []
    lab("POST", f"/{index}/_close")
    lab("PUT", f"/{index}/_settings", {"index.similarity.default.script.source": "return weight;"})
    lab("POST", f"/{index}/_open")
    assert "script.source" in status(url, index).drift[0]
    install_similarity(url, index, q=0.5)
    assert status(url, index).drift == []
    rollback(url, index)
    assert lab.state(index) == state


def test_an_index_that_someone_else_closed_stays_closed(lab, url, index):
    state = lab.state(index)
    install_similarity(url, index, q=0.5)
    lab("POST", f"/{index}/_close")
    with pytest.raises(QidfError, match="qidf did not close it"):
        install_similarity(url, index, q=0.3)
    rollback(url, index)
    assert not status(url, index).indices[0].open
    lab("POST", f"/{index}/_open")
    assert lab.state(index) == state


RECORD_1 = (
    '{"version":1,"similarity":"default","field":"text","formula":{"q":0.5,"form":"lucene","k1":0.9,"b":0.3,'
    '"gain":1.0,"scale":0.1},"via":"in-place","installed_at":"2027-01-02T10:00:00Z","index_q":0.55,"indices":1,'
    '"written":{},"previous":{"index.similarity.default.type":"BM25","index.similarity.default.k1":"0.9"},'
    '"previous_cluster":{}}'
)


def test_a_record_of_format_one_rolls_back_and_a_newer_one_is_refused(lab, url, code):
    def index_with(record):
        return lab.index(
            code[0], settings={"similarity.default": SCRIPTED["similarity.default"] | {"qidf_record": record}}
        )

    index = index_with(RECORD_1)
    assert status(url, index).q == 0.5
    rollback(url, index)
    left = {key: value for key, value in lab.state(index)[index]["settings"].items() if "similarity" in key}
    assert left == json.loads(RECORD_1)["previous"]
    with pytest.raises(QidfError, match="newer qidf"):
        rollback(url, index_with('{"version":3}'))
