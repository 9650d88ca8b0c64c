"""One OpenSearch process on loopback, with its data in a temporary folder."""

import json
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qidf.errors import QidfError
from qidf.throwaway.conda import environment, is_root

START_SECONDS = 180
NOBODY = 65534


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def wait_until_ready(url: str, process: subprocess.Popen[bytes] | None = None) -> bool:
    """Whether the node at `url` formed a cluster before its process ended or the time ran out."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline and (process is None or process.poll() is None):
        try:
            direct.open(f"{url}/_cluster/health?wait_for_status=yellow&timeout=2s", timeout=5).close()
        except OSError:
            time.sleep(0.2)
        else:
            return True
    return False


@dataclass(frozen=True)
class Node:
    url: str
    process: subprocess.Popen[bytes]
    log: Path

    def wait(self) -> str:
        if not wait_until_ready(self.url, self.process):
            tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
            raise QidfError(f"OpenSearch did not start. The end of its log:\n{tail}")
        return self.url


@contextmanager
def launch(version: str, settings: Mapping[str, Any], heap: str = "1g") -> Iterator[Node]:
    """Start a node, and remove all trace of it afterwards. `Node.wait` blocks until it serves."""
    if platform.system() == "Windows":
        raise QidfError(
            "conda-forge's OpenSearch has no launcher for Windows. Start Docker Desktop, or run this under WSL."
        )
    # OpenSearch 2.19 does not start on newer JDKs.
    prefix = environment(f"opensearch-{version}", [f"opensearch={version}", "openjdk=21"])
    home = prefix / "libexec" / "opensearch"
    for needed in ("plugins", "logs"):
        (home / needed).mkdir(mode=0o755, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="qidf-node-") as name:
        folder, port = Path(name), free_port()
        config = shutil.copytree(home / "config", folder / "config")
        own = {"network.host": "127.0.0.1", "http.port": port, "transport.port": free_port()}
        paths = {"path.data": f"{folder}/data", "path.logs": f"{folder}/logs", "path.repo": f"{folder}/snapshots"}
        (config / "opensearch.yml").write_text(json.dumps(own | paths | dict(settings), indent=1))
        # The stock options log garbage collection into the shared, read-only home.
        stock = (config / "jvm.options").read_text().splitlines()
        options = [line for line in stock if "logs/" not in line and not line.startswith(("-Xms", "-Xmx"))]
        (config / "jvm.options").write_text("\n".join([*options, f"-Xms{heap}", f"-Xmx{heap}"]))
        user = NOBODY if is_root() else None
        if user:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, user, user)
        with (folder / "output.log").open("wb") as log:
            process = subprocess.Popen(
                [home / "bin" / "opensearch"],
                env={
                    "PATH": os.environ.get("PATH", os.defpath),
                    "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
                    "OPENSEARCH_PATH_CONF": str(config),
                    "OPENSEARCH_TMPDIR": name,
                },
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=user,
                group=user,
                extra_groups=[] if user else None,
            )
        try:
            yield Node(f"http://127.0.0.1:{port}", process, folder / "output.log")
        finally:
            process.kill()
            process.wait()
