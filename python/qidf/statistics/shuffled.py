"""An index's documents in a random order that is the same on every call, and on every copy of a shard."""

from collections.abc import Iterator

from qidf.cluster.dsl import has_field
from qidf.cluster.request import Json
from qidf.cluster.searching import SAME_COPIES, Address, hits_of, search
from qidf.cluster.target import Target
from qidf.errors import ClusterError

PAGE = 5000
FIRST_LOOK = 8
SAMPLE_CHARACTERS = 8_000_000


class Shuffled:
    """Each call goes on from where the one before stopped."""

    def __init__(self, target: Target, name: str) -> None:
        self._target, self._name = target, name
        self._after: Json = {}

    def hits(self, count: int, source: list[str] | None = None) -> Iterator[Json]:
        shuffled = {"query": has_field(self._target.field), "random_score": {"seed": 1, "field": "_seq_no"}}
        body = {
            "query": {"function_score": shuffled | {"boost_mode": "replace"}},
            "sort": ["_score", "_seq_no"],
            "_source": source or False,
            "track_total_hits": False,
        }
        for start in range(0, count, PAGE):
            page = {"size": min(PAGE, count - start)} | self._after
            found = hits_of(search(self._target.cluster, self._name, body | page, preference=SAME_COPIES))
            if found:
                self._after = {"search_after": found[-1]["sort"]}
            yield from found
            if len(found) < PAGE:
                return

    def addresses(self, count: int) -> Iterator[Address]:
        return map(Address.of, self.hits(count))


def sampled_texts(target: Target, most: int) -> list[str]:
    """The texts of up to `most` random documents; of fewer, where they are large; of none, without `_source`."""
    # A role may cover an alias and not the indices behind it.
    shuffled = Shuffled(target, target.name)
    try:
        texts = list(map(target.text_of, shuffled.hits(min(FIRST_LOOK, most), target.source_paths)))
    except ClusterError as error:
        if "_source is disabled" in str(error):
            return []
        raise
    if len(texts) == FIRST_LOOK:
        affordable = SAMPLE_CHARACTERS * len(texts) // (1 + sum(map(len, texts)))
        texts += map(target.text_of, shuffled.hits(min(most, affordable) - len(texts), target.source_paths))
    return texts
