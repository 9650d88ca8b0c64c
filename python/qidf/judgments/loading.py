"""Queries and judgments as the Python API takes them: a file, or the values themselves."""

import heapq
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from qidf.errors import QidfError
from qidf.judgments.input_file import InputFile, opened, quoted
from qidf.judgments.qrels import qrels_in
from qidf.judgments.queries import Query, QueryEntry, entries_in

Queries = str | PathLike[str] | Mapping[str, str | Query] | Iterable[str]
Qrels = str | PathLike[str] | Mapping[str, Mapping[str, float]]

#: The most queries that are kept from one file, where all of them are wanted.
MOST_KEPT = 500_000
#: A longer text is no search that somebody typed, and a sample of such texts would not fit in memory.
LONGEST_SAMPLED = 20_000
MOST_KINDS = 100


@dataclass(frozen=True)
class QuerySet:
    #: Where there are judgments, only the judged queries.
    queries: dict[str, Query] = field(default_factory=dict)
    qrels: dict[str, dict[str, float]] = field(default_factory=dict)
    #: How many queries were left out for having no judgments.
    unjudged: int = 0
    #: How the files were read, and what of them was not used.
    notes: list[str] = field(default_factory=list)


def read_queries(path: Path) -> dict[str, Query]:
    return load_queries(path).queries


def read_qrels(path: Path) -> dict[str, dict[str, float]]:
    with opened(path) as file:
        return qrels_in(file)


def load_queries(given: Queries) -> QuerySet:
    """All of the queries."""
    if not isinstance(given, str | PathLike):
        pairs = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
        return QuerySet({str(key): _as_query(query) for key, query in pairs})
    with opened(Path(given)) as file:
        if not (queries := _by_id(file, entries_in(file))):
            raise file.holds_none("queries")
        return QuerySet(queries, notes=file.notes())


def load_sample(given: Queries, size: int, indices: Collection[str] = ()) -> QuerySet:
    """Of a file, a seeded sample of `size` queries. Of a slow log, only the searches on `indices`, if it has any."""
    if not isinstance(given, str | PathLike):
        return load_queries(given)
    chance, found = random.Random(0).random, [0, 0]
    kinds: set[str] = set()

    def drawn(file: InputFile) -> Iterator[tuple[float, int, Query | str]]:
        """Each query with a random priority. The lowest are kept, and a search on another index gets 1 or more."""
        for line, _, query, index in entries_in(file):
            text = query if isinstance(query, str) else query.text
            if len(text) > LONGEST_SAMPLED or not text.strip():
                file.skipped[
                    f"queries of over {LONGEST_SAMPLED:,} characters" if text.strip() else "empty queries"
                ] += 1
                continue
            is_foreign = index is not None and index not in indices
            found[is_foreign] += 1
            priority = chance()
            # Keep the first query with each type of clause: an install checks for types that it would break.
            if not isinstance(query, str) and not query.kinds <= kinds and not is_foreign and len(kinds) < MOST_KINDS:
                kinds.update(query.kinds)
                priority = 0
            yield priority + is_foreign, line, query

    with opened(Path(given)) as file:
        sample = heapq.nsmallest(size, drawn(file), key=lambda drawn: drawn[0])
        if not sample:
            raise file.holds_none("queries")
        own, foreign = found
        if own:
            sample = [one for one in sample if one[0] < 1]
            file.skipped["searches on other indices"] = foreign
        elif indices:
            file.remark("none of its searches was on this index, so those on others count")
        total = own or foreign
        file.remark(f"read {total:,} queries" + f", and used a random {len(sample):,}" * (len(sample) < total))
        ordered = sorted(sample, key=lambda drawn: drawn[1])
        return QuerySet({str(at): _as_query(query) for at, (_, _, query) in enumerate(ordered, 1)}, notes=file.notes())


def load_judged(queries: Queries, qrels: Qrels) -> QuerySet:
    """The queries that have judgments. These name a query by its id or, as some exports do, by its text."""
    notes: list[str] = []
    if isinstance(qrels, str | PathLike):
        with opened(Path(qrels)) as file:
            grades, notes = qrels_in(file), file.notes()
    else:
        grades = {str(key): {str(document): grade for document, grade in row.items()} for key, row in qrels.items()}
    unjudged, last_unjudged = 0, None
    #: For a text that the judgments name, the first query that has it.
    by_text: dict[str, str] = {}
    spelled = {" ".join(key.split()): key for key in grades}

    def judged(entries: Iterable[QueryEntry]) -> Iterator[QueryEntry]:
        nonlocal unjudged, last_unjudged
        for line, key, query, index in entries:
            key = str(line) if key is None else key
            text = spelled.get(" ".join((query if isinstance(query, str) else query.text).split()))
            if not key or key in grades or (text and by_text.setdefault(text, key) == key):
                yield line, key, query, index
            elif key != last_unjudged:  # A sheet of ratings has a row for each of a query's documents.
                unjudged, last_unjudged = unjudged + 1, key

    if isinstance(queries, str | PathLike):
        with opened(Path(queries)) as file:
            kept = _by_id(file, judged(entries_in(file)))
            if not kept and not unjudged:
                raise file.holds_none("queries")
            notes = list(dict.fromkeys(file.notes() + notes))
    else:
        entries = ((0, key, query, None) for key, query in load_queries(queries).queries.items())
        kept = {str(key): _as_query(query) for _, key, query, _ in judged(entries)}
    if not kept:
        raise QidfError(
            f"No query id of the judgments is among the queries. The judgments have {next(iter(grades), None)!r}; "
            f"the queries have {last_unjudged!r}. Check that the two files belong together."
        )
    # A query whose text happens to be another's id has no judgments of its own.
    for text, key in by_text.items():
        if text in kept:
            unjudged += 1
            del kept[key]
        else:
            grades[key] = grades.pop(text)
    return QuerySet(kept, grades, unjudged, notes)


def _as_query(query: Query | str) -> Query:
    return query if isinstance(query, Query) else Query(query)


def _by_id(file: InputFile, entries: Iterable[QueryEntry]) -> dict[str, Query]:
    queries: dict[str, Query] = {}
    for line, key, given, _ in entries:
        if key == "":
            raise file.problem(line, "the query has no id. Give it one, or remove the line.")
        query = _as_query(given)
        if queries.setdefault(key := key or str(line), query) != query:
            raise file.problem(line, f"an earlier, different query also has the id {quoted(key)}. Change one.")
        if len(queries) > MOST_KEPT:
            raise QidfError(f"{file.path} is over the limit of {MOST_KEPT:,} queries. Use a sample of its lines.")
    return queries
