"""Writing the files that hold queries, judgments and runs."""

import csv
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import orjson

from qidf.judgments.queries import FORMAT, FORMAT_KEY, Query


def write_beir(folder: Path, queries: Mapping[str, Query], qrels: Mapping[str, Mapping[str, int]]) -> tuple[Path, Path]:
    """Write `queries.jsonl` and `qrels.tsv` into `folder`, which is made if need be. Returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    queries_file, qrels_file = folder / "queries.jsonl", folder / "qrels.tsv"
    with queries_file.open("wb") as file:
        for key, query in queries.items():
            metadata = {FORMAT_KEY: FORMAT, "leave_out": dict(query.leave_out)} if query.leave_out else {}
            record = {"_id": key, "text": query.text, "metadata": metadata}
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    write_qrels(qrels_file, qrels)
    return queries_file, qrels_file


def write_qrels(path: Path, qrels: Mapping[str, Mapping[str, int]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file, delimiter="\t", lineterminator="\n")
        rows.writerow(("query-id", "corpus-id", "score"))
        rows.writerows((query, *judged) for query, grades in qrels.items() for judged in grades.items())


def write_run(path: Path, runs: Iterable[tuple[str, Sequence[tuple[str, float]]]]) -> None:
    """Write each query's (document id, score) pairs, best first, as a TREC run."""
    # `runs` may search as it goes. If that fails, no half of a run is left to be scored as a whole one.
    with tempfile.TemporaryFile() as draft:
        for query, hits in runs:
            for rank, (document, score) in enumerate(hits, 1):
                draft.write(f"{_word(query)} Q0 {_word(document)} {rank} {float(score)!r} qidf\n".encode())
        draft.seek(0)
        with path.open("wb") as file:
            shutil.copyfileobj(draft, file)


def _word(name: str) -> str:
    """The format has no quoting, so white space is written as in a URL."""
    return re.sub(r"\s", lambda space: quote(space[0]), name)
