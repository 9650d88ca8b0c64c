"""A real cluster of three nodes, with replicas, that loses a node part-way through a change."""

from contextlib import ExitStack

import pytest

from qidf import recommend_q, status, throwaway
from qidf.throwaway.node import free_port, launch
from support import operator
from support.lab import Lab
from support.relay import Relay

pytestmark = pytest.mark.slow
QUERY = "parse config file helper7"


class Nodes:
    """The first node is the manager and takes the requests. The last is the one that stops."""

    def __init__(self, stack):
        self.stack, self.seed, self.started = stack, free_port(), 0
        nodes = [self.start({"transport.port": self.seed, "node.roles": ["cluster_manager", "data"]})]
        nodes += [self.start(), self.start()]
        self.lab, self.last = Lab(nodes[0].wait(), "three"), nodes[-1]
        self.settle()

    def start(self, own=None):
        self.started += 1
        settings = {
            "node.name": f"node{self.started}",
            "node.roles": ["data"],
            "discovery.seed_hosts": [f"127.0.0.1:{self.seed}"],
            "cluster.initial_cluster_manager_nodes": ["node1"],
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        return self.stack.enter_context(launch(throwaway.VERSION, settings | (own or {}), "384m"))

    def settle(self, nodes=3):
        waits = {"wait_for_status": "green", "wait_for_no_relocating_shards": True, "timeout": "55s"}
        self.lab("GET", "/_cluster/health", wait_for_nodes=nodes, **waits)

    def restore(self):
        if self.last.process.poll() is not None:
            self.last = self.start()
            self.last.wait()
        self.settle()


@pytest.fixture(scope="module")
def nodes():
    with ExitStack() as stack:
        yield Nodes(stack)


@pytest.fixture
def alias(nodes, code):
    nodes.restore()
    with nodes.lab as lab:
        own = {"number_of_replicas": 1, "unassigned.node_left.delayed_timeout": 0}
        lab.index(code[0], 3, own, aliases={"three": {}})
        nodes.settle()
        yield "three"


@pytest.mark.parametrize("via", ["in-place", "clone"])
def test_every_copy_scores_the_new_way_and_then_the_old_way(nodes, alias, via):
    lab = nodes.lab

    def scores_on_every_copy():
        nodes.settle()
        first, *others = (lab.scores(alias, QUERY, 400, preference=f"copy{number}") for number in range(8))
        assert all(other == first for other in others)
        return first

    assert recommend_q(lab.url, alias) == recommend_q(lab.url, alias)
    before = scores_on_every_copy()
    operator.run(lab.url, alias, "install", via)
    assert scores_on_every_copy() != before
    operator.run(lab.url, alias, "rollback", via)
    assert scores_on_every_copy() == before
    assert next(iter(lab.state(alias).values()))["settings"]["index.number_of_replicas"] == "1"


@pytest.mark.parametrize(
    ("action", "via", "after"),
    [("install", "in-place", "_close"), ("rollback", "in-place", "_close"), ("install", "clone", "/_clone/")],
)
def test_a_node_that_stops_part_way_costs_nothing(nodes, alias, action, via, after):
    lab = nodes.lab
    before = lab.scores(alias, QUERY, 400)
    if action == "rollback":
        operator.run(lab.url, alias, "install", via)
        nodes.settle()

    def stop_node(call, forward):
        answer = forward(call)
        if after in call.path:
            nodes.last.process.kill()
            nodes.last.process.wait()
        return answer

    with Relay(lab.url, stop_node) as relay:
        succeeded = operator.attempt(relay.url, alias, action, via)
    assert nodes.last.process.poll() is not None
    lab("GET", f"/_cluster/health/{alias}", wait_for_status="green", timeout="55s")
    if not succeeded:
        operator.run(lab.url, alias, action, via)
    found = status(lab.url, alias)
    assert (found.installed, found.unfinished) == (action == "install", None)
    after_scores = lab.scores(alias, QUERY, 400)
    assert after_scores.keys() == before.keys()
    assert (after_scores == before) == (action == "rollback")
    lab.write(alias, {"new": "x"})
    assert lab("GET", f"/{alias}/_count")["count"] == 401
