"""Commit messages as queries for the files that they changed."""

from collections.abc import Sequence
from pathlib import Path

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.request import Json
from qidf.cluster.target import Target, describe_readable
from qidf.errors import QidfError
from qidf.judgments.history import MOST_FILES_IN_A_COMMIT, commits_in, names_of, tracked_files
from qidf.judgments.index_scope import IndexScope
from qidf.judgments.path_matching import match_files
from qidf.judgments.queries import Query
from qidf.judgments.result import Judgments, save_judgments
from qidf.judgments.selection import DEFAULT_LIMIT, FEWEST_WORDS, check_limit, fit_for_queries
from qidf.judgments.writing import checked_beir_files


def judgments_from_git(
    cluster: object,
    index: str,
    repo: str | Path,
    output: str | Path,
    *,
    path_field: str | None = None,
    repo_field: str | None = None,
    field: str | None = None,
    filters: Json | Sequence[Json] | None = None,
    limit: int = DEFAULT_LIMIT,
    seed: int = 0,
) -> Judgments:
    """Write `queries.jsonl` and `qrels.tsv` into `output`. Every document of a changed file counts as relevant.

    With `field`, only the documents that have that text field are matched.
    """
    repo, output = Path(repo), Path(output)
    check_limit(limit)
    checked_beir_files(output)
    connected = connect(cluster)
    indices = describe_readable(connected, index)
    # Paths are enough here, so the index need not have one obvious text field.
    target = Target.resolve(connected, index, field, indices) if field else Target(connected, index, indices, "")
    scope = IndexScope.of(target, path_field, repo_field, filters)
    with progress.task("Reading the history"):
        files = set(tracked_files(repo))
        commits = fit_for_queries(((commit.message, commit) for commit in commits_in(repo)), seed)
    candidates = [commit for commit in commits if not files.isdisjoint(commit.paths)]
    if not candidates:
        raise QidfError(
            f"No commit in {repo} can be a query. One needs a message of its own, of {FEWEST_WORDS} words or more, "
            f"and 1 to {MOST_FILES_IN_A_COMMIT} changed files that still exist. "
            "Fetch more history, or use from-comments."
        )
    found = match_files(scope, files, names_of(repo))
    matched = [commit for commit in candidates if not found.documents.keys().isdisjoint(commit.paths)]
    if not matched:
        raise QidfError(
            f"None of the {len(candidates):,} usable commits changed a file that `{index}` holds. One changed "
            f"{candidates[0].paths[0]!r}; the index holds {min(found.documents)!r}. "
            "Check that the index holds this repository, or use from-comments."
        )
    chosen = matched[:limit]
    qrels = {
        commit.hash: {key: 1 for path in commit.paths for key in found.documents.get(path, ())} for commit in chosen
    }
    queries = {commit.hash: Query(commit.message) for commit in chosen}
    return save_judgments(output, queries, qrels, found, len(candidates), len(matched))
