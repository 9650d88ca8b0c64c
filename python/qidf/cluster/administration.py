"""The requests that read or change an index's state, each written once."""

from collections.abc import Iterable, Mapping

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import counting, everything
from qidf.cluster.request import Json, Request, path
from qidf.errors import ClusterError


def close_index(index: str) -> Request:
    return Request("POST", path(index, "_close"), {"wait_for_active_shards": 0})


def open_index(index: str) -> Request:
    return Request("POST", path(index, "_open"))


def put_settings(index: str, settings: Mapping[str, str | None], reopen: bool = False) -> Request:
    return Request("PUT", path(index, "_settings"), {"reopen": True} if reopen else {}, dict(settings))


def update_aliases(actions: Iterable[Json]) -> Request:
    """All of the actions take effect together, or none does."""
    return Request("POST", "/_aliases", body={"actions": list(actions)})


def remove_alias(index: str, alias: str) -> Json:
    return {"remove": {"index": index, "alias": alias, "must_exist": True}}


def closed_among(cluster: Cluster, name: str, indices: Iterable[str]) -> list[str]:
    """Which of `indices`, all of which `name` stands for, are closed."""
    reply = cluster.read(Request("GET", path("_resolve", "index", name), {"expand_wildcards": "all"}))
    states = {index["name"]: index["attributes"] for index in reply["indices"]}
    # An alias resolves to its indices' names, without their state.
    return [
        index
        for index in indices
        if ("closed" in states[index] if index in states else index != name and closed_among(cluster, index, [index]))
    ]


def is_serving(cluster: Cluster, index: str) -> bool:
    """Whether every shard answers a search."""
    try:
        cluster.send_whole(Request("POST", path(index, "_search"), body=counting(everything())))
    except ClusterError as error:
        if error.status < 500:
            raise
        return False
    return True


def health(cluster: Cluster, index: str) -> str:
    return str(cluster.read(Request("GET", path("_cluster", "health", index)))["status"])


def index_statistics(cluster: Cluster, index: str, metrics: str, required: bool = False) -> Json | None:
    read = cluster.read if required else cluster.read_if_allowed
    reply = read(Request("GET", path(index, "_stats", metrics), {"level": "shards"}))
    return reply and reply["indices"].get(index)


class ClusterSettings:
    """Empty where the user may not read them."""

    def __init__(self, cluster: Cluster) -> None:
        request = Request("GET", "/_cluster/settings", {"include_defaults": True, "flat_settings": True})
        self.scopes: Json = cluster.read_if_allowed(request) or {}

    def get(self, key: str, default: str) -> str:
        found = (self.scopes.get(scope, {}).get(key) for scope in ("transient", "persistent", "defaults"))
        value = next(filter(None, found), default)
        return ",".join(value) if isinstance(value, list) else str(value)
