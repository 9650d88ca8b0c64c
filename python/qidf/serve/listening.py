"""Where a server listens, and the checks on who may call it."""

import hmac
import ipaddress
import socket
from base64 import b64decode
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from qidf.errors import QidfError

SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def names_loopback(host_header: str) -> bool:
    """Whether a `Host` header names this machine. A web page that reaches it by DNS rebinding sends its own name."""
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    return False


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """HOST:PORT, [IPV6]:PORT, or a port alone, which is on loopback."""
        with suppress(ValueError):
            parts = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
            if parts.port is not None and not parts.path and "@" not in text:
                return cls(parts.hostname or "127.0.0.1", parts.port)
        raise QidfError(f"Cannot listen on {text!r}. Write HOST:PORT, such as 127.0.0.1:9280 or [::1]:9280.")

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def bind(self) -> socket.socket:
        """A listening socket. With port 0, the system chooses a free port."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family, backlog=1024)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise QidfError(f"Cannot listen on {self}: {cause}. Choose another address with --listen.") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def checked_token(token: str) -> str:
    """The token that callers must send, without the line end that a file of secrets leaves on it."""
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise QidfError(
            f"The token must have {SHORTEST_TOKEN} or more ASCII characters. `openssl rand -hex 32` makes a good one."
        )
    return token


def is_token(given: str, token: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, token)


def carries_token(authorization: str, token: str) -> bool:
    """Whether an `Authorization` header holds the token: as a bearer token, an API key, or any user's password."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return is_token(b64decode(given).decode().partition(":")[2], token)
    return scheme.lower() in ("bearer", "apikey") and is_token(given.strip(), token)
