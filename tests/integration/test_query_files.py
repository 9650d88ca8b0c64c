"""The commands, on files as other programs save them."""

import gzip
import json
import math

import pytest


def test_false_in_a_spreadsheet_is_not_relevant(lab, qidf, tmp_path):
    index = lab.index({"fees.py": "rate rate", "lease.py": "rate of a lease"})
    (queries := tmp_path / "queries.jsonl").write_text('{"_id": "q1", "text": "rate"}')
    (qrels := tmp_path / "sheet.csv").write_text("query_id,doc_id,is_relevant\nq1,fees.py,FALSE\nq1,lease.py,TRUE\n")
    shown = qidf("evaluate", index, "--queries", queries, "--qrels", qrels, "--q", "0.5", "--sweep-only", "--json")
    assert json.loads(shown.stdout)["runs"][0]["ndcg@10"] == pytest.approx(1 / math.log2(3))


def test_a_slow_log_gives_the_recommendation_that_its_searches_do(qidf, index, code, tmp_path):
    texts = [" ".join(text.split()[1:3]) for text in list(code[1].values())[:40]]
    lines = (
        f"[2024-05-01T10:00:00,001][WARN ][i.s.s.query] [n1] [{index}][{shard}] took[1ms], took_millis[1], "
        f"search_type[QUERY_THEN_FETCH], total_shards[2], source[{json.dumps({'query': {'match': {'text': text}}})}]\n"
        for text in texts
        for shard in (0, 1)
    )
    (slow := tmp_path / "slowlog.gz").write_bytes(gzip.compress("".join(lines).encode()))
    (plain := tmp_path / "plain").write_text("\n".join(texts))
    ours, expected = (
        json.loads(qidf("recommend-q", index, "--queries", log, "--json").stdout) for log in (slow, plain)
    )
    assert (ours["evidence"], ours["q"]) == ("query log", expected["q"])
    assert ours["reason"] == expected["reason"].replace(
        "plain: read 40 queries.", "slowlog.gz: read 40 queries; skipped further lines of the same search (40)."
    )
