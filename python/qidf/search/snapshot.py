"""What is known of an index and its lexicon at one time. Searches read it, and never change what it says."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import term_query
from qidf.cluster.locations import LocationFields
from qidf.cluster.searching import hits_of, search
from qidf.cluster.target import Index, Target, describe_readable
from qidf.errors import ClusterError, QidfError
from qidf.lexicon.file import Lexicon
from qidf.search.field import SearchedField
from qidf.search.options import SearcherSettings
from qidf.statistics.shards import MOST_SHARDS, Shard, ShardStatistics, every_shard

#: How many documents are read to see whether a file has several.
SAMPLED_LOCATIONS = 20


@dataclass(frozen=True)
class IndexDescription:
    """All of a snapshot that takes requests to learn."""

    #: The first searched field. No search sends a request through its cluster.
    target: Target = dataclasses.field(compare=False)
    field: str
    #: Also those that lack that field.
    indices: list[Index]
    locations: LocationFields
    #: Where an index demands routing, the shards with a routing that reaches each.
    routed_shards: list[Shard] | None

    @classmethod
    def read(cls, cluster: Cluster, settings: SearcherSettings, lexicon_field: str | None) -> "IndexDescription":
        indices = describe_readable(cluster, settings.index)
        target = _target(cluster, settings.index, indices, next(iter(settings.fields), lexicon_field))
        locations = LocationFields.detect(target, settings.path_field, settings.repo_field, settings.line_field)
        return cls(target, target.field, indices, _checked_against_documents(target, locations), _routed_shards(target))


class IndexSnapshot:
    def __init__(
        self,
        description: IndexDescription,
        settings: SearcherSettings,
        lexicon: Lexicon | None,
        notes: Sequence[str],
        before: "IndexSnapshot | None" = None,
    ) -> None:
        """The caches of `before` are kept."""
        self.description, self.settings, self.lexicon, self.notes = description, settings, lexicon, list(notes)
        self.name, self.indices, self.locations = settings.index, description.indices, description.locations
        self.made: float = before.made if before else time.monotonic()
        self._fields: dict[str, SearchedField] = before._fields if before else {}
        #: How many shards a search of the whole name reached, once one has.
        self.searched_shards: int | None = None
        self.fields = self.weighted(settings.fields or {description.field: 1.0})

    def weighted(self, weights: Mapping[str, float]) -> dict[SearchedField, float]:
        """Any of the index's text fields can be searched, and keeps its caches for the snapshot's life."""
        return {self._fields.get(name) or self._new_field(name): weight for name, weight in weights.items()}

    def _new_field(self, name: str) -> SearchedField:
        first, routed = self.description.target, self.description.routed_shards
        target = _target(first.cluster, self.name, self.indices, name)
        if routed is None:
            shards = every_shard(target) if target.shards <= MOST_SHARDS else []
        else:
            shards = routed if target.indices == first.indices else []
        room = self.settings.cache_bytes // max(len(self.settings.fields), len(self._fields) + 1)
        return self._fields.setdefault(name, SearchedField(target, shards, room))


def _target(cluster: Cluster, name: str, indices: list[Index], field: str | None) -> Target:
    """An index that lacks the field, as a new and empty one may, is left out."""
    if field is None:
        field = Target.resolve(cluster, name, None, [max(indices, key=lambda index: len(index.fields))]).field
    having = [index for index in indices if field in index.fields]
    return Target.resolve(cluster, name, field, having or [max(indices, key=lambda index: len(index.fields))])


def _checked_against_documents(target: Target, locations: LocationFields) -> LocationFields:
    """What the mapping cannot tell: whether lines count from 0, and whether a file has several documents."""
    cheap = {"track_total_hits": False, "sort": ["_doc"]}
    if locations.line:
        body = {"query": term_query(locations.line, "0"), "size": 1, "_source": False} | cheap
    elif locations.path and locations.source_paths and not locations.chunked:
        body = {"size": SAMPLED_LOCATIONS, "_source": locations.source_paths} | cheap
    else:
        return locations
    try:
        hits = hits_of(search(target.cluster, target.name, body))
    except ClusterError as error:
        # The line field may not be indexed, and the index may keep no sources.
        if error.status != 400:
            raise
        return locations
    if locations.line:
        return replace(locations, first_line=0 if hits else 1)
    places = [(hit["_index"], place) for hit in hits if (place := locations.of(hit)).path]
    return replace(locations, chunked=len(set(places)) < len(places))


def _routed_shards(target: Target) -> list[Shard] | None:
    if not any(index.mappings.get("_routing", {}).get("required") for index in target.indices):
        return None
    try:
        return ShardStatistics(target).shards
    except QidfError:
        # The index is empty, or the host withholds term vectors. Explanations give the same figures.
        return []
