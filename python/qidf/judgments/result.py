"""What `from-git` and `from-comments` write and return."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from qidf.judgments.path_matching import MatchedFiles
from qidf.judgments.queries import Query
from qidf.judgments.writing import write_beir


class Judgments(BaseModel):
    """Judgments made by a script, and how well their source matched the index."""

    index: str
    queries_file: Path
    qrels_file: Path
    #: The field that the paths were found in, or `_id`.
    path_field: str
    #: What the index puts before each path, and what it leaves off the front of each.
    added_prefix: str
    removed_prefix: str
    #: The repository that the files were found in, where the index has a field for it.
    repo: str | None
    #: Whether each query's metadata keeps it to that repository, or to the filters given.
    filtered: bool
    files: int
    matched_files: int
    #: The commits or the comments that are fit to be queries, and those of them whose files are in the index.
    candidates: int
    matched: int
    #: Chosen comments that were passed over, because no document of their file holds their function.
    not_found: int
    queries: int
    judgments: int
    #: The queries whose comment is itself indexed, and is recorded so that `evaluate` leaves it out.
    left_out: int


def save_judgments(
    output: Path,
    queries: Mapping[str, Query],
    qrels: Mapping[str, Mapping[str, int]],
    files: MatchedFiles,
    candidates: int,
    matched: int,
    not_found: int = 0,
) -> Judgments:
    within = {key: replace(query, repo=files.repo, filters=files.filters) for key, query in queries.items()}
    queries_file, qrels_file = write_beir(output, within, qrels)
    return Judgments(
        index=files.index,
        queries_file=queries_file,
        qrels_file=qrels_file,
        path_field=files.alignment.field,
        added_prefix=files.alignment.added,
        removed_prefix=files.alignment.removed,
        repo=files.alignment.repo or None,
        filtered=bool(files.repo or files.filters),
        files=files.files,
        matched_files=len(files.documents),
        candidates=candidates,
        matched=matched,
        not_found=not_found,
        queries=len(queries),
        judgments=sum(map(len, qrels.values())),
        left_out=sum(bool(query.leave_out) for query in queries.values()),
    )
