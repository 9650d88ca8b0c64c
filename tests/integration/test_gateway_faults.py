"""The gateway behind a relay: what it sends and as whom, and what it does when that fails."""

import http.client
import itertools
import json
import socket
import ssl
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from hashlib import sha256
from io import BytesIO
from urllib.parse import urlsplit

import pytest
import trustme
from awscrt import auth
from awscrt.http import HttpHeaders, HttpRequest

from qidf import build_lexicon
from qidf.throwaway.node import free_port
from support.gateway import BY_PARTS, MAPPINGS, SECRET, Gateway, documents, ids, match, until
from support.lab import Lab
from support.relay import DROP, Relay, error

OWN_KEY, TOKEN = "the-gateways-own-key", "a-token-of-twenty-six-chars"
CALLER = {"authorization": "Bearer the-callers-key", "es-security-runas-user": "alice", "x-opaque-id": "caller"}
DEADLINE = 2


@pytest.fixture(scope="module")
def arguments(url, tmp_path_factory):
    """An index, and the options for a lexicon that is already built."""
    lexicon = tmp_path_factory.mktemp("lexicon") / "code.lexicon"
    with Lab.named_for(url, __name__) as lab:
        index = lab.index(documents(60), mappings=MAPPINGS)
        build_lexicon(url, index, lexicon, "content")
        yield index, "--lexicon", lexicon, "--refresh", 0


@pytest.fixture
def index(arguments):
    return arguments[0]


@pytest.fixture(scope="module")
def behind_relay(url, arguments, tmp_path_factory):
    folder, limits = tmp_path_factory.mktemp("gateway"), ("--deadline", DEADLINE, "--max-waiting", 2)
    with (
        Relay(url, headers={"set-cookie": "session=alice", "x-elastic-product": "Elasticsearch"}) as relay,
        Gateway(folder, relay.url, *arguments, *limits, env={"QIDF_API_KEY": OWN_KEY}, headers=CALLER) as gateway,
    ):
        until(lambda: gateway.request("POST", f"/{arguments[0]}/_search", match("a")).headers["x-qidf"] == "ranked")
        yield gateway, relay
        assert not any(word in gateway.log.lower() for word in (OWN_KEY, "callers-key", "stripe", BY_PARTS))


@pytest.fixture
def gateway(behind_relay):
    return behind_relay[0]


@pytest.fixture
def relay(behind_relay):
    relay = behind_relay[1]
    relay.calls.clear()
    yield relay
    relay.rule = None


def test_each_request_for_a_caller_has_that_callers_credentials_and_no_others(gateway, relay, index):
    gateway.search(index, match(BY_PARTS))
    gateway.request("PUT", f"/{index}/_settings", {"index.priority": 2})
    assert len(relay.calls) > 3
    assert all(call.headers.items() >= CALLER.items() and "cookie" not in call.headers for call in relay.calls)
    relay.calls.clear()
    anonymous = gateway.http.request("POST", f"{gateway.url}/{index}/_search", json=match("parse file"))
    assert anonymous.headers["x-qidf"] == "ranked"
    assert not any(call.headers.keys() & {*CALLER, "cookie"} for call in relay.calls)


def test_a_caller_whom_the_cluster_refuses_gets_its_refusal(gateway, relay, index):
    relay.rule = lambda call, forward: error(403, "security_exception", "no rights")
    reply = gateway.request("POST", f"/{index}/_search", match(BY_PARTS))
    assert (reply.status, reply.json()) == error(403, "security_exception", "no rights")


def with_failed_shard(call, forward):
    reply = json.loads(forward(call)[1])
    for part in reply.get("responses", [reply]):
        part["_shards"] = {"total": 2, "successful": 1, "failed": 1, "failures": [{"reason": call.body.decode()}]}
    return 200, reply


FAULTS = {
    "an error that quotes the query": lambda call, forward: error(400, "query_shard_exception", call.body.decode()),
    "overload": lambda call, forward: error(429),
    "a hang-up": lambda call, forward: DROP,
    "a page that is not JSON": lambda call, forward: (200, b"<html>"),
    "a failed shard": with_failed_shard,
}


@pytest.mark.parametrize("endpoint", ["_search", "_msearch"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_each_of_the_gateways_own_requests_ends_in_the_original_results(
    gateway, relay, index, fault, endpoint
):
    search = {"query": {"bool": {"must": match("stripe key load")["query"], "filter": {"term": {"repo": "api"}}}}}
    body = f"{json.dumps(search)}\n" if endpoint == "_search" else f"{{}}\n{json.dumps(search)}\n"
    original = gateway.original(index, search)["hits"]
    for position in itertools.count():
        numbers, struck = itertools.count(), []

        def rule(call, forward, position=position, numbers=numbers, struck=struck):
            if call.body == body.encode() or call.headers.get("x-opaque-id") != str(position):
                return forward(call)
            if next(numbers) != position:
                return forward(call)
            struck.append(call)
            return FAULTS[fault](call, forward)

        relay.rule = rule
        reply = gateway.request("POST", f"/{index}/{endpoint}", body, {"x-opaque-id": str(position)})
        if not struck:
            break
        assert reply.headers["x-qidf"] == "fallback"
        assert reply.json().get("responses", [reply.json()])[0]["hits"] == original
        assert SECRET.lower() not in f"{reply.headers} {reply.data}".lower()
    assert position >= 3
    assert reply.headers["x-qidf"] == "ranked"


def test_a_shards_failure_is_withheld_even_if_the_caller_asks_for_nothing_else(gateway, relay, index):
    def rule(call, forward):
        return (200, {"_shards": {"failures": [{"reason": call.body.decode()}]}}) if call.params else forward(call)

    relay.rule = rule
    reply = gateway.search(index, match("stripe key"), "fallback", "?filter_path=_shards.failures")
    assert "sk_live" not in str(reply)


def test_slow_searches_pass_the_deadline_and_more_do_not_wait(gateway, relay, index):
    body, released, held = json.dumps(match("parse")).encode(), threading.Event(), []

    def hold_the_rewritten_search(call, forward):
        if b"dis_max" in call.body:
            held.append(call)
            released.wait(60)
        return forward(call)

    relay.rule, original = hold_the_rewritten_search, gateway.original(index, body)["hits"]
    samples = [f'qidf_searches_total{{outcome="fallback",reason="{why}"}}' for why in ("deadline", "overloaded")]
    before = [gateway.metric(sample) for sample in samples]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: gateway.search(index, body, "fallback"), range(3)))
    released.set()
    assert [reply["hits"] for reply in replies] == [original] * 3
    assert [gateway.metric(sample) - count for sample, count in zip(samples, before, strict=True)] == [2, 1]


@pytest.mark.parametrize(("method", "target"), [("PUT", "/_doc/1"), ("DELETE", "/_doc/1"), ("POST", "/_bulk")])
def test_a_write_whose_reply_is_lost_is_not_repeated(gateway, relay, index, method, target):
    assert gateway.request("GET", "/").status == 200
    relay.rule = lambda call, forward: DROP
    reply = gateway.request(method, f"/{index}{target}", None if method == "DELETE" else {"content": "a"})
    assert (reply.status, reply.headers["x-elastic-product"]) == (502, "Elasticsearch")
    assert [call.method for call in relay.calls] == ["GET", method]


def test_it_talks_to_its_own_cluster_whatever_the_request_names(gateway, relay, url):
    with Relay(url) as other:
        address = urlsplit(other.url).netloc
        for line in (f"GET {other.url}/_count", f"GET //{address}/_count", "GET /_count", f"CONNECT {address}"):
            with socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), 30) as connection:
                connection.sendall(f"{line} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
                assert connection.recv(9) == b"HTTP/1.1 "
        assert other.calls == []
    assert [call.target[-7:] for call in relay.calls] == ["/_count"] * 3
    assert {call.headers["host"] for call in relay.calls} == {urlsplit(relay.url).netloc}


def test_a_malformed_request_is_refused_and_its_credentials_are_not_logged(gateway):
    with socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), 30) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer the-callers-key\x01\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert "callers-key" not in gateway.log


@pytest.mark.slow
def test_with_no_cluster_it_lives_answers_502_and_serves_once_the_cluster_comes(url, index, tmp_path):
    with Relay(url, lambda call, forward: DROP) as relay:
        nodes = f"http://127.0.0.1:{free_port()},{relay.url}"
        with Gateway(tmp_path, nodes, index, "--field", "content", "--refresh", 1, ready=False) as gateway:
            reply = gateway.request("POST", f"/{index}/_search", match("parse"))
            assert (reply.status, reply.json()["status"]) == (502, 502)
            assert reply.json()["error"]["root_cause"][0]["type"] == "cluster_unreachable_exception"
            assert [gateway.request("GET", f"/_qidf/{name}").status for name in ("live", "ready")] == [200, 503]
            relay.rule = lambda call, forward: forward(call) if "x-opaque-id" in call.headers else DROP
            assert ids(gateway.search(index, match("parse"), "passed", headers=CALLER))
            relay.rule = None
            gateway.wait_until_ready()
            assert ids(gateway.search(index, match(BY_PARTS)))[0] == "proxies"


@pytest.mark.slow
def test_shadow_returns_the_original_results_and_records_the_ranked_ones(url, arguments, index, tmp_path, qidf):
    log = tmp_path / "queries.ndjson"
    with Gateway(tmp_path, url, *arguments, "--shadow", "--query-log", log) as gateway:
        assert ids(gateway.search(index, match(BY_PARTS, highlight={"fields": {"content": {}}}), "passed")) == []
        until(log.exists)
        assert gateway.metric(f'qidf_shadow_first_hit_changed_total{{index="{index}"}}') == 1
        assert gateway.metric('qidf_request_seconds_count{outcome="passed"}') == 1
        for text in ("parse config", "open socket"):
            assert gateway.search(index, match(text), "passed")["hits"] == gateway.original(index, match(text))["hits"]
    first, *others = map(json.loads, log.read_text().splitlines())
    assert (first["query"], first["original"], first["ranked"][0], len(others)) == (BY_PARTS, [], "proxies", 2)
    assert log.stat().st_mode & 0o777 == 0o600
    assert json.loads(qidf("recommend-q", index, "--field", "content", "--queries", log, "--json").stdout)["q"]
    (qrels := tmp_path / "qrels.csv").write_text(f"query,doc_id,grade\n{BY_PARTS},proxies,1\nopen socket,d1,1\n")
    done = qidf("evaluate", index, "--field", "content", "--queries", log, "--qrels", qrels, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["coverage"]["queries"] == 2


@pytest.mark.slow
def test_sigterm_lets_a_write_that_is_still_arriving_finish(url, lab, arguments, tmp_path):
    written = lab.index({})
    with Gateway(tmp_path, url, *arguments) as gateway:
        address = ("127.0.0.1", urlsplit(gateway.url).port)

        def is_refused():
            with socket.socket() as probe:
                return probe.connect_ex(address) != 0

        def lines():
            yield b'{"index": {}}\n'
            gateway.request("GET", "/")
            gateway.process.terminate()
            until(is_refused)
            gateway.process.terminate()
            time.sleep(0.3)
            yield b'{"text": "late"}\n'

        connection = http.client.HTTPConnection(*address, timeout=60)
        connection.request("POST", f"/{written}/_bulk?refresh", lines(), {"content-type": "application/x-ndjson"})
        assert json.load(connection.getresponse())["errors"] is False
        assert gateway.process.wait(60) == 0
    assert lab.scores(written, "late")


def is_signed(call):
    """By AWS's own signer, which shares no code with the one that qidf uses."""
    names = call.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = HttpHeaders([(name, call.headers[name]) for name in names if not name.startswith("x-amz-")])
    config = auth.AwsSigningConfig(
        credentials_provider=auth.AwsCredentialsProvider.new_static("AKIDTEST", "secret"),
        region="eu-west-1",
        service="es",
        date=datetime.strptime(call.headers["x-amz-date"], "%Y%m%dT%H%M%S%z"),
        signed_body_header_type=auth.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
    )
    signed = auth.aws_sign_request(HttpRequest(call.method, call.target, headers, BytesIO(call.body)), config).result()
    return signed.headers.get("authorization") == call.headers["authorization"]


@pytest.mark.slow
def test_as_gateway_it_signs_for_callers_who_have_the_token_and_serves_tls(url, lab, arguments, index, tmp_path):
    authority, written = trustme.CA(), lab.index({})
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "gateway.pem")
    authority.configure_trust(trust := ssl.create_default_context())
    options = ("--as-gateway", "--aws-region", "eu-west-1", "--tls-cert", tmp_path / "gateway.pem")
    env = {"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "secret", "QIDF_TOKEN": TOKEN}
    with Relay(url) as relay, Gateway(tmp_path, relay.url, *arguments, *options, env=env, ssl_context=trust) as gateway:
        relay.calls.clear()
        for target in ("/", "/_qidf/metrics"):
            assert gateway.request("GET", target, headers={"authorization": f"Bearer {TOKEN}x"}).status == 401
        assert relay.calls == []
        gateway.headers = {"authorization": f"Basic {b64encode(f'app:{TOKEN}'.encode()).decode()}"}
        assert ids(gateway.search(index, match(BY_PARTS), options="?_source=repo,pa*"))[0] == "proxies"
        gateway.headers = {"x-qidf-token": TOKEN, "authorization": "AWS4-HMAC-SHA256 stale", "x-amz-date": "stale"}
        lines = [b'{"index": {}}\n', b'{"text": "%b"}\n' % (b"word " * 500_000)]
        assert gateway.request("POST", f"/{written}/_bulk", iter(lines)).json()["errors"] is False
        assert relay.calls[-1].headers["x-amz-content-sha256"] == sha256(b"".join(lines)).hexdigest()
        assert all(is_signed(call) and TOKEN not in str(call.headers) for call in relay.calls)


@pytest.mark.slow
def test_as_gateway_with_no_token_it_refuses_web_pages(url, arguments, tmp_path):
    with Relay(url) as relay, Gateway(tmp_path, relay.url, *arguments, "--as-gateway", "--api-key", OWN_KEY) as gateway:
        assert gateway.request("GET", "/", headers=CALLER).status == 200
        assert relay.calls[-1].headers["authorization"] == f"ApiKey {OWN_KEY}"
        for headers in ({"host": "rebound.test:9280"}, {"origin": "http://page.test"}):
            assert gateway.request("GET", "/", headers=headers).status == 403


@pytest.mark.slow
def test_the_gateways_client_certificate_is_not_shown_for_a_caller(url, arguments, index, tmp_path):
    authority, demanding = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(demanding)
    authority.configure_trust(demanding)
    demanding.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("gateway").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    options = ("--ca-cert", tmp_path / "ca.pem", "--client-cert", tmp_path / "own.pem")
    with Relay(url, tls=demanding) as relay, Gateway(tmp_path, relay.url, *arguments, *options, ready=False) as gateway:
        until(lambda: gateway.request("GET", "/_qidf/ready").json()["lexicons"])
        relay.calls.clear()
        assert gateway.request("POST", f"/{index}/_search", match(BY_PARTS)).status == 502
        assert relay.calls == []


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--as-gateway", "--listen", "0.0.0.0:0"), 2, "Set QIDF_TOKEN"),
        (("other", "--lexicon", "one.lexicon"), 2, "once for each"),
        (("--query-log", "notes.txt", "--listen", "0"), 1, "is not a query log"),
    ],
)
def test_unsafe_options_are_refused_at_the_start(qidf, tmp_path, options, status, message):
    (tmp_path / "notes.txt").write_text("mine")
    done = qidf("serve", "code", *options, status=status, cwd=tmp_path, env={"QIDF_CACHE": str(tmp_path)}, timeout=60)
    assert message in done.stderr
