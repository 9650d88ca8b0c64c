"""What every benchmark does: read its arguments, get a cluster, time things, and print a table."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from qidf import Connection, throwaway
from qidf.cluster.client import Cluster

#: A sweep by installing compiles more scripts than a node allows by default.
SETTINGS = {"script.max_compilations_rate": "10000/1m"}


def arguments(description, **more):
    """DATASETS and --url, and `more`: each is positional unless it says `flag`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", type=Path, help="the folder that holds the BEIR folders")
    parser.add_argument("--url", help="a cluster to make and delete indices in; by default a throwaway one")
    for name, options in more.items():
        parser.add_argument(f"--{name}" if options.pop("flag", False) else name, **options)
    return parser.parse_args()


def connected(url):
    """With time enough for requests on the largest indices."""
    return Cluster(Connection(url, timeout=600))


@contextmanager
def cluster_of(options):
    """A cluster, whose URL is left in `options.url`."""
    if options.url:
        yield connected(options.url)
    else:
        with throwaway.opensearch(
            os.environ.get("QIDF_TEST_VERSION", throwaway.VERSION), SETTINGS, "3g"
        ) as options.url:
            yield connected(options.url)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(rounds, *works):
    """The median time of each piece of work, taken in turns so that a noisy moment hits them all."""
    return [
        statistics.median(times) for times in zip(*([seconds(w) for w in works] for _ in range(rounds)), strict=True)
    ]


def mib_of(maxrss):
    return maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def timed_python(*arguments):
    """Run Python with these arguments to its end. Returns its seconds, and the peak MiB of its largest process."""
    # A child's peak starts at its parent's size, so the child's parent must be small.
    report = (
        "import os, sys, time; quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]; start = time.time();"
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0);"
        "print(time.time() - start, usage.ru_maxrss); sys.exit(bool(status))"
    )
    command = [sys.executable, "-S", "-c", report, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    took, maxrss = map(float, done.stdout.split())
    return took, mib_of(maxrss)


def qidf(url, *arguments):
    """Run a command, and return its peak MiB."""
    return timed_python("-m", "qidf", *arguments, "--url", url)[1]


def table(header, rows):
    for cells in itertools.chain((header, ["---"] * len(header)), rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()
