"""A user's file of queries or judgments, read once, a line at a time."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import orjson

from qidf import progress
from qidf.errors import QidfError

LARGEST_FILE = 256 * 2**20
#: The most that is held in memory whole: a line, a JSON document, or a file whose encoding is not known.
LARGEST_WHOLE = 32 * 2**20
#: The format is told from so many lines.
HEAD_LINES = 200
#: What Excel saves as "CSV UTF-8" and as "CSV". Its "Unicode text" has a byte order mark. Any bytes are Latin-1.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
PROGRESS_STEP = 2**20

#: A line's number, as an editor shows it, and its text.
NumberedLine = tuple[int, str]


def quoted(value: str) -> str:
    return repr(value if len(value) <= 60 else f"{value[:60]}...")


def parsed(text: str) -> Any:
    """The JSON object or array that `text` is, or None."""
    try:
        return orjson.loads(text) if re.match(r"\s*[{[]", text) else None
    except orjson.JSONDecodeError:
        return None


def _as_utf8(data: bytes) -> tuple[bytes, str | None]:
    """`data` in UTF-8 with no byte order mark, and the encoding that it came in."""
    from bs4.dammit import UnicodeDammit  # Slow to load.

    decoded = UnicodeDammit(data, user_encodings=ENCODINGS)
    return (decoded.unicode_markup or "").encode(), decoded.original_encoding


class InputFile:
    def __init__(self, path: Path, stream: IO[bytes], advance: progress.Advance) -> None:
        self.path, self._advance = path, advance
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self._remarks: list[str] = []
        #: How many rows or lines were not used, by the reason.
        self.skipped: Counter[str] = Counter()
        #: Why the first record was skipped: the error to show if no record can be used.
        self.first_problem: QidfError | None = None
        #: The file's value, where all of it is one JSON object or array.
        self.document: Any = None
        start = stream.read(LARGEST_WHOLE + 1)
        if len(start) > LARGEST_WHOLE:
            parts = [io.BytesIO(start + stream.readline(LARGEST_WHOLE)), stream]
        else:
            start, encoding = _as_utf8(start)
            parts = [io.BytesIO(start)]
            if re.match(rb"\s*[{[]", start):
                with suppress(orjson.JSONDecodeError):
                    self.document = orjson.loads(start)
            if encoding in ENCODINGS[1:]:
                self.remark(f"it is not UTF-8, and was read as {encoding}")
        lines, self._size = self._lines(parts), 0
        first: list[NumberedLine] = []
        for line in lines:
            first.append(line)
            if len(first) == HEAD_LINES or self._size > LARGEST_WHOLE // 4:
                break
        #: Every line. It can be read only once.
        self.lines = chain(first, lines)
        #: The first lines that hold something.
        self.head = [line for line in first if line[1].strip()]

    def _lines(self, parts: list[IO[bytes]]) -> Iterator[NumberedLine]:
        number = reported = 0
        while parts:
            reader = io.TextIOWrapper(parts.pop(0), "utf-8-sig", errors="replace")
            while line := reader.readline(LARGEST_WHOLE):
                number += 1
                self._size += len(line)
                if "\0" in line:
                    raise QidfError(
                        f"{self.path} is not text. Export a workbook or a Parquet file as CSV, unpack an archive, or "
                        "end a gzipped file's name in .gz. A file of over 32 MiB must be UTF-8."
                    )
                if self._size - reported >= PROGRESS_STEP:
                    self._advance(self._size // PROGRESS_STEP - reported // PROGRESS_STEP)
                    reported = self._size
                    if len(line) == LARGEST_WHOLE:
                        raise self.problem(number, "it is over the limit of 32 MiB. Put each record on its own line.")
                    if self._size > LARGEST_FILE:
                        raise _too_large(self.path)
                yield number, line.rstrip("\n")

    def filled_lines(self) -> Iterator[NumberedLine]:
        return (line for line in self.lines if line[1].strip())

    def is_json_lines(self) -> bool:
        objects = sum(isinstance(parsed(text), dict) for _, text in self.head)
        return self.suffix in (".json", ".jsonl", ".ndjson") or 2 * objects > len(self.head)

    def problem(self, line: int, cause: str) -> QidfError:
        """`line` counts records where the file is one JSON document."""
        return QidfError(f"{self.path}, {'line' if self.document is None else 'record'} {line}: {cause}")

    def remark(self, clause: str) -> None:
        self._remarks.append(clause)

    def holds_none(self, what: str) -> QidfError:
        """The error for a file that gave nothing."""
        said = " ".join([f"{self.path} holds no {what}.", *self.notes(), "docs/judgments.md describes the formats."])
        return self.first_problem or QidfError(said)

    def notes(self) -> list[str]:
        """How the file was read, where the user might expect otherwise."""
        counts = [f"{reason} ({count:,})" for reason, count in self.skipped.most_common() if count]
        clauses = [*self._remarks, *([f"skipped {', '.join(counts)}"] if counts else [])]
        return [f"{self.path.name}: {'; '.join(clauses)}."] if clauses else []


def _too_large(path: Path) -> QidfError:
    return QidfError(f"{path} is over the limit of {LARGEST_FILE // 2**20} MiB. Use a sample of its lines.")


@contextmanager
def opened(path: Path) -> Iterator[InputFile]:
    if (size := path.stat().st_size) > LARGEST_FILE:
        raise _too_large(path)
    packed = path.suffix.lower() == ".gz"
    try:
        with (
            gzip.open(path) if packed else path.open("rb") as stream,
            progress.task(f"Reading {path.name}, in MiB", (not packed and size // PROGRESS_STEP) or 0) as advance,
        ):
            yield InputFile(path, cast(IO[bytes], stream), advance)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise QidfError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None
