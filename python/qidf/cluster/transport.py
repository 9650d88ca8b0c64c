"""The seam between qidf's requests and whatever carries them: its own connection, or the user's client."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import orjson

from qidf.cluster.connection import Connection
from qidf.cluster.request import Request
from qidf.errors import QidfError, UnreachableError, import_extra

CONNECTIONS = 16


class Transport(Protocol):
    #: Strings that must not appear in any message.
    secrets: tuple[str, ...]

    def send(self, request: Request) -> tuple[int, Any]:
        """The status and the decoded body. Sends once, and raises `UnreachableError` where no reply came."""


def _decoded(raw: bytes | str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(raw)
    return raw.decode(errors="replace") if isinstance(raw, bytes) else raw


class Direct:
    """qidf's own connection. `elastic_transport` checks for no product, so one code path serves both engines."""

    def __init__(self, connection: Connection) -> None:
        import elastic_transport as et
        from elastic_transport.client_utils import parse_cloud_id, url_to_node_config

        try:
            if connection.cloud_id and not connection.url:
                host, port = parse_cloud_id(connection.cloud_id).es_address or ("", -1)
                config = et.NodeConfig("https", host, port)
            else:
                config = url_to_node_config(connection.url or "", use_default_ports_for_scheme=True)
        except ValueError:
            # The library's message would repeat the URL, with any password in it.
            raise QidfError("The cluster's URL or cloud id is not valid. Write a URL as https://host:9200.") from None
        self._headers = dict(config.headers) | _authorization(connection)
        in_url = urlsplit(connection.url or "").password or ""
        tokens = [value.partition(" ")[2] for value in self._headers.values()]
        secrets = (*tokens, connection.api_key, connection.password, in_url, unquote(in_url))
        self.secrets = tuple(filter(None, secrets))
        config = replace(config, headers={}, request_timeout=connection.timeout, connections_per_node=CONNECTIONS)
        for file in (connection.ca_cert, connection.client_cert, connection.client_key):
            if file and not Path(file).is_file():
                raise QidfError(f"There is no certificate or key file at {file}. Check the path.")
        try:
            if config.scheme == "https":
                config = replace(
                    config,
                    ca_certs=str(connection.ca_cert) if connection.ca_cert else None,
                    ssl_assert_fingerprint=connection.fingerprint,
                    verify_certs=not connection.insecure,
                    ssl_show_warn=False,
                )
            elif connection.fingerprint or connection.client_cert:
                raise QidfError("A fingerprint or a client certificate needs an https:// URL.")
            self._node = et.Urllib3HttpNode(config)
        except ValueError as error:
            raise QidfError(f"The TLS options are not valid: {error}.") from None
        # The library drops a client certificate that is given together with a fingerprint.
        vars(self._node.pool).update(cert_file=connection.client_cert, key_file=connection.client_key)
        self._sign = _aws_signer(connection) if connection.aws_region else None
        self._errors = et

    def send(self, request: Request) -> tuple[int, Any]:
        et, node, payload = self._errors, self._node, request.payload
        headers = request.headers | self._headers
        if self._sign:
            headers = self._sign(request.method, node.base_url + request.target, payload, headers)
        try:
            meta, raw = node.perform_request(request.method, request.target, payload, et.HttpHeaders(headers))
        except et.TlsError as error:
            raise QidfError(
                f"The TLS handshake with {node.base_url} failed: {error.message}. Give the cluster's CA with "
                "--ca-cert, or its fingerprint with --fingerprint, and any client certificate with --client-cert."
            ) from None
        except et.ConnectionTimeout:
            raise UnreachableError(f"{node.base_url} did not answer in time. Check it, or raise --timeout.") from None
        except et.TransportError:
            raise UnreachableError(
                f"Cannot reach {node.base_url}. Check --url (http or https, host and port) and that the cluster is up."
            ) from None
        return meta.status, _decoded(raw)


def _authorization(connection: Connection) -> dict[str, str]:
    if connection.api_key:
        key = connection.api_key.strip()
        value = f"ApiKey {b64encode(key.encode()).decode() if ':' in key else key}"
    elif connection.bearer_token:
        value = f"Bearer {connection.bearer_token.strip()}"
    elif connection.username and connection.password:
        value = "Basic " + b64encode(f"{connection.username}:{connection.password}".encode()).decode()
    elif connection.password:
        raise QidfError("A password was given without a user. Add --username.")
    else:
        return {}
    if not (value.isascii() and value.isprintable()):
        raise QidfError("The API key or token holds a character that cannot be sent. Copy it again.")
    return {"authorization": value}


def _aws_signer(connection: Connection) -> Callable[[str, str, bytes | None, dict[str, str]], dict[str, str]]:
    auth, wire = import_extra("botocore.auth", "aws"), import_extra("botocore.awsrequest", "aws")
    try:
        credentials = import_extra("botocore.session", "aws").get_session().get_credentials()
    except import_extra("botocore.exceptions", "aws").BotoCoreError as error:
        raise QidfError(f"Could not load AWS credentials: {error}.") from None
    if credentials is None:
        raise QidfError("No AWS credentials were found. Set AWS_PROFILE, or the AWS access key variables.")

    def sign(method: str, url: str, payload: bytes | None, headers: dict[str, str]) -> dict[str, str]:
        signed = wire.AWSRequest(method, url, headers, payload)
        signer = auth.SigV4Auth(credentials.get_frozen_credentials(), connection.aws_service, connection.aws_region)
        # OpenSearch Serverless requires the body's hash as a header.
        signed.headers["x-amz-content-sha256"] = signer.payload(signed)
        signer.add_auth(signed)
        return dict(signed.headers.items())

    return sign


class ElasticsearchClient:
    """The user's `elasticsearch` client, version 8 or later."""

    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        # Only qidf knows which of its requests are safe to repeat.
        self._client = client.options(max_retries=0)

    def send(self, request: Request) -> tuple[int, Any]:
        from elastic_transport import TransportError
        from elasticsearch import ApiError

        try:
            reply = self._client.perform_request(
                request.method, request.path, params=request.query, headers=request.headers, body=request.payload
            )
        except ApiError as error:
            return error.meta.status, error.message if error.meta.status < 300 else error.body
        except TransportError as error:
            raise UnreachableError(f"The client cannot reach the cluster ({type(error).__name__}).") from error
        return reply.meta.status, reply.body


class OpenSearchClient:
    """The user's `opensearch-py` client."""

    secrets: tuple[str, ...] = ()

    def __init__(self, client: Any) -> None:
        self._transport = client.transport

    def send(self, request: Request) -> tuple[int, Any]:
        from opensearchpy import TransportError

        try:
            status, _, raw = self._transport.get_connection().perform_request(
                request.method, request.path, request.query, request.payload, headers=request.headers
            )
        except TransportError as error:
            if not isinstance(error.status_code, int):
                raise UnreachableError(f"The client cannot reach the cluster ({type(error).__name__}).") from error
            return error.status_code, error.info or error.error
        return status, _decoded(raw)


def transport_for(source: object) -> Transport:
    if source is None or isinstance(source, str):
        source = Connection(url=source).with_environment()
    if isinstance(source, Connection):
        return Direct(source)
    lineage = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(source).__mro__}
    if "elasticsearch.Elasticsearch" in lineage and hasattr(source, "options"):
        return ElasticsearchClient(source)
    if "opensearchpy.OpenSearch" in lineage:
        return OpenSearchClient(source)
    raise QidfError(
        f"Cannot connect through a {type(source).__name__}. Pass a URL, a qidf.Connection, "
        "an `Elasticsearch` client (version 8 or later) or an `OpenSearch` client."
    )
