"""The functions of a source tree, each with its doc comment."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qidf import progress
from qidf.errors import QidfError
from qidf.judgments.outline import GRAMMARS, outline

VENDORED = ("node_modules", "site-packages", "dist-packages", "vendor", "_vendor", "__pycache__")
TESTS = ("test", "tests", "testdata", "__tests__", "idle_test", "spec")
#: Larger files are generated or minified.
LARGEST_SOURCE = 2**20

DOCSTRING = re.compile(r"""[a-zA-Z]{0,2}("{3}|'{3}|"|')(.*)\1""", re.S)
DIRECTIVE = re.compile(
    r"go:\w|nolint|lint:|\+build|eslint-|@ts-|prettier-|istanbul |rubocop:|phpcs:|NOLINT|:\w+:$|frozen_string_literal"
)
#: What ends a first paragraph without an empty line: a tag, a section's heading, or an example.
SECTION = re.compile(
    r"@\w|:(param|type|returns?|rtype|raises?)\b|(Args|Arguments|Parameters|Returns|Raises|Yields|Examples?):?$"
    r"|<(p|pre)>|>>>|```"
)


@dataclass(frozen=True)
class Function:
    #: With forward slashes, relative to the root.
    path: str
    name: str
    line: int
    #: The function's source, without its comments or its docstring.
    code: str
    #: The whole doc comment as written, or "".
    comment: str
    #: The comment's first paragraph on one line, without comment markers, or "".
    summary: str


def source_files(root: Path) -> list[Path]:
    """The files to parse, in one order on any system. Hidden, vendored and test folders are passed over."""
    if not root.is_dir():
        raise QidfError(f"{root} is not a folder. Name the folder that holds the source code.")
    found = []
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != "." and name.lower() not in (*VENDORED, *TESTS))
        for name in sorted(names):
            file = Path(folder, name)
            if file.suffix in GRAMMARS and name[0] != "." and not name.endswith(".min.js"):
                readable = file.is_file() and not file.is_symlink() and os.access(file, os.R_OK)
                if readable and file.stat().st_size <= LARGEST_SOURCE:
                    found.append(file)
    return found


def functions_in(root: Path) -> Iterator[Function]:
    """Every function and method below `root`, documented or not, by file and then by position."""
    files = source_files(root)
    with progress.task("Reading source files", len(files)) as advance:
        for file in files:
            yield from functions_of(root, file)
            advance(1)


def functions_of(root: Path, file: Path) -> Iterator[Function]:
    path = relative_path(root, file)
    parsed = outline(file.read_bytes().removeprefix(codecs.BOM_UTF8), file.suffix)
    line, counted = 1, 0
    for definition in sorted(parsed.definitions, key=lambda definition: definition.span[0]):
        line += parsed.source.count(b"\n", counted, definition.span[0])
        counted = definition.span[0]
        comment = parsed.text(definition.comment) if definition.comment else ""
        yield Function(path, definition.name, line, parsed.code(definition.span), comment, summary_of(comment))


def relative_path(root: Path, file: Path) -> str:
    # A name that is not UTF-8 could be written to no JSON file, and sent to no cluster.
    return os.fsencode(file.relative_to(root).as_posix()).decode(errors="replace")


def unmarked_lines(comment: str) -> list[str]:
    """A comment's lines without the language's comment markers."""
    if docstring := DOCSTRING.fullmatch(comment):
        text, marker = docstring[2], ""
    elif comment.startswith("/*"):
        text, marker = comment[2:].removesuffix("*/").rstrip("*"), "*"
    elif comment.startswith("=begin"):
        text, marker = comment.partition("\n")[2].removesuffix("=end"), ""
    else:
        text, marker = comment, "/#"
    return [line.strip().lstrip(marker).strip() for line in text.splitlines()]


def summary_of(comment: str) -> str:
    paragraph: list[str] = []
    for line in unmarked_lines(comment):
        if DIRECTIVE.match(line):
            continue
        if not paragraph:
            line = re.sub(r"^(<p>|@(brief|summary|description|desc)\b)", "", line, flags=re.I)
        worded = any(map(str.isalnum, line))
        if SECTION.match(line) or (paragraph and not worded):
            break
        if worded:
            paragraph += line.split()
    return " ".join(paragraph)
