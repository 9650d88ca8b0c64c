"""Writing the files that hold queries, judgments and runs."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import orjson

from qidf.errors import QidfError
from qidf.judgments.queries import FORMAT, FORMAT_KEY, Query
from qidf.outputs import AnyPath, FileKind, check_output, replacing

QRELS_HEADER = ("query-id", "corpus-id", "score")
#: A query that qidf made has a format version, or as its id a commit's hash or a function's path, line and name.
MADE_QUERY = re.compile(rb'\{"_id":"([0-9a-f]{40,64}",|[^"]+:\d+:[^"]*",|.*"%s":)' % FORMAT_KEY.encode())
MADE_QUERIES = FileKind("a file of queries that qidf made", lambda head: bool(MADE_QUERY.match(head)))
QRELS = FileKind("a file of judgments", lambda head: head.startswith("\t".join(QRELS_HEADER).encode()))
RUN = FileKind("a TREC run", lambda head: bool(re.match(rb"\S+[ \t]+Q0([ \t]+\S+){4}", head)))


def checked_beir_files(folder: Path) -> tuple[Path, Path]:
    """Where the queries and the judgments go in `folder`. Refuses a folder that holds the user's own."""
    queries_file, qrels_file = folder / "queries.jsonl", folder / "qrels.tsv"
    existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise QidfError(f"{existing} is a file. Name a folder for the output.")
    if folder.exists():
        check_output(queries_file, MADE_QUERIES)
        check_output(qrels_file, QRELS)
        if qrels_file.exists() and not queries_file.exists():
            raise QidfError(f"{qrels_file} exists without queries that qidf made. Choose another folder, or remove it.")
    return queries_file, qrels_file


def write_beir(
    folder: Path, queries: Mapping[str, Query], qrels: Mapping[str, Mapping[str, float]]
) -> tuple[Path, Path]:
    """Write `queries.jsonl` and `qrels.tsv` into `folder`, which is made if need be. Returns their paths."""
    queries_file, qrels_file = checked_beir_files(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(qrels_file, QRELS) as qrels_draft, replacing(queries_file, MADE_QUERIES) as queries_draft:
        write_qrels(qrels_draft, qrels)
        with queries_draft.open("wb") as file:
            file.writelines(_record(key, query) for key, query in queries.items())
    return queries_file, qrels_file


def _record(key: str, query: Query) -> bytes:
    # A reader of format 1 would ignore a filter, and so must refuse a query that has one.
    version = FORMAT if query.repo or query.filters else 1
    about = {FORMAT_KEY: version, "repo": query.repo, "filter": query.filters, "leave_out": dict(query.leave_out)}
    record = {"_id": key, "text": query.text, "metadata": {name: value for name, value in about.items() if value}}
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def write_qrels(draft: Path, qrels: Mapping[str, Mapping[str, float]]) -> None:
    with draft.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file, delimiter="\t", lineterminator="\n")
        rows.writerow(QRELS_HEADER)
        rows.writerows((query, *judged) for query, grades in qrels.items() for judged in grades.items())


def write_run(
    path: Path, runs: Iterable[tuple[str, Sequence[tuple[str, float]]]], inputs: Iterable[AnyPath | None] = ()
) -> None:
    """Write each query's (document id, score) pairs, best first, as a TREC run. `runs` may search as it goes."""
    with replacing(path, RUN, inputs) as draft, draft.open("wb") as file:
        for query, hits in runs:
            for rank, (document, score) in enumerate(hits, 1):
                file.write(f"{_word(query)} Q0 {_word(document)} {rank} {float(score)!r} qidf\n".encode())


def _word(name: str) -> str:
    """The format has no quoting, so white space is written as in a URL."""
    return re.sub(r"\s", lambda space: quote(space[0]), name)
