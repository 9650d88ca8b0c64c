"""From the name that a user typed to the indices and the field behind it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from more_itertools import chunked

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import LARGEST_PAGE, everything, has_field
from qidf.cluster.mapping import Field, choose_field, fields_of, source_paths, values_at
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import count, hits_of, search, search_many
from qidf.errors import ClusterError, QidfError

#: The engines refuse a request line of more than 4 KiB.
LONGEST_EXPRESSION = 3000
SHARDS = "index.number_of_shards"
IDS_PER_SEARCH = 200


@dataclass(frozen=True)
class Index:
    name: str
    #: Flat keys. Empty but for the shard count where the user may only read documents.
    settings: Json
    mappings: Json
    aliases: Json = field(default_factory=dict)
    data_stream: str | None = None

    @cached_property
    def fields(self) -> dict[str, Field]:
        return fields_of(self.mappings)

    @property
    def shards(self) -> int:
        return int(self.settings[SHARDS])


def describe(cluster: Cluster, name: str, expand: str = "open", missing_ok: bool = False) -> list[Index]:
    if not name.strip(" ,."):
        raise QidfError("The index name is empty. Name an index, an alias or a pattern.")
    params = {"flat_settings": True, "expand_wildcards": expand, "ignore_unavailable": missing_ok}
    reply = cluster.read(Request("GET", path(name), params))  # type: ignore[arg-type]
    if not all(isinstance(about, dict) and "settings" in about for about in reply.values()):
        raise QidfError(f"`{name}` is not an index, an alias or a pattern. Check the name, and --url.")
    if not reply and not missing_ok:
        raise QidfError(f"No index matches `{name}`. Check the pattern; GET _cat/indices lists them.")
    return [
        Index(index, about["settings"], about.get("mappings", {}), about.get("aliases", {}), about.get("data_stream"))
        for index, about in sorted(reply.items())
    ]


def _describe_as_reader(cluster: Cluster, name: str) -> list[Index]:
    """What the right to read documents reveals of a mapping: the names and types of fields."""
    reply = cluster.read(Request("GET", path(name, "_field_caps"), {"fields": "*"}))
    types = {key: next(iter(kinds)) for key, kinds in reply["fields"].items() if not key.startswith("_")}
    mappings: Json = {}
    for key in sorted(types):
        owner, inside = mappings, "properties"
        parts = key.split(".")
        for part in parts:
            owner = owner.setdefault(inside, {}).setdefault(part, {})
            inside = "properties" if owner.get("type", "object") in ("object", "nested") else "fields"
        owner["type"] = types[key]
    return [Index(index, {}, mappings) for index in sorted(reply["indices"])]


def _with_shard_count(cluster: Cluster, index: Index) -> Index:
    """A reader cannot see the setting, and serverless hosts hide it, but every search reports it."""
    if SHARDS in index.settings:
        return index
    total = search(cluster, index.name, {"size": 0, "track_total_hits": False})["_shards"]["total"]
    return replace(index, settings=index.settings | {SHARDS: total})


def describe_readable(cluster: Cluster, name: str) -> list[Index]:
    try:
        indices = describe(cluster, name)
    except ClusterError as error:
        if not error.unavailable or error.kind == "index_not_found_exception":
            raise
        indices = _describe_as_reader(cluster, name) or describe(cluster, name)
    return [_with_shard_count(cluster, index) for index in indices]


@dataclass(frozen=True)
class Target:
    """One text field, over all the indices that a name stands for."""

    cluster: Cluster
    name: str
    indices: list[Index]
    field: str

    @classmethod
    def resolve(cls, cluster: Cluster, name: str, field: str | None, indices: list[Index] | None = None) -> "Target":
        indices = [_with_shard_count(cluster, index) for index in indices or describe_readable(cluster, name)]
        for index in indices:
            field = choose_field(index.fields, field, index.name)
        assert field is not None
        return cls(cluster, name, indices, field)

    @property
    def whole(self) -> str:
        """A name for all of the documents: the engine's statistics know nothing of an alias's filter."""
        names = ",".join(index.name for index in self.indices)
        return names if len(names) < LONGEST_EXPRESSION else self.name

    @property
    def shards(self) -> int:
        return sum(index.shards for index in self.indices)

    @cached_property
    def source_paths(self) -> list[str]:
        return list(dict.fromkeys(p for index in self.indices for p in source_paths(index.fields, self.field)))

    def documents(self) -> int:
        """How many have the field."""
        return count(self.cluster, self.name, has_field(self.field))

    def why_empty(self) -> QidfError:
        """For when no document has the field."""
        if count(self.cluster, self.name, everything()):
            return QidfError(f"No document in `{self.name}` has text in `{self.field}`. Choose another --field.")
        return QidfError(f"`{self.name}` is empty. Index some documents, refresh, and run this again.")

    def with_ids(self, ids: Iterable[str], texts: bool = False) -> Iterator[Json]:
        """The hits that have these ids. Unlike a get, a search needs no routing and keeps to an alias's filter."""
        size, source = min(IDS_PER_SEARCH * len(self.indices), LARGEST_PAGE), texts and self.source_paths
        bodies = (
            {"query": {"ids": {"values": some}}, "size": size, "_source": source}
            for some in chunked(ids, IDS_PER_SEARCH)
        )
        for reply in search_many(self.cluster, self.name, (({}, body) for body in bodies), 1 if texts else 10):
            yield from hits_of(reply)

    def text_of(self, hit: Json) -> str:
        """The field's text in a hit whose source holds `source_paths`."""
        return "\n".join(value for place in self.source_paths for value in values_at(hit.get("_source"), place))
