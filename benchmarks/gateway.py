"""The gateway beside the direct request and nginx: python -m benchmarks.gateway SETS [--url URL] [--only PART]"""

import asyncio
import http.client
import itertools
import random
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import orjson
import psutil

from benchmarks.corpora import drop
from benchmarks.harness import arguments, cluster_of, seconds, table
from benchmarks.repositories import LAYOUTS, RealSet, Search
from qidf.cluster.dsl import filtered, match_query
from qidf.search.searcher import Searcher
from qidf.throwaway.node import free_port
from tests.support.corpus import WORDS
from tests.support.gateway import MAPPINGS, REPOS, Gateway, documents, until
from tests.support.lab import Lab

MIB = 2**20
JSON = {"content-type": "application/json"}
RICH = {"highlight": {"fields": {"content": {}}}, "aggs": {"paths": {"terms": {"field": "path"}}}}
RACES = (
    ("Questions, files", "questions-in-full", "files", {}),
    ("The same, with highlights and an aggregation", "questions-in-full", "files", RICH),
    ("Questions, chunks", "questions-in-full", "chunks", {}),
    ("The same, with highlights and an aggregation", "questions-in-full", "chunks", RICH),
    ("Issues, files", "issues", "files", {}),
)
#: The searches that warm each side up, and are not timed.
WARMING = 100
CALLERS = 8
NGINX = """
daemon off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
    upstream cluster {{ server {cluster}; keepalive 32; }}
    server {{
        listen 127.0.0.1:{port}; keepalive_requests 1000000;
        proxy_http_version 1.1; proxy_set_header Connection ""; proxy_max_temp_file_size 0;
        location / {{ proxy_pass http://cluster; }}
    }}
}}"""


def body_of(search, **more):
    return {"query": filtered(match_query("content", search.text), search.filter), **more}


class Bench:
    def __init__(self, cluster, options, folder):
        self.cluster, self.options, self.folder = cluster, options, folder

    @contextmanager
    def index(self, name, layout="files", shards=1):
        """A set's index, and its searches."""
        real, index = RealSet(self.options.datasets / name), f"real{shards if shards > 1 else ''}-{name}-{layout}"
        if self.options.loaded:
            yield index, real.searches()
            return
        try:
            yield real.load(self.cluster, f"qidf-bench-{index}", layout, shards), real.searches()
        finally:
            drop(self.cluster, f"qidf-bench-{index}")

    def lexicon(self, index):
        return (self.options.loaded or self.folder) / f"{index}.lexicon"

    @contextmanager
    def gateway(self, index, workers=1):
        options = ("--lexicon", self.lexicon(index), "--workers", workers, "--field", "content")
        with Gateway(self.folder, self.options.url, index, *options, ready=False) as gateway:
            until(lambda: gateway.request("GET", "/_qidf/ready").status == 200, 1800)
            yield gateway

    @contextmanager
    def nginx(self):
        port, program = free_port(), shutil.which("nginx") or "/usr/sbin/nginx"
        (self.folder / "nginx.conf").write_text(NGINX.format(cluster=urlsplit(self.options.url).netloc, port=port))
        with subprocess.Popen([program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                until(lambda: psutil.Process(process.pid).children())
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def quality(bench):
    for layout, names in LAYOUTS.items():
        for name, shards in itertools.product(names, (1, 5)):
            if bench.options.sets and f"{name}-{layout}" not in bench.options.sets:
                continue
            with bench.index(name, layout, shards) as (index, searches), bench.gateway(index) as gateway:
                searcher, through, own = Searcher(bench.cluster, index, lexicon=bench.lexicon(index)), [], []
                for one in searches:
                    reply = gateway.request("POST", f"/{index}/_search", body_of(one, _source=["path"]))
                    hits = reply.json()["hits"]["hits"] if reply.status == 200 else []
                    through.append(one.ndcg([hit["_source"]["path"] for hit in hits]))
                    hits = searcher.search(one.text, filters=one.filter, source=["path"]).hits
                    own.append(one.ndcg([hit.source["path"] for hit in hits]))
                ranked = gateway.metric('qidf_request_seconds_count{outcome="ranked"}')
            yield (
                f"{name}, {layout}",
                shards,
                f"{fmean(own):.4f}",
                f"{fmean(through):.4f}",
                f"{ranked:.0f} of {len(own)}",
            )


def race(sides, searches):
    """Each side's median and 99th percentile in milliseconds, after the first `WARMING`. The sides take turns."""
    times, chance = {name: [] for name in sides}, random.Random(0)
    for search in chance.sample(searches, len(searches)):
        for name in chance.sample(list(sides), len(sides)):
            times[name].append(seconds(partial(sides[name], search)) * 1000)
    return {name: np.percentile(own[WARMING:], (50, 99)) for name, own in times.items()}


def search_requests(index, searches, **more):
    return [("POST", f"/{index}/_search", orjson.dumps(body_of(one, **more))) for one in searches]


def over_http(url, index, more, outcome=None):
    """A side of a race. It reads each reply's bytes, and does not decode them."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    headers = JSON | ({"X-Qidf": "off"} if outcome == "passed" else {})

    def send(search):
        connection.request(*search_requests(index, [search], **more)[0], headers)
        (reply := connection.getresponse()).read()
        assert (reply.status, reply.headers["x-qidf"]) == (200, outcome)

    return send


def latency(bench):
    """No query is timed that the gateway has ranked before."""
    for label, name, layout, more in RACES:
        with (
            bench.index(name, layout) as (index, searches),
            bench.nginx() as nginx,
            bench.gateway(index) as gateway,
        ):
            searcher = Searcher(bench.cluster, index, lexicon=bench.lexicon(index))
            sides = {
                "direct": over_http(bench.options.url, index, more),
                "nginx": over_http(nginx, index, more),
                **{outcome: over_http(gateway.url, index, more, outcome) for outcome in ("passed", "ranked")},
                "library": lambda one, searcher=searcher: searcher.search(one.text, filters=one.filter),
            }
            # The engine refuses the direct `match` of a longer text.
            searches = [one for one in searches if len(re.findall(r"\w+", one.text)) < 900]
            found = race({key: side for key, side in sides.items() if not (more and key == "library")}, searches)
        cells = ("{:.2f}; {:.1f}".format(*found[key]) if key in found else "" for key in sides)
        direct, passed, ranked = (found[key][0] for key in ("direct", "passed", "ranked"))
        yield label, *cells, f"{passed - direct:.2f}", f"{ranked / direct:.1f}"


async def flood(url, requests, headers, is_done):
    """Several callers, each with one request under way. Returns how many were answered."""
    answered = 0

    async def caller(session):
        nonlocal answered
        while not is_done(answered):
            method, target, body = next(requests)
            async with session.request(method, url + target, data=body, headers=JSON | headers) as reply:
                await reply.read()
                assert reply.status == 200 and reply.headers.get("x-qidf") != "fallback"
            answered += 1

    async with aiohttp.ClientSession(skip_auto_headers=["accept-encoding"]) as session:
        await asyncio.gather(*(caller(session) for _ in range(CALLERS)))
    return answered


def throughput(bench):
    """The searches go round, so the gateway meets each more than once. It keeps no results."""

    def rate(url, headers, workers=()):
        for duration in (1, bench.options.seconds):
            spent, ends = sum(sum(one.cpu_times()[:2]) for one in workers), time.monotonic() + duration
            count = asyncio.run(flood(url, requests, headers, lambda _, ends=ends: time.monotonic() > ends))
        spent = sum(sum(one.cpu_times()[:2]) for one in workers) - spent
        return f"{count / duration:,.0f}", f"{spent / count * 1000:.2f}" if workers else ""

    with bench.index("questions-in-full") as (index, searches):
        requests = itertools.cycle(search_requests(index, searches))
        yield "Direct", *rate(bench.options.url, {})
        with bench.nginx() as nginx:
            yield "nginx", *rate(nginx, {})
        for workers in (1, 2):
            with bench.gateway(index, workers) as gateway:
                yield f"Passed on, `--workers {workers}`", *rate(gateway.url, {"X-Qidf": "off"}, gateway.workers)
                yield f"Ranked, `--workers {workers}`", *rate(gateway.url, {}, gateway.workers)


def memory(bench):
    """On a small generated index, so that it ends in minutes. Each search is ranked, and has a word that none had."""
    chance, tenth = random.Random(0), bench.options.searches // 10
    with Lab(bench.options.url, "qidf-bench-memory") as lab:
        index = lab.index(documents(2000), mappings=MAPPINGS)

        def requests():
            for number in itertools.count():
                search = Search("", " ".join([*chance.sample(WORDS, 2), f"w{number}"]), chance.choice(REPOS), {}, {})
                yield from search_requests(index, [search])

        def lines():
            for _ in range(800):
                sizes.append(worker.memory_info().rss / MIB)
                yield b'{"index":{}}\n{"text":"%b"}\n' % (b"x" * (MIB // 8 - 32))

        with bench.gateway(index) as gateway:
            (worker,), endless, sizes = gateway.workers, requests(), []
            written = lab.index({}, mappings={"enabled": False})
            assert gateway.request("POST", f"/{written}/_bulk", lines()).json()["errors"] is False
            yield "Before a `_bulk` of 100 MiB", f"{sizes[0]:.0f}"
            yield "The most during it", f"{max(sizes):.0f}"
            for done in range(1, 11):
                asyncio.run(flood(gateway.url, endless, {}, lambda answered: answered >= tenth))
                yield f"After {done * tenth:,} searches", f"{worker.memory_info().rss / MIB:.0f}"


PARTS = {
    quality: ("Set", "Shards", "`qidf search`", "Gateway", "Ranked"),
    latency: ("Search", "Direct", "nginx", "Passed on", "Ranked", "`Searcher`", "Passing on adds", "Ranked ÷ direct"),
    throughput: ("Route", "Searches a second", "Gateway's CPU, ms a search"),
    memory: ("", "Worker's MiB"),
}


def main():
    options = arguments(
        __doc__,
        only={"flag": True, "nargs": "+", "choices": [part.__name__ for part in PARTS]},
        sets={"flag": True, "nargs": "+", "help": "for the quality, such as titles-files; by default all"},
        seconds={"flag": True, "type": float, "default": 8, "help": "of each throughput"},
        searches={"flag": True, "type": int, "default": 100_000, "help": "for the memory"},
        loaded={
            "flag": True,
            "type": Path,
            "help": "a folder to keep lexicons in, where --url already has real-SET-LAYOUT and real5-SET-LAYOUT",
        },
    )
    with cluster_of(options) as cluster, tempfile.TemporaryDirectory() as folder:
        for part, header in PARTS.items():
            if not options.only or part.__name__ in options.only:
                table(header, part(Bench(cluster, options, Path(folder))))


if __name__ == "__main__":
    main()
