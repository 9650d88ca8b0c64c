"""Term vectors: the terms of given documents, as the index analyzer made them."""

from collections.abc import Iterable, Iterator, Sequence

from more_itertools import chunked

from qidf.cluster.client import concurrently
from qidf.cluster.request import Json, Request
from qidf.cluster.searching import Address, requestfuls
from qidf.cluster.target import Target
from qidf.errors import QidfError

TOKENS_PER_REQUEST = 40_000
DOCUMENTS_PER_REQUEST = 400
#: JSON spells a character in up to six bytes, so a request with this many stays under 10 MiB.
LONGEST_SENT = 1_700_000
#: A position takes 300 bytes of memory, so those of a longer document are not read.
MOST_POSITIONS = 200_000
BARE = {"positions": False, "offsets": False, "payloads": False, "field_statistics": False}


def batch_size(mean_length: float) -> int:
    return max(1, min(DOCUMENTS_PER_REQUEST, int(TOKENS_PER_REQUEST / max(mean_length, 1))))


def artificial(target: Target, values: Sequence[str] | str, index: int = 0) -> Json:
    """A document that is not in the index, with `values` in the target's field."""
    return {"doc": {target.indices[index].fields[target.field].root: values}}


def _request(target: Target, documents: Sequence[Json], positions: bool) -> list[Json]:
    params = {"fields": target.field, "realtime": False} | BARE | {"positions": positions}
    reply = target.cluster.read(Request("POST", "/_mtermvectors", params, {"docs": documents}))  # type: ignore[arg-type]
    return [document.get("term_vectors", {}).get(target.field, {}).get("terms", {}) for document in reply["docs"]]


def _texts(target: Target, addresses: Sequence[Address]) -> list[str]:
    documents = [address.in_request() | {"_source": target.source_paths} for address in addresses]
    reply = target.cluster.read(Request("POST", "/_mget", {"realtime": False}, {"docs": documents}))
    return list(map(target.text_of, reply["docs"]))


def texts_of(target: Target, addresses: Iterable[Address], mean_length: float) -> Iterator[str]:
    for texts in concurrently(lambda batch: _texts(target, batch), chunked(addresses, batch_size(mean_length))):
        yield from texts


def analyzed(target: Target, texts: Iterable[str], positions: bool = False) -> Iterator[Json]:
    """The term vector that each text would have as a document, as far as one request can carry the text."""
    # Any routing will do, but an index may require one.
    place = {"_index": target.indices[0].name, "routing": "0"}
    for batch in requestfuls(
        (place | artificial(target, text[:LONGEST_SENT]) for text in texts), DOCUMENTS_PER_REQUEST
    ):
        yield from _request(target, batch, positions)


def term_vectors(
    target: Target, addresses: Iterable[Address], mean_length: float, positions: bool = False
) -> Iterator[Json]:
    """For each document in order, its terms with their `term_freq`. Empty for one that is gone."""

    def read(batch: list[Address], positions: bool) -> list[Json]:
        if len(target.source_paths) == 1:
            return _request(target, [address.in_request() for address in batch], positions)
        # The engine rebuilds a vector from the field's own source, and misses what `copy_to` added.
        return list(analyzed(target, _texts(target, batch), positions))

    def fetch(batch: list[Address]) -> list[Json]:
        vectors = dict(zip(batch, read(batch, False), strict=True))
        if positions and (short := [address for address in vectors if length_of(vectors[address]) <= MOST_POSITIONS]):
            vectors |= zip(short, read(short, True), strict=True)
        return [vectors[address] for address in batch]

    for vectors in concurrently(fetch, chunked(addresses, batch_size(mean_length))):
        yield from vectors


def unreadable(target: Target) -> QidfError:
    """For when every term vector came back empty."""
    return QidfError(
        f"The terms of `{target.field}` cannot be read: the index keeps neither its text in `_source` nor "
        "its term vectors. `qidf search` needs neither."
    )


def length_of(vector: Json) -> int:
    return sum(entry["term_freq"] for entry in vector.values())


def positions_in(vector: Json) -> int:
    """The length with terms stacked on one position counted once, if positions were read."""
    positions = {token["position"] for entry in vector.values() for token in entry.get("tokens", ())}
    return len(positions) or length_of(vector)
