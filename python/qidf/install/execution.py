"""What a step works with while a plan is being applied or undone."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from qidf.cluster.client import Cluster
from qidf.cluster.request import Json, Request
from qidf.errors import QidfError


@dataclass
class Execution:
    cluster: Cluster
    #: Keeps the lock alive. While a plan is being applied, it also raises after Ctrl-C or past `deadline`.
    heartbeat: Callable[[], None]
    #: Problems that did not stop the change, but that the operator must fix.
    warnings: list[str] = field(default_factory=list)
    #: When writes must be let through again, by `time.monotonic`.
    deadline: float | None = None

    def change(self, request: Request) -> Json:
        """Send a change once, and insist that the cluster acknowledges it."""
        self.heartbeat()
        reply = self.cluster.send(request)
        if not reply.get("acknowledged") or reply.get("errors"):
            raise QidfError(f"The cluster did not acknowledge {request.method} {request.path}. Check its health.")
        return reply

    def wait_for(self, ready: Callable[[], bool], seconds: float) -> bool:
        end, pause = time.monotonic() + seconds, 0.02
        while not ready():
            self.heartbeat()
            if time.monotonic() > end:
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.5)
        return True
