"""The clone route's steps: a read-only clone answers for an index while the index itself is changed."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from qidf.cluster import administration as admin
from qidf.cluster.administration import HIDDEN, WRITE_BLOCK
from qidf.cluster.request import Json, Request, path
from qidf.cluster.target import Index, describe
from qidf.errors import ClusterError, QidfError
from qidf.install.execution import Execution
from qidf.install.names import clone_name, ticket_name, user_aliases
from qidf.install.steps import Step, await_shards, has_settings, stale_plan
from qidf.similarity.record import Settings

#: How long searches that began before a move of the aliases may take to end. Writes may be blocked meanwhile.
SEARCHES_END_SECONDS = 5
#: How long a clone is kept for the scrolls and points in time that were opened on it. Writes flow meanwhile.
SCROLLS_END_SECONDS = 30
#: A clone does not inherit these.
REPLICAS = ("index.number_of_replicas", "index.auto_expand_replicas")


class ClonePair(BaseModel, frozen=True):
    """An index, and the clone that stands in for it."""

    index: str
    clone: str
    #: The index's aliases when the plan was made, with their filters and routing.
    aliases: Json
    #: Whether the index was hidden or write-blocked before.
    before: Settings
    replicas: Settings = {}

    @classmethod
    def of(cls, index: Index) -> "ClonePair":
        return cls(
            index=index.name,
            clone=clone_name(index.name),
            aliases=user_aliases(index),
            before={key: index.settings.get(key) for key in (HIDDEN, WRITE_BLOCK)},
            replicas={key: index.settings[key] for key in REPLICAS if key in index.settings},
        )

    def block(self) -> Request:
        # Unlike the setting, this request waits for the writes in flight.
        return Request("PUT", path(self.index, "_block", "write"))

    def create(self) -> Request:
        settings = self.replicas | {HIDDEN: "true", WRITE_BLOCK: "true"}
        body = {"settings": settings, "aliases": {ticket_name(self.clone): {"is_hidden": True}}}
        return Request("PUT", path(self.index, "_clone", self.clone), {"wait_for_active_shards": 0}, body)

    def show_clone(self) -> Request:
        return admin.put_settings(self.clone, {HIDDEN: self.before[HIDDEN]})

    def restore(self) -> Request:
        return admin.put_settings(self.index, self.before)

    def delete(self) -> Request:
        return admin.delete_index(self.clone)


def _hide(index: str) -> Request:
    # At most one of a pair is ever visible, so that a wildcard finds no document twice.
    return admin.put_settings(index, {HIDDEN: "true"})


def _move(aliases: Json, source: str, target: str) -> list[Json]:
    return [
        action
        for alias, options in aliases.items()
        for action in (admin.remove_alias(source, alias), {"add": {"index": target, "alias": alias, **options}})
    ]


def _spend_ticket(pair: ClonePair) -> Json:
    return admin.remove_alias(pair.clone, ticket_name(pair.clone))


def _to_clones(pairs: Sequence[ClonePair], aliases: Mapping[str, Json]) -> list[Request]:
    moves = (action for pair in pairs for action in _move(aliases[pair.index], pair.index, pair.clone))
    move = admin.update_aliases([*map(_spend_ticket, pairs), *moves])
    return [*(_hide(pair.index) for pair in pairs), move, *(pair.show_clone() for pair in pairs)]


def _from_clones(pairs: Sequence[ClonePair], aliases: Mapping[str, Json]) -> list[Request]:
    moves = [action for pair in pairs for action in _move(aliases[pair.index], pair.clone, pair.index)]
    return [*(_hide(pair.clone) for pair in pairs), admin.update_aliases(moves)] if moves else []


def _await_earlier_searches(execution: Execution) -> None:
    """Let the searches end that may have resolved an alias before it moved."""
    earlier: set[tuple[str, int]] | None = None

    def ended() -> bool:
        nonlocal earlier
        # If the role may not list running searches, wait the full time.
        if (running := admin.running_searches(execution.cluster)) is None:
            return False
        earlier = running if earlier is None else earlier & running
        return not earlier

    execution.wait_for(ended, SEARCHES_END_SECONDS)


def _primaries(execution: Execution, pair: ClonePair) -> tuple[dict[str, Json], dict[str, Json], int]:
    """The statistics of the index's and the clone's started primaries by shard number, and the clone's scrolls."""
    params = {"level": "shards", "forbid_closed_indices": "false"}
    found = execution.cluster.read(
        Request("GET", path(f"{pair.index},{pair.clone}", "_stats", "indexing,search"), params)
    )
    index, clone = (found["indices"].get(name, {}) for name in (pair.index, pair.clone))

    def by_number(statistics: Json) -> dict[str, Json]:
        copies = ((number, copy) for number, shard in statistics.get("shards", {}).items() for copy in shard)
        # A copy that is still starting has no sequence numbers yet.
        return {number: copy for number, copy in copies if copy["routing"]["primary"] and "seq_no" in copy}

    return by_number(index), by_number(clone), clone.get("total", {}).get("search", {}).get("open_contexts", 0)


def _last_write(shard: Json) -> int:
    """The sequence number of a shard's last write. A clone begins with its source's."""
    return int(shard["seq_no"]["max_seq_no"])


def _is_safe_to_delete(execution: Execution, pair: ClonePair) -> bool:
    """Whether the clone took no write and has no alias, once the scrolls on it have ended or had their time."""
    source: dict[str, Json] = {}
    shards: dict[str, Json] = {}

    def unused() -> bool:
        nonlocal source, shards
        source, shards, scrolls = _primaries(execution, pair)
        return not scrolls

    execution.wait_for(unused, SCROLLS_END_SECONDS)
    (clone,) = describe(execution.cluster, pair.clone)
    if user_aliases(clone):
        return False
    if not (blocked := clone.settings.get(WRITE_BLOCK) == "true"):
        execution.change(admin.put_settings(pair.clone, {WRITE_BLOCK: "true"}))
        source, shards, _ = _primaries(execution, pair)
    # The counters restart with a shard, and the sequence numbers do not. Where a shard has not started, only
    # the write block shows that it took no write.
    return (blocked or len(shards) == clone.shards) and not any(
        shard.get("indexing", {}).get("index_total")
        or shard.get("indexing", {}).get("delete_total")
        or (number in source and _last_write(shard) > _last_write(source[number]))
        for number, shard in shards.items()
    )


def existing_clones(execution: Execution, pairs: Sequence[ClonePair]) -> dict[str, Index]:
    """The clones by the name of their index, once no move of the aliases to them can still arrive."""
    clones = {pair.index: clone for pair in pairs if (clone := admin.index_if_exists(execution.cluster, pair.clone))}
    unspent = [pair for pair in pairs if pair.index in clones and ticket_name(pair.clone) in clones[pair.index].aliases]
    if unspent:
        # A move whose reply was lost may still be on its way. Without its tickets it is refused.
        try:
            execution.change(admin.update_aliases(map(_spend_ticket, unspent)))
        except ClusterError as error:
            if error.status != 404:
                raise
            return {name: describe(execution.cluster, clone.name)[0] for name, clone in clones.items()}
    return clones


def hand_back(execution: Execution, pairs: Sequence[ClonePair]) -> None:
    """Return the aliases to the indices, let writes through, and delete the clones. Safe from any state."""
    clones = existing_clones(execution, pairs)
    cloned = [pair for pair in pairs if pair.index in clones]
    aliases = {name: user_aliases(clone) for name, clone in clones.items()}
    for name in filter(aliases.get, aliases):
        await_shards(execution, name)
    for request in [*_from_clones(cloned, aliases), *(pair.restore() for pair in pairs)]:
        execution.change(request)
    if cloned:
        _await_earlier_searches(execution)
    for pair in cloned:
        if _is_safe_to_delete(execution, pair):
            execution.change(pair.delete())
        else:
            execution.warnings.append(
                f"The clone `{pair.clone}` was kept: something else has used it, and it may hold writes or aliases "
                f"that `{pair.index}` lacks. Copy them over, then delete it."
            )


def _names(pairs: Sequence[ClonePair]) -> str:
    return ", ".join(f"`{pair.index}`" for pair in pairs)


class StandIn(Step, frozen=True):
    kind: Literal["stand-in"] = "stand-in"
    pairs: list[ClonePair]
    #: How long writes may be blocked for clones that are not ready.
    seconds: float

    def describe(self) -> str:
        aliases = dict.fromkeys(f"`{alias}`" for pair in self.pairs for alias in pair.aliases)
        return (
            f"Block writes to {_names(self.pairs)}, make a read-only clone, and move {', '.join(aliases)} to it; "
            f"give up if it is not ready, replicas included, in {self.seconds:g} s"
        )

    def requests(self) -> list[Request]:
        copying = (request for pair in self.pairs for request in (pair.block(), pair.create()))
        return [*copying, *_to_clones(self.pairs, {pair.index: pair.aliases for pair in self.pairs})]

    def check(self, execution: Execution) -> None:
        for pair in self.pairs:
            if not has_settings(execution, pair.index, pair.before):
                raise stale_plan(pair.index)
            # This changes nothing, but proves the right to lift the block.
            execution.change(pair.restore())

    def apply(self, execution: Execution) -> None:
        execution.deadline = time.monotonic() + self.seconds
        for pair in self.pairs:
            (blocked,) = execution.change(pair.block())["indices"] or [{"blocked": True}]
            if not blocked.get("blocked"):
                raise QidfError(f"Not every shard of `{pair.index}` confirmed the write block. Check its health.")
            execution.change(pair.create())
        for pair in self.pairs:
            self._await_copy(execution, pair)
        aliases = {pair.index: user_aliases(describe(execution.cluster, pair.index)[0]) for pair in self.pairs}
        for request in _to_clones(self.pairs, aliases):
            execution.change(request)
        # No deadline from here on: finishing unblocks writes sooner than undoing would.
        execution.deadline = None
        _await_earlier_searches(execution)

    @staticmethod
    def _await_copy(execution: Execution, pair: ClonePair) -> None:
        execution.wait_for(lambda: admin.turns_green(execution.cluster, pair.clone), math.inf)
        source, copy = (
            {n: _last_write(shard) for n, shard in shards.items()} for shards in _primaries(execution, pair)[:2]
        )
        if not source or source != copy:
            raise QidfError(f"The clone `{pair.clone}` does not hold the same writes as `{pair.index}`.")

    def undo(self, execution: Execution, under_way: bool) -> None:
        hand_back(execution, self.pairs)


class HandBack(Step, frozen=True):
    kind: Literal["hand-back"] = "hand-back"
    pairs: list[ClonePair]

    def describe(self) -> str:
        return (
            f"Move the aliases back to {_names(self.pairs)} and let writes through; "
            "check that the clone took no write, and delete it"
        )

    def requests(self) -> list[Request]:
        moves = _from_clones(self.pairs, {pair.index: pair.aliases for pair in self.pairs})
        return [*moves, *(pair.restore() for pair in self.pairs), *(pair.delete() for pair in self.pairs)]

    def apply(self, execution: Execution) -> None:
        hand_back(execution, self.pairs)

    def committed(self, execution: Execution) -> bool:
        # The change is made and verified. Undoing it would close an index whose aliases may already be back on it.
        return True
