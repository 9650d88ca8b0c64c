"""Tables whose columns are found by name, and the JSON exports that hold the same rows."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

from qidf.judgments.input_file import InputFile, NumberedLine, quoted

SEPARATORS = "\t,;|"
#: How far down a header is looked for, under titles and notes.
HEADER_WITHIN_LINES = 30
LONGEST_HEADER_ROW = 10_000
LONGEST_CELL = 4 * 2**20

#: A column's names, in order of preference, as `plain_name` spells them.
QUERY_ID = ("queryid", "qid", "topicid", "queryno", "querynum", "querynumber")
DOCUMENT_ID = ("corpusid", "docid", "documentid", "docno", "did", "pid", "passageid", "doc", "document")
#: Where the exports of Quepid and Search Relevance Workbench, and a search's reply, keep their records.
WRAPPERS = ("judgmentRatings", "querySetQueries", "query_doc_pairs", "queries", "hits", "_source")

Row = tuple[int, list[str]]


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def by_plain_name(record: dict[str, Any]) -> dict[str, Any]:
    return {plain_name(key): value for key, value in record.items()}


def named(values: Mapping[str, Any], names: Sequence[str]) -> Any:
    """The value under the first of `names` that is there."""
    return next((values[name] for name in names if name in values), None)


def records_in(value: Any) -> Iterator[Any]:
    """The records of a JSON value, out of any arrays and wrappers around them."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif not isinstance(value, dict) or "query" in value or "text" in value:
            yield value
        elif wrapper := next((key for key in WRAPPERS if isinstance(value.get(key), list | dict)), None):
            pending.append(value[wrapper])
        elif isinstance(placeholders := value.get("placeholders"), dict):
            # Quepid's export for the Rated Ranking Evaluator.
            yield {"query": placeholders.get("$query"), "ratings": value.get("relevant_documents")}
        else:
            yield value


@dataclass(frozen=True)
class TextTable:
    file: InputFile
    separator: str
    header_line: int
    #: As `plain_name` spells them.
    header: list[str]

    @classmethod
    def find(cls, file: InputFile, *required: Sequence[str]) -> "TextTable | None":
        """The table under the first line that has a different column for each of the `required` sets of names."""
        for number, line in file.head:
            if number > HEADER_WITHIN_LINES or len(line) > LONGEST_HEADER_ROW:
                continue
            for separator in sorted(SEPARATORS, key=lambda mark: (-line.count(mark), mark != ",")):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                header = [plain_name(cell) for cell in cells]
                found = [set(names).intersection(header) for names in required]
                if all(found) and len(set().union(*found)) >= len(required):
                    return cls(file, separator, number, header)
        return None

    def column(self, names: Sequence[str]) -> int | None:
        for name in names:
            places = [at for at, cell in enumerate(self.header) if cell == name]
            if len(places) > 1:
                raise self.file.problem(self.header_line, f"two columns are called `{name}`. Remove or rename one.")
            if places:
                return places[0]
        return None

    def rows(self, needed: Mapping[str, int | None]) -> Iterator[Row]:
        """The rows that hold something, each with a cell in every `needed` column that the table has."""
        width = max(at for at, name in enumerate(self.header) if name) + 1
        for line, raw in self._cells():
            cells = [cell.strip() for cell in raw]
            if not any(cells) or self._is_header(cells):
                continue
            if any(cells[width:]):
                cause = (
                    f"it has more cells than the header's {width}. Put quotes around a cell with {self.separator!r}."
                )
                raise self.file.problem(line, cause)
            for name, at in needed.items():
                if at is not None and at >= len(cells):
                    cause = f"{quoted(self.separator.join(cells))} has no {name}. Complete the row, or remove it."
                    raise self.file.problem(line, cause)
            yield line, cells

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined have a header at each join."""
        same = (len(cell) < 100 and plain_name(cell) == name for cell, name in zip(cells, self.header, strict=False))
        return len(cells) == len(self.header) and all(same)

    def _cells(self) -> Iterator[Row]:
        body = (line for line in self.file.lines if line[0] > self.header_line)
        current: list[NumberedLine] = []

        def texts() -> Iterator[str]:
            for line in body:
                current.append(line)
                yield f"{line[1]}\n"

        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        try:
            for cells in csv.reader(texts(), delimiter=self.separator, skipinitialspace=True, strict=True):
                yield current[0][0], cells
                current.clear()
        except csv.Error:
            if self.separator != "\t":
                cause = 'its quotes do not pair up. Put the whole cell in quotes, and write a quote inside it as "".'
                raise self.file.problem(current[0][0], cause) from None
            # Scripts write tab-separated files without quoting, so a quote there is part of the text.
            yield from ((number, text.split("\t")) for number, text in chain(current, body))
