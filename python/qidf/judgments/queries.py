"""Reading queries: BEIR, TREC topics, tables, and logs of plain lines or of search bodies."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.judgments.bodies import is_search_body, searched
from qidf.judgments.tables import DOCUMENT_ID, QUERY_ID, Table, filled_lines, plain_name, problem, quoted, read_text

#: The version of what qidf keeps in a BEIR query's `metadata`, and the key that holds it. 2 added `repo` and `filter`.
FORMAT, FORMAT_KEY = 2, "qidf_format"
ID = (*QUERY_ID, "id", "topic", "num", "number")
TEXT = ("querytext", "text", "query", "question", "queries", "querystring", "searchterm", "keywords", "title", "q")
MSEARCH_HEADER = {"index", "preference", "routing", "search_type", "request_cache", "ignore_unavailable"}
TABBED = re.compile(r" *(\S+) *\t(.*)")


@dataclass(frozen=True)
class Query:
    text: str
    #: By document id, text that the document holds and that must not count towards its score for this query.
    leave_out: Mapping[str, str] = field(default_factory=dict)
    #: The query DSL's names for the scoring clauses, where the query came as a search body.
    kinds: frozenset[str] = frozenset()
    #: The repository to search within. `filters.with_filters` turns it into a clause for a given index.
    repo: str | None = None
    #: Query clauses that every hit must match.
    filters: tuple[Json, ...] = ()


#: A line number, an id and a query.
Entry = tuple[int, str, Query]


def read_queries(path: Path) -> dict[str, Query]:
    """Queries by id, in the file's order. The format is told from the content, and the suffix settles doubts."""
    queries: dict[str, Query] = {}
    for line, key, query in _entries(path, read_text(path)):
        if not key:
            raise problem(path, line, "the query has no id. Give it one, or remove the line.")
        if queries.setdefault(key, query) != query:
            raise problem(path, line, f"an earlier, different query also has the id {quoted(key)}. Change one.")
    if not queries:
        raise QidfError(f"{path} holds no queries. docs/judgments.md describes the formats.")
    return queries


def _entries(path: Path, text: str) -> Iterator[Entry]:
    lines, suffix = filled_lines(text), path.suffix.lower()
    tabular = suffix in (".csv", ".tsv")
    if not lines:
        return iter(())
    as_json = suffix in (".json", ".jsonl", ".ndjson")
    if as_json and (whole := _parsed(text)) is not None:
        records = whole if isinstance(whole, list) else [whole]
        return (entry for at, record in enumerate(records, 1) for entry in _from_record(path, at, record))
    if as_json or any(_is_beir(_parsed(line)) for _, line in lines[:5]):
        return (entry for at, line in lines for entry in _from_record(path, at, _parsed(line)))
    if not tabular and re.search(r"^[ \t]*<top>\s*<num>", text, re.I | re.M):
        return _from_topics(path, text)
    table = Table.find(path, text, ID, TEXT) or Table.find(path, text, DOCUMENT_ID, TEXT)
    # In a log, `id, text` may be somebody's query. A header has rows of its own shape under it.
    if table and (tabular or table.separator in table.body.lstrip().partition("\n")[0]):
        return _from_table(table)
    tabbed = 2 * sum(bool(TABBED.match(line)) for _, line in lines) > len(lines)
    table = Table.find(path, text, TEXT) if tabular else None
    if table and not _follows_a_row(table, lines):
        return _from_table(table)
    if tabbed:
        return _from_tabbed(path, lines)
    if tabular:
        raise problem(
            path,
            lines[0][0],
            f"{quoted(lines[0][1])} is not a header that names a query column. "
            "Add the header `id,query`, or, if each line is one query, rename the file to end in .txt.",
        )
    return _from_log(lines)


def _follows_a_row(table: Table, lines: list[tuple[int, str]]) -> bool:
    """Whether the supposed header is rather a query, such as `title`, in a table that has no header."""
    above = next((line for number, line in lines if number == table.header_line - 1), "")
    return sum(bool(cell.strip()) for cell in above.split(table.separator)) >= sum(map(bool, table.header))


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except orjson.JSONDecodeError:
        return None


def _named(record: dict[str, Any], names: tuple[str, ...]) -> Any:
    values = {plain_name(key): value for key, value in record.items()}
    return next((values[name] for name in names if name in values), None)


def _is_beir(record: Any) -> bool:
    return isinstance(record, dict) and _named(record, ID) is not None and isinstance(_named(record, TEXT), str)


def _from_record(path: Path, line: int, record: Any) -> Iterator[Entry]:
    if not isinstance(record, dict):
        raise problem(path, line, "it is not one whole JSON object. Repair or remove it.")
    if record.keys() <= MSEARCH_HEADER:
        return
    given = _named(record, ID)
    key = str(line if given is None else given).strip()
    if is_search_body(record):
        text, kinds = searched(record)
        yield line, key, Query(text, kinds=kinds)
    elif isinstance(text := _named(record, TEXT), str):
        yield line, key, _with_metadata(path, line, text, record.get("metadata"))
    else:
        raise problem(path, line, 'it has neither a "text" string nor a "query" object. Add one, or remove it.')


def _with_metadata(path: Path, line: int, text: str, metadata: Any) -> Query:
    if not isinstance(metadata, dict):
        return Query(text)
    if (version := metadata.get(FORMAT_KEY, FORMAT)) not in range(1, FORMAT + 1):
        raise problem(path, line, f"it is in format {version}, and this qidf reads up to {FORMAT}. Upgrade qidf.")
    leave_out, repo, filters = metadata.get("leave_out", {}), metadata.get("repo"), metadata.get("filter") or []
    if not isinstance(leave_out, dict) or not all(isinstance(text, str) for text in leave_out.values()):
        raise problem(path, line, "`metadata.leave_out` must map document ids to texts. Make the file again.")
    if not isinstance(repo, str | int | None):
        raise problem(path, line, "`metadata.repo` must be one repository's name. For several, use `metadata.filter`.")
    clauses = tuple(filters) if isinstance(filters, list) else (filters,)
    if not all(isinstance(clause, dict) and [*map(type, clause.values())] == [dict] for clause in clauses):
        cause = '`metadata.filter` must be a query clause, such as {"term": {"language": "go"}}, or a list of them.'
        raise problem(path, line, cause)
    return Query(text, leave_out, repo=None if repo in (None, "") else str(repo), filters=clauses)


def _from_topics(path: Path, text: str) -> Iterator[Entry]:
    before, *topics = re.split(r"<top>", text, flags=re.I)
    line = before.count("\n") + 1
    # Classic topics close no tag, and a title may itself hold angle brackets.
    end = r"(?=</?(?:top|num|title|desc|narr|dom|con|def|fac|smry|head)>|\Z)"
    for topic in topics:
        number, title, description = (
            re.search(rf"<{tag}>\s*(?:{label}\s*:)?(.*?){end}", topic, re.I | re.S)
            for tag, label in (("num", "number"), ("title", "topic"), ("desc", "description"))
        )
        if not number or not (wording := title or description):
            raise problem(path, line, "this topic needs a <num>, and a <title> or a <desc>.")
        # Only whole entities: `html.unescape` alone would turn the code `a&not_b` into `a¬_b`.
        words = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), " ".join(wording[1].split()))
        yield line, number[1].strip(), Query(words)
        line += topic.count("\n")


def _from_table(table: Table) -> Iterator[Entry]:
    text = table.column(TEXT)
    assert text is not None
    key = table.column(ID)
    if key is None and table.column(DOCUMENT_ID) is not None:
        # A sheet of ratings names each query by its text, and so serves as both files.
        key = text
    for number, (line, cells) in enumerate(table.rows({"id": key, "query": text}), 1):
        yield line, str(number) if key is None else cells[key], Query(cells[text])


def _from_tabbed(path: Path, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    for number, line in lines:
        if not (cells := TABBED.match(line)):
            raise problem(path, number, f"{quoted(line)} is not an id, a tab and a text, as most lines are. Fix it.")
        key, text = cells[1], cells[2].strip()
        if "\t" in text:
            raise problem(path, number, "it has more than an id and a text. Add a header that names `id` and `query`.")
        # Quotes around a text may mark a phrase. They are the table's only if the id has them too.
        if key[0] == key[-1] == '"':
            key, text = key[1:-1], text.removeprefix('"').removesuffix('"').replace('""', '"')
        yield number, key, Query(text)


def _from_log(lines: list[tuple[int, str]]) -> Iterator[Entry]:
    for number, line in lines:
        text, kinds = searched(body) if is_search_body(body := _parsed(line)) else (line.strip(), frozenset())
        yield number, str(number), Query(text, kinds=kinds)
