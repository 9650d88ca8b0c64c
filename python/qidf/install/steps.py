"""The steps of a change. Each can check, apply and undo itself, and is stored as JSON while it runs.

An undo looks at the cluster before it acts, since the step may have got anywhere before it failed.
"""

from abc import abstractmethod
from contextlib import suppress
from functools import partial
from typing import Literal

from pydantic import BaseModel

from qidf.cluster import administration as admin
from qidf.cluster.client import retrying
from qidf.cluster.request import Request
from qidf.cluster.target import describe
from qidf.errors import QidfError
from qidf.install.execution import Execution
from qidf.similarity.probe import probe
from qidf.similarity.record import Settings
from qidf.weighting import Formula

SHARDS_START_SECONDS = 600
#: An undo cannot be interrupted, and the shards may have been down before the change, so it waits less.
UNDO_START_SECONDS = 60
REOPEN_SECONDS = 10


class Step(BaseModel, frozen=True):
    @abstractmethod
    def describe(self) -> str: ...

    def requests(self) -> list[Request]:
        return []

    def check(self, execution: Execution) -> None:
        """Runs under the lock, before any step of the plan is applied."""

    def apply(self, execution: Execution) -> None:
        for request in self.requests():
            execution.change(request)

    def undo(self, execution: Execution, under_way: bool) -> None:
        """`under_way` says that the change stopped inside this step."""

    def committed(self, execution: Execution) -> bool:
        """Whether the plan is past the point where undoing it is safe. Then this step must be safe to apply again."""
        return False


def stale_plan(index: str) -> QidfError:
    return QidfError(f"`{index}` changed after the plan was made. Run the command again.")


def has_settings(execution: Execution, index: str, settings: Settings) -> bool:
    current = describe(execution.cluster, index)[0].settings
    return all(current.get(key) == value for key, value in settings.items())


def _shards_start(execution: Execution, index: str, seconds: float) -> bool:
    return execution.wait_for(lambda: admin.is_serving(execution.cluster, index), seconds)


def _not_started(index: str) -> str:
    return f"The shards of `{index}` did not start. See GET _cluster/allocation/explain."


def await_shards(execution: Execution, index: str) -> None:
    if not _shards_start(execution, index, SHARDS_START_SECONDS):
        raise QidfError(_not_started(index))


class Reconfigure(Step, frozen=True):
    """Change settings that an open index does not take."""

    kind: Literal["reconfigure"] = "reconfigure"
    index: str
    new: Settings
    old: Settings
    reopen: bool
    stays_closed: bool = False

    def describe(self) -> str:
        if self.stays_closed:
            return f"Put the settings on `{self.index}`, and leave it closed"
        if self.reopen:
            return f"Put the settings on `{self.index}`, which reopens it"
        return f"Close `{self.index}`, put the settings, and open it"

    def _switch(self, settings: Settings, closed: bool) -> list[Request]:
        if closed or self.reopen:
            return [admin.put_settings(self.index, settings, reopen=not closed)]
        return [admin.close_index(self.index), admin.put_settings(self.index, settings), admin.open_index(self.index)]

    def _is_closed(self, execution: Execution) -> bool:
        return bool(admin.closed_among(execution.cluster, self.index, [self.index]))

    def requests(self) -> list[Request]:
        return self._switch(self.new, self.stays_closed)

    def check(self, execution: Execution) -> None:
        if self._is_closed(execution) != self.stays_closed or not has_settings(execution, self.index, self.old):
            raise stale_plan(self.index)
        if not (self.stays_closed or self.reopen):
            # Opening an open index does nothing, but proves the right to, before anything is closed.
            execution.change(admin.open_index(self.index))

    def apply(self, execution: Execution) -> None:
        super().apply(execution)
        if not has_settings(execution, self.index, self.new):
            raise QidfError(f"The cluster acknowledged the settings for `{self.index}`, but did not keep them.")
        if not self.stays_closed:
            await_shards(execution, self.index)

    def undo(self, execution: Execution, under_way: bool) -> None:
        closed = self._is_closed(execution)
        ours_to_open = not self.stays_closed and not (closed and (self.reopen or not under_way))
        try:
            if not has_settings(execution, self.index, self.old):
                for request in self._switch(self.old, closed):
                    retrying(partial(execution.change, request))
        finally:
            if ours_to_open and not self.reopen:
                # Also for an index that looks open: a close that failed half-way leaves a block that this lifts.
                retrying(partial(execution.change, admin.open_index(self.index)))
        # A request with `reopen` returns before the shards have restarted.
        if ours_to_open and not _shards_start(execution, self.index, UNDO_START_SECONDS):
            execution.warnings.append(_not_started(self.index))


class AdjustCluster(Step, frozen=True):
    kind: Literal["adjust-cluster"] = "adjust-cluster"
    #: By scope: `persistent` or `transient`.
    new: dict[str, Settings]
    old: dict[str, Settings]

    def describe(self) -> str:
        changes = (f"{key} to {value or 'its default'}" for scope in self.new.values() for key, value in scope.items())
        return f"For the whole cluster, set {', '.join(changes)}"

    def requests(self) -> list[Request]:
        return [Request("PUT", "/_cluster/settings", body=self.new)]

    def undo(self, execution: Execution, under_way: bool) -> None:
        now = admin.ClusterSettings(execution.cluster).scopes
        if not now or any(now[scope].get(key) != old[key] for scope, old in self.old.items() for key in old):
            AdjustCluster(new=self.old, old=self.new).apply(execution)


class Verify(Step, frozen=True):
    kind: Literal["verify"] = "verify"
    index: str
    field: str
    terms: list[str]
    formula: Formula

    def describe(self) -> str:
        return f"Check a real search's score on `{self.index}` against the formula, and undo everything if they differ"

    def apply(self, execution: Execution) -> None:
        found = None

        def agrees() -> bool:
            nonlocal found
            found = probe(execution.cluster, self.index, self.field, self.terms)
            return found is not None and found.scripted and found.agrees_with(self.formula)

        if execution.cluster.engine.reopens:
            # The request that reopens an index returns before its shards have restarted.
            with suppress(QidfError):
                if execution.wait_for(agrees, REOPEN_SECONDS):
                    return
        if not agrees():
            seen = found and f"scored {found.score:.7g} where the formula gives {self.formula.score(*found.inputs):.7g}"
            raise QidfError(f"A search on `{self.index}` {seen or 'found no document to check'}.")
