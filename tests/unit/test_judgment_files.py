import csv
import gzip
import io
import json
import shutil
from pathlib import Path

import ir_measures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qidf.errors import QidfError
from qidf.judgments.input_file import LARGEST_FILE
from qidf.judgments.loading import load_judged, load_queries, read_qrels, read_queries
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir, write_run

QUERIES = {"q1": "parse config", "q2": 'read, then "write" café'}
QRELS = {"q1": {"d1": 2, "d2": 0}, "q2": {"d3": 1}}

texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=30).map(str.strip)
ids = texts.filter(bool)
grades = st.dictionaries(ids, st.dictionaries(ids, st.integers(-2, 4), min_size=1, max_size=3), min_size=1, max_size=3)


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def texts_in(path):
    return {key: query.text for key, query in read_queries(path).items()}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", "\n".join(json.dumps({"_id": key, "text": text}) for key, text in QUERIES.items())),
        ("q", "\n".join(json.dumps({"qid": key, "query": text}) for key, text in QUERIES.items())),
        ("q.json", json.dumps([{"id": key, "text": text} for key, text in QUERIES.items()], indent=1)),
        ("q.json", json.dumps(QUERIES)),
        ("q.tsv", 'q1\tparse config\nq2\tread, then "write" café\n'),
        ("q.tsv", '"q1"\t"parse config"\n"q2"\t"read, then ""write"" café"\n'),
        ("q.txt", 'qid\tquery\nq1\tparse config\nq2\tread, then "write" café\n'),
        ("q.csv", 'id,query\nq1,parse config\nq2,"read, then ""write"" café"\n'),
        ("q.CSV", 'Our queries;;\n;;\nText;Query ID;Note\nparse config;q1;\n;;\nread, then "write" café;q2;new\n'),
        (
            "topics",
            "<top>\n<num> Number: q1\n<title> parse\n config\n<desc> Description:\nLonger.\n</top>\n"
            "<TOP><NUM>q2</NUM><TITLE>read, then &quot;write&quot; café</TITLE></TOP>\n",
        ),
    ],
)
def test_queries_read_alike_however_they_were_saved(saved, name, content, mark, ending):
    assert texts_in(saved(name, mark + content.replace("\n", ending))) == QUERIES


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\nq1\td1\t2\nq1\td2\t0\nq2\td3\t1\n",
        "q1 0 d1 2\nq1  Q0  d2  0\n\nq2\t0\td3\t1\n",
        "q1 0\td1\t2\nq1 0\td2\t0\nq2 0\td3\t1\n",
        "q1\td1\t2\nq1\td2\t0\nq2\td3\t1\n",
        "\ufeffRatings, March\r\n\r\nRating;Doc ID;QID\r\n2,0;d1;q1\r\n0;d2;q1\r\n;;\r\n1; d3 ;q2\r\n",
        "qid,docid,grade\nq1,d1,2\nq1,d2,0\nqid,docid,grade\nq2,d3,1.0\nq2,d3,1\n",
        json.dumps(QRELS),
        json.dumps(QRELS, indent=4),
        "\n".join(json.dumps({"query-id": q, "corpus-id": d, "score": QRELS[q][d]}) for q in QRELS for d in QRELS[q]),
    ],
)
def test_judgments_read_alike_however_they_were_saved(saved, content):
    assert read_qrels(saved("qrels", content)) == QRELS


def test_without_a_grade_column_every_row_is_relevant(saved):
    assert read_qrels(saved("r.csv", "doc_id,query_id,note\nd1,q1,good\n")) == {"q1": {"d1": 1}}
    assert "every row counts as relevant" in load_judged(["a"], saved("r.csv", "doc_id,query_id\nd1,1\n")).notes[0]


@pytest.mark.parametrize("column", ["is_relevant", "Relevant?", "human label", "Stars", "Bewertung", "ok"])
@pytest.mark.parametrize(
    ("no", "yes", "gain"), [("FALSE", "TRUE", 1), ("no", "Yes", 1), ("0.0", "0.75", 0.75), ("0", "75%", 0.75)]
)
def test_grades_are_read_under_any_name_and_in_any_spelling(saved, column, no, yes, gain):
    content = f"query_id,doc_id,rank,{column}\nq1,d1,1,{no}\nq1,d2,2,{yes}\n"
    assert read_qrels(saved("r.csv", content)) == {"q1": {"d1": 0, "d2": gain}}


def test_a_column_of_numbers_that_is_not_used_is_named(saved):
    given = load_judged({"q1": "a"}, saved("r.csv", "qid,docid,score,is_relevant\nq1,d1,7.5,FALSE\n"))
    assert given.qrels == {"q1": {"d1": 0}}
    assert given.notes == ["r.csv: the grades are from `isrelevant`, and not from `score`."]


RATINGS = {"open door": {"a.py": 3, "b.py": 0}, "ring bell": {"c.py": 0.5}}
ROWS = [(text, document, grade) for text, grades in RATINGS.items() for document, grade in grades.items()]
WORKBENCH = {
    "type": "IMPORT_JUDGMENT",
    "judgmentRatings": [
        {"query": text, "ratings": [{"docId": key, "rating": f"{grade:.3f}"} for key, grade in grades.items()]}
        for text, grades in RATINGS.items()
    ],
}
EXPORTS = {
    "quepid.csv": "query,docid,rating\nopen door,a.py,3.0\nopen door,b.py,0.0\nopen door,c.py,\n"
    "ring bell,c.py,0.5\nnew",
    "quepid-detailed.csv": "Team Name,Case Name,Case ID,Query Text,Doc ID,Doc Position,Title,Rating,id\n"
    + "".join(f'"t","c",7,"{text}","{key}",1,"T",{grade},"{key}"\n' for text, key, grade in ROWS),
    "quepid-book.csv": "query,docid,Ann,Anonymous\nopen door,a.py,3,\nopen door,b.py,0,0\nring bell,c.py,0,1\n",
    "quepid.json": {"queries": [{"query": text, "ratings": grades} for text, grades in RATINGS.items()]},
    "quepid-rre.json": {
        "queries": [
            {"placeholders": {"$query": text}, "relevant_documents": {key: {"gain": grades[key]} for key in grades}}
            for text, grades in RATINGS.items()
        ]
    },
    "quepid-book.json": {
        "query_doc_pairs": [
            {"query_text": text, "doc_id": key, "judgements": [{"rating": grade}, {"rating": None}]}
            for text, key, grade in ROWS
        ]
    },
    "workbench.json": WORKBENCH,
    "workbench-reply": {"took": 3, "hits": {"hits": [{"_id": "1", "_source": WORKBENCH}]}},
    "workbench.csv": "query,docId,rating\n" + "".join(f"{text},{key},{grade:.3f}\n" for text, key, grade in ROWS),
    "german.csv": "query;docId;rating\nopen door;a.py;3,000\nopen door;b.py;0\nring bell;c.py;0,5\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_serves_as_both_files_or_judges_other_queries_by_their_texts(saved, name):
    export = saved(name, EXPORTS[name] if name.endswith("csv") else json.dumps(EXPORTS[name], indent=1))
    alone = load_judged(export, export)
    assert {query.text: alone.qrels[key] for key, query in alone.queries.items()} == RATINGS
    joined = load_judged({"q1": "open door", "q2": "ring bell", "q3": "other"}, export)
    assert (joined.qrels, joined.unjudged) == ({"q1": RATINGS["open door"], "q2": RATINGS["ring bell"]}, 1)


def test_unrated_rows_are_counted(saved):
    export = saved("quepid.csv", EXPORTS["quepid.csv"])
    assert load_judged(export, export).notes == ["quepid.csv: skipped rows with no grade (2)."]


@pytest.mark.parametrize(
    ("name", "encoding", "separator"), [("q.txt", "utf-16", "\t"), ("q.csv", "cp1252", ";"), ("q.csv.gz", "utf-8", ",")]
)
def test_what_excel_saves_and_a_gzipped_file_read_as_plain_utf8_does(saved, name, encoding, separator):
    content = f"id{separator}query\r\nq1{separator}größe – 5 €\r\n".encode(encoding)
    given = load_queries(saved(name, gzip.compress(content) if name.endswith("gz") else content))
    assert given.queries == {"q1": Query("größe – 5 €")}
    assert ("windows-1252" in "".join(given.notes)) == (encoding == "cp1252")


def test_a_sheet_of_ratings_serves_as_both_files(saved):
    sheet = saved("r.csv", "query,docid,rating\nopen file,d1,3\nopen file,d2,0\n")
    assert texts_in(sheet) == {"open file": "open file"}
    assert read_qrels(sheet) == {"open file": {"d1": 3, "d2": 0}}


def test_each_line_of_a_log_stays_one_query_under_its_line_number(saved):
    lines = ["{ brace", "a, b; c", "", '"phrase" and "open', '{"a": 1}', "id, text", "query", "<top> of\x0cpage"]
    assert texts_in(saved("log.txt", "\n".join(lines))) == {str(at): line for at, line in enumerate(lines, 1) if line}


@pytest.mark.parametrize("name", ["log.jsonl", "log.txt"])
def test_a_search_body_gives_the_text_and_the_kinds_of_its_scoring_clauses(saved, name):
    clauses = [{"combined_fields": {"query": "open file"}}, {"match": {"title": {"query": "open file"}}}]
    bodies = [
        {"query": {"bool": {"should": clauses, "filter": {"match_phrase": {"language": "go"}}}}},
        {"query": {"term": {"text": "mmap"}}, "size": 5},
    ]
    assert read_queries(saved(name, "\n".join(map(json.dumps, bodies)))) == {
        "1": Query("open file", kinds=frozenset({"bool", "combined_fields", "match"})),
        "2": Query("mmap", kinds=frozenset({"term"})),
    }


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("q.csv", "id,query\na,\nb,{}\n"),
        ("q.tsv", "a\t\nb\t{}\n"),
        ("q.jsonl", '{{"_id":"a","text":""}}\n{{"_id":"b","text":"{}"}}'),
    ],
)
def test_empty_and_very_long_queries_are_kept(saved, name, template):
    long = " ".join(["identifier"] * 50_000)
    assert texts_in(saved(name, template.format(long))) == {"a": "", "b": long}


@pytest.mark.parametrize(
    ("read", "name", "content", "message"),
    [
        (read_queries, "q.csv", "id,query\nq1,a, b\n", "line 2: it has more cells"),
        (read_queries, "q.csv", 'id,query\nq1,a\nq2,"b\nq3,c\n', "line 3: its quotes"),
        (read_queries, "q.csv", "id,query\nq1,a\nq1,b\n", "line 3: .* id 'q1'"),
        (read_queries, "q.csv", "q1,open\nq2,title\nq3,close\n", "line 1: .* not a header"),
        (read_queries, "q.tsv", "My topics\nq1\ta\nq2\tb\n", "line 1: .* not an id, a tab"),
        (read_queries, "q.tsv", "q1\ta\t5\n", "line 1: it has more than an id"),
        (read_queries, "q.jsonl", '{"_id": "1", "text": "a"}\n{"_id": "2", "te', "line 2: .* JSON"),
        (read_queries, "q.jsonl", '{"_id": "1", "text": "a", "metadata": {"qidf_format": 3}}', "format 3.*Upgrade"),
        (read_queries, "q.xlsx", b"PK\3\4\24\0\6\0", "not text. Export a workbook"),
        (read_queries, "q.txt.gz", gzip.compress(b"open\n" * 9)[:-9], "not a whole gzip file"),
        (read_queries, "q.jsonl", '{"_id": "1", "text": "a", "metadata": {"filter": "go"}}', "must be a query clause"),
        (read_queries, "q.txt", "\n \n", "holds no queries"),
        (read_qrels, "r.csv", "qid,docid,grade\nq1,d1,good\n", "line 2: the grade 'good'"),
        (read_qrels, "r.tsv", "qid\tdocid\tgrade\nq1\td1\t1,250\n", "line 2: .* thousands or decimals"),
        (read_qrels, "r.csv", "qid,docid,grade\nq1,d1,\n", "holds no judgments.* no grade"),
        (read_qrels, "r.csv", "qid,docid,grade\nq1,d1,1\nq2\n", "line 3: .* no document id"),
        (read_qrels, "r.csv", "qid,docid,round\nq1,d1,1\nq1,d2,2\n", "line 1: .* Rename `round`"),
        (read_qrels, "r.csv", "qid,docid,verdict\nq1,d1,good\nq1,d2,bad\n", "line 1: .* Rename `verdict`"),
        (read_qrels, "r.csv", "qid,docid,seen,ok\nq1,d1,1,0\nq1,d2,1,1\n", "line 1: .* Rename `seen`"),
        (read_qrels, "r.csv", "qid,docid,irrelevant\nq1,d1,1\nq1,d2,0\n", "line 1: .* Rename `irrelevant`"),
        (read_qrels, "r.csv", "qid,docid,old_grade,new_grade\nq1,d1,1,0\n", "line 1: .* may both be grades"),
        (read_qrels, "r.json", '{"q1": {"d1": {"votes": 2}}}', "holds no judgments"),
        (read_qrels, "r.csv", "qid,docid,grade,grade\nq1,d1,0,1\n", "line 1: two columns"),
        (read_qrels, "r.txt", "q1 0 d1 1\nq1 0 d1 2\n", "line 2: .* 2 here and 1 above"),
        (read_qrels, "r.txt", "q1 Q0 d1 1 3.5 run\n", "line 1: .* not a TREC judgment"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line_and_the_cause(saved, read, name, content, message):
    with pytest.raises(QidfError, match=message):
        read(saved(name, content))


def test_judgments_that_version_0_1_made_are_read_whole_and_may_be_replaced(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "data" / "judgments-0.1.0", tmp_path / "made")
    given = load_judged(folder / "queries.jsonl", folder / "qrels.tsv")
    assert given.queries == {"door.go:3:Open": Query("Open swings the door.", {"door.go": "// Open swings the door."})}
    assert given.qrels == {"door.go:3:Open": {"door.go": 1}}
    assert read_qrels(write_beir(folder, {"q1": Query("new")}, QRELS)[1]) == QRELS


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(QidfError, match="limit of 256 MiB"):
        read_queries(tmp_path / "huge")


@settings(max_examples=60)
@given(st.dictionaries(ids, st.builds(Query, texts, st.dictionaries(ids, texts, max_size=2)), min_size=1), grades)
def test_a_written_folder_reads_back_the_same(tmp_path, queries, qrels):
    queries_file, qrels_file = write_beir(tmp_path / "new" / "folder", queries, qrels)
    assert (read_queries(queries_file), read_qrels(qrels_file)) == (queries, qrels)


@settings(max_examples=60)
@given(st.dictionaries(ids, texts, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.booleans())
def test_any_table_that_a_spreadsheet_saves_reads_back(saved, queries, separator, swapped):
    content = io.StringIO()
    rows = [("ID", "Query"), *queries.items()]
    csv.writer(content, delimiter=separator).writerows(row[::-1] if swapped else row for row in rows)
    assert texts_in(saved("q.csv", content.getvalue())) == queries


PIECES = [*'\n\t,;" {}[]1', "id", "query", "docid", "grade", "<top>", "<num>", "<title>", '{"query":', '"text":', "é"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["f.csv", "f.tsv", "f.json", "f.txt"]))
def test_any_text_is_read_or_refused_by_name(saved, content, name):
    for read in (read_queries, read_qrels):
        try:
            assert read(saved(name, content))
        except QidfError as error:
            assert name in str(error)


def test_a_run_stays_readable_when_ids_hold_white_space(tmp_path):
    write_run(tmp_path / "run", [("q 1", [("my file.py", 2.5), ("a\nb", 1e-9)]), ("q2", [])])
    rows = [tuple(row) for row in ir_measures.read_trec_run(str(tmp_path / "run"))]
    assert rows == [("q%201", "my%20file.py", 2.5), ("q%201", "a%0Ab", 1e-9)]


def test_a_run_that_fails_midway_leaves_the_old_file(saved):
    def runs():
        yield "q1", [("d1", 1.0)]
        raise QidfError("The cluster went away.")

    with pytest.raises(QidfError):
        write_run(run := saved("run", old := "q1 Q0 d2 1 2.0 old\n"), runs())
    assert run.read_text() == old


def test_a_run_replaces_no_other_kind_of_file(saved):
    with pytest.raises(QidfError, match="not a TREC run"):
        write_run(qrels := saved("qrels", mine := "q1 Q0 d1 2\nq1 Q0 d2 0\n"), [("q1", [("d1", 1.0)])])
    assert qrels.read_text() == mine


@pytest.mark.parametrize(
    ("name", "mine"),
    [("queries.jsonl", '{"_id": "1", "text": "mine"}\n'), ("qrels.tsv", "query-id\tcorpus-id\tscore\n1\ta\t1\n")],
)
def test_made_judgments_do_not_replace_the_users_own(saved, tmp_path, name, mine):
    saved(name, mine)
    with pytest.raises(QidfError, match=f"{name} exists"):
        write_beir(tmp_path, {"q1": Query("made")}, QRELS)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: mine}
