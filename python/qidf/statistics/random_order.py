"""An index's documents in a random order that is the same on every call, and on every copy of a shard."""

from collections.abc import Iterator

from qidf.cluster.dsl import has_field
from qidf.cluster.request import Json
from qidf.cluster.searching import SAME_COPIES, DocumentAddress, hits_of, search
from qidf.cluster.target import Target
from qidf.errors import ClusterError

HITS_PER_PAGE = 5000
TEXTS_TO_GAUGE_SIZE = 8
SAMPLE_CHARACTERS = 8_000_000


class RandomOrder:
    """Each call goes on from where the one before stopped."""

    def __init__(self, target: Target, name: str) -> None:
        self._target, self._name = target, name
        self._after: Json = {}

    def addresses(self, count: int) -> Iterator[DocumentAddress]:
        target = self._target
        body = in_random_order(target, has_field(target.field)) | {"_source": False, "track_total_hits": False}
        params = {"preference": SAME_COPIES} if target.takes_preference else {}
        size = min(HITS_PER_PAGE, target.largest_page)
        for start in range(0, count, size):
            page = {"size": min(size, count - start)} | self._after
            found = hits_of(search(target.cluster, self._name, body | page, **params))
            if found:
                self._after = {"search_after": found[-1]["sort"]}
            yield from map(DocumentAddress.of, found)
            if len(found) < size:
                return


def in_random_order(target: Target, query: Json) -> Json:
    """The `query` and the `sort` of a search for the query's hits."""
    documents = {"query": query}
    if target.has_sequence_numbers:
        scoring = {"random_score": {"seed": 1, "field": "_seq_no"}, "boost_mode": "replace"}
        return {"query": {"function_score": documents | scoring}, "sort": ["_score", "_seq_no"]}
    # This goes by Lucene's numbers for the documents, so the order holds only until segments merge.
    return {"query": {"script_score": documents | {"script": {"source": "randomScore(1)"}}}, "sort": ["_score", "_doc"]}


def sampled_texts(target: Target, most: int) -> list[str]:
    """The texts of up to `most` random documents; of fewer, where they are large; of none, without `_source`."""
    # A role may cover an alias and not the indices behind it.
    drawn = list(RandomOrder(target, target.name).addresses(most))

    def texts_of(some: list[DocumentAddress]) -> list[str]:
        found = {DocumentAddress.of(hit): hit for hit in target.with_ids((address.id for address in some), texts=True)}
        return [target.text_of(found[address]) for address in some if address in found]

    try:
        first = texts_of(drawn[:TEXTS_TO_GAUGE_SIZE])
    except ClusterError as error:
        if "_source is disabled" in str(error):
            return []
        raise
    return first + texts_of(drawn[TEXTS_TO_GAUGE_SIZE : SAMPLE_CHARACTERS * len(first) // (1 + sum(map(len, first)))])
