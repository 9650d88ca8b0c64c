"""`qidf serve` as a child process, started as an operator would start it."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import urllib3
from more_itertools import flatten

from qidf import progress
from qidf.cluster.connection import ENGINE_PREFIXES
from qidf.errors import QidfError
from qidf.throwaway.node import START_SECONDS, free_port

#: Variables with these prefixes describe the user's own cluster and gateway.
OWN_VARIABLES = tuple(f"{prefix}_" for prefix in ("QIDF", *flatten(ENGINE_PREFIXES)))
#: Far above the default, so that a busy machine changes no ranking.
DEADLINE_SECONDS = 30


@contextmanager
def running_gateway(cluster_url: str, index: str, lexicon: Path) -> Iterator[str]:
    """The URL of a gateway on loopback that is ready to rank. Its log is written beside the lexicon."""
    address, log = f"127.0.0.1:{free_port()}", lexicon.with_suffix(".log")
    options = {"--url": cluster_url, "--lexicon": lexicon, "--listen": address, "--deadline": DEADLINE_SECONDS}
    with log.open("wb") as output:
        process = subprocess.Popen(
            # With -P, no file in the current folder can stand in for a module.
            [sys.executable, "-P", "-m", "qidf", "serve", index, *map(str, flatten(options.items()))],
            env={name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Ctrl-C then reaches the demo alone, which stops the gateway before the cluster.
            start_new_session=True,
        )
    try:
        with progress.task("Starting the gateway"):
            if not _becomes_ready(f"http://{address}", process):
                raise QidfError(f"The gateway did not start. Its log:\n{log.read_text(errors='replace')[-2000:]}")
        yield f"http://{address}"
    finally:
        process.terminate()
        process.wait()


def _becomes_ready(url: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    with urllib3.PoolManager(retries=False, timeout=5) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(urllib3.exceptions.HTTPError):
                if http.request("GET", f"{url}/_qidf/ready").status == 200:
                    return True
            time.sleep(0.1)
    return False
