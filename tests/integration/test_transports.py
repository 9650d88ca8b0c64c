"""Every way of carrying a request: qidf's connection and the users' clients, sync and async."""

import asyncio
import gc
import hashlib
import json
import multiprocessing
import ssl
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import product

import pytest
import trustme
from elasticsearch import AsyncElasticsearch, Elasticsearch
from opensearchpy import AsyncHttpConnection, AsyncOpenSearch, OpenSearch, RequestsHttpConnection

from qidf import AsyncSearcher, ClusterError, Connection, QidfError, Searcher, UnreachableError
from qidf.cluster import client
from qidf.cluster.client import AsyncCluster, Cluster
from qidf.cluster.request import Request
from qidf.throwaway.node import free_port
from support.relay import DROP, Relay, error

PRODUCT = {"x-elastic-product": "Elasticsearch"}
SYNC = {
    "url": lambda url: url,
    "elasticsearch": Elasticsearch,
    "elasticsearch on requests": lambda url: Elasticsearch(url, node_class="requests"),
    "opensearch": OpenSearch,
    "opensearch on requests": lambda url: OpenSearch(url, connection_class=RequestsHttpConnection),
}
ASYNC = {
    "async url": lambda url: url,
    "async elasticsearch": AsyncElasticsearch,
    "async opensearch": AsyncOpenSearch,
    "async opensearch, other class": lambda url: AsyncOpenSearch(url, connection_class=AsyncHttpConnection),
}
forks = multiprocessing.get_context("fork")
ROOT, CHANGE = Request("GET", "/"), Request("PUT", "/code/_settings", body={})
every_carrier = pytest.mark.parametrize("carrier", [*SYNC, *ASYNC])
own_connection = pytest.mark.parametrize("carrier", ["url", "async url"])


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001, 0.001, 0.001))


@pytest.fixture
def ask(carrier):
    """`ask(source)` is a function that calls one of a cluster's methods, and waits for it if it is async."""
    with asyncio.Runner() as runner:

        def connect(source):
            cluster = Cluster(SYNC[carrier](source)) if carrier in SYNC else AsyncCluster(ASYNC[carrier](source))

            def call(request, method="read", caller=None):
                result = getattr(cluster if caller is None else cluster.as_caller(caller), method)(request)
                return result if carrier in SYNC else runner.run(result)

            return call

        yield connect


def server(rule=lambda call, _: (200, {"target": call.target}), headers=PRODUCT, **options):
    return Relay(None, rule, headers=headers, **options)


def in_workers(work, count=4):
    """What `work(number)` returns in each of several forked processes."""
    results = forks.Queue()
    workers = [forks.Process(target=lambda n=n: results.put(work(n)), daemon=True) for n in range(count)]
    for worker in workers:
        worker.start()
    try:
        return [results.get(timeout=30) for _ in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


@pytest.mark.parametrize(
    ("carrier", "made"),
    [
        ("url", "before the fork"),
        *product(["opensearch", "opensearch on requests"], ["before the fork", "after the fork, on a used client"]),
    ],
)
def test_forked_workers_never_get_each_others_hits(lab, url, carrier, made):
    mappings = {"properties": {"text": {"type": "text"}, "tenant": {"type": "keyword"}}}
    index = lab.index({f"{n}": {"text": "shared word", "tenant": f"{n}"} for n in range(4)}, mappings=mappings)
    source = SYNC[carrier](url)
    searcher = Searcher(source, index, q=0.5)
    searcher.search("word")
    if carrier != "url":
        source.info()

    def work(tenant):
        mine = searcher if made == "before the fork" else Searcher(source, index, q=0.5)
        found = (mine.search("word", filters=[{"term": {"tenant": f"{tenant}"}}]) for _ in range(15))
        return all([hit.id for hit in result.hits] == [f"{tenant}"] for result in found)

    assert in_workers(work) == [True] * 4
    assert len(searcher.search("word").hits) == 4


@pytest.mark.parametrize("carrier", ["async url", "async opensearch"])
def test_forked_async_workers_never_get_each_others_hits(lab, url, carrier):
    searcher = AsyncSearcher(ASYNC[carrier](url), lab.index({f"{n}": f"word{n}" for n in range(4)}), q=0.5)

    async def work(number):
        results = await asyncio.gather(*(searcher.search(f"word{number}") for _ in range(15)))
        return all([hit.id for hit in result.hits] == [f"{number}"] for result in results)

    with asyncio.Runner() as parent:
        assert parent.run(work(0))
        assert in_workers(lambda number: asyncio.run(work(number))) == [True] * 4
        assert parent.run(work(1))


@every_carrier
def test_each_process_has_its_own_sockets_even_if_a_thread_was_waiting_at_the_fork(carrier):
    arrived, release = threading.Event(), threading.Event()

    def rule(call, _):
        if call.path == "/slow":
            arrived.set()
            release.wait(30)
        # The relay gives each connection a thread.
        return 200, {"path": call.path, "socket": threading.current_thread().name}

    with server(rule) as relay, asyncio.Runner() as runner:
        cluster = Cluster(SYNC[carrier](relay.url)) if carrier in SYNC else AsyncCluster(ASYNC[carrier](relay.url))

        def read(path, run=asyncio.run):
            reply = cluster.read(Request("GET", path))
            return reply if carrier in SYNC else run(reply)

        (waiting := threading.Thread(target=read, args=("/slow",))).start()
        assert arrived.wait(10)
        before = read("/parent", runner.run)
        replies = in_workers(lambda n: (n, read(f"/{n}")), 2)
        assert read("/parent", runner.run) == before
        release.set()
        waiting.join()
    assert all(reply["path"] == f"/{n}" for n, reply in replies)
    assert len({before["socket"], *(reply["socket"] for _, reply in replies)}) == 3


@every_carrier
def test_a_read_is_repeated_and_a_change_is_not(ask):
    faults = iter([error(503), (200, {"timed_out": True}), error(429), (200, {"whole": True}), error(503), error(403)])
    with server(lambda *_: next(faults)) as relay:
        call = ask(relay.url)
        assert call(Request("POST", "/code/_search", body={"size": 1})) == {"whole": True}
        with pytest.raises(ClusterError, match="503"):
            call(CHANGE, "send")
        assert call(ROOT, "read_if_allowed") is None
    assert len(relay.calls) == 6
    with pytest.raises(UnreachableError):
        ask(f"http://127.0.0.1:{free_port()}")(ROOT)


@every_carrier
def test_retry_after_is_obeyed_unless_it_is_too_long(ask, monkeypatch):
    pauses = []

    async def note(seconds):
        pauses.append(seconds)

    with server(lambda *_: error(429), PRODUCT | {"Retry-After": "7"}) as relay, monkeypatch.context() as patch:
        patch.setattr(client, "time", type("Time", (), {"sleep": pauses.append}))
        patch.setattr(asyncio, "sleep", note)
        with pytest.raises(ClusterError, match="429"):
            ask(relay.url)(ROOT)
    assert [pause for pause in pauses if pause] == [7, 7, 7]
    with server(lambda *_: error(429), PRODUCT | {"Retry-After": "3600"}) as relay, pytest.raises(ClusterError):
        ask(relay.url)(ROOT)
    assert len(relay.calls) == 1


@own_connection
def test_a_batch_that_is_too_large_is_split(ask):
    def rule(call, _):
        lines = [json.loads(line) for line in call.body.splitlines()]
        if len(call.body) > 60:
            return 413, b"<html>Request Entity Too Large</html>"
        return 200, {"responses": lines[1::2]} if call.path.endswith("_msearch") else lines[0]

    items = [{"number": n} for n in range(11)]
    with server(rule) as relay:
        call = ask(relay.url)
        lines = [line for item in items for line in ({}, item)]
        assert call(Request("POST", "/code/_msearch", body=lines)) == {"responses": items}
        assert call(Request("POST", "/code/_mget", body={"docs": items})) == {"docs": items}
        with pytest.raises(ClusterError, match="too large"):
            call(Request("POST", "/code/_mget", body={"docs": [{"_id": "x" * 99}]}))


@own_connection
def test_a_node_that_is_down_is_passed_over_but_a_change_that_may_have_arrived_goes_nowhere_else(ask):
    with server() as good, server(lambda *_: DROP) as dropping, server(lambda *_: error(502)) as proxy:
        down = [f"http://127.0.0.1:{free_port()}" for _ in range(5)]
        assert ask(",".join([*down, good.url]))(CHANGE, "send") == {"target": CHANGE.target}
        for faulty in (dropping, proxy):
            good.calls.clear()
            with pytest.raises(QidfError):
                ask([faulty.url, good.url])(CHANGE, "send")
            assert faulty.calls and not good.calls
            call = ask([faulty.url, good.url])
            faulty.calls.clear()
            assert call(ROOT) == call(ROOT) == {"target": "/"}
            assert len(faulty.calls) == 1
        with pytest.raises(UnreachableError, match=f"{down[0]} or {down[1]}"):
            ask(down[:2])(ROOT)


def test_the_command_line_takes_several_nodes(url, qidf, index):
    down = f"http://127.0.0.1:{free_port()}"
    assert index in qidf("status", index, "--url", down, "--url", url, url=down).stdout
    assert index in qidf("status", index, url=f"{down}, {url}").stdout


@own_connection
def test_a_node_that_does_not_answer_in_time_is_named(ask):
    with server(lambda *_: time.sleep(0.5) or DROP) as relay, pytest.raises(UnreachableError, match="in time"):
        ask(Connection(relay.url, timeout=0.1))(ROOT, "send")


@own_connection
def test_a_callers_request_carries_their_credentials_and_no_others(ask, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDTEST")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    with server(lambda call, _: (200, call.headers), {"set-cookie": "session=first"}) as relay:
        in_url = relay.url.replace("//", "//me:secret@")
        for own in (Connection(in_url), Connection(relay.url, api_key="own"), Connection(relay.url, aws_region="eu")):
            call = ask(own)
            assert "authorization" in call(ROOT)
            assert call(ROOT, caller={"authorization": "Bearer theirs"})["authorization"] == "Bearer theirs"
            for anonymous in (call(ROOT, caller={}), call(replace(ROOT, credentials={}))):
                assert not {"authorization", "cookie", "x-amz-date"} & set(anonymous)
            assert "theirs" not in call(ROOT)["authorization"]


@pytest.mark.parametrize("carrier", ["elasticsearch", "opensearch", "async elasticsearch", "async opensearch"])
def test_a_users_client_never_lends_its_rights_to_a_caller(ask):
    with server() as relay, pytest.raises(QidfError, match="signs in as itself"):
        ask(relay.url)(ROOT, caller={})
    assert not relay.calls


def test_a_users_client_keeps_its_credentials_and_stays_usable():
    with server(lambda call, _: (200, call.headers)) as relay:
        clients = [
            Elasticsearch(relay.url, basic_auth=("me", "secret")),
            OpenSearch(relay.url, http_auth=("me", "secret")),
            OpenSearch(relay.url, http_auth=("me", "secret"), connection_class=RequestsHttpConnection),
        ]
        for own in clients:
            cluster = Cluster(own)
            sent = cluster.read(ROOT)["authorization"]
            cluster.close()
            assert sent == own.info()["authorization"] == "Basic bWU6c2VjcmV0"


@own_connection
def test_tls_trusts_only_what_it_was_told_to(ask, tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "client.pem")

    def fingerprint(pem):
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem.bytes().decode())).hexdigest()

    with ExitStack() as stack:

        def serving(certificate, mutual=False):
            chain = b"".join(pem.bytes() for pem in (certificate.private_key_and_cert_chain_pem, authority.cert_pem))
            (tmp_path / "server.pem").write_bytes(chain)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tmp_path / "server.pem")
            authority.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
            return stack.enter_context(server(tls=context)).url

        leaf = authority.issue_cert("127.0.0.1")
        good, misnamed, mutual = serving(leaf), serving(authority.issue_cert("127.0.0.2")), serving(leaf, True)
        by_ca, by_leaf = fingerprint(authority.cert_pem), fingerprint(leaf.cert_chain_pems[0])
        for trusting in (
            Connection(good, ca_cert=ca),
            Connection(good, fingerprint=by_leaf),
            Connection(misnamed, fingerprint=by_ca.upper()),
            Connection(misnamed, insecure=True),
            Connection(mutual, fingerprint=by_ca, client_cert=own),
        ):
            assert ask(trusting)(ROOT) == {"target": "/"}
        for doubting in (
            Connection(good),
            Connection(misnamed, ca_cert=ca),
            Connection(misnamed, fingerprint=by_leaf),
            # This server shows the authority's certificate, which did not sign its own.
            Connection(serving(stranger.issue_cert("127.0.0.1")), fingerprint=by_ca),
        ):
            with pytest.raises(QidfError, match="TLS handshake"):
                ask(doubting)(ROOT)
        with pytest.raises(QidfError, match=r"TLS|Cannot reach"):
            ask(Connection(mutual, ca_cert=ca, client_cert=own))(ROOT, caller={})


@pytest.mark.parametrize("carrier", ASYNC)
def test_an_async_cluster_serves_several_loops_and_threads_and_leaves_nothing_open(carrier, caplog, recwarn):
    async def work(cluster):
        replies = await asyncio.gather(*(cluster.read(Request("GET", f"/{n}")) for n in range(5)))
        assert [reply["target"] for reply in replies] == [f"/{n}" for n in range(5)]
        assert await asyncio.to_thread(cluster.blocking().read, ROOT) == {"target": "/"}

    async def drop():
        await work(AsyncCluster(ASYNC[carrier](relay.url)))
        gc.collect()
        await asyncio.sleep(0.01)

    with server() as relay:
        cluster = AsyncCluster(ASYNC[carrier](relay.url))
        asyncio.run(work(cluster))
        asyncio.run(work(cluster))
        asyncio.run(drop())
    del cluster
    gc.collect()
    assert "Unclosed" not in caplog.text + "".join(str(warning.message) for warning in recwarn)


def test_a_client_of_the_wrong_sort_is_refused_with_the_way_out():
    with pytest.raises(QidfError, match="AsyncSearcher"):
        Cluster(AsyncOpenSearch("http://127.0.0.1:1"))
    with pytest.raises(QidfError, match="AsyncOpenSearch"):
        AsyncCluster(OpenSearch("http://127.0.0.1:1"))
