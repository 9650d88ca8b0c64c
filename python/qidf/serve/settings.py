"""What a gateway is told when it starts. Each worker process gets a copy."""

from dataclasses import dataclass, field
from pathlib import Path

from qidf.cluster.connection import Connection
from qidf.serve.listening import Address


@dataclass(frozen=True)
class IndexSettings:
    name: str
    field: str | None
    #: None for a file in the user's cache.
    lexicon: Path | None
    path_field: str | None
    repo_field: str | None
    line_field: str | None

    @property
    def location_fields(self) -> dict[str, str | None]:
        return {"path_field": self.path_field, "repo_field": self.repo_field, "line_field": self.line_field}


@dataclass(frozen=True)
class GatewaySettings:
    connection: Connection
    indices: list[IndexSettings]
    listen: Address
    workers: int
    refresh: float
    #: The seconds that a search may take to rank, and how many searches one worker ranks at a time.
    deadline: float
    max_waiting: int
    shadow: bool
    query_log: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    #: Whether callers' requests carry the gateway's credentials in place of their own.
    as_gateway: bool
    token: str | None = field(repr=False)
