import gzip
import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.judgments import input_file
from qidf.judgments.loading import load_sample

#: Written by a node with every slow log on, for four searches of a two-shard index. The last has no query.
REAL = [Path(__file__).parents[1] / "data" / f"opensearch-3.5-slowlog.{form}.gz" for form in ("log", "json")]
SEARCHED = ["parse config", "parse config", 'read a[0], id["café"]']


@pytest.fixture
def sample(tmp_path):
    def load(lines, name="log", size=1000, indices=("code",)):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        given = load_sample(tmp_path / name, size, indices)
        return [query.text for query in given.queries.values()], " ".join(given.notes)

    return load


def body(text):
    return json.dumps({"query": {"match": {"content": {"query": text}}}}, separators=(",", ":"))


def as_text(text, shard, phase="query", index="code"):
    return (
        f"[2024-05-01T10:00:00,001][WARN ][i.s.s.{phase}] [n1] [{index}][{shard}] took[1ms], took_millis[1], "
        f"total_hits[3 hits], types[], stats[], search_type[QUERY_THEN_FETCH], total_shards[3], "
        f"source[{body(text)}], id[],"
    )


def as_elasticsearch_7(text, shard, phase="query"):
    about = {"type": "index_search_slowlog", "component": f"i.s.s.{phase}", "message": f"[code][{shard}]", "id": "app"}
    return json.dumps(about | {"search_type": "QUERY_THEN_FETCH", "source": body(text)})


def as_elasticsearch_8(text, shard, phase="query"):
    about = {"message": f"[code][{shard}]", "search_type": "QUERY_THEN_FETCH", "source": body(text), "id": None}
    logger = {"log.logger": f"index.search.slowlog.{phase}"}
    return json.dumps(logger | {f"elasticsearch.slowlog.{key}": value for key, value in about.items()})


def as_shipped(*search):
    return json.dumps({"timestamp": 1, "message": as_text(*search)})


@pytest.mark.parametrize("path", REAL)
def test_a_real_slow_log_gives_each_search_once(path):
    given = load_sample(path, 1000, ["code"])
    assert [query.text for query in given.queries.values()] == SEARCHED
    assert given.notes == [
        f"{path.name}: read 3 queries; skipped further lines of the same search (11), searches with no text (1)."
    ]


@pytest.mark.parametrize("path", REAL)
@pytest.mark.parametrize("logger", ["i.s.s.query", "i.s.s.fetch", "c.s.r.slowlog"])
def test_any_one_of_the_slow_logs_is_enough(sample, path, logger):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    assert sample(line for line in lines if logger in line)[0] == SEARCHED


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["a", "b}]", 'c "d"']), min_size=1), st.randoms())
@pytest.mark.parametrize("form", [as_text, as_elasticsearch_7, as_elasticsearch_8, as_shipped])
def test_searches_are_counted_once_in_whatever_order_their_shards_logged_them(sample, form, texts, chance):
    lines = [form(text, shard) for text in texts for shard in range(3)]
    lines += [form(text, chance.randrange(3), "fetch") for text in texts]
    chance.shuffle(lines)
    assert Counter(sample(lines)[0]) == Counter(texts)


def test_searches_on_other_indices_are_left_out_unless_there_are_no_others(sample):
    lines = [as_text("open", 0), as_text("timeout", 0, index="logs"), as_text("cut", 0)[:-20]]
    texts, notes = sample(lines)
    assert texts == ["open"]
    assert "other indices (1)" in notes and "cut short (1)" in notes
    assert sample(lines, indices=["staging"])[0] == ["open", "timeout"]


@pytest.mark.parametrize("name", ["queries.log", "queries.csv", "queries.ndjson", "queries"])
def test_json_lines_are_read_whatever_the_suffix(sample, name):
    events = [{"time": 1, "query": "open door", "hits": 3}, {"event": "start"}, {"time": 2, "query": "ring bell"}]
    texts, notes = sample([*map(json.dumps, events), '{"time": 3, "que'], name)
    assert texts == ["open door", "ring bell"]
    assert 'no "query" or "text" (1)' in notes and "not whole JSON objects (1)" in notes
    assert sample([json.dumps(events[0])], name)[0] == ["open door"]


def test_a_log_that_is_a_table_is_read_by_its_header(sample):
    assert sample(["time,user,query", "2024-05-01 10:00:00,7,open door"], "app.log")[0] == ["open door"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2024-05-01 10:00:00,123 INFO search user=7 q=open door", "a program's log"),
        ('127.0.0.1 - - [01/May/2024:10:00:00 +0000] "GET /search?q=open HTTP/1.1" 200 5', "a program's log"),
        ("May  1 10:00:00 web app[7]: searched for open door", "a program's log"),
        ("INFO:app:searched for open door", "a program's log"),
        ("level=info msg=search q=open", "a program's log"),
        ("[2024-05-01T10:00:00,001][WARN ][i.i.s.index] [code/x] took[1ms], took_millis[1], source[{}]", "program's"),
        ('{"level": "info", "msg": "searched for open door"}', "neither .* but 'level, msg'"),
    ],
)
def test_any_other_log_is_refused_by_its_cause(sample, line, cause):
    with pytest.raises(QidfError, match=f"line 1: .*{cause}"):
        sample([line] * 3)


def test_a_sample_is_fair_and_the_same_each_time_and_keeps_a_rare_kind_of_query(sample):
    rare = json.dumps({"query": {"combined_fields": {"query": "rare"}}})
    lines = [*["even", "odd"] * 4000, rare, "x" * 30_000]
    texts, notes = sample(lines)
    assert (len(texts), texts[-1]) == (1000, "rare")
    assert 450 < texts.count("even") < 550
    assert "read 8,001 queries, and used a random 1,000; skipped queries of over 20,000 characters (1)" in notes
    assert sample(lines)[0] == texts


def test_a_log_too_large_to_hold_is_read_whole_from_a_pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "LARGEST_WHOLE", 1001)
    lines = [f"größe {number}" for number in range(500)]
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["\r\n".join(lines)]).start()
    assert [query.text for query in load_sample(pipe, 1000).queries.values()] == lines


def test_a_gzipped_log_is_held_to_the_limit_once_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "LARGEST_FILE", 2**20)
    (tmp_path / "log.gz").write_bytes(gzip.compress((b"open " * 200 + b"\n") * 4000))
    with pytest.raises(QidfError, match="over the limit"):
        load_sample(tmp_path / "log.gz", 1000)


def test_a_sample_of_a_large_log_takes_little_memory(tmp_path):
    chance = random.Random(0)
    block = "".join(f"parse config file {chance.random()} " * 3 + "\n" for _ in range(10_000))
    (tmp_path / "log").write_text(block * (64 * 2**20 // len(block)))
    script = (
        "import sys, pathlib; from qidf.judgments.loading import load_sample;"
        "print(len(load_sample(sys.argv[1], 1000).queries), pathlib.Path('/proc/self/status').read_text())"
    )
    shown = subprocess.run([sys.executable, "-c", script, tmp_path / "log"], capture_output=True, text=True).stdout
    assert shown.startswith("1000 ")
    assert int(shown.partition("VmHWM:")[2].split()[0]) < 200 * 1024
