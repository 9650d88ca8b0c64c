"""Where a document's text comes from: the fields that hold its repository, its path and its first line."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from qidf.cluster.dsl import term_query
from qidf.cluster.mapping import Field, values_at
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, search
from qidf.cluster.target import Index, Target
from qidf.errors import ClusterError, QidfError

ID, INDEX = "_id", "_index"
#: The ends of fields' names, best first, in lower case and without `_`, `-` and `.`. They cover Haystack (`file_path`),
#: LangChain (`metadata.source`, `metadata.loc.lines.from`), LlamaIndex (`metadata.file_path`), Gitea (`filename`,
#: `repo_id`) and GitLab (`blob.path`, `project_id`).
PATH_NAMES = "relativepath relpath path filepath fullpath sourcepath metadatasource filename file sourcefile source"
REPO_NAMES = """repo repository reponame repositoryname repofullname repositoryfullname projectpath project projectname
    repoid repositoryid projectid rid"""
LINE_NAMES = "startline linestart firstline beginline fromline linefrom linesfrom startlinenumber linenumber lineno"
#: How many characters of its file come before a chunk, as Haystack, LangChain and LlamaIndex name that.
OFFSET_NAMES = "splitidxstart startindex startcharidx"
#: Other fields that only an index of chunks has.
CHUNK_NAMES = "splitid chunk chunkid chunkindex chunknumber nodecontent refdocid metadatasource"
STRINGS = ("keyword", "text", "wildcard", "constant_keyword", "match_only_text")
INTEGERS = ("long", "integer", "short", "unsigned_long")
#: Objects whose keys are not in the mapping.
OPAQUE = ("flattened", "flat_object")
LISTED_FIELDS = 40
#: How many documents are read to see whether a file has several.
SAMPLED_LOCATIONS = 20


class Location(NamedTuple):
    repo: str | None
    path: str | None
    #: The file's line, counted from 1, at which the text begins. None where the document does not say.
    start_line: int | None


@dataclass(frozen=True)
class LocationFields:
    #: Places in a document's source. `path` may also be `_id`, and `repo` may be `_index`.
    path: str | None = None
    repo: str | None = None
    line: str | None = None
    offset: str | None = None
    #: Whether the mapping shows that documents are pieces of files.
    chunked: bool = False
    #: The fields on which a `term` query matches a repository's name exactly.
    exact_repo_fields: tuple[str, ...] = ()
    #: Forgejo and older versions of Gitea keep the path only in the id, after the repository's number and `_`.
    id_has_prefix: bool = False
    #: What the line field holds for a file's first line. The mapping cannot tell, so a searcher asks the index.
    first_line: int = 1

    @classmethod
    def detect(
        cls, target: Target, path_field: str | None = None, repo_field: str | None = None, line_field: str | None = None
    ) -> "LocationFields":
        """From the mapping. A field that is named is checked, and used as it is."""
        fields = {name: field for index in target.indices for name, field in index.fields.items()}
        text = fields[target.field].root if target.field else None
        own = [f for f in fields.values() if f.root == f.name and not f.nested_in and f.name != text]

        def chosen(named: str | None, usual: str, types: Sequence[str] | None) -> str | None:
            if named is None:
                return _usual(usual, [field.name for field in own if types is None or field.type in types])
            # A repository is filtered on, so the mapping must have it. The other fields are only read.
            if usual == REPO_NAMES or not can_be_read(target, named):
                check_fields(target.name, target.indices, [named])
            return fields[named].root if named in fields else named

        path = chosen(path_field, PATH_NAMES, STRINGS)
        repo = chosen(repo_field, REPO_NAMES, STRINGS + INTEGERS)
        line = chosen(line_field, LINE_NAMES, (*INTEGERS, "keyword", "float"))
        offset = chosen(None, OFFSET_NAMES, INTEGERS)
        has_vectors = any(field.type.endswith("_vector") for field in own)
        in_id = path is None and fields.keys() >= {"repo_id", "commit_id", "language"}
        exact = tuple(field.name for field in fields.values() if field.root == repo and _is_exact(field))
        return cls(
            path=ID if in_id else path,
            repo=repo,
            line=line,
            offset=offset,
            chunked=bool(line or offset or has_vectors or chosen(None, CHUNK_NAMES, None)),
            exact_repo_fields=(INDEX,) if repo == INDEX else exact,
            id_has_prefix=in_id,
        )

    def checked_against_documents(self, target: Target) -> "LocationFields":
        """What the mapping cannot tell: whether lines count from 0, and whether a file has several documents."""
        cheap = {"track_total_hits": False, "sort": ["_doc"]}
        if self.line:
            body = {"query": term_query(self.line, "0"), "size": 1, "_source": False} | cheap
        elif self.path and self.source_paths and not self.chunked:
            body = {"size": SAMPLED_LOCATIONS, "_source": self.source_paths} | cheap
        else:
            return self
        try:
            hits = hits_of(search(target.cluster, target.name, body))
        except ClusterError as error:
            # The line field may not be indexed, and the index may keep no sources.
            if error.status != 400:
                raise
            return self
        if self.line:
            return replace(self, first_line=0 if hits else 1)
        places = [(hit["_index"], place) for hit in hits if (place := self.of(hit)).path]
        return replace(self, chunked=len(set(places)) < len(places))

    @property
    def source_paths(self) -> list[str]:
        """What `of` needs of a hit's source."""
        return [name for name in (self.repo, self.path, self.line, self.offset) if name and name not in (ID, INDEX)]

    def of(self, hit: Json) -> Location:
        source = hit.get("_source") or {}
        if self.path == ID:
            path = hit[ID].partition("_")[2] if self.id_has_prefix else hit[ID]
        else:
            path = _first(source, self.path)
        repo = hit[INDEX] if self.repo == INDEX else _first(source, self.repo)
        if not (self.line or self.offset):
            return Location(repo, path or None, None)
        line = (_first(source, self.line) or "").removesuffix(".0")
        if line.isdecimal() and len(line) < 10:
            start: int | None = max(int(line) + 1 - self.first_line, 1)
        else:
            start = 1 if _first(source, self.offset) == "0" else None
        return Location(repo, path or None, start)

    def repo_filter(self, name: str) -> Json:
        """The clause for one repository. Where the field is only analyzed text, it also matches longer names."""
        if self.repo is None:
            raise QidfError("This index has no field that is known to name a repository. Name it with --repo-field.")
        if self.exact_repo_fields:
            # Unlike `term`, a lenient `match` takes a name where the field holds numbers.
            return {"match": {self.exact_repo_fields[0]: {"query": name, "lenient": True}}}
        return {"match_phrase": {self.repo: name}}

    def repos_in(self, filters: Json | Sequence[Json] | None) -> list[str] | None:
        """The repositories that the filters are sure to keep a search within, or None if they may not limit it."""
        repos = self._within_all(filters)
        return None if repos is None else sorted(repos)

    def _within_all(self, clauses: Any) -> set[str] | None:
        limits = [repos for clause in _listed(clauses) if (repos := self._within(clause)) is not None]
        return set.intersection(*limits) if limits else None

    def _within(self, clause: Any) -> set[str] | None:
        if not isinstance(clause, Mapping) or len(clause) != 1:
            return None
        ((kind, body),) = clause.items()
        if not isinstance(body, Mapping):
            return None
        if kind in ("bool", "constant_score"):
            required = [*_listed(body.get("filter")), *_listed(body.get("must"))]
            if str(body.get("minimum_should_match", 0 if required else 1)) == "1" and body.get("should"):
                choices = [self._within(one) for one in _listed(body["should"])]
                if None not in choices:
                    names = [name for choice in choices for name in choice or ()]
                    required.append({"terms": dict.fromkeys(self.exact_repo_fields[:1], names)})
            return self._within_all(required)
        value = next((body[field] for field in self.exact_repo_fields if field in body), None)
        if kind != "terms" and isinstance(value, Mapping) and not value.keys() & {"case_insensitive", "fuzziness"}:
            value = value.get("value", value.get("query"))
        if kind in ("term", "terms", "match", "match_phrase") and isinstance(value, str | int | list):
            return set(map(str, _listed(value)))
        return None


def check_fields(name: str, indices: Sequence[Index], wanted: Iterable[str]) -> None:
    """Refuse a field that none of the indices has. The engines would only find nothing."""
    for field in wanted:
        if field.startswith("_") or "*" in field or any(_may_hold(index, field) for index in indices):
            continue
        known = sorted({f.name for index in indices for f in index.fields.values() if f.type != "object"})
        more = f" and {len(known) - LISTED_FIELDS:,} more" if len(known) > LISTED_FIELDS else ""
        listed = ", ".join(f"`{one}`" for one in known[:LISTED_FIELDS])
        raise QidfError(f"No field `{field}` in `{name}`. Its fields: {listed}{more}.")


def can_be_read(target: Target, field: str) -> bool:
    """With `dynamic: false`, a source holds fields that the mapping does not. Only those take a request."""
    if field in (ID, INDEX) or any(_may_hold(index, field) for index in target.indices):
        return True
    hits = hits_of(search(target.cluster, target.name, {"_source": [field], "track_total_hits": False}))
    return any(values_at(hit.get("_source"), field) for hit in hits)


def _may_hold(index: Index, field: str) -> bool:
    if field in index.fields or any(field in index.mappings.get(kind, ()) for kind in ("runtime", "derived")):
        return True
    parents = (index.fields.get(field[:at]) for at, mark in enumerate(field) if mark == ".")
    return any(parent and (parent.type in OPAQUE or parent.mapping.get("enabled") is False) for parent in parents)


def _usual(usual: str, names: Sequence[str]) -> str | None:
    """The name that ends in the best of the usual ones, and the least deep of several."""
    endings: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name.count(".")):
        levels = re.sub(r"[_-]", "", name.lower()).split(".")
        for count in (1, 2):
            endings.setdefault("".join(levels[-count:]), name)
    return next((endings[ending] for ending in usual.split() if ending in endings), None)


def _is_exact(field: Field) -> bool:
    whole = field.type in ("keyword", "constant_keyword", "wildcard", *INTEGERS)
    return whole and "normalizer" not in field.mapping


def _first(source: Json, name: str | None) -> str | None:
    if name is None:
        return None
    value = source.get(name)
    return str(value) if isinstance(value, str | int) else next(iter(values_at(source, name)), None)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
