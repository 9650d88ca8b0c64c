"""Doc comments as queries for their functions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from qidf import progress
from qidf.cluster.client import connect
from qidf.cluster.request import Json
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.judgments.comments import functions_in, functions_of, relative_path, source_files
from qidf.judgments.function_matching import IndexedText, comment_in, holders
from qidf.judgments.history import names_of
from qidf.judgments.index_scope import IndexScope
from qidf.judgments.path_matching import MatchedFiles, match_files
from qidf.judgments.queries import Query
from qidf.judgments.result import Judgments, save_judgments
from qidf.judgments.selection import DEFAULT_LIMIT, FEWEST_WORDS, check_limit, fit_for_queries
from qidf.judgments.writing import checked_beir_files


class FunctionPlace(NamedTuple):
    """Enough to find a function again. A large project's functions would not all fit in memory."""

    path: str
    line: int
    name: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.name}"


def judgments_from_comments(
    cluster: object,
    index: str,
    source: str | Path,
    output: str | Path,
    *,
    path_field: str | None = None,
    repo_field: str | None = None,
    field: str | None = None,
    filters: Json | Sequence[Json] | None = None,
    limit: int = DEFAULT_LIMIT,
    seed: int = 0,
) -> Judgments:
    """Write `queries.jsonl` and `qrels.tsv` into `output`.

    Where `field` holds a query's own comment, the query records it in `leave_out`.
    """
    source, output = Path(source), Path(output)
    check_limit(limit)
    checked_beir_files(output)
    target = Target.resolve(connect(cluster), index, field)
    scope = IndexScope.of(target, path_field, repo_field, filters)
    files = {relative_path(source, file): file for file in source_files(source)}
    summaries = ((one.summary, FunctionPlace(one.path, one.line, one.name)) for one in functions_in(source))
    candidates = fit_for_queries(summaries, seed)
    if not candidates:
        raise QidfError(
            f"No doc comment in the {len(files):,} source files of {source} can be a query. One needs a summary of its "
            f"own, of {FEWEST_WORDS} words or more, in Go, Java, JavaScript, PHP, Python, Ruby, Rust or TypeScript. "
            "Check the folder, or use from-git."
        )
    found = match_files(scope, files, names_of(source))
    matched = [place for place in candidates if place.path in found.documents]
    judged: dict[FunctionPlace, tuple[Query, list[str]]] = {}
    tried = 0
    with progress.task("Finding the functions", min(limit, len(matched))) as advance:
        # Each round makes up for the functions that the one before could not find.
        while places := matched[tried : tried + limit - len(judged)]:
            tried += len(places)
            for place, query, relevant in _judge(target, found, source, files, places):
                judged[place] = query, relevant
                advance(1)
    if not judged:
        raise _none_found(target, found, (matched or candidates)[0])
    chosen = [place for place in matched[:tried] if place in judged]
    # A TREC run cannot hold white space in a query's id.
    keys = {place: "%20".join(str(place).split()) for place in chosen}
    queries = {keys[place]: judged[place][0] for place in chosen}
    qrels = {keys[place]: dict.fromkeys(judged[place][1], 1) for place in chosen}
    return save_judgments(output, queries, qrels, found, len(candidates), len(matched), not_found=tried - len(judged))


def _judge(
    target: Target, found: MatchedFiles, source: Path, files: Mapping[str, Path], places: list[FunctionPlace]
) -> Iterator[tuple[FunctionPlace, Query, list[str]]]:
    by_file = defaultdict(set)
    for place in places:
        by_file[place.path].add(place)
    for path, wanted in by_file.items():
        documents = _documents(target, found, found.documents[path])
        for function in functions_of(source, files[path]):
            place = FunctionPlace(path, function.line, function.name)
            if place in wanted and function.summary and (relevant := holders(function, documents)):
                # A neighbouring chunk that holds the comment would otherwise take first place from the function.
                held = {key: comment_in(document, function, key in relevant) for key, document in documents.items()}
                yield place, Query(function.summary, {key: text for key, text in held.items() if text}), relevant


def _documents(target: Target, found: MatchedFiles, keys: list[str]) -> dict[str, IndexedText]:
    texts = {hit["_id"]: target.text_of(hit) for hit in target.with_ids(keys, texts=True, filters=found.all_filters)}
    return {key: IndexedText(texts[key]) for key in keys if key in texts}


def _none_found(target: Target, found: MatchedFiles, example: FunctionPlace) -> QidfError:
    path = example.path if example.path in found.documents else min(found.documents)
    text = "".join(document.text for document in _documents(target, found, found.documents[path][:1]).values())
    theirs = f"begins {text[:80]!r}" if text else "is not in the document's source"
    return QidfError(
        f"No documented function was found in `{target.name}`. One is `{example.name}` in {example.path!r}; in the "
        f"index, `{target.field}` of {path!r} {theirs}. Check that the index holds this version of the code, "
        "and name the field that holds it with --field. from-git needs only paths."
    )
