"""Term vectors: the terms of given documents, as the index analyzer made them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from more_itertools import chunked

from qidf.cluster.client import concurrently
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import DocumentAddress, requestfuls
from qidf.cluster.target import Index, Target
from qidf.errors import ClusterError, QidfError

TOKENS_PER_REQUEST = 40_000
DOCUMENTS_PER_REQUEST = 400
#: JSON spells a character in up to six bytes, so a request with this many stays under 10 MiB.
LONGEST_SENT = 1_700_000
#: Positions are read only for documents of up to this many tokens, since each takes 300 bytes of memory.
MOST_POSITIONS = 200_000
TERMS_ONLY = {"positions": False, "offsets": False, "payloads": False, "field_statistics": False}


def batch_size(mean_length: float) -> int:
    return max(1, min(DOCUMENTS_PER_REQUEST, int(TOKENS_PER_REQUEST / max(mean_length, 1))))


def artificial_document(target: Target, values: Sequence[str] | str, index: int = 0) -> Json:
    """A document that is not in the index, with `values` in the target's field."""
    chosen = target.indices[index]
    return {"doc": _timestamp(chosen) | {chosen.fields[target.field].root: values}}


def _timestamp(index: Index) -> Json:
    """A data stream refuses a document with no timestamp. With read rights, only an index's name shows a stream."""
    if not (index.data_stream or ".ds-" in index.name):
        return {}
    dates = [name for name, field in index.fields.items() if field.type in ("date", "date_nanos")]
    # OpenSearch lets a stream name another field.
    named = index.mappings.get("_data_stream_timestamp", {}).get("timestamp_field", {}).get("name")
    names = [named] if named else ["@timestamp"] if "@timestamp" in dates else dates
    return dict.fromkeys(names, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z"))


def _options(target: Target, positions: bool) -> Json:
    return {"fields": target.field} | TERMS_ONLY | {"positions": positions}


def _terms_in(documents: Iterable[Json], field: str) -> list[Json]:
    return [document.get("term_vectors", {}).get(field, {}).get("terms", {}) for document in documents]


def _texts(target: Target, addresses: Sequence[DocumentAddress]) -> list[str]:
    return list(map(target.text_of, target.sources_of(addresses, target.source_paths)))


def texts_of(target: Target, addresses: Iterable[DocumentAddress], mean_length: float) -> Iterator[str]:
    for texts in concurrently(lambda batch: _texts(target, batch), chunked(addresses, batch_size(mean_length))):
        yield from texts


def analyzed(target: Target, texts: Iterable[str], positions: bool = False) -> Iterator[Json]:
    """The term vector that each text would have as a document, as far as one request can carry the text."""
    place, routing = path(target.name_of(target.indices[0].name), "_mtermvectors"), dict[str, str]()

    def read(batch: Sequence[Json]) -> Json:
        body = {"docs": [document | routing for document in batch]}
        return target.cluster.read(Request("POST", place, {"realtime": False} | _options(target, positions), body))

    for batch in requestfuls(
        (artificial_document(target, text[:LONGEST_SENT]) for text in texts), DOCUMENTS_PER_REQUEST
    ):
        try:
            reply = read(batch)
        except ClusterError as error:
            if error.kind != "routing_missing_exception":
                raise
            # Any routing will do. It is sent only on demand, since a serverless host or a routed alias refuses one.
            routing["routing"] = "0"
            reply = read(batch)
        yield from _terms_in(reply["docs"], target.field)


def term_vectors(
    target: Target, addresses: Iterable[DocumentAddress], mean_length: float, positions: bool = False
) -> Iterator[Json]:
    """For each document in order, its terms with their `term_freq`. Empty for one that is gone."""

    def read(batch: list[DocumentAddress], positions: bool) -> list[Json]:
        if len(target.source_paths) == 1:
            return _terms_in(target.read_each("_mtermvectors", batch, _options(target, positions)), target.field)
        # The engine rebuilds a vector from the field's own source, and misses what `copy_to` added.
        return list(analyzed(target, _texts(target, batch), positions))

    def fetch(batch: list[DocumentAddress]) -> list[Json]:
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
