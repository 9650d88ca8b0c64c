"""Text files as lines, and as tables whose columns are found by name."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qidf.errors import QidfError

LARGEST_FILE = 256 * 2**20
SEPARATORS = "\t,;|"
#: How far down a header is looked for, under titles and notes.
HEADER_WITHIN_LINES = 30
LONGEST_HEADER = 10_000

#: A column's names, in order of preference, as `plain_name` spells them.
QUERY_ID = ("queryid", "qid", "topicid", "queryno", "querynum", "querynumber")
DOCUMENT_ID = ("corpusid", "docid", "documentid", "docno", "did", "pid", "passageid", "doc", "document")

Row = tuple[int, list[str]]


def read_text(path: Path) -> str:
    """The file's text, with every kind of line ending as a newline."""
    too_large = QidfError(f"{path} is over the limit of {LARGEST_FILE // 2**20} MiB. Use a sample of its lines.")
    if path.stat().st_size > LARGEST_FILE:
        raise too_large
    not_text = QidfError(f"{path} is not UTF-8 text. Unpack it if it is compressed, or save it again as UTF-8.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            # A pipe has no size to check beforehand.
            text = file.read(LARGEST_FILE + 1)
    except UnicodeDecodeError:
        raise not_text from None
    if len(text) > LARGEST_FILE:
        raise too_large
    if "\0" in text:
        raise not_text
    return text


def filled_lines(text: str) -> list[tuple[int, str]]:
    """The lines that hold something, numbered as an editor does: `splitlines` would also break at form feeds."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def problem(path: Path, line: int, cause: str) -> QidfError:
    return QidfError(f"{path}, line {line}: {cause}")


def quoted(value: str) -> str:
    return repr(value if len(value) <= 60 else f"{value[:60]}...")


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    header_line: int
    header: list[str]
    body: str

    @classmethod
    def find(cls, path: Path, text: str, *required: Sequence[str]) -> "Table | None":
        """The table under the first line that has a different column for each of the `required` sets of names."""
        start = 0
        for number in range(1, HEADER_WITHIN_LINES + 1):
            end = text.find("\n", start) + 1 or len(text)
            line, start = text[start:end].rstrip("\n"), end
            if len(line) > LONGEST_HEADER:
                continue
            for separator in sorted(SEPARATORS, key=lambda mark: (-line.count(mark), mark != ",")):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                header = [plain_name(cell) for cell in cells]
                found = [set(names).intersection(header) for names in required]
                if all(found) and len(set().union(*found)) >= len(required):
                    return cls(path, separator, number, header, text[end:])
        return None

    def column(self, names: Sequence[str]) -> int | None:
        for name in names:
            places = [at for at, cell in enumerate(self.header) if cell == name]
            if len(places) > 1:
                raise problem(self.path, self.header_line, f"two columns are called `{name}`. Remove or rename one.")
            if places:
                return places[0]
        return None

    def rows(self, needed: Mapping[str, int | None]) -> Iterator[Row]:
        """The rows that hold something, each with a cell in every `needed` column that the table has."""
        width = max(at for at, name in enumerate(self.header) if name) + 1
        for line, raw in self._cells():
            cells = [cell.strip() for cell in raw]
            if not any(cells) or (plain_name(cells[0]) == self.header[0] and [*map(plain_name, cells)] == self.header):
                continue
            if any(cells[width:]):
                cause = (
                    f"it has more cells than the header's {width}. Put quotes around a cell with {self.separator!r}."
                )
                raise problem(self.path, line, cause)
            for name, at in needed.items():
                if at is not None and at >= len(cells):
                    cause = f"{quoted(self.separator.join(cells))} has no {name}. Complete the row, or remove it."
                    raise problem(self.path, line, cause)
            yield line, cells

    def _cells(self) -> list[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE))
        reader = csv.reader(io.StringIO(self.body), delimiter=self.separator, skipinitialspace=True, strict=True)
        rows: list[Row] = []
        line = first = self.header_line + 1
        try:
            for cells in reader:
                rows.append((line, cells))
                line = first + reader.line_num
        except csv.Error:
            if self.separator != "\t":
                cause = 'its quotes do not pair up. Put the whole cell in quotes, and write a quote inside it as "".'
                raise problem(self.path, line, cause) from None
            # Scripts write tab-separated files without quoting, so a quote there is part of the text.
            return [(number, text.split("\t")) for number, text in enumerate(self.body.split("\n"), first)]
        return rows
