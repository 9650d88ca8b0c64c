"""The headers that say who sends a request."""

from base64 import b64encode
from collections.abc import Callable
from typing import IO

from qidf.cluster.connection import Connection
from qidf.errors import QidfError, import_extra

Payload = bytes | IO[bytes] | None
#: From the method, the URL, the body and the headers, to the headers with a signature.
Signer = Callable[[str, str, Payload, dict[str, str]], dict[str, str]]


def authorization(connection: Connection) -> dict[str, str]:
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


def aws_signer(connection: Connection) -> Signer:
    auth, wire = import_extra("botocore.auth", "aws"), import_extra("botocore.awsrequest", "aws")
    try:
        credentials = import_extra("botocore.session", "aws").get_session().get_credentials()
    except import_extra("botocore.exceptions", "aws").BotoCoreError as error:
        raise QidfError(f"Could not load AWS credentials: {error}.") from None
    if credentials is None:
        raise QidfError("No AWS credentials were found. Set AWS_PROFILE, or the AWS access key variables.")

    def sign(method: str, url: str, payload: Payload, headers: dict[str, str]) -> dict[str, str]:
        signed = wire.AWSRequest(method, url, headers, payload)
        signer = auth.SigV4Auth(credentials.get_frozen_credentials(), connection.aws_service, connection.aws_region)
        # OpenSearch Serverless requires the body's hash as a header.
        signed.headers["x-amz-content-sha256"] = signer.payload(signed)
        signer.add_auth(signed)
        return dict(signed.headers.items())

    return sign
