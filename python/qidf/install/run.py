"""What a step works with while a plan runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from qidf.cluster.client import Cluster
from qidf.cluster.request import Json, Request
from qidf.errors import QidfError


@dataclass
class Run:
    cluster: Cluster
    #: Keeps the lock alive. While a plan goes forward, it also raises once the run must stop.
    tick: Callable[[], None]
    #: What the operator must see to, though the run went on.
    warnings: list[str] = field(default_factory=list)
    #: When writes must be let through again, by `time.monotonic`.
    deadline: float | None = None

    def change(self, request: Request) -> Json:
        """Send a change once, and insist that the cluster acknowledges it."""
        self.tick()
        reply = self.cluster.send(request)
        if not reply.get("acknowledged") or reply.get("errors"):
            raise QidfError(f"The cluster did not acknowledge {request.method} {request.path}. Check its health.")
        return reply

    def wait_for(self, ready: Callable[[], bool], seconds: float) -> bool:
        end, pause = time.monotonic() + seconds, 0.02
        while not ready():
            self.tick()
            if time.monotonic() > end:
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.5)
        return True
