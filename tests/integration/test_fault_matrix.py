"""Every request of install and rollback, on both routes, meets every fault."""

import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qidf import QidfError, status
from qidf.cluster import client
from qidf.install import stand_in
from support import operator
from support.lab import Lab
from support.relay import DROP, Relay, error

FAULTS = ("drop", "drop reply", 429, 403, 500, "lose connection", signal.SIGKILL, signal.SIGINT)
QUERY = "parse config file helper7"
WORKERS = 3

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["qidf.install.operations", "elastic_transport"])


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001, 0.001))
    monkeypatch.setattr(stand_in, "SEARCHES_END_SECONDS", 0.05)


def meet(url, name, action, via, nth, fault, dry_run=False):
    """Run the command with a fault at its nth request. Returns the requests, and whether it claimed success."""
    numbers, process, started = itertools.count(), None, threading.Event()

    def rule(call, forward):
        number = next(numbers)
        if (number == nth and fault == "drop") or (number >= nth and fault == "lose connection"):
            return DROP
        if number != nth:
            return forward(call)
        if fault in (429, 403, 500):
            return error(fault)
        answer = forward(call)
        if fault == "drop reply":
            return DROP
        started.wait()
        os.kill(process.pid, fault)
        return answer

    with Relay(url, rule) as relay:
        if not isinstance(fault, signal.Signals):
            return relay.calls, operator.attempt(relay.url, name, action, via, dry_run)
        process = processes.Process(target=operator.as_process, args=(relay.url, name, action, via, dry_run))
        process.start()
        started.set()
        process.join(60)
        assert process.exitcode in (0, operator.FAILED, -signal.SIGKILL, -signal.SIGINT)
        return relay.calls, process.exitcode == 0


class Subject:
    """A small index behind an alias, brought back to one starting state for each case."""

    def __init__(self, lab, documents, action, via):
        self.lab, self.name, self.action, self.via = lab, lab.prefix, action, via
        self.count = len(documents)
        self.index = lab.index(documents, aliases={self.name: {}})
        self.scores = {False: lab.scores(self.name, QUERY)}
        install = self.command("install")
        self.scores[True] = lab.scores(self.name, QUERY)
        assert self.scores[True] != self.scores[False]
        # Sending these again takes a fraction of the time that planning and locking do.
        start = install if action == "rollback" else operator.run(lab.url, self.name, "rollback", via, dry_run=True)
        self.resetting = [request for step in start.steps if step.kind == "reconfigure" for request in step.requests()]
        self.reset(True)

    def command(self, action):
        return operator.run(self.lab.url, self.name, action, self.via)

    def reset(self, installed):
        if installed != (self.action == "rollback"):
            for request in self.resetting:
                self.lab.cluster.send(request)

    def check(self, nth, fault):
        lab, name = self.lab, self.name
        _, succeeded = meet(lab.url, name, self.action, self.via, nth, fault)
        found = status(lab.url, name)
        expected = (self.action == "install") == succeeded
        if found.unfinished:
            assert not succeeded
            follow_up = ("install", "rollback")[nth % 2]
            self.command(follow_up)
            found, expected = status(lab.url, name), follow_up == "install"
        elif isinstance(fault, signal.Signals) and not succeeded:
            expected = found.installed  # It may have been stopped after its last change.
        (index,) = found.indices
        assert (found.installed, found.unfinished, index.open, index.write_blocked) == (expected, None, True, False)
        assert lab.scores(name, QUERY) == self.scores[found.installed]
        # The write has no text, so it leaves the scores alone.
        lab("POST", f"/{name}/_doc", {"written": 1}, refresh=True)
        self.count += 1
        assert (
            lab("GET", f"/{name}*/_count")["count"] == lab("GET", f"/{index.name[:-1]}*/_count")["count"] == self.count
        )
        everything = lab("GET", f"/{self.index}*", expand_wildcards="all")
        assert {key: list(about["aliases"]) for key, about in everything.items()} == {self.index: [name]}
        self.reset(found.installed)


@pytest.mark.parametrize("via", ["in-place", "clone"])
@pytest.mark.parametrize("action", ["install", "rollback"])
@pytest.mark.slow
def test_any_fault_leaves_a_whole_index_at_most_one_command_later(lab, url, code, action, via):
    documents = dict(list(code[0].items())[:30])
    first = Subject(lab, documents, action, via)
    calls, succeeded = meet(url, first.name, action, via, -1, "drop")
    assert succeeded
    first.reset(action == "install")
    planning = next(number for number, call in enumerate(calls) if call.is_change)
    assert 3 < planning < len(calls) - 8

    # Up to its first change, a command makes exactly the requests of its dry run.
    assert [c.path for c in meet(url, first.name, action, via, -1, "drop", True)[0]][-1] == calls[planning - 1].path
    for nth, fault in itertools.product(range(planning), FAULTS):
        sent, succeeded = meet(url, first.name, action, via, nth, fault, dry_run=True)
        assert not any(call.is_change for call in sent)
        assert succeeded or fault not in ("drop", "drop reply", 429) or "_security" in calls[nth].path, calls[nth].path

    cases = list(itertools.product(range(planning, len(calls)), FAULTS))

    def work(worker):
        with Lab(url, f"{lab.prefix}-w{worker}") as own:
            subject = Subject(own, documents, action, via)
            for nth, fault in cases[worker::WORKERS]:
                try:
                    subject.check(nth, fault)
                except (AssertionError, QidfError) as failure:
                    failure.add_note(f"{fault!r} at request {nth}: {calls[nth].method} {calls[nth].path}")
                    raise

    print(f"{action} {via}: {len(calls)} requests, {len(FAULTS) * len(calls)} cases")
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, range(WORKERS)))
