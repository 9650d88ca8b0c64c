"""The gateway beside the direct request and nginx: python -m benchmarks.gateway SETS [--url URL] [--only PART]"""

import asyncio
import http.client
import itertools
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import fmean
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import orjson
import psutil

from benchmarks.corpora import drop
from benchmarks.harness import arguments, cluster_of, table
from benchmarks.repositories import LAYOUTS, RealSet
from qidf.cluster.dsl import filtered, match_query
from qidf.search.searcher import Searcher
from qidf.throwaway.node import free_port
from tests.support.gateway import Gateway, until

MIB = 2**20
JSON = {"content-type": "application/json"}
RICH = {"highlight": {"fields": {"content": {}}}, "aggs": {"paths": {"terms": {"field": "path"}}}}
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


def race(sides, requests):
    """The milliseconds that each side took for each request after the first `WARMING`. The sides take turns."""
    times, chance = {name: [] for name in sides}, random.Random(0)
    with ExitStack() as stack:
        connections = {
            name: stack.enter_context(closing(http.client.HTTPConnection(urlsplit(url).netloc)))
            for name, (url, _) in sides.items()
        }
        for method, target, body in requests:
            for name in chance.sample(list(sides), len(sides)):
                started = time.perf_counter()
                connections[name].request(method, target, body, JSON | sides[name][1])
                (reply := connections[name].getresponse()).read()
                times[name].append((time.perf_counter() - started) * 1000)
                assert reply.status == 200 and (name != "ranked" or reply.headers["x-qidf"] == "ranked")
    return {name: np.percentile(own[WARMING:], (50, 99)) for name, own in times.items()}


def search_requests(index, searches, **more):
    return [("POST", f"/{index}/_search", orjson.dumps(body_of(one, **more))) for one in searches]


def latency(bench):
    """No query is timed that the gateway has ranked before."""
    for name, layout in (("questions-in-full", "files"), ("questions-in-full", "chunks")):
        with bench.index(name, layout) as (index, searches), bench.nginx() as nginx:
            searches = random.Random(0).sample(searches, len(searches))
            passing = {"direct": (bench.options.url, {}), "nginx": (nginx, {})}
            for label, more in (("`match`", {}), ("with highlights and aggregations", RICH)):
                with bench.gateway(index) as gateway:
                    sides = passing | {"passed": (gateway.url, {"X-Qidf": "off"}), "ranked": (gateway.url, {})}
                    found = race(sides, search_requests(index, searches, **more))
                direct = found["direct"][0]
                cells = (f"{median:.2f}; {p99:.1f}" for median, p99 in found.values())
                added, ratio = found["passed"][0] - direct, found["ranked"][0] / direct
                yield f"{layout}, {label}", *cells, f"{added:.2f}", f"{ratio:.1f}"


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
        for seconds in (1, bench.options.seconds):
            spent, ends = sum(sum(one.cpu_times()[:2]) for one in workers), time.monotonic() + seconds
            count = asyncio.run(flood(url, requests, headers, lambda _, ends=ends: time.monotonic() > ends))
        spent = sum(sum(one.cpu_times()[:2]) for one in workers) - spent
        return f"{count / seconds:,.0f}", f"{spent / count * 1000:.2f}" if workers else ""

    with bench.index("questions-in-full") as (index, searches):
        requests = itertools.cycle(search_requests(index, searches))
        yield "direct", *rate(bench.options.url, {})
        with bench.nginx() as nginx:
            yield "nginx", *rate(nginx, {})
        for workers in (1, 2):
            with bench.gateway(index, workers) as gateway:
                yield f"passed on, {workers} workers", *rate(gateway.url, {"X-Qidf": "off"}, gateway.workers)
                yield f"ranked, {workers} workers", *rate(gateway.url, {}, gateway.workers)


def memory(bench):
    """Each search is ranked, and new: two words of a real query, and one that no search has had."""
    with bench.index("questions", "files") as (index, searches), bench.gateway(index) as gateway:
        (worker,), chance, tenth = gateway.workers, random.Random(0), bench.options.searches // 10

        def requests():
            for number in itertools.count():
                one = chance.choice(searches)
                text = " ".join([*chance.choices(one.text.split(), k=2), f"w{number}"])
                yield search_requests(index, [one._replace(text=text)], _source=False)[0]

        endless = requests()
        for done in range(1, 11):
            asyncio.run(flood(gateway.url, endless, {}, lambda answered: answered >= tenth))
            yield f"After {done * tenth:,} searches", f"{worker.memory_info().rss / MIB:.0f}"


def bulk(bench):
    with bench.index("questions", "files") as (index, _), bench.gateway(index) as gateway:
        (worker,), sizes, written = gateway.workers, [], "qidf-bench-bulk"
        document = b'{"index":{}}\n{"text":"%b"}\n' % (b"x" * (MIB // 8 - 32))

        def lines():
            for _ in range(800):
                sizes.append(worker.memory_info().rss / MIB)
                yield document

        gateway.request("PUT", f"/{written}", {"mappings": {"enabled": False}})
        try:
            assert gateway.request("POST", f"/{written}/_bulk", lines()).json()["errors"] is False
        finally:
            drop(bench.cluster, written)
        yield "Before a `_bulk` of 100 MiB", f"{sizes[0]:.0f}"
        yield "The most during it", f"{max(sizes):.0f}"


PARTS = {
    quality: ("Set", "Shards", "`qidf search`", "Gateway", "Ranked"),
    latency: ("Search", "Direct", "nginx", "Passed on", "Ranked", "Passing on adds", "Ranked ÷ direct"),
    throughput: ("Route", "Searches a second", "Gateway's CPU, ms a search"),
    memory: ("", "Worker's MiB"),
    bulk: ("", "Worker's MiB"),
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
