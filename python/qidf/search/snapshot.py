"""What is known of an index and its lexicon at one time. Searches read it, and never change what it says."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qidf.cluster.client import Cluster
from qidf.cluster.locations import LocationFields
from qidf.cluster.searching import search
from qidf.cluster.target import NO_HITS, Index, Target, describe_readable
from qidf.errors import QidfError
from qidf.lexicon.file import Lexicon
from qidf.lexicon.layout import Origin
from qidf.search.field import SearchedField
from qidf.search.options import SearcherSettings
from qidf.statistics.shards import MOST_SHARDS, Shard, ShardStatistics, every_shard

SHORTEST_LIFE_SECONDS = 5


@dataclass(frozen=True)
class IndexDescription:
    """All of a snapshot that takes requests to learn."""

    #: The first searched field. No search sends a request through its cluster.
    target: Target = dataclasses.field(compare=False)
    field: str
    #: Also those that lack that field.
    indices: list[Index]
    locations: LocationFields
    #: Where an index demands routing, the shards with a routing that reaches each. Empty where df must be read from
    #: explanations instead, and None where routing plays no part.
    routed_shards: list[Shard] | None

    @classmethod
    def read(
        cls, cluster: Cluster, settings: SearcherSettings, lexicon_field: str | None, origin: Origin | None
    ) -> "IndexDescription":
        indices = describe_readable(cluster, settings.index)
        target = Target.where_mapped(cluster, settings.index, next(iter(settings.fields), lexicon_field), indices)
        detect = origin.locations if origin else LocationFields.detect
        locations = detect(target, settings.path_field, settings.repo_field, settings.line_field)
        # The engine weighs a term by the shards that it searches, and explanations count those same shards.
        shards = [] if _skips_shards(cluster, settings.index, indices) else _routed_shards(target)
        return cls(target, target.field, indices, locations.checked_against_documents(target), shards)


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

    def expire(self) -> None:
        """Have the next search start with empty caches, and the index read again. A young snapshot is kept."""
        if time.monotonic() - self.made > SHORTEST_LIFE_SECONDS:
            self.made = -math.inf

    def weighted(self, weights: Mapping[str, float]) -> dict[SearchedField, float]:
        """Any of the index's text fields can be searched, and keeps its caches for the snapshot's life."""
        return {self._fields.get(name) or self._new_field(name): weight for name, weight in weights.items()}

    def _new_field(self, name: str) -> SearchedField:
        first, routed = self.description.target, self.description.routed_shards
        target = Target.where_mapped(first.cluster, self.name, name, self.indices)
        if routed is None:
            shards = every_shard(target) if target.shards <= MOST_SHARDS else []
        else:
            shards = routed if target.indices == first.indices else []
        room = self.settings.cache_bytes // max(len(self.settings.fields), len(self._fields) + 1)
        return self._fields.setdefault(name, SearchedField(target, shards, room))


def _skips_shards(cluster: Cluster, name: str, indices: list[Index]) -> bool:
    """Whether the name is an alias with a search routing. A reader cannot see that setting, but a search shows it."""
    if all(index.shards == 1 or index.name == name for index in indices):
        return False
    return bool(search(cluster, name, NO_HITS)["_shards"]["total"] < sum(index.shards for index in indices))


def _routed_shards(target: Target) -> list[Shard] | None:
    if not any(index.mappings.get("_routing", {}).get("required") for index in target.indices):
        return None
    try:
        return ShardStatistics(target).shards
    except QidfError:
        # The index is empty, or the host withholds term vectors. Explanations give the same figures.
        return []
