import asyncio
import base64
import hashlib
import io
import json
import logging
import re
import ssl
from dataclasses import replace
from datetime import datetime

import pytest
import trustme
from awscrt import auth as crt
from awscrt.http import HttpHeaders, HttpRequest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from opensearchpy import OpenSearch

from qidf import ClusterError, Connection, QidfError, install_similarity, recommend_q, rollback, status
from qidf.cluster import client
from qidf.cluster.request import Request, path
from qidf.throwaway.node import free_port
from support.relay import Relay, error

SECRET = "s3cr3t/p@ss"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(client, "BACK_OFF_SECONDS", (0.001, 0.001, 0.001))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_a_path_prefix_and_credentials_in_the_url_are_used(url, index):
    def gateway(call, forward):
        assert call.headers["authorization"] == f"Basic {encoded(f'me:{SECRET}')}"
        return (
            forward(replace(call, target=call.target.removeprefix("/search")))
            if "/search/" in call.target
            else error(404)
        )

    with Relay(url, gateway) as relay:
        address = relay.url.replace("//", "//me:s3cr3t%2Fp%40ss@") + "/search/"
        assert install_similarity(address, index, q=0.5).q == status(url, index).q


@pytest.mark.parametrize(
    ("options", "variables", "header"),
    [
        (["--api-key", SECRET], {}, f"ApiKey {SECRET}"),
        ([], {"ES_API_KEY": f"id:{SECRET}"}, f"ApiKey {encoded(f'id:{SECRET}')}"),
        (["--username", "me"], {"QIDF_PASSWORD": SECRET}, f"Basic {encoded(f'me:{SECRET}')}"),
        (["--bearer-token", SECRET], {}, f"Bearer {SECRET}"),
    ],
)
def test_credentials_are_sent_and_never_shown_even_when_the_server_echoes_them(url, qidf, options, variables, header):
    with Relay(url, lambda call, _: error(500, reason=f"bad {call.headers['authorization']}")) as relay:
        done = qidf("status", "code", *options, url=relay.url, env=variables, status=1)
    assert relay.calls[0].headers["authorization"] == header
    assert "***" in done.stderr
    assert header.split()[1] not in done.stdout + done.stderr


@pytest.mark.parametrize("address", ["http://me:hunter2@127.0.0.1:{}", "http://me:hunter2@[x", "me:hunter2@127.0.0.1"])
def test_a_bad_or_unreachable_url_gets_a_message_without_its_password(qidf, address):
    message = qidf("status", "code", url=address.format(free_port()), status=1).stderr
    assert "hunter2" not in message
    assert "Cannot reach" in message or "not valid" in message


def test_no_secret_reaches_the_log(url, index, caplog):
    with caplog.at_level(logging.DEBUG), Relay(url) as relay:
        status(Connection(relay.url, api_key=SECRET), index)
    assert index in caplog.text
    assert SECRET not in caplog.text


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    return authority


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_is_verified_by_a_ca_file_or_a_fingerprint_unless_turned_off(url, index, authority, tmp_path, mutual):
    context, certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), authority.issue_cert("127.0.0.1")
    certificate.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())).hexdigest()
    with Relay(url, tls=context) as relay:
        base = Connection(relay.url, client_cert=tmp_path / "client.pem" if mutual else None)
        for trust in ({"ca_cert": tmp_path / "ca.pem"}, {"fingerprint": fingerprint}, {"insecure": True}):
            assert not status(replace(base, **trust), index).installed
        for doubt in ({}, {"fingerprint": "0" * 64}, {"insecure": mutual, "client_cert": None}):
            with pytest.raises(QidfError, match=r"TLS|Cannot reach"):
                status(replace(base, **doubt), index)


def test_a_cloud_id_names_the_host_and_port(url, index, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Relay(url, tls=context) as relay:
        # A cloud id holds a domain and a deployment's label in it, which here add up to the loopback address.
        cloud_id = "test:" + encoded(f"0.0.1:{relay.url.rpartition(':')[2]}$127$")
        assert not status(Connection(cloud_id=cloud_id, insecure=True), index).installed


def signature_by_awscrt(call, service):
    """What Amazon computes from the request as it arrived. botocore, which signed it, has no part in this."""
    names = re.search(r"SignedHeaders=([^,]+)", call.headers["authorization"])[1].split(";")
    own = [(name, call.headers[name]) for name in names if not name.startswith("x-amz-")]
    config = crt.AwsSigningConfig(
        credentials_provider=crt.AwsCredentialsProvider.new_static("AKIDTEST", SECRET, "token"),
        region="eu-west-1",
        service=service,
        date=datetime.strptime(call.headers["x-amz-date"] + "+0000", "%Y%m%dT%H%M%SZ%z"),
        signed_body_header_type=crt.AwsSignedBodyHeaderType.X_AMZ_CONTENT_SHA_256,
    )
    request = HttpRequest(call.method, call.target, HttpHeaders(own), io.BytesIO(call.body))
    return crt.aws_sign_request(request, config).result().headers.get("authorization")


@pytest.mark.parametrize("service", ["es", "aoss"])
def test_aws_signatures_match_an_independent_signers(url, index, monkeypatch, tmp_path, service):
    given = {"ACCESS_KEY_ID": "AKIDTEST", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": "token"}
    for name, value in (given | {"CONFIG_FILE": str(tmp_path / "none")}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    odd = Request("GET", path(f"{index}*,é +%:~", "_field_caps"), {"fields": "a b,*+é:~/", "ignore_unavailable": True})
    with Relay(url) as relay:
        connection = Connection(relay.url, aws_region="eu-west-1", aws_service=service)
        status(connection, index)
        recommend_q(connection, f"{index}*")
        client.Cluster(connection).read_if_allowed(odd)
        asyncio.run(client.AsyncCluster(connection).read_if_allowed(odd))
    assert relay.calls[-1].target == relay.calls[-2].target
    for call in relay.calls:
        assert call.headers["authorization"] == signature_by_awscrt(call, service), call.target


def test_a_ca_like_the_one_that_elasticsearch_generates_is_trusted_on_python_3_13(url, index, tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=No key usage")
    dates = datetime(2020, 1, 1), datetime(2090, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    (tmp_path / "ca.pem").write_bytes(pem := builder.sign(key, SHA256()).public_bytes(Encoding.PEM))
    authority = trustme.CA.from_pem(pem, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    authority.issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))

    def as_in_python_3_13(*arguments, create=ssl.create_default_context, **options):
        strict = create(*arguments, **options)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        return strict

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with Relay(url, tls=context) as relay:
        assert not status(Connection(relay.url, ca_cert=tmp_path / "ca.pem"), index).installed


@pytest.mark.parametrize("passing", [429, 502, 503, 504])
def test_reads_are_retried_and_then_given_up(url, index, passing):
    with Relay(url, lambda call, forward: error(passing) if len(relay.calls) < 4 else forward(call)) as relay:
        assert recommend_q(relay.url, index).documents == 400
    with Relay(url, lambda call, _: error(passing)) as relay, pytest.raises(ClusterError, match=str(passing)):
        recommend_q(relay.url, index)
    assert len(relay.calls) == 4


@pytest.mark.parametrize(
    ("endpoint", "spoil"),
    [
        ("_search", lambda reply: reply.update(timed_out=True)),
        ("_search", lambda reply: reply["_shards"].update(total=2, failed=1)),
        ("_msearch", lambda reply: reply["responses"][0]["_shards"].update(total=2)),
        ("_mtermvectors", lambda reply: reply["docs"][5].update(error={"type": "x", "reason": "shard failed"})),
    ],
)
def test_a_partial_reply_is_never_taken_for_whole(url, index, endpoint, spoil):
    def rule(call, forward):
        code, reply = forward(call)
        if call.path.endswith(endpoint):
            spoil(reply := json.loads(reply))
        return code, reply

    with Relay(url, rule) as relay, pytest.raises(ClusterError, match=r"shards? failed|timed out"):
        recommend_q(relay.url, index)


def test_a_403_names_the_privilege_on_both_engines(url, index):
    def rule(call, forward):
        return error(403, "security_exception") if "_mtermvectors" in call.path else forward(call)

    with (
        Relay(url, rule) as relay,
        pytest.raises(ClusterError, match=r"`read` on Elasticsearch.*indices:data/read/mtv"),
    ):
        recommend_q(relay.url, index)


def test_a_server_that_is_no_search_engine_is_named_as_such(url):
    with Relay(url, lambda *_: (200, b"<html>Sign in</html>")) as relay, pytest.raises(QidfError, match="not a search"):
        status(relay.url, "code")


@pytest.mark.opensearch
def test_the_users_opensearch_client_serves_every_operation(lab, url, index):
    own, state = OpenSearch(url), lab.state(index)
    assert recommend_q(own, index, exact=True) == recommend_q(url, index, exact=True)
    install_similarity(own, index, q=0.5)
    assert status(own, index).q == 0.5
    rollback(own, index)
    assert lab.state(index) == state
    with pytest.raises(ClusterError, match="no index"):
        status(own, f"{index}-absent")
    with pytest.raises(QidfError, match="cannot reach"):
        status(OpenSearch(f"http://127.0.0.1:{free_port()}"), index)
