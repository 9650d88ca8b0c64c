"""Reading queries: BEIR, TREC topics, tables, JSON exports, and logs."""

import html
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from more_itertools import split_before

from qidf.cluster.request import Json
from qidf.judgments.input_file import InputFile, parsed, quoted
from qidf.judgments.logs import SearchCounter, SlowEntry, is_search_body, searched
from qidf.judgments.tables import DOCUMENT_ID, QUERY_ID, TextTable, by_plain_name, named, records_in

#: The version of what qidf keeps in a BEIR query's `metadata`, and the key that holds it. 2 added `repo` and `filter`.
FORMAT, FORMAT_KEY = 2, "qidf_format"
ID_COLUMNS = (*QUERY_ID, "id", "topic", "num", "number")
TEXT_COLUMNS = (
    "querytext",
    "userquery",
    "text",
    "query",
    "question",
    "queries",
    "querystring",
    "searchterm",
    "searchquery",
    "keywords",
    "q",
    "title",
)
RATING_KEYS = ("ratings", *DOCUMENT_ID)
MSEARCH_HEADER = {"index", "preference", "routing", "search_type", "request_cache", "ignore_unavailable"}
TABBED = re.compile(r" *(\S+) *\t(.*)")
#: What programs put near the start of each line that they log: a time, a level, or a request.
LOG_LINE = re.compile(
    r".{0,80}?(\d\d:\d\d:\d\d|\blevel=\w|\b(GET|POST) /\S*\?)"
    r"|\W{0,2}(\d{4}[-/]\d\d[-/]\d\d|1\d{9}(\d{3})?\b|INFO\b|DEBUG\b)"
)
NO_TEXT = "searches with no text"


@dataclass(frozen=True, slots=True)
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


#: A line number, an id (None where the line number serves), a query, and the index that a slow log says it was for.
#: A log has millions of these, so they are plain tuples, and a query may be only its text.
QueryEntry = tuple[int, str | None, Query | str, str | None]


def entries_in(file: InputFile) -> Iterator[QueryEntry]:
    """The queries in the file's order. The format is told from the content, and the suffix settles doubts."""
    head, tabular = file.head, file.suffix in (".csv", ".tsv")
    if isinstance(file.document, dict | list) and (len(head) > 1 or file.suffix == ".json" or "{" in head[0][1]):
        return _from_document(file)
    if file.is_json_lines() and (file.suffix.endswith(("json", "jsonl")) or not _mixes_bodies_and_texts(file)):
        return _from_json_lines(file)
    if any(SlowEntry.from_text(line) for _, line in head):
        return _from_slow_text(file)
    if not tabular and re.search(r"^[ \t]*<top>\s*<num>", "\n".join(line for _, line in head), re.I | re.M):
        return _from_topics(file)
    table = TextTable.find(file, ID_COLUMNS, TEXT_COLUMNS) or TextTable.find(file, DOCUMENT_ID, TEXT_COLUMNS)
    if table and (tabular or _has_rows(table)):
        return _from_table(table)
    table = TextTable.find(file, TEXT_COLUMNS)
    # A log that is a table, such as `time,user,query`, has one under any name.
    is_regular = table and len(table.header) > 1 and table.header_line == head[0][0] and _has_rows(table)
    if table and (is_regular or (tabular and not _follows_a_row(table))):
        return _from_table(table)
    if 2 * sum(bool(TABBED.match(line)) for _, line in head) > len(head):
        return _from_tabbed(file)
    if tabular and head:
        raise file.problem(
            head[0][0],
            f"{quoted(head[0][1])} is not a header that names a query column. "
            "Add the header `id,query`, or, if each line is one query, rename the file to end in .txt.",
        )
    if 3 * len(logged := [line for line in head if LOG_LINE.match(line[1])]) > len(head):
        raise file.problem(
            logged[0][0],
            f"{quoted(logged[0][1])} looks like a line of a program's log, and qidf cannot tell which part of it is "
            'the query. Extract the queries, one to a line or as {"query": "..."}, or give the search slow log.',
        )
    return _from_plain_lines(file)


def _mixes_bodies_and_texts(file: InputFile) -> bool:
    records = [parsed(line) for _, line in file.head]
    return any(map(is_search_body, records)) and any(not line.lstrip().startswith("{") for _, line in file.head)


def _has_rows(table: TextTable) -> bool:
    """In a log, `id, text` may be somebody's query. A header has rows of its own shape under it."""
    below = [table.separator in line for number, line in table.file.head if number > table.header_line]
    return 2 * sum(below) > len(below)


def _follows_a_row(table: TextTable) -> bool:
    """Whether the supposed header is rather a query, such as `title`, in a table that has no header."""
    above = next((line for number, line in table.file.head if number == table.header_line - 1), "")
    return sum(bool(cell.strip()) for cell in above.split(table.separator)) >= sum(map(bool, table.header))


def _from_document(file: InputFile) -> Iterator[QueryEntry]:
    reader = _RecordReader(file, is_log=False)
    for at, record in enumerate(records_in(file.document), 1):
        if isinstance(record, str):
            yield at, None, record, None
        elif _is_texts_by_id(record):
            yield from ((at, key, text, None) for key, text in record.items())
        else:
            yield from reader.entries(at, record)


def _is_texts_by_id(record: Any) -> bool:
    if not isinstance(record, dict) or not all(isinstance(value, str) for value in record.values()):
        return False
    return named(
        by_plain_name(record), (*TEXT_COLUMNS, "message", "msg", "level", "source")
    ) is None and not SlowEntry.from_json(record)


def _from_json_lines(file: InputFile) -> Iterator[QueryEntry]:
    records = [by_plain_name(record) for _, line in file.head if isinstance(record := parsed(line), dict)]
    # A log holds other events too, and may have been copied in mid-line. A set of queries with ids must be whole.
    is_log = not all(
        named(record, ID_COLUMNS) is not None and isinstance(named(record, TEXT_COLUMNS), str) for record in records
    )
    reader = _RecordReader(file, is_log)
    for number, line in file.filled_lines():
        for record in records_in(parsed(line)):
            yield from reader.entries(number, record)


class _RecordReader:
    def __init__(self, file: InputFile, is_log: bool) -> None:
        self._file, self._is_log, self._searches = file, is_log, SearchCounter()

    def entries(self, line: int, record: Any) -> Iterator[QueryEntry]:
        file = self._file
        if not isinstance(record, dict):
            cause = (
                "it is not one whole JSON object. Repair or remove it. A file of over 32 MiB needs one on each line."
            )
            self._skip(line, "lines that are not whole JSON objects", cause)
        elif slow := SlowEntry.from_json(record):
            yield from self.slow_entries(line, slow)
        elif not record.keys() <= MSEARCH_HEADER:
            values = by_plain_name(record)
            given, text = named(values, ID_COLUMNS), named(values, TEXT_COLUMNS)
            key = None if given is None else str(given).strip()
            if (
                isinstance(text, str)
                and not values.keys().isdisjoint(RATING_KEYS)
                and values.keys().isdisjoint(QUERY_ID)
            ):
                # As in a sheet of ratings, the text is the id.
                key = text.strip()
            if is_search_body(record) and not isinstance(text, str):
                yield from _from_body(file, line, key, record)
            elif isinstance(text, str):
                yield line, key, _with_metadata(file, line, text, record.get("metadata")), None
            else:
                keys = quoted(", ".join(record))
                cause = (
                    f'it has neither a "text" string nor a "query", but {keys}. Rename the key that holds the query.'
                )
                self._skip(line, 'records with no "query" or "text"', cause)

    def slow_entries(self, line: int, slow: SlowEntry) -> Iterator[QueryEntry]:
        if (body := slow.body()) is None:
            self._file.skipped["lines whose search is cut short"] += 1
            return
        text, kinds = searched(body) if is_search_body(body) else ("", frozenset[str]())
        if not self._searches.is_new(text, slow):
            self._file.skipped["further lines of the same search"] += 1
        elif not text.strip():
            self._file.skipped[NO_TEXT] += 1
        else:
            yield line, None, Query(text, kinds=kinds), slow.index_name

    def _skip(self, line: int, reason: str, cause: str) -> None:
        if not self._is_log:
            raise self._file.problem(line, cause)
        self._file.skipped[reason] += 1
        self._file.first_problem = self._file.first_problem or self._file.problem(line, cause)


def _from_body(file: InputFile, line: int, key: str | None, body: Json) -> Iterator[QueryEntry]:
    text, kinds = searched(body)
    if text or key:
        yield line, key, Query(text, kinds=kinds), None
    else:
        file.skipped[NO_TEXT] += 1


def _with_metadata(file: InputFile, line: int, text: str, metadata: Any) -> Query | str:
    if not isinstance(metadata, dict):
        return text
    if (version := metadata.get(FORMAT_KEY, FORMAT)) not in range(1, FORMAT + 1):
        raise file.problem(line, f"it is in format {version}, and this qidf reads up to {FORMAT}. Upgrade qidf.")
    leave_out, repo, filters = metadata.get("leave_out", {}), metadata.get("repo"), metadata.get("filter") or []
    if not isinstance(leave_out, dict) or not all(isinstance(text, str) for text in leave_out.values()):
        raise file.problem(line, "`metadata.leave_out` must map document ids to texts. Make the file again.")
    if not isinstance(repo, str | int | None):
        raise file.problem(line, "`metadata.repo` must be one repository's name. For several, use `metadata.filter`.")
    clauses = tuple(filters) if isinstance(filters, list) else (filters,)
    if not all(isinstance(clause, dict) and [*map(type, clause.values())] == [dict] for clause in clauses):
        cause = '`metadata.filter` must be a query clause, such as {"term": {"language": "go"}}, or a list of them.'
        raise file.problem(line, cause)
    return Query(text, leave_out, repo=None if repo in (None, "") else str(repo), filters=clauses)


def _from_slow_text(file: InputFile) -> Iterator[QueryEntry]:
    reader = _RecordReader(file, is_log=True)
    for number, line in file.filled_lines():
        if slow := SlowEntry.from_text(line):
            yield from reader.slow_entries(number, slow)
        else:
            file.skipped["lines that are not of the search slow log"] += 1


def _from_topics(file: InputFile) -> Iterator[QueryEntry]:
    # Classic topics close no tag, and a title may itself hold angle brackets.
    end = r"(?=</?(?:top|num|title|desc|narr|dom|con|def|fac|smry|head)>|\Z)"
    for lines in split_before(file.lines, lambda line: "<top>" in line[1].lower()):
        for topic in re.split(r"<top>", "\n".join(text for _, text in lines), flags=re.I)[1:]:
            number, title, description = (
                re.search(rf"<{tag}>\s*(?:{label}\s*:)?(.*?){end}", topic, re.I | re.S)
                for tag, label in (("num", "number"), ("title", "topic"), ("desc", "description"))
            )
            if not number or not (wording := title or description):
                raise file.problem(lines[0][0], "this topic needs a <num>, and a <title> or a <desc>.")
            # Only whole entities: `html.unescape` alone would turn the code `a&not_b` into `a¬_b`.
            words = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), " ".join(wording[1].split()))
            yield lines[0][0], number[1].strip(), words, None


def _from_table(table: TextTable) -> Iterator[QueryEntry]:
    text, key, document = table.column(TEXT_COLUMNS), table.column(ID_COLUMNS), table.column(DOCUMENT_ID)
    assert text is not None
    if document is not None and (key is None or (table.header[key] == "id" and key > document)):
        # A sheet of ratings names each query by its text, and so serves as both files.
        key = text
    for number, (line, cells) in enumerate(table.rows({"id": key, "query": text}), 1):
        yield line, str(number) if key is None else cells[key], cells[text], None


def _from_tabbed(file: InputFile) -> Iterator[QueryEntry]:
    for number, line in file.filled_lines():
        if not (cells := TABBED.match(line)):
            raise file.problem(number, f"{quoted(line)} is not an id, a tab and a text, as most lines are. Fix it.")
        key, text = cells[1], cells[2].strip()
        if "\t" in text:
            raise file.problem(number, "it has more than an id and a text. Add a header that names `id` and `query`.")
        # Quotes around a text may mark a phrase. They are the table's only if the id has them too.
        if key[0] == key[-1] == '"':
            key, text = key[1:-1], text.removeprefix('"').removesuffix('"').replace('""', '"')
        yield number, key, text, None


def _from_plain_lines(file: InputFile) -> Iterator[QueryEntry]:
    for number, line in file.lines:
        if (text := line.strip()).startswith("{") and is_search_body(body := parsed(text)):
            yield from _from_body(file, number, None, body)
        elif text:
            yield number, None, text, None
