"""The steps that only the clone route has."""

import math
import time
from typing import Literal

from qidf.cluster import administration as admin
from qidf.cluster.dsl import everything
from qidf.cluster.request import Json, Request, path
from qidf.cluster.searching import count
from qidf.cluster.target import describe
from qidf.errors import ClusterError, QidfError
from qidf.install.lineage import ticket_name, user_aliases
from qidf.install.run import Run
from qidf.install.steps import Step, stale_plan
from qidf.similarity.record import Settings

WRITE_BLOCK = "index.blocks.write"


class BlockWrites(Step, frozen=True):
    kind: Literal["block-writes"] = "block-writes"
    index: str
    old: str | None
    seconds: float

    def describe(self) -> str:
        return f"Block writes to `{self.index}`; unblock and give up if the swap is not done in {self.seconds:g} s"

    def requests(self) -> list[Request]:
        # Unlike the setting, this request waits for the writes in flight.
        return [Request("PUT", path(self.index, "_block", "write"))]

    def check(self, run: Run) -> None:
        if describe(run.cluster, self.index)[0].settings.get(WRITE_BLOCK) != self.old:
            raise stale_plan(self.index)
        # This changes nothing, but proves the right to lift the block.
        self.undo(run, False)

    def apply(self, run: Run) -> None:
        run.deadline = run.deadline or time.monotonic() + self.seconds
        (blocked,) = run.change(*self.requests())["indices"] or [{"blocked": True}]
        if not blocked.get("blocked"):
            raise QidfError(f"Not every shard of `{self.index}` confirmed the write block. Check its health.")

    def undo(self, run: Run, under_way: bool) -> None:
        run.change(admin.put_settings(self.index, {WRITE_BLOCK: self.old}))


class Clone(Step, frozen=True):
    kind: Literal["clone"] = "clone"
    index: str
    clone: str
    settings: Settings
    #: The source's settings that the plan was made from.
    expected: Settings

    def describe(self) -> str:
        return f"Clone `{self.index}` to `{self.clone}`, hidden from wildcards"

    def requests(self) -> list[Request]:
        body = {"settings": self.settings, "aliases": {ticket_name(self.clone): {"is_hidden": True}}}
        return [Request("PUT", path(self.index, "_clone", self.clone), {"wait_for_active_shards": 0}, body)]

    def check(self, run: Run) -> None:
        current = describe(run.cluster, self.index)[0].settings
        if any(current.get(key) != value for key, value in self.expected.items()):
            raise stale_plan(self.index)

    def undo(self, run: Run, under_way: bool) -> None:
        # qidf deletes no index. Without replicas, at least this one cannot keep the cluster yellow.
        idle = {WRITE_BLOCK: "true", "index.auto_expand_replicas": "false", "index.number_of_replicas": "0"}
        if describe(run.cluster, self.clone, "all", missing_ok=True):
            run.change(admin.put_settings(self.clone, idle))


class AwaitCopy(Step, frozen=True):
    kind: Literal["await-copy"] = "await-copy"
    index: str
    clone: str

    def describe(self) -> str:
        return f"Wait until `{self.clone}` is green, replicas included, and holds as many documents as `{self.index}`"

    def apply(self, run: Run) -> None:
        run.wait_for(lambda: admin.health(run.cluster, self.clone) == "green", math.inf)
        run.cluster.read(Request("POST", path(f"{self.index},{self.clone}", "_refresh")))
        source, copy = (count(run.cluster, name, everything()) for name in (self.index, self.clone))
        if source != copy:
            raise QidfError(f"`{self.clone}` holds {copy:,} documents, and `{self.index}` {source:,}.")


class SwapAliases(Step, frozen=True):
    """The point of no return: from here on the clones take writes that the sources lack."""

    kind: Literal["swap-aliases"] = "swap-aliases"
    #: Each source's clone, and each source's aliases with their filters and routing.
    clones: dict[str, str]
    aliases: dict[str, Json]

    def describe(self) -> str:
        names = dict.fromkeys(f"`{alias}`" for aliases in self.aliases.values() for alias in aliases)
        return f"Move {', '.join(names)} in one atomic request, with filters and routing; writes resume"

    def _spend_tickets(self) -> list[Json]:
        return [admin.remove_alias(clone, ticket_name(clone)) for clone in self.clones.values()]

    def requests(self) -> list[Request]:
        actions = self._spend_tickets()
        for index, clone in self.clones.items():
            for alias, options in self.aliases[index].items():
                actions += [admin.remove_alias(index, alias), {"add": {"index": clone, "alias": alias, **options}}]
        return [admin.update_aliases(actions)]

    def check(self, run: Run) -> None:
        for index, aliases in self.aliases.items():
            if user_aliases(describe(run.cluster, index)[0]) != aliases:
                raise stale_plan(index)

    def apply(self, run: Run) -> None:
        self.check(run)
        super().apply(run)
        run.deadline = None

    def committed(self, run: Run) -> bool:
        # A swap whose reply was lost may still be on its way. Without its tickets it cannot land after the undo.
        try:
            run.change(admin.update_aliases(self._spend_tickets()))
        except ClusterError as error:
            if error.status != 404:
                raise
        clones = (describe(run.cluster, clone, "all", missing_ok=True) for clone in self.clones.values())
        return any(user_aliases(clone) for found in clones for clone in found)
