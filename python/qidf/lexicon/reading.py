"""Reading an index's texts a shard at a time, from where an earlier pass stopped."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from qidf.cluster.client import CONCURRENT_REQUESTS
from qidf.cluster.dsl import any_of, counting, everything, has_field, in_indices, in_shard
from qidf.cluster.request import Json
from qidf.cluster.searching import hits_of, scan, search_many, total_of
from qidf.cluster.target import Index, Target
from qidf.lexicon.layout import Checkpoint

PAGE_CHARACTERS = 3_000_000
LARGEST_PAGE = 2000
#: Writes finish out of order, so one can become visible after a later one. This many may be under way in a shard.
UNDER_WAY = 128


@dataclass(frozen=True)
class Stretch:
    """The documents of one shard that are still to be read."""

    query: Json
    parameters: dict[str, str]
    documents: int
    #: Where the shard stands once they are read, and whether that continues an earlier pass.
    checkpoint: Checkpoint
    continues: bool


def _place(target: Target, shard: int) -> dict[str, str]:
    return in_shard(shard) if target.shards > 1 else {}


def _within(target: Target, index: Index, *clauses: Json) -> Json:
    # The search goes through the user's name for the index, so that an alias's filter holds.
    own = [in_indices(index.name)] if len(target.indices) > 1 else []
    return {"bool": {"filter": [everything(), *own, *clauses]}}


def _checkpoint(index: Index, shard: int, latest: list[Json]) -> Checkpoint:
    numbers = {hit["sort"][0] for hit in latest}
    highest = max(numbers, default=-1)
    pending = [number for number in range(max(highest - UNDER_WAY + 1, 0), highest) if number not in numbers]
    newest = latest[0]["_id"] if latest else None
    uuid = index.settings.get("index.uuid")
    return Checkpoint(index=index.name, uuid=uuid, shard=shard, highest=highest, newest=newest, pending=pending)


def _continues(then: Checkpoint, now: Checkpoint, witnesses: list[Json]) -> bool:
    """Whether this is still the same shard. An index that is made again numbers its writes from 0."""
    if then.uuid and now.uuid:
        return then.uuid == now.uuid
    return then.highest <= now.highest and all(hit["_id"] == then.newest for hit in witnesses)


def stretches(target: Target, earlier: Sequence[Checkpoint] = ()) -> list[Stretch]:
    shards = [(index, shard) for index in target.indices for shard in range(index.shards)]
    known = {(point.index, point.shard): point for point in earlier}
    thens = [known.get((index.name, shard)) for index, shard in shards]

    def ask(bodies: Sequence[Json]) -> list[Json]:
        searches = ((_place(target, shard), body) for (_, shard), body in zip(shards, bodies, strict=True))
        return list(search_many(target.cluster, target.name, searches))

    bare = {"size": UNDER_WAY, "_source": False, "track_total_hits": False}
    latest = ask([{"query": _within(target, index), "sort": [{"_seq_no": "desc"}]} | bare for index, _ in shards])
    nows = [_checkpoint(*shard, hits_of(reply)) for shard, reply in zip(shards, latest, strict=True)]
    marks = [{"terms": {"_seq_no": [then.highest] if then else []}} for then in thens]
    witnesses = ask([{"query": _within(target, i, mark)} | bare for (i, _), mark in zip(shards, marks, strict=True)])
    queries, continued = [], []
    for (index, _), then, now, reply in zip(shards, thens, nows, witnesses, strict=True):
        clauses = [has_field(target.field), {"range": {"_seq_no": {"lte": now.highest}}}]
        continued.append(then is not None and _continues(then, now, hits_of(reply)))
        if then and continued[-1]:
            since: list[Json] = [{"range": {"_seq_no": {"gt": then.highest}}}, {"terms": {"_seq_no": then.pending}}]
            clauses.append(any_of(since))
        queries.append(_within(target, index, *clauses))
    totals = map(total_of, ask([counting(query) for query in queries]))
    rows = zip(queries, totals, nows, continued, strict=True)
    return [Stretch(query, _place(target, now.shard), total, now, same) for query, total, now, same in rows]


def pages(target: Target, wanted: Sequence[Stretch], mean_characters: float) -> Generator[list[str], None, None]:
    """The texts. A few shards are read at once, each a page ahead of the caller. Close this to release the scrolls."""
    size = max(1, min(LARGEST_PAGE, int(PAGE_CHARACTERS / max(mean_characters, 1))))

    def texts(stretch: Stretch) -> Generator[list[str], None, None]:
        body = {"query": stretch.query, "size": size, "_source": target.source_paths}
        with closing(scan(target.cluster, target.name, body, **stretch.parameters)) as found:
            for hits in found:
                yield list(map(target.text_of, hits))

    with ExitStack() as stack:
        waiting = deque(stack.enter_context(closing(texts(stretch))) for stretch in wanted if stretch.documents)
        # Entered last and so left first: a generator cannot be closed while a thread is inside it.
        pool = stack.enter_context(ThreadPoolExecutor(CONCURRENT_REQUESTS))

        def start(source: Iterator[list[str]]) -> None:
            running.append((source, pool.submit(lambda: next(source, None))))

        running: deque[tuple[Iterator[list[str]], Future[list[str] | None]]] = deque()
        while waiting or running:
            while waiting and len(running) < CONCURRENT_REQUESTS:
                start(waiting.popleft())
            source, future = running.popleft()
            if (page := future.result()) is not None:
                start(source)
                yield page
