"""Reading judgments: BEIR, TREC qrels, and tables with named columns."""

import re
from collections.abc import Iterator
from pathlib import Path

from qidf.errors import QidfError
from qidf.judgments.tables import DOCUMENT_ID, QUERY_ID, Table, filled_lines, problem, quoted, read_text

QUERY = (*QUERY_ID, "topic", "query", "querytext", "question")
DOCUMENT = (*DOCUMENT_ID, "id", "path", "file")
GRADE = ("grade", "relevance", "rel", "rating", "judgment", "judgement", "label", "score", "relevancy", "relevant")
#: Columns of numbers that are known not to be grades.
NOT_GRADES = ("", "iteration", "iter", "q0", "id", *QUERY, *DOCUMENT)
#: Spreadsheets write 2 as 2.0 or 2,0. Three zeros could be a thousand.
WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,9})(?:[.,]0{1,2})?")

#: A line number, a query's id, a document's id and a grade.
Entry = tuple[int, str, str, str]


def read_qrels(path: Path) -> dict[str, dict[str, int]]:
    """Grades by query id and document id."""
    text = read_text(path)
    table = Table.find(path, text, QUERY, DOCUMENT)
    qrels: dict[str, dict[str, int]] = {}
    for line, query, document, written in _from_table(table) if table else _from_trec(path, text):
        if not query or not document:
            raise problem(path, line, f"the {'document' if query else 'query'} id is empty. Fill it in.")
        if not (number := WHOLE_NUMBER.fullmatch(written)):
            raise problem(path, line, f"the grade {quoted(written)} is not a whole number. Write 0, 1, 2 and so on.")
        grade = int(number[1])
        if (earlier := qrels.setdefault(query, {}).setdefault(document, grade)) != grade:
            pair = f"document {quoted(document)} for query {quoted(query)}"
            raise problem(path, line, f"{pair} has the grade {grade} here and {earlier} above. Keep one.")
    if not qrels:
        raise QidfError(f"{path} holds no judgments. docs/judgments.md describes the formats.")
    return qrels


def _from_table(table: Table) -> Iterator[Entry]:
    query, document, grade = table.column(QUERY), table.column(DOCUMENT), table.column(GRADE)
    assert query is not None and document is not None
    rows = list(table.rows({"query id": query, "document id": document, "grade": grade}))
    if grade is None and rows:
        # Taking every row as relevant would be wrong if the grades are there under a name that we do not know.
        for at, name in enumerate(table.header):
            if name not in NOT_GRADES and all(WHOLE_NUMBER.fullmatch("".join(row[at : at + 1])) for _, row in rows):
                cause = f"no column is called `grade`. Rename `{name}` if it holds the grades; otherwise remove it."
                raise problem(table.path, table.header_line, cause)
    for line, cells in rows:
        yield line, cells[query], cells[document], "1" if grade is None else cells[grade]


def _from_trec(path: Path, text: str) -> Iterator[Entry]:
    width = None
    for number, line in filled_lines(text):
        if line.lstrip().startswith("#"):
            continue
        # Tabs let an id hold spaces, but some collections mix the two as separators.
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) not in (3, 4) or not all(cells) or re.fullmatch(r"\S+ +Q?0", cells[0]):
            cells = line.split()
        width = width or len(cells)
        if len(cells) not in (3, 4) or len(cells) != width:
            raise problem(
                path,
                number,
                f"{quoted(line)} is not a TREC judgment (`query 0 document grade`), "
                "and no header names the columns. Fix the line, or add the header `query_id,doc_id,grade`.",
            )
        yield number, cells[0], cells[-2], cells[-1]
