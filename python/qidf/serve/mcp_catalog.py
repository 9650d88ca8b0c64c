"""The repositories and the files in an index, as far as the operator's filters let an agent see them.

Every name comes from a search under those filters, and none from the lexicon, which also knows what they hide.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from more_itertools import map_reduce

from qidf.cluster.dsl import (
    LARGEST_PAGE,
    among_ids,
    any_of,
    constant_score,
    everything,
    filtered,
    has_field,
    term_query,
)
from qidf.cluster.flow import Flow, searches
from qidf.cluster.locations import ID
from qidf.cluster.mapping import values_at
from qidf.cluster.request import Json
from qidf.cluster.searching import allowed_size, hits_of
from qidf.errors import ClusterError, QidfError
from qidf.search.snapshot import IndexSnapshot
from qidf.serve.mcp_chunks import Chunk
from qidf.serve.mcp_names import Glob, escaped, nearest
from qidf.serve.mcp_reply import FileName, quoted

MOST_REPOS = 50_000
#: How many documents' names are read where the engine cannot list names, or is asked for the nearest.
SAMPLED_NAMES = 500
LISTED_REPOS = 30
#: The engines refuse a long regular expression.
LONGEST_COMPARED = 200
#: Fields that number a file's chunks, and fields that tell two files of one name apart. In lower case, without `_`.
NUMBER_FIELDS = frozenset(("splitid", "chunk", "chunkid", "chunkindex", "chunkidx", "chunknumber"))
VERSION_FIELDS = frozenset(
    ("sourceid", "refdocid", "branch", "ref", "commit", "commitid", "commitsha", "revision", "version")
)


class Catalog:
    def __init__(self, snapshot: IndexSnapshot, filters: Sequence[Json]) -> None:
        self.snapshot, self.filters, self.locations = snapshot, list(filters), snapshot.locations
        self._target = snapshot.description.target
        self._fields = {name: field for index in self._target.indices for name, field in index.fields.items()}
        own = [field for field in self._fields.values() if field.root == self.locations.path and field.is_searchable]
        whole = (f.name for f in own if f.type in ("keyword", "wildcard") and "normalizer" not in f.mapping)
        #: The field that holds each path whole and unchanged, if there is one.
        self.path_keyword = next(whole, None)
        self._for_names: Json = {"size": SAMPLED_NAMES, "_source": self.locations.source_paths or False}

    def name_of(self, hit: Json) -> FileName:
        repo, path, _ = self.locations.of(hit)
        return FileName(repo, path or hit[ID])

    def in_repo(self, repo: str) -> list[Json]:
        if repo and not self.locations.repo:
            raise QidfError("This index names no repositories. Call again without `repo`.")
        return [self.locations.repo_filter(repo)] if repo else []

    def is_in_repo(self, name: FileName, repo: str) -> bool:
        """For what `in_repo` let through: on analyzed text, `acme/api` also matches `acme/api-docs`."""
        return not repo or bool(self.locations.exact_repo_fields) or (name.repo or "").lower() == repo.lower()

    def under(self, glob: Glob | None) -> list[Json]:
        """Empty where the engine cannot test whole paths."""
        if glob is None or not self.path_keyword:
            return []
        clause = {"regexp": {self.path_keyword: {"value": glob.pattern, "flags": "NONE"}}}
        return [{"bool": {"must_not": clause}} if glob.excludes else clause]

    def repos(self, *clauses: Json) -> Flow[tuple[dict[str, int], bool]]:
        """The documents in each repository, the largest first, and whether those are sure to be all repositories."""
        if not self.locations.repo:
            return {}, True
        for field in self.locations.exact_repo_fields[:1]:
            terms = {"repos": {"terms": {"field": field, "size": MOST_REPOS}}}
            reply = yield from self._search_if_allowed(clauses, {"size": 0, "aggs": terms})
            # A search that reaches no shard, as of a pattern whose indices are gone, has no aggregations.
            if found := (reply or {}).get("aggregations", {}).get("repos"):
                counts = {str(bucket["key"]): bucket["doc_count"] for bucket in found["buckets"]}
                # Of a `constant_keyword`, OpenSearch gives each index's name in place of its value.
                is_constant = field in self._fields and self._fields[field].type == "constant_keyword"
                if not (is_constant and counts.keys() <= {index.name for index in self._target.indices}):
                    return counts, not found["sum_other_doc_count"]
        names = yield from self._names(clauses, {"function_score": {"random_score": {}}})
        return dict(Counter(name.repo for name in names if name.repo).most_common()), len(names) < SAMPLED_NAMES

    def check_filters(self) -> Flow[None]:
        """Have the engine parse them."""
        yield from self._search([], {"size": 0, "terminate_after": 1})

    def check_repo(self, repo: str) -> Flow[None]:
        if repo and not any(self.is_in_repo(name, repo) for name in (yield from self._names(self.in_repo(repo)))):
            repos, _ = yield from self.repos()
            raise _unknown(f"No repository {quoted(repo)}.", map(quoted, nearest(repo, repos)))

    def check_glob(self, path: str, repo: str) -> Flow[None]:
        glob = Glob.parse(path)
        names = yield from self._names([*self.in_repo(repo), *self.under(glob)])
        if len(names) < SAMPLED_NAMES and not any(self.path_keyword or glob.keeps(name.path) for name in names):
            raise (yield from self._no_such_path(path, repo, is_glob=True))

    def file(self, path: str, repo: str) -> Flow[tuple[FileName, list[list[Chunk]], bool]]:
        """The chunks of each version of a file, and whether those are all of them."""
        repos = [repo] if repo else []
        if not repo and (self.path_keyword or self.locations.id_has_prefix):
            # Asked first, so that a README in each of many repositories is not fetched from them all.
            repos = list((yield from self.repos(*([self._at(path, [])] if self.path_keyword else [])))[0])
        hits: list[Json] = []
        if len(repos) < 2 or not self.path_keyword:
            hits, is_whole = yield from self._chunk_hits([*self.in_repo(repo), self._at(path, repos)])
            hits = [hit for hit in hits if (name := self.name_of(hit)).path == path and self.is_in_repo(name, repo)]
            repos = list(dict.fromkeys(filter(None, (self.name_of(hit).repo for hit in hits))))
        if len(repos) > 1 and not repo:
            listed = ", ".join(map(quoted, repos[:LISTED_REPOS]))
            raise QidfError(f"{len(repos):,} repositories have that path. Give `repo`: {listed}")
        if not hits:
            yield from self.check_repo(repo)
            raise (yield from self._no_such_path(path, repo, is_glob=False))
        return self.name_of(hits[0]), self._versions(hits), is_whole

    def files(self, names: Iterable[FileName]) -> Flow[dict[FileName, list[list[Chunk]]]]:
        """The versions of each file, in one request."""
        each = [filtered(self._at(path, [repo] if repo else []), self.in_repo(repo or "")) for repo, path in set(names)]
        hits, _ = yield from self._chunk_hits([any_of(each)])
        return dict(map_reduce(hits, self.name_of, reducefunc=self._versions))

    def _at(self, path: str, repos: Sequence[str]) -> Json:
        """Matches a file's documents, and perhaps others. A path that is too long for a keyword may still be text."""
        if self.locations.id_has_prefix:
            # Gitea and Forgejo write the repository's number in base 36.
            numbers = [np.base_repr(int(repo), 36).lower() for repo in repos if repo.isdecimal()]
            return among_ids(f"{number}_{path}" for number in dict.fromkeys([*numbers, *repos]))
        by_id = among_ids([path])
        if self.locations.path in (None, ID):
            return by_id
        if self.path_keyword and len(path) <= self._fields[self.path_keyword].mapping.get("ignore_above", len(path)):
            clause = term_query(self.path_keyword, path)
        else:
            clause = {"match_phrase": {self.locations.path: path}}
        # A document with no path goes by its id.
        return any_of([clause, by_id])

    def _no_such_path(self, path: str, repo: str, is_glob: bool) -> Flow[QidfError]:
        parts = [part for part in path.removeprefix("!").split("/") if part not in ("", ".")]
        plain = "/".join([part for part in parts if not (is_glob and "*" in part)] or parts).replace("*", "")
        folder, _, stem = plain[-LONGEST_COMPARED:].rpartition("/")
        stem = stem.rpartition(".")[0] or stem
        signs: list[tuple[Json, int]] = [(clause, 3) for clause in self.in_repo(repo)]
        if field := self.path_keyword:
            patterns = {
                f"(.*/)?{escaped(stem)}([./].*)?": 4,
                f"(.*/)?{escaped(stem[:3])}[^/]*{'(/.*)?' * is_glob}": 1,
            }
            patterns |= {f"(.*/)?{escaped(folder)}/.*": 2} if folder else {}
            signs += [({"regexp": {field: {"value": r, "case_insensitive": True}}}, w) for r, w in patterns.items()]
            signs.append(({"fuzzy": {field: plain[-LONGEST_COMPARED:]}}, 8))
        elif self.locations.path in self._fields:
            signs.append(({"match": {self.locations.path: {"query": plain, "fuzziness": 1, "operator": "and"}}}, 4))
        alike = [constant_score(clause, weight) for clause, weight in signs]
        # Without `collapse`, the chunks of a few files would fill the page.
        body = self._for_names | ({"collapse": {"field": field}} if field else {})
        reply = yield from self._search_if_allowed([], body, any_of([everything(), *alike]))
        names = list(map(self.name_of, hits_of(reply))) if reply else (yield from self._names(self.in_repo(repo)))
        # A file in another repository is of interest only if it has just that path.
        names = [name for name in names if not repo or repo == name.repo or path == name.path]
        if is_glob:
            names += [FileName(own, f"{folder}/") for own, file in names if (folder := file.rpartition("/")[0])]
        by_path = {name.path.rstrip("/"): name for name in reversed(names)}
        problem = (
            f"{'No path matches' if is_glob else 'No file'} {quoted(path)}{f' in {quoted(repo)}' if repo else ''}."
        )
        return _unknown(problem, (str(by_path[near]) for near in nearest(plain, by_path)))

    def _names(self, clauses: Sequence[Json], query: Json | None = None) -> Flow[list[FileName]]:
        return list(map(self.name_of, hits_of((yield from self._search(clauses, self._for_names, query)))))

    def _chunk_hits(self, clauses: Sequence[Json]) -> Flow[tuple[list[Json], bool]]:
        """In the order in which they were indexed, as far as the engine keeps that. False if there may be more."""
        source = [*self._target.source_paths, *self.locations.source_paths]
        source += self._named(lambda name: name in NUMBER_FIELDS or name in VERSION_FIELDS)
        reply = yield from self._search(clauses, {"size": LARGEST_PAGE, "_source": source, "sort": ["_doc"]})
        hits = hits_of(reply)
        return hits, len(hits) < reply["page_size"]

    def _named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        own = (name for name, field in self._fields.items() if field.root == name and field.type != "object")
        return [name for name in own if is_wanted(name.rpartition(".")[2].replace("_", "").lower())]

    def _versions(self, hits: list[Json]) -> list[list[Chunk]]:
        """An index may hold a path more than once: for several branches, or for files whose folders it left out."""
        numbers, labels = self._named(NUMBER_FIELDS.__contains__), self._named(VERSION_FIELDS.__contains__)

        def integer(hit: Json, fields: Iterable[str | None]) -> int | None:
            values = (value for name in fields if name for value in values_at(hit.get("_source"), name))
            return next((int(value) for value in values if value.isdecimal() and len(value) < 16), None)

        def chunk_of(hit: Json) -> Chunk:
            line, offset = self.locations.of(hit).start_line, integer(hit, [self.locations.offset])
            return Chunk(hit[ID], self._target.text_of(hit), line, offset, integer(hit, numbers))

        def version_of(hit: Json) -> object:
            return hit["_index"], *(tuple(values_at(hit.get("_source"), name)) for name in labels)

        chunks = list(map(chunk_of, hits))
        if not self.locations.chunked:
            return [[chunk] for chunk in {chunk.text: chunk for chunk in chunks}.values()]
        if len({(chunk.line, chunk.offset, chunk.number) for chunk in chunks}) == len(chunks):
            return [chunks]
        return list(map_reduce(zip(hits, chunks, strict=True), lambda p: version_of(p[0]), lambda p: p[1]).values())

    def _search(self, clauses: Sequence[Json], body: Json, query: Json | None = None) -> Flow[Json]:
        """The only request that this class sends, so that none lacks the filters. Adds `page_size` to the reply."""
        whole = filtered(query or everything(), [*self.filters, has_field(self._target.field), *clauses])
        try:
            (reply,) = yield from searches(
                self.snapshot.name, [({}, {"query": whole, "track_total_hits": False} | body)]
            )
        except ClusterError as error:
            return (yield from self._search(clauses, body | {"size": allowed_size(error, body["size"])}, query))
        return reply | {"page_size": body["size"]}

    def _search_if_allowed(self, clauses: Sequence[Json], body: Json, query: Json | None = None) -> Flow[Json | None]:
        """None where a field lacks doc values, or the cluster refuses costly queries."""
        try:
            return (yield from self._search(clauses, body, query))
        except ClusterError as error:
            if error.status != 400:
                raise
            return None


def _unknown(problem: str, suggestions: Iterable[str]) -> QidfError:
    listed = "".join(f"\n{name}" for name in suggestions)
    return QidfError(f"{problem} The nearest:{listed}" if listed else problem)
