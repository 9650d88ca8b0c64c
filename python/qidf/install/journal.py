"""The lock on the indices being changed, which doubles as the journal of the change.

It is a hidden alias. An alias can be put on an open index, so it is in place before anything is closed. It outlives
the process: a later qidf reads the steps from it, and undoes or finishes them.
"""

import os
import socket
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import orjson
from pydantic import BaseModel, Field

from qidf import progress
from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster, retrying
from qidf.cluster.request import Json
from qidf.cluster.target import describe
from qidf.errors import ClusterError, QidfError
from qidf.install.migration import ReplaceByClone, from_format_1
from qidf.install.names import LOCK, lock_name, relatives
from qidf.install.stand_in import HandBack, StandIn
from qidf.install.steps import AdjustCluster, Reconfigure, Verify

FORMAT_VERSION = 2
RENEW_SECONDS = 3
#: A lock that nobody renews for this long has lost its owner.
LEASE_SECONDS = 20
#: A lock this old counts as abandoned without being watched, since no difference between clocks explains its age.
ABANDONED_AFTER = timedelta(minutes=15)

AnyStep = Annotated[
    Reconfigure | AdjustCluster | Verify | StandIn | HandBack | ReplaceByClone, Field(discriminator="kind")
]
_held_here: set[str] = set()


class LockLostError(QidfError):
    def __init__(self) -> None:
        super().__init__("Another qidf took this change over. `qidf status` shows how it ended.")


class Journal(BaseModel):
    version: int = FORMAT_VERSION
    action: str
    indices: list[str]
    steps: list[AnyStep]
    #: The step that is being applied or undone; -1 before the first.
    position: int = -1
    lock: str = ""
    host: str = ""
    process: int = 0
    renewed_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_abandoned(self) -> bool:
        """True where the owner is known to be gone."""
        if self.host == socket.gethostname() and os.name == "posix":
            if self.process == os.getpid():
                return self.lock not in _held_here
            try:
                os.kill(self.process, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return datetime.now(UTC) - self.renewed_at > ABANDONED_AFTER


def journals_on(cluster: Cluster, indices: list[str]) -> list[Journal]:
    found: dict[str, str] = {}
    for index in relatives(cluster, indices):
        for name in filter(LOCK.search, index.aliases):
            found[name] = found.get(name) or _payload(index.aliases[name])
    journals = []
    for name, payload in found.items():
        # Only the first of a target's indices carries the journal, and it may not be among these.
        holders = () if payload else describe(cluster, name, "all", missing_ok=True)
        text = payload or max((_payload(index.aliases.get(name, {})) for index in holders), default="")
        try:
            stored = orjson.loads(b64decode(text))
            if stored["version"] > FORMAT_VERSION:
                raise QidfError(f"A newer qidf left the lock `{name}`. Upgrade qidf, and run this again.")
            journals.append(Journal.model_validate(from_format_1(stored) if stored["version"] == 1 else stored))
        except (ValueError, KeyError, TypeError):
            raise QidfError(f"The lock `{name}` holds no journal. If no qidf is at work, delete that alias.") from None
    return journals


def _payload(alias: Json) -> str:
    return str(alias.get("index_routing", ""))


def busy(journal: Journal) -> QidfError:
    return QidfError(
        f"Another qidf is changing `{journal.indices[0]}` (process {journal.process} on {journal.host}). "
        "Wait for it to finish, then run this again."
    )


def abandoned_journal(cluster: Cluster, indices: list[str]) -> Journal | None:
    """The journal of a change that stopped part-way, if there is one. Refuses while its owner is at work."""
    journals = journals_on(cluster, indices)
    if not journals or journals[0].is_abandoned:
        return next(iter(journals), None)
    with progress.task(f"Watching whether process {journals[0].process} on {journals[0].host} is still at work"):
        end = time.monotonic() + LEASE_SECONDS
        while time.monotonic() < end and not journals[0].is_abandoned:
            time.sleep(0.5)
            if journals[0] not in journals_on(cluster, indices):
                raise busy(journals[0])
    return journals[0]


class Lock:
    def __init__(self, cluster: Cluster, journal: Journal) -> None:
        self._cluster, self._taken_from = cluster, journal.lock
        owner = {"lock": lock_name(journal.indices[0]), "host": socket.gethostname(), "process": os.getpid()}
        self.journal = journal.model_copy(update=owner)
        self._renewed = 0.0

    def __enter__(self) -> "Lock":
        _held_here.add(self.journal.lock)
        return self

    def __exit__(self, *details: object) -> None:
        _held_here.discard(self.journal.lock)

    def _write(self, replacing: str, indices: list[str]) -> None:
        self.journal.renewed_at, self._renewed = datetime.now(UTC), time.monotonic()
        must_exist = admin.has_must_exist(self._cluster.engine)
        # An older server cannot check in the same request that the lock is still there.
        if replacing and not must_exist and replacing not in describe(self._cluster, indices[0])[0].aliases:
            raise LockLostError
        actions = [admin.remove_alias(indices[0], replacing, must_exist)] if replacing else []
        for index in indices:
            alias = {"index": index, "alias": self.journal.lock, "is_hidden": True}
            if index == self.journal.indices[0]:
                # Of an alias, only the routing can hold any text: OpenSearch fails on a filter on a closed index.
                alias["index_routing"] = b64encode(self.journal.model_dump_json().encode()).decode()
            actions.append({"add": alias})
        if replacing and replacing != self.journal.lock:
            actions += [admin.remove_alias(index, replacing, must_exist) for index in indices[1:]]
        try:
            retrying(lambda: self._cluster.send(admin.update_aliases(actions)))
        except ClusterError as error:
            if error.kind in ("aliases_not_found_exception", "resource_not_found_exception"):
                raise LockLostError from None
            raise

    def acquire(self) -> None:
        """Put the lock up, then look for another. Of two callers at once, at least one sees the other and yields."""
        try:
            self._write(self._taken_from, self.journal.indices)
            for other in journals_on(self._cluster, self.journal.indices):
                if other.lock != self.journal.lock and not self._taken_from:
                    raise busy(other)
        except QidfError:
            if not self._taken_from:
                with suppress(QidfError):
                    self.release()
            raise

    def move_to(self, position: int) -> None:
        self.journal.position = position
        self._write(self.journal.lock, self.journal.indices[:1])

    def keep_alive(self) -> None:
        if time.monotonic() - self._renewed > RENEW_SECONDS:
            self.move_to(self.journal.position)

    def release(self) -> None:
        actions = [admin.remove_alias(index, self.journal.lock, must_exist=False) for index in self.journal.indices]
        try:
            retrying(lambda: self._cluster.send(admin.update_aliases(actions)))
        except ClusterError as error:
            if error.status != 404:
                raise
