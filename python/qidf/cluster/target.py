"""From the name that a user typed to the indices and the field behind it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from more_itertools import chunked, map_reduce

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import LARGEST_PAGE, among_ids, any_of, everything, filtered, has_field, in_indices, in_shard
from qidf.cluster.failures import failure
from qidf.cluster.mapping import Field, choose_field, fields_of, source_paths, values_at
from qidf.cluster.process_local import lazy
from qidf.cluster.read_only_mapping import mappings_from_field_caps
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import DocumentAddress, allowed_size, count, hits_of, search, search_many
from qidf.errors import ClusterError, QidfError

#: The engines refuse a request line of more than 4 KiB.
LONGEST_EXPRESSION = 3000
SHARDS = "index.number_of_shards"
RESULT_WINDOW = "index.max_result_window"
IDS_PER_SEARCH = 200
NO_HITS: Json = {"size": 0, "track_total_hits": False}


@dataclass(frozen=True)
class Index:
    name: str
    #: Flat keys. Empty but for the shard count where the user may only read documents.
    settings: Json
    mappings: Json
    aliases: Json = field(default_factory=dict)
    data_stream: str | None = None

    @lazy
    def fields(self) -> dict[str, Field]:
        return fields_of(self.mappings)

    @property
    def shards(self) -> int:
        return int(self.settings[SHARDS])


def describe(cluster: Cluster, name: str, expand: str = "open", missing_ok: bool = False) -> list[Index]:
    if not name.strip(" ,."):
        raise QidfError("The index name is empty. Name an index, an alias or a pattern.")
    params = {"flat_settings": True, "expand_wildcards": expand, "ignore_unavailable": missing_ok}
    reply = cluster.read(request := Request("GET", path(name), params))  # type: ignore[arg-type]
    if not all(isinstance(about, dict) and "settings" in about for about in reply.values()):
        raise QidfError(f"`{name}` is not an index, an alias or a pattern. Check the name, and --url.")
    if "*" in name and not missing_ok:
        _check_none_is_hidden(cluster, name, request, reply)
    if not reply and not missing_ok:
        raise QidfError(f"No index matches `{name}`. Check the pattern; GET _cat/indices lists them.")
    return [
        Index(index, about["settings"], about.get("mappings", {}), about.get("aliases", {}), about.get("data_stream"))
        for index, about in sorted(reply.items())
    ]


def _check_none_is_hidden(cluster: Cluster, pattern: str, request: Request, described: Json) -> None:
    """Raise a 403 if the pattern covers a readable index that was not described. The engines leave it out silently."""
    readable = cluster.read_if_allowed(Request("GET", path(pattern, "_field_caps"), {"fields": "_id"})) or {}
    if hidden := sorted(set(readable.get("indices", ())) - set(described)):
        raise failure(request, 403, f"it leaves out `{hidden[0]}`, whose documents this role may read", ())


def _with_shard_count(cluster: Cluster, name: str, index: Index) -> Index:
    """A reader cannot see the setting, and serverless hosts hide it, but every search reports it."""
    if SHARDS in index.settings:
        return index
    try:
        total = search(cluster, index.name, NO_HITS)["_shards"]["total"]
    except ClusterError as error:
        if error.status != 403:
            raise
        # The role covers only the alias. The shards of its other indices are reported as skipped.
        shards = search(cluster, name, NO_HITS | {"query": in_indices(index.name)}, pre_filter_shard_size="1")[
            "_shards"
        ]
        total = shards["total"] - shards["skipped"]
    return replace(index, settings=index.settings | {SHARDS: total})


def describe_readable(cluster: Cluster, name: str) -> list[Index]:
    try:
        indices = describe(cluster, name)
    except ClusterError as error:
        if not error.unavailable or error.kind == "index_not_found_exception":
            raise
        mappings = sorted(mappings_from_field_caps(cluster, name).items())
        indices = [Index(index, {}, mapping) for index, mapping in mappings] or describe(cluster, name)
    return [_with_shard_count(cluster, name, index) for index in indices]


@dataclass(frozen=True)
class Target:
    """One text field, over all the indices that a name stands for."""

    cluster: Cluster
    name: str
    indices: list[Index]
    field: str

    @classmethod
    def resolve(cls, cluster: Cluster, name: str, field: str | None, indices: list[Index] | None = None) -> "Target":
        indices = [_with_shard_count(cluster, name, index) for index in indices or describe_readable(cluster, name)]
        for index in indices:
            field = choose_field(index.fields, field, index.name)
        assert field is not None
        return cls(cluster, name, indices, field)

    @classmethod
    def where_mapped(
        cls, cluster: Cluster, name: str, field: str | None, indices: list[Index] | None = None
    ) -> "Target":
        """As `resolve`, but an index that lacks the field, as a new and empty one may, is left out."""
        indices = indices or describe_readable(cluster, name)
        fullest = [max(indices, key=lambda index: len(index.fields))]
        field = field or cls.resolve(cluster, name, None, fullest).field
        return cls.resolve(cluster, name, field, [index for index in indices if field in index.fields] or fullest)

    @property
    def whole(self) -> str:
        """A name with no alias's filter, where the role allows that, since the engine's statistics ignore filters."""
        names = ",".join(index.name for index in self.indices)
        return names if len(names) < LONGEST_EXPRESSION and self.may_name_indices else self.name

    @lazy
    def may_name_indices(self) -> bool:
        """On Elasticsearch, a right to an alias gives none to the indices behind it."""
        unnamed = [index.name for index in self.indices if index.name not in self.name.split(",")]
        try:
            for names in chunked(unnamed, 10):
                search(self.cluster, ",".join(names), NO_HITS | {"query": any_of([])})
        except ClusterError as error:
            if error.status != 403:
                raise
            return False
        return True

    def name_of(self, index: str) -> str:
        """What to call one of the indices in a request that must reach it alone, such as for term vectors."""
        if self.may_name_indices:
            return index
        if len(self.indices) == 1:
            return self.name
        raise ClusterError(
            f"This role may read `{self.name}` but not the {len(self.indices)} indices behind it, and term vectors "
            f"cannot be read through such an alias. Grant `read` on those indices too, such as `{index}`. "
            "`qidf search` needs only the alias.",
            403,
        )

    def in_shard(self, number: int) -> dict[str, str]:
        """The option that keeps a search to one shard of each index. Left out where needless: a host may refuse it."""
        return in_shard(number) if self.shards > len(self.indices) else {}

    @lazy
    def largest_page(self) -> int:
        """The most hits that one search may ask for."""
        size = min(LARGEST_PAGE, *(int(index.settings.get(RESULT_WINDOW, LARGEST_PAGE)) for index in self.indices))
        # A reader cannot see the setting, but a refusal states it.
        while not all("index.uuid" in index.settings for index in self.indices):
            try:
                search(self.cluster, self.name, {"query": among_ids(["qidf"]), "size": size, "_source": False})
                break
            except ClusterError as error:
                size = allowed_size(error, size)
        return size

    def accepts(self, body: Json, **params: str) -> bool:
        """Whether the host and the indices take such a search."""
        try:
            search(self.cluster, self.name, NO_HITS | {"_source": False} | body, **params)
        except ClusterError as error:
            if error.status != 400:
                raise
            return False
        return True

    @lazy
    def has_sequence_numbers(self) -> bool:
        """Elasticsearch's `index.disable_sequence_numbers` bars searches by them."""
        if any(index.settings.get("index.disable_sequence_numbers") == "true" for index in self.indices):
            return False
        return self.accepts({"query": {"range": {"_seq_no": {"lte": 0}}}, "sort": ["_seq_no"], "size": 1})

    @lazy
    def takes_preference(self) -> bool:
        return self.accepts({}, **in_shard(0))

    @lazy
    def has_unknown_shard_numbers(self) -> bool:
        """A role that covers only a routed alias learns how many shards that reaches, but not which."""
        most = max(index.shards for index in self.indices)
        if most == 1 or self.may_name_indices or not self.takes_preference:
            return False
        replies = search_many(self.cluster, self.name, ((in_shard(number), NO_HITS) for number in range(most)))
        return bool(sum(reply["_shards"]["total"] for reply in replies) < self.shards)

    @property
    def shards(self) -> int:
        return sum(index.shards for index in self.indices)

    @lazy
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

    def with_ids(self, ids: Iterable[str], texts: bool = False, filters: Sequence[Json] = ()) -> Iterator[Json]:
        """The hits that have these ids. Unlike a get, a search needs no routing and keeps to an alias's filter."""
        # Each index may hold a document of the same id.
        per_search = max(min(IDS_PER_SEARCH, self.largest_page // len(self.indices)), 1)
        size, source = min(per_search * len(self.indices), self.largest_page), texts and self.source_paths
        queries = (filtered(among_ids(some), filters) for some in chunked(ids, per_search))
        bodies = ({"query": query, "size": size, "_source": source} for query in queries)
        for reply in search_many(self.cluster, self.name, (({}, body) for body in bodies), 1 if texts else 10):
            yield from hits_of(reply)

    def read_each(
        self, endpoint: str, addresses: Sequence[DocumentAddress], params: Json, options: Json | None = None
    ) -> list[Json]:
        """What `_mget` or `_mtermvectors` gives for each document, in order. `options` go with each."""
        found: dict[DocumentAddress, Json] = {}
        for index, own in map_reduce(addresses, lambda address: address.index).items():
            body = {"docs": [address.in_request() | (options or {}) for address in own]}
            request = Request("POST", path(self.name_of(index), endpoint), {"realtime": False} | params, body)
            found.update(zip(own, self.cluster.read(request)["docs"], strict=True))
        return [found[address] for address in addresses]

    def sources_of(self, addresses: Sequence[DocumentAddress], fields: Sequence[str]) -> list[Json]:
        """Each document with those fields of its source, or with none if it is gone."""
        return self.read_each("_mget", addresses, {}, {"_source": fields})

    def text_of(self, hit: Json) -> str:
        """The field's text in a hit whose source holds `source_paths`."""
        if len(self.source_paths) == 1 and isinstance(text := hit.get("_source", {}).get(self.source_paths[0]), str):
            return text
        return "\n".join(value for place in self.source_paths for value in values_at(hit.get("_source"), place))
