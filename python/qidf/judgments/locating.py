"""Which of an index's documents belong to which source file.

An index seldom spells a path as the source tree does: it adds a repository's name or an absolute folder, or it was
built from a subfolder. One scan tries every such alignment, and the one that explains the most files is kept. A
match on the end of a path alone would confuse `a/README.md` with `b/README.md`.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from qidf import progress
from qidf.cluster.client import Cluster
from qidf.cluster.dsl import everything, has_field
from qidf.cluster.mapping import values_at
from qidf.cluster.request import Json
from qidf.cluster.searching import count, hits_of, scan, search
from qidf.cluster.target import Index
from qidf.errors import QidfError

ID = "_id"
PATH_NAME = re.compile(r"path|(^|\.)(file|file_?name|source|location|url|uri)$", re.I)
#: What follows a path in the name of one of its parts: `a.py#3`, `a.py:10-20`, `a.py::parse`, `a.py_chunk_3`.
PART = re.compile(r"[#:@?]|[_-](?:chunk[_-]?)?\d+$")
LONGEST_PATH = 4096
#: An ending that more files share, such as `__init__.py`, says nothing of which folder was indexed.
MOST_NAMESAKES = 50
PAGE = 2000


@dataclass(frozen=True)
class Located:
    index: str
    #: How many source files were looked for.
    files: int
    #: The field that holds the paths, or `_id`.
    field: str
    #: What the index puts before a path, and what it leaves off the front of one. At least one is empty.
    added: str
    removed: str
    paths: frozenset[str]
    _matches: sqlite3.Connection

    def documents(self, path: str) -> list[str]:
        query = "SELECT DISTINCT id FROM matches WHERE field = ? AND added = ? AND removed = ? AND path = ? ORDER BY id"
        return [key for (key,) in self._matches.execute(query, (self.field, self.added, self.removed, path))]


@contextmanager
def locate(
    cluster: Cluster,
    name: str,
    indices: list[Index],
    paths: Collection[str],
    *,
    project: str,
    path_field: str | None,
    text_field: str | None,
) -> Iterator[Located]:
    """Find `paths` in the index. `project`, the source folder's name, decides between equally good prefixes."""
    fields = _path_fields(cluster, name, indices, path_field, text_field)
    query = has_field(text_field) if text_field else everything()
    total = count(cluster, name, query)
    if not total:
        raise QidfError(f"`{name}` has no documents to match. Index the code first.")
    body = {"query": query, "size": PAGE, "_source": [field for field in fields if field != ID] or False}
    aligner = _Aligner(paths)
    examples: dict[str, str] = {}
    # An unnamed database is a temporary file, so a million matches take disk and not memory.
    with closing(sqlite3.connect("")) as matches:
        matches.execute("CREATE TABLE matches (field, added, removed, path, id)")
        with progress.task("Matching paths", total) as advance, closing(scan(cluster, name, body)) as pages:
            for hits in pages:
                values = [(field, value, hit[ID]) for hit in hits for field in fields for value in _values(hit, field)]
                examples = {field: value for field, value, _ in reversed(values)} | examples
                rows = ((field, *match, key) for field, value, key in values for match in aligner.alignments(value))
                matches.executemany("INSERT INTO matches VALUES (?, ?, ?, ?, ?)", rows)
                advance(len(hits))
        matches.execute("CREATE INDEX by_path ON matches (field, added, removed, path)")
        best = matches.execute(
            "SELECT field, added, removed FROM matches GROUP BY 1, 2, 3 ORDER BY count(DISTINCT path) DESC,"
            " instr('/' || replace(added, ':', '/'), ?) = 0, length(added || removed), field = '_id', 1, 2, 3 LIMIT 1",
            (f"/{project}/",),
        ).fetchone()
        if best is None:
            theirs = ", and ".join(f"`{field}` is {value[:200]!r}" for field, value in sorted(examples.items()))
            raise QidfError(
                f"None of the {len(paths):,} source files matches a document of `{name}`. One file is {min(paths)!r}; "
                f"in the index, {theirs or f'no source has `{path_field}`'}. "
                "Check that the index holds this code, and name the field that holds its paths with --path-field."
            )
        found = matches.execute("SELECT DISTINCT path FROM matches WHERE field = ? AND added = ? AND removed = ?", best)
        field, added, removed = best
        yield Located(name, len(paths), field, added, removed, frozenset(path for (path,) in found), matches)


def _values(hit: Json, field: str) -> list[str]:
    return [hit[ID]] if field == ID else values_at(hit.get("_source"), field)


def _path_fields(cluster: Cluster, name: str, indices: list[Index], wanted: str | None, text: str | None) -> list[str]:
    """The places in a document that may hold its path. They are read from the source, so need no keyword."""
    mapped = {key: field for index in indices for key, field in index.fields.items()}
    strings = sorted({field.root for field in mapped.values() if field.type in ("keyword", "text", "wildcard")})
    if wanted is None:
        return [ID, *(key for key in strings if PATH_NAME.search(key) and key != text)]
    if wanted in mapped:
        return [mapped[wanted].root]
    # With `dynamic: false`, a source holds fields that the mapping does not.
    if wanted == ID or any(_values(hit, wanted) for hit in hits_of(search(cluster, name, {"_source": [wanted]}))):
        return [wanted]
    listed = ", ".join(f"`{key}`" for key in [*strings, ID])
    raise QidfError(f"No field `{wanted}` in `{name}`. Give --path-field one of these: {listed}.")


class _Aligner:
    def __init__(self, paths: Collection[str]) -> None:
        self._paths = set(paths)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            for slash in re.finditer("/", path):
                self._by_ending[path[slash.end() :]].append(path)

    def alignments(self, value: str) -> Iterator[tuple[str, str, str]]:
        """Each (added, removed, source path) that could have made `value`."""
        if len(value) > LONGEST_PATH:
            return
        for spelling in {value, value.replace("\\", "/")}:
            for path in (spelling, *(spelling[: part.start()] for part in PART.finditer(spelling))):
                for start in (0, *(mark.end() for mark in re.finditer("[/:]", path))):
                    if path[start:] in self._paths:
                        yield path[:start], "", path[start:]
                ending = path.removeprefix(".").removeprefix("/") if path.startswith(("./", "/")) else path
                if len(longer := self._by_ending.get(ending, ())) <= MOST_NAMESAKES:
                    yield from (("", whole[: -len(ending)], whole) for whole in longer)
