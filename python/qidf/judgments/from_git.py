"""Commit messages as queries for the files that they changed."""

from pathlib import Path

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.target import Target, describe_readable
from qidf.errors import QidfError
from qidf.judgments.history import MOST_FILES, commits_in, tracked_files
from qidf.judgments.locating import locate
from qidf.judgments.making import DEFAULT_LIMIT, FEWEST_WORDS, Judgments, check_request, fit_for_queries, saved
from qidf.judgments.queries import Query


def judgments_from_git(
    cluster: object,
    index: str,
    repo: str | Path,
    output: str | Path,
    *,
    path_field: str | None = None,
    field: str | None = None,
    limit: int = DEFAULT_LIMIT,
    seed: int = 0,
) -> Judgments:
    """Write `queries.jsonl` and `qrels.tsv` into `output`. Every document of a changed file counts as relevant.

    With `field`, only the documents that have that text field are matched.
    """
    repo, output = Path(repo), Path(output)
    check_request(output, limit)
    connected = connect(cluster)
    indices = describe_readable(connected, index)
    if field is not None:
        Target.resolve(connected, index, field, indices)
    with progress.task("Reading the history"):
        files = set(tracked_files(repo))
        commits = fit_for_queries(((commit.message, commit) for commit in commits_in(repo)), seed)
    candidates = [commit for commit in commits if not files.isdisjoint(commit.paths)]
    if not candidates:
        raise QidfError(
            f"No commit in {repo} can be a query. One needs a message of its own, of {FEWEST_WORDS} words or more, "
            f"and 1 to {MOST_FILES} changed files that still exist. Fetch more history, or use from-comments."
        )
    project = repo.resolve().name
    with locate(connected, index, indices, files, project=project, path_field=path_field, text_field=field) as located:
        matched = [commit for commit in candidates if not located.paths.isdisjoint(commit.paths)]
        if not matched:
            raise QidfError(
                f"None of the {len(candidates):,} usable commits changed a file that `{index}` holds. One changed "
                f"{candidates[0].paths[0]!r}; the index holds {min(located.paths)!r}. "
                "Check that the index holds this repository, or use from-comments."
            )
        chosen = matched[:limit]
        qrels = {commit.hash: {key: 1 for path in commit.paths for key in located.documents(path)} for commit in chosen}
    queries = {commit.hash: Query(commit.message) for commit in chosen}
    return saved(output, queries, qrels, located, len(candidates), len(matched))
