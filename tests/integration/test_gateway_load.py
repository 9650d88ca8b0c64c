"""The gateway under load while its alias moves, a worker is killed and its node restarts; and with huge bodies."""

import os
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
import urllib3

from qidf import throwaway
from qidf.throwaway.node import launch, wait_until_ready
from support.gateway import MAPPINGS, Gateway, documents, ids, until
from support.lab import Lab
from support.relay import Relay

pytestmark = pytest.mark.slow
MIB = 2**20


def restart(node, stack):
    """Kill the node, and start it again on the same data."""
    old = psutil.Process(node.process.pid)
    same = {"args": old.cmdline(), "cwd": old.cwd(), "env": old.environ()}
    user = {"user": old.uids().real, "group": old.gids().real} if os.geteuid() == 0 else {}
    node.process.kill()
    node.process.wait()
    new = stack.enter_context(subprocess.Popen(**same, **user, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL))
    stack.callback(new.kill)
    assert wait_until_ready(node.url, new)


def test_an_alias_swap_a_killed_worker_and_a_node_restart_give_no_wrong_reply(tmp_path):
    # The same ids stand for other documents in the new index, so a ranking that crossed over would show.
    old = documents(80)
    new = dict(zip(reversed(old), old.values(), strict=True))
    body = {"query": {"bool": {"must": {"match": {"content": "trusted proxies"}}, "filter": {"term": {"repo": "ops"}}}}}
    seen, stopping = Counter(), threading.Event()

    def load():
        while not stopping.wait(0.02):
            try:
                reply = gateway.request("POST", "/code/_search", body)
            except urllib3.exceptions.ProtocolError:
                seen["cut off"] += 1
                continue
            answer, outcome = reply.json(), reply.headers["x-qidf"]
            if reply.status != 200:
                assert reply.status >= 500 and answer["status"] == reply.status and outcome != "ranked", answer
                seen[reply.status] += 1
                continue
            assert all("TrustedProxies" in hit["_source"]["content"] for hit in answer["hits"]["hits"]), answer
            assert len(ids(answer)) == answer["hits"]["total"]["value"] == (outcome == "ranked"), (outcome, answer)
            seen[(answer["hits"]["hits"] or [{}])[0].get("_index")] += 1

    def ranks(index):
        wanted = seen[index] + 20
        until(lambda: seen[index] >= wanted or any(one.done() and one.result() for one in loads), 180)

    with ExitStack() as stack:
        node = stack.enter_context(launch(throwaway.VERSION, throwaway.SETTINGS, "512m"))
        lab = Lab(node.wait(), "qidf-test")
        first, second = lab.index(old, mappings=MAPPINGS, aliases={"code": {}}), lab.index(new, mappings=MAPPINGS)
        options = ("--field", "content", "--workers", 2, "--refresh", 1)
        gateway = stack.enter_context(Gateway(tmp_path, node.url, "code", *options))
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(stopping.set)
        loads = [pool.submit(load) for _ in range(4)]
        ranks(first)
        moves = [{"remove": {"index": first, "alias": "code"}}, {"add": {"index": second, "alias": "code"}}]
        lab("POST", "/_aliases", {"actions": moves})
        ranks(second)
        assert set(seen) <= {first, second, None}
        (killed := gateway.workers[0]).kill()
        until(lambda: len(set(gateway.workers) - {killed}) == 2)
        ranks(second)
        assert seen["cut off"] <= 2 * len(loads) and not seen[502]
        restart(node, stack)
        ranks(second)
        assert seen[502]
        stopping.set()
        for one in loads:
            one.result()


def test_memory_stays_flat_through_100_mib_each_way(url, tmp_path):
    def echo(call, forward):
        return (200, call.body) if call.path == "/_bulk" else forward(call)

    with Relay(url, echo) as relay, Gateway(tmp_path, relay.url, "qidf-test-none", ready=False) as gateway:
        gateway.request("POST", "/_bulk", b"x" * MIB)
        (worker,) = gateway.workers
        sizes = [worker.memory_info().rss]

        def chunks():
            for _ in range(100):
                sizes.append(worker.memory_info().rss)
                yield b"x" * MIB

        reply = gateway.request("POST", "/_bulk", chunks(), {"content-length": str(100 * MIB)}, preload_content=False)
        received = 0
        for chunk in reply.stream(MIB):
            received += len(chunk)
            sizes.append(worker.memory_info().rss)
    assert received == 100 * MIB
    assert max(sizes) - sizes[0] < 20 * MIB
