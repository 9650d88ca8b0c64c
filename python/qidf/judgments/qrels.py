"""Reading judgments: BEIR, TREC qrels, tables with named columns, and JSON exports."""

import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from more_itertools import spy

from qidf.errors import QidfError
from qidf.judgments.input_file import InputFile, parsed, quoted
from qidf.judgments.tables import DOCUMENT_ID, QUERY_ID, Row, TextTable, by_plain_name, named, records_in

QUERY_COLUMNS = (*QUERY_ID, "topic", "query", "querytext", "question")
DOCUMENT_COLUMNS = (*DOCUMENT_ID, "id", "path", "file")
GRADE_COLUMNS = ("grade", "relevance", "rel", "rating", "judgment", "judgement", "label", "relevancy", "relevant")
GRADE_ENDS = re.compile(r"(relevan(t|ce|cy)|grade|rating|judge?ment|label|gain|stars|iscorrect)(score|level|value)?$")
#: Columns that are known not to hold grades.
NOT_GRADES = re.compile(
    r"(iter|iteration|q0|rank|position|docposition|line|judge|rater|annotator|assessor|user|author|split|subset|repo"
    r"|lang|language|title|text|url|notes?|comments?|reason|explanation|date|time|timestamp|unnamed\d*|.*id|.*name)$"
)
NEGATIVE = re.compile(r"(ir|not|non)relevant|wrong|incorrect|bad|skip")
GRADE_WORDS = dict.fromkeys(("true", "yes", "y", "relevant", "wahr", "vrai", "verdadero"), 1)
GRADE_WORDS |= dict.fromkeys(("false", "no", "n", "irrelevant", "not relevant", "falsch", "faux", "falso"), 0)
UNRATED = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
NUMBER = re.compile(r"([+-]?(?:[0-9]{1,9}(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]{1,2})?) ?(%?)")
THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
#: A column under an unknown name is taken for grades only if none is higher.
HIGHEST_GUESSED = 10
#: A column of words with no more distinct values than this may be a scale.
MOST_LEVELS = 7
MOST_JUDGMENTS = 2_000_000

#: A line number, a query's id, a document's id, and the grade that each judge gave, as written.
JudgmentEntry = tuple[int, str, str, Sequence[str]]


def qrels_in(file: InputFile) -> dict[str, dict[str, float]]:
    """Grades by query id and document id. An export may have a query's text in place of its id."""
    table = None
    if file.document is not None or file.is_json_lines():
        entries = _from_json(file)
    else:
        entries = (
            _from_table(table) if (table := TextTable.find(file, QUERY_COLUMNS, DOCUMENT_COLUMNS)) else _from_trec(file)
        )
    # Only where a comma marks decimals does a spreadsheet separate cells with semicolons.
    decimal_commas = table is not None and table.separator == ";"
    qrels: dict[str, dict[str, float]] = {}
    for count, (line, query, document, written) in enumerate(entries):
        if count == MOST_JUDGMENTS:
            raise QidfError(f"{file.path} is over the limit of {MOST_JUDGMENTS:,} judgments. Use fewer queries.")
        grades = [_grade(file, line, one, decimal_commas) for one in written if one.lower() not in UNRATED]
        if not grades:
            file.skipped["rows with no grade"] += 1
            continue
        if not query or not document:
            raise file.problem(line, f"the {'document' if query else 'query'} id is empty. Fill it in.")
        grade = grades[0] if len(grades) == 1 else fmean(grades)
        if (earlier := qrels.setdefault(query, {}).setdefault(document, grade)) != grade:
            pair = f"document {quoted(document)} for query {quoted(query)}"
            raise file.problem(line, f"{pair} has the grade {grade:g} here and {earlier:g} above. Keep one.")
    if not qrels:
        raise file.holds_none("judgments")
    return qrels


def _value(written: str) -> float | None:
    if not (number := NUMBER.fullmatch(written := written.lower())):
        return GRADE_WORDS.get(written)
    value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    return int(value) if value.is_integer() else value


def _grade(file: InputFile, line: int, written: str, decimal_commas: bool) -> float:
    if (value := _value(written)) is None:
        raise file.problem(
            line, f"the grade {quoted(written)} is not a number, TRUE or FALSE. Write 0 if not relevant."
        )
    if THOUSANDS.fullmatch(written) and not decimal_commas:
        raise file.problem(line, f"the comma in the grade {written!r} may mark thousands or decimals. Use a point.")
    return value


def _grade_names(names: Sequence[str]) -> list[str]:
    """The names that say that they hold a grade, the surest first. Beside another, `score` is the engine's."""
    others = (name for name in names if GRADE_ENDS.search(name) and not NEGATIVE.search(name))
    return list(
        dict.fromkeys([*(name for name in GRADE_COLUMNS if name in names), *others, *{"score"}.intersection(names)])
    )


def _grade_columns(file: InputFile, line: int, names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns that hold grades, judged by the first `rows`. One that might is never passed over in silence."""
    cells = {
        at: [row[at] for row in rows if at < len(row) and row[at].lower() not in UNRATED]
        for at, name in enumerate(names)
        if name not in (*QUERY_COLUMNS, *DOCUMENT_COLUMNS) and not NOT_GRADES.match(name) and (name or at > 0)
    }
    values = {at: [*map(_value, column)] for at, column in cells.items() if column}
    possible = [at for at in values if {*values[at]} != {None} or 1 < len({*cells[at]}) <= MOST_LEVELS]

    def listed(columns: Sequence[int]) -> str:
        return ", ".join(f"`{names[at] or f'column {at + 1}'}`" for at in columns)

    if called := _grade_names(names):
        if names.count(called[0]) > 1:
            raise file.problem(line, f"two columns are called `{called[0]}`. Remove or rename one.")
        chosen = [names.index(called[0])]
        if called[0] not in GRADE_COLUMNS and len(rivals := [name for name in called if name != "score"]) > 1:
            raise file.problem(line, f"`{rivals[0]}` and `{rivals[1]}` may both be grades. Rename one to `grade`.")
        if others := [at for at in possible if at not in chosen and None not in values[at]]:
            file.remark(f"the grades are from {listed(chosen)}, and not from {listed(others)}")
        return chosen
    if not possible:
        file.remark("no column holds grades, so every row counts as relevant")
        return []
    on_a_scale = all(value is not None and value <= HIGHEST_GUESSED for at in possible for value in values[at])
    # Quepid exports a book with a column for each judge, under that judge's name.
    is_book = list(names[:2]) == ["query", "docid"] and possible == list(values) and len(cells) == len(names) - 2
    # A column of rounds or judges' numbers has no 0.
    is_clear = len(possible) == 1 and 0 in values[possible[0]] and not NEGATIVE.search(names[possible[0]])
    if not on_a_scale or not (is_book or is_clear):
        cause = (
            f"no column is called `grade`. Rename {listed(possible[:1])} if it holds the grades; otherwise remove it."
        )
        raise file.problem(line, cause)
    file.remark(f"the grades are {'the mean of' if len(possible) > 1 else 'from'} {listed(possible)}")
    return possible


def _from_rows(file: InputFile, line: int, names: list[str], rows: Iterator[Row]) -> Iterator[JudgmentEntry]:
    query, document = (
        next(names.index(name) for name in usual if name in names) for usual in (QUERY_COLUMNS, DOCUMENT_COLUMNS)
    )
    first, rows = spy(rows, MOST_JUDGMENTS if not _grade_names(names) else 1000)
    columns = _grade_columns(file, line, names, [cells for _, cells in first])
    for number, cells in rows:
        # Quepid writes a query that has no ratings as a row of one cell.
        if document >= len(cells) and not (columns and len(cells) == 1 and names[0] == "query"):
            raise file.problem(number, f"{quoted(' '.join(cells))} has no document id. Complete the row, or remove it.")
        cells += [""] * (len(names) - len(cells))
        yield number, cells[query], cells[document], [cells[at] for at in columns] or ["1"]


def _from_table(table: TextTable) -> Iterator[JudgmentEntry]:
    rows = table.rows({"query id": table.column(QUERY_COLUMNS)})
    table.column(DOCUMENT_COLUMNS)  # Refuses two columns of one name.
    return _from_rows(table.file, table.header_line, table.header, rows)


def _written(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _from_json(file: InputFile) -> Iterator[JudgmentEntry]:
    lines = ((number, record) for number, line in file.filled_lines() for record in records_in(parsed(line)))
    flat: list[tuple[int, dict[str, Any]]] = []
    for line, record in lines if file.document is None else enumerate(records_in(file.document), 1):
        if not isinstance(record, dict):
            raise file.problem(line, "it is not one whole JSON object. Repair or remove it.")
        values = by_plain_name(record)
        query = named(values, QUERY_COLUMNS)
        if isinstance(query, dict | list | None):
            # ranx, pytrec_eval and MTEB: grades by query and document.
            for key, ratings in record.items():
                yield from _from_ratings(file, line, key.strip(), ratings)
        elif "ratings" in values:
            yield from _from_ratings(file, line, _written(query), values["ratings"] or {})
        elif named(values, DOCUMENT_COLUMNS) is None:
            raise file.problem(line, f'it has no "doc_id", but {quoted(", ".join(record))}. Rename its key.')
        elif isinstance(judges := values.get("judgements"), list):
            # A book from Quepid.
            yield line, _written(query), _written(named(values, DOCUMENT_COLUMNS)), [_rating(judge) for judge in judges]
        elif len(flat) <= MOST_JUDGMENTS:
            flat.append((line, values))
    if flat:
        names = list(dict.fromkeys(name for _, values in flat for name in values))
        rows = ((line, [_written(values.get(name)) for name in names]) for line, values in flat)
        yield from _from_rows(file, flat[0][0], names, rows)


def _rating(value: Any) -> str:
    """A grade that is given bare, or in an object."""
    return _written(named(values, _grade_names([*values])) if (values := _object(value)) else value)


def _object(value: Any) -> Mapping[str, Any]:
    return by_plain_name(value) if isinstance(value, dict) else {}


def _from_ratings(file: InputFile, line: int, query: str, ratings: Any) -> Iterator[JudgmentEntry]:
    if isinstance(ratings, dict):
        yield from ((line, query, document.strip(), [_rating(grade)]) for document, grade in ratings.items())
    elif isinstance(ratings, list):
        for one in ratings:
            values = _object(one)
            yield (
                line,
                query,
                _written(named(values, DOCUMENT_COLUMNS) if values else one),
                [_rating(one) if values else "1"],
            )
    else:
        raise file.problem(line, f'{quoted(query)} has no grades by document, as in {{"q1": {{"src/app.py": 2}}}}.')


def _from_trec(file: InputFile) -> Iterator[JudgmentEntry]:
    width = None
    for number, line in file.filled_lines():
        if line.lstrip().startswith("#"):
            continue
        # Tabs let an id hold spaces, but some collections mix the two as separators.
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) not in (3, 4) or not all(cells) or re.fullmatch(r"\S+ +Q?0", cells[0]):
            cells = line.split()
        width = width or len(cells)
        if len(cells) not in (3, 4) or len(cells) != width:
            raise file.problem(
                number,
                f"{quoted(line)} is not a TREC judgment (`query 0 document grade`), "
                "and no header names the columns. Fix the line, or add the header `query_id,doc_id,grade`.",
            )
        yield number, cells[0], cells[-2], cells[-1:]
