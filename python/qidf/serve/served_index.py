"""Ranking a served index's text clauses, by driving the search flow with a caller's credentials."""

import asyncio
import logging
from typing import Any

from qidf.cluster.client import AsyncCluster
from qidf.cluster.dsl import filtered
from qidf.cluster.flow import run_async
from qidf.cluster.request import Request, path
from qidf.errors import ClusterError, QidfError
from qidf.search.options import Search
from qidf.search.searcher import AsyncSearcher
from qidf.search.snapshot import IndexSnapshot
from qidf.serve.rewrite import ClauseRanking, TextClause, text_clauses
from qidf.serve.searches import CallerSearch, PassOn
from qidf.serve.settings import GatewaySettings, IndexSettings
from qidf.serve.upkeep import Upkeep
from qidf.statistics.analysis import has_too_many_clauses

log = logging.getLogger(__name__)
#: How many of the original clause's scores are read. It is more than the window usually holds.
SCORES_READ = 50
#: How often to look for a new lexicon file, and to try again after a failure.
WATCH_SECONDS, RETRY_SECONDS = 0.1, 2.0


def upkeep_of(settings: GatewaySettings, index: IndexSettings) -> Upkeep:
    named: dict[str, Any] = index.location_fields
    return Upkeep(settings.connection, index.name, index.field, index.lexicon, settings.refresh, **named)


class ServedIndex:
    def __init__(self, cluster: AsyncCluster, settings: GatewaySettings, index: IndexSettings) -> None:
        """`cluster` has the gateway's own credentials. They read the index's mapping, and never a caller's search."""
        self.name, self._lexicon = index.name, upkeep_of(settings, index).path
        named: dict[str, Any] = index.location_fields
        self._searcher = AsyncSearcher(
            cluster, index.name, index.field, lexicon=self._lexicon, require_lexicon=False, **named
        )
        self._snapshot: IndexSnapshot | None = None

    @property
    def is_ready(self) -> bool:
        return self._snapshot is not None and self._snapshot.lexicon is not None

    async def watch(self) -> None:
        """Take up each new lexicon, so that no search waits for one to open. It runs until it is cancelled."""
        last_error = None
        while True:
            try:
                if self._lexicon.exists():
                    self._snapshot, last_error = await self._searcher.run(self._searcher.flows.snapshot()), None
            except Exception as error:
                if str(error) != last_error:
                    is_bug = not isinstance(error, QidfError)
                    log.warning("Cannot rank the searches of `%s` yet: %s", self.name, error, exc_info=is_bug)
                last_error = str(error)
            await asyncio.sleep(RETRY_SECONDS if last_error else WATCH_SECONDS)

    def clauses_of(self, search: CallerSearch) -> list[TextClause]:
        """Raises `PassOn` if there are none to rank."""
        if not (self._snapshot and self._snapshot.lexicon):
            raise PassOn("no_lexicon")
        search.check()
        default = self._snapshot.indices[0].settings.get("index.query.default_field", "*")
        return text_clauses(
            search.body, self._snapshot.description.field, [default] if isinstance(default, str) else default
        )

    async def ranking(self, clause: TextClause, search: CallerSearch, caller: AsyncCluster) -> ClauseRanking:
        """No request is tried twice, since the original search is the quicker remedy."""
        scores = asyncio.create_task(self._original_scores(clause, search, caller))
        try:
            shards = {name: value for name, value in search.shard_options.items() if name != "search_type"}
            flow = self._searcher.flows.window(Search(clause.text, clause.window_filters), params=shards)
            window, original_scores = await run_async(flow, caller.send_whole), await scores
        finally:
            if not scores.cancel():
                scores.exception()  # Marks it as seen. The loop would otherwise log it, with the query.
        if window is None:
            raise QidfError("The lexicon no longer fits the index.")
        expanded = window.make_short_clause() if clause.is_expanded or original_scores is None else None
        return ClauseRanking([(hit["_index"], hit["_id"]) for hit in window.hits], original_scores, expanded)

    async def _original_scores(
        self, clause: TextClause, search: CallerSearch, caller: AsyncCluster
    ) -> list[float] | None:
        query = filtered(clause.original, clause.filters)
        body = {"query": query, "size": SCORES_READ, "stored_fields": "_none_", "track_total_hits": False}
        try:
            reply = await caller.send_whole(Request("POST", path(self.name, "_search"), search.shard_options, body))
        except ClusterError as error:
            # A pasted bug report may have more words than the engine takes. The ranker picks among them.
            if has_too_many_clauses(error) and not clause.same_documents:
                return None
            raise
        return [hit["_score"] for hit in reply["hits"]["hits"]]
