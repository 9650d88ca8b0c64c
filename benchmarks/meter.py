"""What a piece of work costs, measured in a process of its own.

Where the work starts more processes, the memory is that of the largest, and the traffic that of the first.

As a program, it runs a qidf command and writes that command's traffic to a file: meter FILE ARGUMENTS...
"""

import json
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from elastic_transport import Urllib3HttpNode


class Cost(NamedTuple):
    seconds: float
    mib: float
    requests: int
    moved_mib: float
    largest_request_mib: float
    most_at_once: int


def watch_traffic():
    """Count every request of this process from now on. Returns a function that gives the last four of a `Cost`."""
    calls, under_way, perform = [], set(), Urllib3HttpNode.perform_request

    def perform_request(node, method, target, body, headers):
        under_way.add(threading.get_ident())
        at_once = len(under_way)
        try:
            reply = perform(node, method, target, body, headers)
        finally:
            under_way.remove(threading.get_ident())
        calls.append((len(body or b"") / 2**20, len(reply.body) / 2**20, at_once))
        return reply

    def traffic():
        sent, received, at_once = zip(*calls, strict=True)
        return len(calls), sum(sent) + sum(received), max(sent), max(at_once)

    Urllib3HttpNode.perform_request = perform_request
    return traffic


def in_child(work):
    """The result of `work` in a forked process, whose memory starts as this one's and goes with it."""
    import multiprocessing

    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()))
    child.start()
    theirs.close()
    try:
        return ours.recv()
    finally:
        child.join()


def cost_of_call(work):
    """`work` may return its own time, where part of it is set-up."""
    import resource

    from benchmarks.harness import mib_of

    def metered():
        traffic, start = watch_traffic(), time.perf_counter()
        own = work()
        took = own if isinstance(own, float) else time.perf_counter() - start
        return Cost(took, mib_of(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss), *traffic())

    return in_child(metered)


def cost_of_command(file, *arguments):
    from benchmarks.harness import timed_python

    return Cost(*timed_python("-m", "benchmarks.meter", file, *arguments), *json.loads(file.read_text()))


if __name__ == "__main__":
    from qidf.cli import main

    file, traffic = Path(sys.argv.pop(1)), watch_traffic()
    try:
        main()
    finally:
        file.write_text(json.dumps(traffic()))
