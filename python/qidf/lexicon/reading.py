"""Reading an index's documents, a shard at a time.

Every request goes through the user's name for the index, so that an alias's filter holds and a role that covers only
the alias is enough.
"""

import string
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple

from qidf.cluster.client import CONCURRENT_REQUESTS
from qidf.cluster.dsl import counting, has_field, in_indices, in_shard
from qidf.cluster.flow import run
from qidf.cluster.locations import LocationFields
from qidf.cluster.request import Json
from qidf.cluster.searching import SEQUENCE_NUMBER, scan, search_many, total_of
from qidf.cluster.target import Target
from qidf.lexicon.counting import Document
from qidf.lexicon.layout import Checkpoint
from qidf.statistics.analysis import query_stacks
from qidf.text.tokenizer import Tokenizer

PAGE_CHARACTERS = 3_000_000
DOCUMENTS_PER_PAGE = 1000


class Selection(NamedTuple):
    """Some documents of one shard, which is known by its checkpoint's place."""

    shard: int
    clauses: list[Json]
    documents: int


def unread_shards(target: Target) -> list[Checkpoint]:
    """A checkpoint for each shard, or for each index where a search cannot be kept to each shard in turn."""
    apart = target.shards > 1 and target.takes_preference and not target.has_unknown_shard_numbers
    return [
        Checkpoint(index=index.name, uuid=index.settings.get("index.uuid"), shard=shard)
        for index in target.indices
        for shard in (range(index.shards) if apart else [None])
    ]


def tokenizer_of(target: Target, index: str) -> Tokenizer:
    """Learned from what that index's analyzer makes of each symbol in each position."""
    # Each text has a plain word too, so that every index's analyzer makes some term of it.
    places = ("xq{}7", "xq{}qx", "7{}7")
    texts = [" ".join(["xq", *(place.format(symbol) for symbol in string.punctuation)]) for place in places]
    made = run(query_stacks(target.name, target.field, [*texts, "XqXq 数据库"]), target.cluster.read)
    if not all(stack.analyzed for stacks in made for stack in stacks):
        # Document-level security hides the analyzer's work. Most fields have the standard one.
        return Tokenizer()
    *seen, others = (
        " ".join(term for stack in stacks if index in (stack.indices or [index]) for term in stack.terms)
        for stacks in made
    )
    anywhere, letters, digits = ({symbol for symbol in string.punctuation if symbol in own} for own in seen)
    kept = ("".join(sorted(symbols)) for symbols in (anywhere, letters - anywhere, digits - anywhere))
    return Tokenizer(next(kept), next(kept), next(kept), "XqXq" not in others, "数据库" not in others)


@dataclass(frozen=True)
class ShardReader:
    target: Target
    locations: LocationFields
    checkpoints: list[Checkpoint]
    by_sequence_number: bool
    _tokenizers: dict[str, Tokenizer] = field(default_factory=dict)

    def tokenizer(self, shard: int) -> Tokenizer:
        """Each index behind an alias has an analyzer of its own."""
        if (index := self.checkpoints[shard].index) not in self._tokenizers:
            self._tokenizers[index] = tokenizer_of(self.target, index)
        return self._tokenizers[index]

    def _parameters(self, shard: int) -> dict[str, str]:
        number = self.checkpoints[shard].shard
        return {} if number is None else in_shard(number)

    def query(self, shard: int, *clauses: Json) -> Json:
        own = [in_indices(self.checkpoints[shard].index)] if len(self.target.indices) > 1 else []
        return {"bool": {"filter": [has_field(self.target.field), *own, *clauses]}}

    def ask(self, bodies: dict[int, Json]) -> dict[int, Json]:
        """A reply for each shard that is given a search."""
        searches = ((self._parameters(shard), body) for shard, body in bodies.items())
        return dict(zip(bodies, search_many(self.target.cluster, self.target.name, searches), strict=True))

    def everything(self) -> list[Selection]:
        replies = self.ask({shard: counting(self.query(shard)) for shard in range(len(self.checkpoints))})
        return [Selection(shard, [], total_of(reply)) for shard, reply in replies.items() if total_of(reply)]

    def _scan(
        self, shard: int, clauses: Sequence[Json], size: int, source: object
    ) -> Generator[list[Json], None, None]:
        revision = "seq_no_primary_term" if self.by_sequence_number else "version"
        body = {"query": self.query(shard, *clauses), "size": size, "_source": source, revision: True}
        return scan(self.target.cluster, self.target.name, body, **self._parameters(shard))

    def _revision(self, hit: Json) -> int:
        return int(hit[SEQUENCE_NUMBER if self.by_sequence_number else "_version"])

    def revisions(self, shard: int, *clauses: Json) -> Iterator[tuple[str, int]]:
        """The id and the revision of each document, without its text."""
        with closing(self._scan(shard, clauses, DOCUMENTS_PER_PAGE, False)) as pages:
            yield from ((hit["_id"], self._revision(hit)) for hits in pages for hit in hits)

    def pages(self, wanted: Sequence[Selection], mean_characters: float) -> Generator[list[Document], None, None]:
        """A few selections are read at once, each a page ahead of the caller. Close this to release the scrolls."""
        size = max(1, min(DOCUMENTS_PER_PAGE, int(PAGE_CHARACTERS / max(mean_characters, 1))))
        text_of, location_of = self.target.text_of, self.locations.of
        source = [*self.target.source_paths, *self.locations.source_paths]

        def documents(shard: int, clauses: list[Json]) -> Generator[list[Document], None, None]:
            with closing(self._scan(shard, clauses, size, source)) as found:
                for hits in found:
                    yield [
                        Document(hit["_id"], text_of(hit), *location_of(hit), shard, self._revision(hit))
                        for hit in hits
                    ]

        with ExitStack() as stack:
            waiting = deque(stack.enter_context(closing(documents(one.shard, one.clauses))) for one in wanted)
            # Entered last and so left first: a generator cannot be closed while a thread is inside it.
            pool = stack.enter_context(ThreadPoolExecutor(CONCURRENT_REQUESTS))

            def start(pages: Iterator[list[Document]]) -> None:
                running.append((pages, pool.submit(lambda: next(pages, None))))

            running: deque[tuple[Iterator[list[Document]], Future[list[Document] | None]]] = deque()
            while waiting or running:
                while waiting and len(running) < CONCURRENT_REQUESTS:
                    start(waiting.popleft())
                pages, future = running.popleft()
                if (page := future.result()) is not None:
                    start(pages)
                    yield page
