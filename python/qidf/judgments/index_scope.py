"""The documents that judgments are made for, and a check that they are one repository's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import orjson
from more_itertools import chunked

from qidf.cluster.dsl import LARGEST_PAGE, among_ids, everything, filtered, has_field
from qidf.cluster.locations import ID, INDEX, LocationFields
from qidf.cluster.mapping import values_at
from qidf.cluster.request import Json
from qidf.cluster.searching import count, hits_of, scan, search
from qidf.cluster.target import Target
from qidf.errors import QidfError
from qidf.statistics.random_order import in_random_order

HITS_PER_SCROLL = 2000
#: Fields that tell copies of one repository apart.
COPY_NAME = re.compile(r"(^|[._])(branch|ref|version|revision|release|tenant)(_?name|_?id)?$|^_index$", re.I)
FILES_CHECKED, DOCUMENTS_CHECKED, VALUES_CHECKED = 40, 100, 5
#: A repository's own value is on at least this share of its matched files.
USUAL_SHARE = 0.7
#: A field's value marks another repository if its documents match source files less often than those with the usual
#: value do, by this share or more.
FOREIGN_GAP = 0.3


@dataclass(frozen=True)
class IndexScope:
    #: Its field is empty where any document will do.
    target: Target
    locations: LocationFields
    filters: tuple[Json, ...]
    ids_may_be_paths: bool
    repo_field_was_named: bool

    @classmethod
    def of(
        cls, target: Target, path_field: str | None, repo_field: str | None, filters: Json | Sequence[Json] | None
    ) -> "IndexScope":
        locations = LocationFields.detect(target, path_field, repo_field)
        clauses = tuple(filters) if isinstance(filters, Sequence) else (filters,) if filters else ()
        return cls(target, locations, clauses, path_field in (None, ID), repo_field is not None)

    @property
    def keywords(self) -> dict[str, str]:
        """For each place in a document's source that is indexed as a whole string, the field that holds it so."""
        fields = (field for index in self.target.indices for field in index.fields.values() if not field.nested_in)
        exact = (field for field in fields if field.type == "keyword" and field.mapping.get("index", True))
        return {field.root: field.name for field in exact}

    @property
    def exact_path_field(self) -> str | None:
        return self.keywords.get(self.locations.path or ID)

    def _query(self, *clauses: Json) -> Json:
        return filtered(has_field(self.target.field) if self.target.field else everything(), [*self.filters, *clauses])

    def count(self, *clauses: Json) -> int:
        return count(self.target.cluster, self.target.name, self._query(*clauses))

    def pages(self, *clauses: Json) -> Iterator[list[Json]]:
        body = {
            "query": self._query(*clauses),
            "size": HITS_PER_SCROLL,
            "_source": self.locations.source_paths or False,
        }
        with closing(scan(self.target.cluster, self.target.name, body)) as pages:
            yield from pages

    def sample(self, size: int, *clauses: Json, fields: Sequence[str] = ()) -> list[Json]:
        body = in_random_order(self.target, self._query(*clauses)) | {"size": min(size, self.target.largest_page)}
        source = [*self.locations.source_paths, *fields] or False
        return hits_of(search(self.target.cluster, self.target.name, body | {"_source": source}))


def check_distinct_ids(scope: IndexScope, documents: Mapping[str, list[str]]) -> None:
    """A judgment names only an id, so another document with that id would count as an answer too."""
    if len(scope.target.indices) == 1:
        return
    for ids in chunked({key for keys in documents.values() for key in keys}, LARGEST_PAGE):
        if scope.count(among_ids(ids)) > len(ids):
            raise QidfError(
                f"The indices of `{scope.target.name}` use the same ids, so judgments cannot tell their documents "
                "apart. Choose the source's with --filter on `_index`."
            )


def check_one_repository(scope: IndexScope, documents: Mapping[str, list[str]]) -> None:
    """Refuse where the documents at one path are not a file's chunks, but files of several repositories or branches."""
    # Shallow paths first: files that repositories share, such as README.md, lie near the top of the tree.
    shared = sorted((path for path, ids in documents.items() if len(ids) > 1), key=lambda path: path.count("/"))
    if not shared:
        return
    paths = {*shared[:FILES_CHECKED], *list(documents)[:: -(-len(documents) // FILES_CHECKED)]}
    path_of = {key: path for path in paths for key in documents[path][:DOCUMENTS_CHECKED]}
    filters_as_text, text = orjson.dumps(scope.filters).decode(), scope.target.field and scope.target.source_paths
    exact = scope.keywords | {INDEX: INDEX}
    fields = [name for name in exact if name not in (scope.locations.path, *text) and f'"{name}' not in filters_as_text]
    hits = scope.sample(len(path_of), among_ids(path_of), fields=fields)
    matched = {key for ids in documents.values() for key in ids}

    def share_matched(field: str, value: str) -> float:
        found = scope.sample(DOCUMENTS_CHECKED, {"term": {exact[field]: value}})
        return sum(hit[ID] in matched for hit in found) / len(found) if found else 1

    for field in fields:
        values: dict[str, set[str]] = defaultdict(set)
        for hit in hits:
            values[path_of[hit[ID]]].update(
                [hit[INDEX]] if field == INDEX else values_at(hit.get("_source"), field)[:1]
            )
        files_with = Counter(value for path in sorted(values) for value in sorted(values[path]))
        if not (mixed := sorted(path for path in values if len(values[path]) > 1)):
            continue
        if not COPY_NAME.search(field):
            # One file's chunks may differ in a field too, such as a symbol's name. Refuse only if one value is on most
            # of the source's files, and the documents with another value match source files far less often.
            own, usual = files_with.most_common(1)[0]
            others = sorted({value for path in mixed for value in values[path]} - {own})[:VALUES_CHECKED]
            if usual < USUAL_SHARE * len(values) or own in ("0", "1"):
                continue
            if share_matched(field, own) - min(share_matched(field, other) for other in others) < FOREIGN_GAP:
                continue
        listed = ", ".join(map(repr, sorted(values[mixed[0]])[:VALUES_CHECKED]))
        raise QidfError(
            f"`{scope.target.name}` has several files at {mixed[0]!r}, whose `{field}` is {listed}. "
            f"Choose the source's with --filter on `{field}`."
        )
