"""A folder as files to index, and queries for them from its git history or its doc comments."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from qidf import progress
from qidf.errors import QidfError
from qidf.judgments.comments import LARGEST_SOURCE, VENDORED, functions_in, relative_path
from qidf.judgments.function_matching import IndexedText
from qidf.judgments.history import commits_in, folder_prefix, tracked_files
from qidf.judgments.selection import fit_for_queries
from qidf.text.parts import WORD

QuerySource = Literal["git history", "doc comments"]

QUERIES_MEASURED = 300
#: A history with fewer usable commits, as in a shallow clone, gives way to the doc comments.
FEWEST_COMMITS = 30
#: Longer texts are cut, since a `match` of more than 1,024 words is refused by the engine.
MATCHED_CHARACTERS = 1000
#: What the throwaway node's heap holds with room to spare.
MOST_FILES, MOST_CHARACTERS = 100_000, 500 * 2**20


class JudgedQuery(NamedTuple):
    #: As `qidf judgments` names a query, so that the report says what kind it is.
    id: str
    text: str
    #: The paths of the files that answer it.
    answers: list[str]


@dataclass(frozen=True)
class Corpus:
    folder: Path
    #: The text to index, by path.
    files: dict[str, str]
    queries: list[JudgedQuery]
    query_source: QuerySource


def read_corpus(folder: Path) -> Corpus:
    """In a git repository the files are the tracked ones. Elsewhere, those that are neither hidden nor vendored."""
    prefix, tracked = "", []
    with suppress(QidfError):
        prefix = folder_prefix(folder)
        tracked = [folder / name.removeprefix(prefix) for name in tracked_files(folder)]
    files = _text_files(folder, tracked or _walk(folder))
    from_history = list(islice(_from_history(folder, prefix, files), QUERIES_MEASURED)) if tracked else []
    if len(from_history) < FEWEST_COMMITS:
        from_comments = list(islice(_cut_from_comments(folder, files), QUERIES_MEASURED))
        if from_comments:
            return Corpus(folder, files, from_comments, "doc comments")
    if not from_history:
        raise QidfError(
            f"{folder} has no git history, and no function with a doc comment, to make queries from. Name a git "
            "repository, or a folder of Go, Java, JavaScript, PHP, Python, Ruby, Rust or TypeScript source."
        )
    return Corpus(folder, files, from_history, "git history")


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name.lower() not in VENDORED)
        yield from (Path(parent, name) for name in sorted(names) if name[0] != ".")


def _text_files(folder: Path, candidates: Iterable[Path]) -> dict[str, str]:
    files, characters = {}, 0
    for file in candidates:
        # As for git, a file with a zero byte is not text.
        if _is_small_file(file) and b"\0" not in (content := file.read_bytes()) and content.strip():
            files[relative_path(folder, file)] = text = content.decode("utf-8-sig", errors="replace")
            characters += len(text)
        if len(files) > MOST_FILES or characters > MOST_CHARACTERS:
            raise QidfError(
                f"{folder} has over {MOST_FILES:,} files or {MOST_CHARACTERS >> 20} MiB of text, too much for the "
                "demo. Name a part of it."
            )
    return files


def _is_small_file(file: Path) -> bool:
    readable = os.access(file, os.R_OK) and file.is_file() and not file.is_symlink()
    return readable and file.stat().st_size <= LARGEST_SOURCE


def _from_history(folder: Path, prefix: str, files: dict[str, str]) -> Iterator[JudgedQuery]:
    with progress.task("Reading the history"):
        commits = fit_for_queries(((commit.message, commit) for commit in commits_in(folder)), seed=0)
    for commit in commits:
        changed = (path.removeprefix(prefix) for path in commit.paths if path.startswith(prefix))
        if answers := [path for path in changed if path in files]:
            yield JudgedQuery(commit.hash, commit.message[:MATCHED_CHARACTERS], answers)


def _cut_from_comments(folder: Path, files: dict[str, str]) -> Iterator[JudgedQuery]:
    """Each query's comment is removed from `files`, since it would otherwise find its own file trivially."""
    documented = (
        (one.summary, (one.path, one.line, one.name, one.summary, one.comment)) for one in functions_in(folder)
    )
    for path, line, name, summary, comment in fit_for_queries(documented, seed=0):
        if comment in files.get(path, ""):
            text, query = files[path].replace(comment, ""), summary[:MATCHED_CHARACTERS]
            # The file may say the same again, as in the comment of a class or a module.
            if not IndexedText(text).holds(WORD.findall(summary)):
                files[path] = text
                yield JudgedQuery(f"{path}:{line}:{name}", query, [path])
