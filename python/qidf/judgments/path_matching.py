"""Which of an index's documents belong to which source file.

An index seldom spells a path as the source tree does: it adds a repository's name or an absolute folder, or it was
built from a subfolder. Every such alignment is tried in every repository, and the one that explains the most files is
kept. A match on the end of a path alone would confuse `a/README.md` with `b/README.md`.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from more_itertools import chunked, map_reduce

from qidf import progress
from qidf.cluster.dsl import LARGEST_PAGE, any_of
from qidf.cluster.locations import ID
from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.judgments.index_scope import IndexScope, check_distinct_ids, check_one_repository

#: What follows a path in the name of one of its parts: `a.py#3`, `a.py:10-20`, `a.py::parse`, `a.py_chunk_3`.
CHUNK_SUFFIX = re.compile(r"[#:@?]|[_-](?:chunk[_-]?)?\d+$")
LONGEST_PATH = 4096
#: A path's ending is ignored if more source files than this share it, as with `__init__.py`.
MOST_NAMESAKES = 50
#: An index with more documents is first asked for the source's paths, and is scanned only if that finds too few.
MOST_SCANNED = 20_000
#: Too few is less than this share of the source's files.
SHARE_LOOKED_UP = 0.25
#: The paths are asked for as this many likeliest alignments in a sample of so many documents spell them.
GUESSES, DOCUMENTS_SAMPLED = 3, 2000
#: If a second repository matches this share of the files that the best one matches, either may be the source's.
RIVAL_SHARE = 0.8
#: A repository that is not named like the source must share this much of its documents, or of the source's files.
SHARE_AMONG_OTHERS, SHARE_ALONE = 0.5, 0.1


class Alignment(NamedTuple):
    #: The field that holds the paths, or `_id`.
    field: str
    #: What the index puts before a path, and what it leaves off the front of one. At least one is empty.
    added: str
    removed: str
    #: Empty where the index has no field for it.
    repo: str

    @property
    def owner(self) -> str:
        """What tells the repository from others."""
        return self.repo or self.added

    def is_named(self, names: Collection[str]) -> bool:
        return any(part.removesuffix(".git") in names for part in re.split("[/:]", self.owner.lower()))


@dataclass(frozen=True)
class MatchedFiles:
    index: str
    #: How many source files were looked for.
    files: int
    alignment: Alignment
    #: The ids of each matched file's documents.
    documents: dict[str, list[str]]
    #: What keeps a search within these files' repository, where the index holds more.
    repo: str | None
    filters: tuple[Json, ...]
    #: The same, with `repo` among the filters.
    all_filters: tuple[Json, ...]


def match_files(scope: IndexScope, paths: Collection[str], names: Iterable[str]) -> MatchedFiles:
    """Find `paths` in the index. `names`, which the source goes by, decide between repositories that look alike."""
    names = {name.lower() for name in names}
    if not (total := scope.count()):
        matching = " that match the filters" if scope.filters else ""
        raise QidfError(f"`{scope.target.name}` has no documents{matching}. Index the code, or check the filters.")
    with closing(_Matches(scope, paths)) as matches:
        if total > MOST_SCANNED:
            matches.look_up(names)
        if max(matches.counts().values(), default=0) < SHARE_LOOKED_UP * len(paths):
            with progress.task("Matching paths", total) as advance:
                for hits in scope.pages():
                    matches.add(hits)
                    advance(len(hits))
        if not (counts := matches.counts()):
            theirs = ", and ".join(f"`{field}` is {value[:200]!r}" for field, value in sorted(matches.examples.items()))
            raise QidfError(
                f"None of the {len(paths):,} source files matches a document of `{scope.target.name}`. One file is "
                f"{min(paths)!r}; in the index, {theirs or f'no source has `{scope.locations.path}`'}. "
                "Check that the index holds this code, and name the field that holds its paths with --path-field."
            )
        best = _choose(scope, counts, names)
        documents = matches.documents(best)
    found = sum(map(len, documents.values()))
    clause = _repository_clause(scope, best, found)
    own = replace(scope, filters=(*scope.filters, *filter(None, [clause])))
    held = own.count()
    # Every project has a README, so a few shared names are no sign that the source is in the index at all.
    enough = SHARE_AMONG_OTHERS if held < total else 0 if scope.filters else SHARE_ALONE
    if not best.is_named(names) and max(len(documents) / len(paths), found / max(held, 1)) < enough:
        shared = f"only {len(documents):,} of the {len(paths):,} source files, such as {min(documents)!r}"
        raise _unsure(scope, best, f"The closest{f', {best.owner!r},' if best.owner else ''} has {shared}.")
    check_one_repository(own, documents)
    check_distinct_ids(own, documents)
    if clause is None or replace(scope, filters=(clause,)).count() == replace(scope, filters=()).count():
        return MatchedFiles(scope.target.name, len(paths), best, documents, None, scope.filters, scope.filters)
    # `evaluate` turns a repository's name into a clause only by a field that it finds unaided.
    repo = best.repo if best.repo and not scope.repo_field_was_named else None
    filters = scope.filters if repo else own.filters
    return MatchedFiles(scope.target.name, len(paths), best, documents, repo, filters, own.filters)


def _choose(scope: IndexScope, counts: dict[Alignment, int], names: Collection[str]) -> Alignment:
    """`counts` has the files that each alignment explains, the likeliest first."""
    best, most = next(iter(counts.items()))
    named = [one for one in counts if one.is_named(names) and counts[one] >= most * (0.5 if one.repo else RIVAL_SHARE)]
    # Ids such as `shop/README.md` tell repositories apart where the paths beside them do not.
    in_ids = (one for one in counts if one.field == ID and re.search(r"[^\W\d]", one.added) and not best.owner)
    if preferred := named or [one for one in in_ids if counts[one] >= RIVAL_SHARE * most]:
        counts = {one: counts[one] for one in preferred}
        best, most = next(iter(counts.items()))
    for other, count in counts.items():
        is_apart = other.repo != best.repo or not (best.repo or other.added.startswith(best.added))
        if other.field == best.field and other.owner and is_apart and count >= RIVAL_SHARE * most:
            evidence = f"{best.owner!r} has {most:,} of the source's files, and {other.owner!r} has {count:,}."
            raise _unsure(scope, best, evidence)
    return best


def _unsure(scope: IndexScope, best: Alignment, evidence: str) -> QidfError:
    if best.repo:
        step = f"If it is there, choose it with --filter on `{scope.locations.repo}`."
    else:
        step = (
            "If it is there, choose it with --filter, or give the source's folder the name that the index has for it."
        )
    return QidfError(f"qidf cannot tell which repository in `{scope.target.name}` is the source's. {evidence} {step}")


def _repository_clause(scope: IndexScope, best: Alignment, found: int) -> Json | None:
    """The clause for the repository that was chosen, which has `found` documents or more."""
    if best.repo:
        return scope.locations.repo_filter(best.repo)
    if best.added and best.field != ID and (exact := scope.exact_path_field):
        clause = {"prefix": {exact: best.added}}
        # The index may spell the prefix with backslashes.
        return clause if scope.count(clause) >= found else None
    return None


class _Matches:
    """Every way in which each document could be a source file."""

    def __init__(self, scope: IndexScope, paths: Collection[str]) -> None:
        self._scope, self._paths, self._aligner = scope, paths, _Aligner(paths)
        #: A value of each field that may hold paths.
        self.examples: dict[str, str] = {}
        # An unnamed database is a temporary file, so a million matches take disk and not memory.
        self._table = sqlite3.connect("")
        self._table.execute("CREATE TABLE matches (field, added, removed, path, repo, id)")
        self.close = self._table.close

    def add(self, hits: Sequence[Json]) -> None:
        rows = []
        for hit in hits:
            location = self._scope.locations.of(hit)
            for field, value in ({ID: hit[ID]} | {self._scope.locations.path or "": location.path}).items():
                if value and (field != ID or self._scope.ids_may_be_paths):
                    self.examples.setdefault(field, value)
                    rows += [(field, *match, location.repo or "", hit[ID]) for match in self._aligner.alignments(value)]
        self._table.executemany("INSERT INTO matches VALUES (?, ?, ?, ?, ?, ?)", rows)

    def look_up(self, names: Iterable[str]) -> None:
        """Ask for the source's paths as they are, under its names, and as a sample of the index spells them."""
        scope = self._scope
        self.add(scope.sample(DOCUMENTS_SAMPLED))
        spellings = {("", ""), *((f"{name}/", "") for name in names)}
        spellings |= {(one.added, one.removed) for one in list(self.counts())[:GUESSES]}
        values = {added + path.removeprefix(removed) for added, removed in spellings for path in self._paths}
        # Forget the sample's matches: it holds only some of a file's chunks, which would be taken for all of them.
        self._table.execute("DELETE FROM matches")
        with progress.task("Looking up paths", len(values)) as advance:
            for some in chunked(values, LARGEST_PAGE):
                clause = any_of([{"terms": {field: some}} for field in {ID, scope.exact_path_field or ID}])
                for hits in scope.pages(clause):
                    self.add(hits)
                advance(len(some))

    def counts(self) -> dict[Alignment, int]:
        rows = self._table.execute(
            "SELECT field, added, removed, repo, count(DISTINCT path) FROM matches GROUP BY 1, 2, 3, 4"
            " ORDER BY 5 DESC, length(added || removed), field = '_id', 1, 2, 3, 4"
        )
        return {Alignment(*row[:4]): row[4] for row in rows}

    def documents(self, alignment: Alignment) -> dict[str, list[str]]:
        rows = self._table.execute(
            "SELECT DISTINCT path, id FROM matches WHERE (field, added, removed, repo) = (?, ?, ?, ?) ORDER BY 1, 2",
            alignment,
        )
        return dict(map_reduce(rows, lambda row: row[0], lambda row: row[1]))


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
            for path in (spelling, *(spelling[: part.start()] for part in CHUNK_SUFFIX.finditer(spelling))):
                for start in (0, *(mark.end() for mark in re.finditer("[/:]", path))):
                    if path[start:] in self._paths:
                        yield path[:start], "", path[start:]
                ending = path.removeprefix(".").removeprefix("/") if path.startswith(("./", "/")) else path
                if len(longer := self._by_ending.get(ending, ())) <= MOST_NAMESAKES:
                    yield from (("", whole[: -len(ending)], whole) for whole in longer)
