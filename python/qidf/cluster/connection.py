"""Where a cluster is and how to sign in to it, from arguments and the environment."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from qidf.errors import QidfError

DEFAULT_URL = "http://localhost:9200"
ENGINE_PREFIXES = (("ELASTICSEARCH", "ELASTIC", "ES"), ("OPENSEARCH",))
VARIABLES = {
    "url": ("URL",),
    "cloud_id": ("CLOUD_ID",),
    "api_key": ("API_KEY",),
    "username": ("USERNAME", "USER"),
    "password": ("PASSWORD",),
    "bearer_token": ("BEARER_TOKEN",),
    "ca_cert": ("CA_CERT", "CA_CERTS"),
}


@dataclass(frozen=True)
class Connection:
    #: One node, or several: as a list, or with commas between them.
    url: str | Sequence[str] | None = field(default=None, repr=False)
    cloud_id: str | None = None
    api_key: str | None = field(default=None, repr=False)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    bearer_token: str | None = field(default=None, repr=False)
    ca_cert: str | Path | None = None
    client_cert: str | Path | None = None
    client_key: str | Path | None = None
    fingerprint: str | None = None
    insecure: bool = False
    aws_region: str | None = None
    aws_service: str = "es"
    timeout: float = 60.0

    @property
    def urls(self) -> list[str]:
        given = [self.url] if isinstance(self.url, str) else self.url or ()
        # A password may hold a comma too.
        urls = (url.strip().rstrip(",") for text in given for url in re.split(r",\s*(?=https?://)", text))
        return list(dict.fromkeys(filter(None, urls)))

    @property
    def address(self) -> str | None:
        """The hosts alone, fit to compare and to print."""
        try:
            return ",".join(sorted(urlsplit(url).netloc.rpartition("@")[2] for url in self.urls)) or self.cloud_id
        except ValueError:
            raise QidfError("The cluster's URL is not valid. Write it as https://host:9200.") from None

    @property
    def signs_in(self) -> bool:
        return any((self.api_key, self.password, self.bearer_token, self.aws_region, "@" in "".join(self.urls)))

    def with_environment(self, environment: Mapping[str, str] = os.environ) -> "Connection":
        """Fill the gaps from `QIDF_*`, then from the variables that users of each engine set.

        An engine's credentials go only to the host that the same engine's variables name, if they name one.
        """
        chosen = self._filled(_from_variables(("QIDF",), environment))
        engines = [_from_variables(prefixes, environment) for prefixes in ENGINE_PREFIXES]
        hosts = set(chosen.address.split(",") if chosen.address else ())
        named = [engine for engine in engines if engine.address and hosts <= set(engine.address.split(","))]
        if len({engine.address for engine in named}) > 1:
            raise QidfError(
                "The environment names an Elasticsearch and an OpenSearch cluster. Give --url to choose one."
            )
        fitting = named or [engine for engine in engines if not engine.address and engine != Connection()]
        if len(fitting) == 1 or named:
            chosen = chosen._filled(fitting[0])
        return chosen if chosen.address is not None else replace(chosen, url=DEFAULT_URL)

    def _filled(self, other: "Connection") -> "Connection":
        place = self if self.url or self.cloud_id else other
        identity = self if self.signs_in else other
        return replace(
            self,
            url=place.url,
            cloud_id=place.cloud_id,
            api_key=identity.api_key,
            password=identity.password,
            bearer_token=identity.bearer_token,
            username=self.username or other.username,
            ca_cert=self.ca_cert or other.ca_cert,
        )


def _from_variables(prefixes: tuple[str, ...], environment: Mapping[str, str]) -> Connection:
    found = Connection()
    for option, suffixes in VARIABLES.items():
        values = (environment.get(f"{prefix}_{suffix}") for prefix in prefixes for suffix in suffixes)
        found = replace(found, **{option: next(filter(None, values), None)})  # type: ignore[arg-type]
    # Elasticsearch's own set-up guide exports ELASTIC_PASSWORD alone, for its built-in user.
    if "ELASTIC" in prefixes and found.password and not found.username:
        return replace(found, username="elastic")
    return found
