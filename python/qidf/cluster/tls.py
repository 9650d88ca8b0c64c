"""Whom qidf's own connection trusts, and the certificate that it shows."""

import hashlib
import re
import socket
import ssl
from pathlib import Path

from qidf.cluster.connection import Connection
from qidf.errors import QidfError

DIGESTS_BY_LENGTH = {32: "md5", 40: "sha1", 64: "sha256"}
#: OpenSSL's X509_V_FLAG_NO_CHECK_TIME, for which Python has no name.
IGNORE_DATES = 0x200000


class Tls:
    def __init__(self, connection: Connection, shows_certificate: bool = True) -> None:
        self._connection = connection
        self._shows_certificate = shows_certificate
        self._fingerprint = (connection.fingerprint or "").replace(":", "").lower()
        if self._fingerprint and (
            len(self._fingerprint) not in DIGESTS_BY_LENGTH or re.search("[^0-9a-f]", self._fingerprint)
        ):
            raise QidfError("The fingerprint is not valid. Give --fingerprint the 64 hex digits of a SHA-256.")
        #: If so, `context` trusts nobody until `pin` has found the certificate with the fingerprint.
        self.awaits_pin = bool(self._fingerprint)
        try:
            self.context = self._new_context(verifies=self.awaits_pin or not connection.insecure)
            if self.awaits_pin:
                # The fingerprint alone says whom to trust, whatever the name and the dates.
                self.context.check_hostname = False
                self.context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | IGNORE_DATES
            elif not connection.insecure:
                import certifi

                self.context.load_default_certs()
                self.context.load_verify_locations(connection.ca_cert or certifi.where())
        except ssl.SSLError as error:
            raise QidfError(f"A certificate or key file cannot be read ({error.reason}). It must be PEM.") from None

    def _new_context(self, verifies: bool) -> ssl.SSLContext:
        # Not `create_default_context`. From Python 3.13 that is strict, and refuses the CA that Elasticsearch
        # generates for itself, which has no key usage extension.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self._connection.client_cert and self._shows_certificate:
            context.load_cert_chain(self._connection.client_cert, self._connection.client_key)
        return context

    def pin(self, host: str, port: int) -> None:
        """Trust the certificate in a node's chain that has the fingerprint. Sends no request, and may block.

        Anybody can show a copy of that certificate. Each later handshake checks that the server's is signed by it.
        """
        with (
            socket.create_connection((host, port), self._connection.timeout) as plain,
            self._new_context(verifies=False).wrap_socket(plain, server_hostname=host) as secured,
        ):
            # Public only from Python 3.13.
            chain = secured._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
        for certificate in (ssl.PEM_cert_to_DER_cert(one.public_bytes()) for one in chain):
            if hashlib.new(DIGESTS_BY_LENGTH[len(self._fingerprint)], certificate).hexdigest() == self._fingerprint:
                self.context.load_verify_locations(cadata=certificate)
                self.awaits_pin = False
                return
        raise ssl.SSLError(0, "no certificate of the server's has that fingerprint")


def check_files(connection: Connection) -> None:
    for file in (connection.ca_cert, connection.client_cert, connection.client_key):
        if file and not Path(file).is_file():
            raise QidfError(f"There is no certificate or key file at {file}. Check the path.")
