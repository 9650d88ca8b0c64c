"""Each way of searching one index, as a side of a race: a function from a query's text to its hits' ids."""

import asyncio
import http.client
import os
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import orjson
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import qidf
from benchmarks import baselines
from benchmarks.corpora import drop
from qidf.cluster import administration as admin
from qidf.cluster.request import Request, path
from qidf.cluster.searching import hits_of
from tests.support.gateway import Gateway


@contextmanager
def installed_twin(cluster, index, q):
    """The name of a clone that has the similarity."""
    twin, settings = f"{index}-twin", {admin.WRITE_BLOCK: None, "number_of_replicas": 0}
    cluster.send(admin.put_settings(index, {admin.WRITE_BLOCK: "true"}))
    try:
        cluster.send(Request("PUT", path(index, "_clone", twin), body={"settings": settings}))
        cluster.read(Request("GET", path("_cluster", "health", twin), {"wait_for_status": "green"}))
        qidf.install_similarity(cluster, twin, q=q)
        yield twin
    finally:
        cluster.send(admin.put_settings(index, {admin.WRITE_BLOCK: None}))
        drop(cluster, twin)


@contextmanager
def awaited(url, index, lexicon):
    searcher = qidf.AsyncSearcher(url, index, lexicon=lexicon)
    with asyncio.Runner() as runner:
        yield lambda text: [hit.id for hit in runner.run(searcher.search(text)).hits]
        runner.run(searcher.close())


@contextmanager
def through_gateway(url, index, lexicon):
    def side(text):
        body = orjson.dumps(baselines.match_body(text))
        connection.request("POST", f"/{index}/_search", body, {"content-type": "application/json"})
        reply = connection.getresponse()
        assert reply.headers["x-qidf"] == "ranked"
        return [hit["_id"] for hit in hits_of(orjson.loads(reply.read()))]

    with (
        Gateway(lexicon.parent, url, index, "--lexicon", lexicon, "--refresh", 0) as gateway,
        closing(http.client.HTTPConnection(urlsplit(gateway.url).netloc)) as connection,
    ):
        yield side


def mcp_server(url, index, lexicon):
    words = ["-m", "qidf", "mcp", index, "--url", url, "--lexicon", str(lexicon), "--refresh", "0"]
    return StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))


@contextmanager
def through_mcp(url, index, lexicon):
    """In an index with no paths, a passage's path is its document's id."""

    def side(text):
        reply = portal.call(client.call_tool, "search_code", {"query": text})
        return list(dict.fromkeys(hit["path"] for hit in reply.structured_content["hits"]))

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(mcp_server(url, index, lexicon))) as client,
    ):
        yield side
