"""The Docker path, through the real client libraries, against a stand-in for the engine's API."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

from support.relay import Relay


def test_the_container_is_published_on_loopback_only_and_removed(url):
    with Relay(url) as node:
        ports = {"9200/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(urlsplit(node.url).port)}]}
        container = {"Id": "c1", "State": {"Status": "running"}, "NetworkSettings": {"Ports": ports}}

        def engine(call, forward):
            if call.path.endswith("/_ping"):
                return 200, b"OK"
            return 200, [container] if call.path.endswith("/containers/json") else container | {"ApiVersion": "1.44"}

        with Relay(url, engine) as docker:
            variables = {"DOCKER_HOST": docker.url.replace("http", "tcp"), "TESTCONTAINERS_RYUK_DISABLED": "true"}
            script = "from qidf import throwaway\nwith throwaway.opensearch() as url: print(url)"
            printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables, text=True)
    assert printed.split() == [node.url]
    (created,) = (call.json for call in docker.calls if call.path.endswith("/containers/create"))
    assert created["Image"] == "opensearchproject/opensearch:3.5.0"
    assert "discovery.type=single-node" in created["Env"]
    assert created["HostConfig"]["PortBindings"] == {"9200/tcp": [{"HostIp": "127.0.0.1", "HostPort": ""}]}
    assert [call.method for call in docker.calls if call.path.endswith("/containers/c1")] == ["DELETE"]
