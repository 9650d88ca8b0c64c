"""Queries and judgments as the Python API takes them: a file, or the values themselves."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from qidf.errors import QidfError
from qidf.judgments.qrels import read_qrels
from qidf.judgments.queries import Query, read_queries

Queries = str | PathLike[str] | Mapping[str, str | Query] | Iterable[str]
Qrels = str | PathLike[str] | Mapping[str, Mapping[str, float]]


def load_queries(given: Queries) -> dict[str, Query]:
    if isinstance(given, str | PathLike):
        return read_queries(Path(given))
    pairs = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
    return {str(key): query if isinstance(query, Query) else Query(query) for key, query in pairs}


def load_qrels(given: Qrels, queries: Mapping[str, Query]) -> dict[str, dict[str, float]]:
    """The judgments, which must concern at least one of `queries`."""
    read = read_qrels(Path(given)) if isinstance(given, str | PathLike) else given
    qrels = {str(key): {str(document): grade for document, grade in grades.items()} for key, grades in read.items()}
    if not qrels.keys() & queries.keys():
        raise QidfError(
            f"No query id of the judgments is among the queries. The judgments have {next(iter(qrels), None)!r}; "
            f"the queries have {next(iter(queries), None)!r}. Check that the two files belong together."
        )
    return qrels
