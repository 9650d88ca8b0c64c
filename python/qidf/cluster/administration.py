"""The requests that read or change an index's state, each written once."""

from collections.abc import Iterable, Mapping

from qidf.cluster.client import Cluster
from qidf.cluster.dsl import counting, everything
from qidf.cluster.engine import Engine
from qidf.cluster.request import Json, Request, path
from qidf.cluster.target import Index, describe
from qidf.errors import ClusterError, QidfError

HIDDEN = "index.hidden"
WRITE_BLOCK = "index.blocks.write"


def close_index(index: str) -> Request:
    return Request("POST", path(index, "_close"), {"wait_for_active_shards": 0})


def open_index(index: str) -> Request:
    return Request("POST", path(index, "_open"))


def delete_index(index: str) -> Request:
    return Request("DELETE", path(index))


def put_settings(index: str, settings: Mapping[str, str | None], reopen: bool = False) -> Request:
    return Request("PUT", path(index, "_settings"), {"reopen": True} if reopen else {}, dict(settings))


def update_aliases(actions: Iterable[Json]) -> Request:
    """All of the actions take effect together, or none does."""
    return Request("POST", "/_aliases", body={"actions": list(actions)})


def has_must_exist(engine: Engine) -> bool:
    """Whether a change of aliases can depend on one being there. Earlier versions refuse `must_exist`."""
    return engine.version >= ((2, 12) if engine.opensearch else (7, 11))


def remove_alias(index: str, alias: str, must_exist: bool = True) -> Json:
    return {"remove": {"index": index, "alias": alias} | ({"must_exist": True} if must_exist else {})}


def not_shown(index: str, permission: str) -> QidfError:
    """For a reply that leaves out an index which is known to exist. `permission` is OpenSearch's."""
    return QidfError(
        f"The cluster's reply leaves out `{index}`, so qidf cannot check its state. Unless it was just deleted, your "
        f"role needs `view_index_metadata` on Elasticsearch, or `{permission}` on OpenSearch, on `{index}*`."
    )


def index_if_exists(cluster: Cluster, index: str) -> Index | None:
    # With `ignore_unavailable`, an index that the role may not see would pass for a deleted one.
    try:
        return describe(cluster, index)[0]
    except ClusterError as error:
        if error.kind != "index_not_found_exception":
            raise
        return None


def closed_among(cluster: Cluster, name: str, indices: Iterable[str]) -> list[str]:
    """Which of `indices`, all of which `name` stands for, are closed."""
    reply = cluster.read(Request("GET", path("_resolve", "index", name), {"expand_wildcards": "all"}))
    states = {index["name"]: index["attributes"] for index in reply.get("indices", ())}

    def is_closed(index: str) -> bool:
        if index in states:
            return "closed" in states[index]
        if index == name:
            raise not_shown(index, "indices:admin/resolve/index")
        # An alias resolves to its indices' names, without their state.
        return bool(closed_among(cluster, index, [index]))

    return list(filter(is_closed, indices))


def is_serving(cluster: Cluster, index: str) -> bool:
    """Whether every shard answers a search."""
    try:
        cluster.send_whole(Request("POST", path(index, "_search"), body=counting(everything())))
    except ClusterError as error:
        if error.status < 500:
            raise
        return False
    return True


def running_searches(cluster: Cluster) -> set[tuple[str, int]] | None:
    """The node and task number of each search or get under way in the cluster. None if the role may not list them."""
    actions = ",".join(f"indices:data/read/{action}" for action in ("search", "get", "mget"))
    reply = cluster.read_if_allowed(Request("GET", "/_tasks", {"actions": actions, "group_by": "none"}))
    return None if reply is None else {(task["node"], task["id"]) for task in reply.get("tasks", ())}


def health(cluster: Cluster, index: str) -> str:
    return str(cluster.read(Request("GET", path("_cluster", "health", index)))["status"])


def turns_green(cluster: Cluster, index: str) -> bool:
    """Whether every copy of every shard has started, or does so within a second."""
    request = Request("GET", path("_cluster", "health", index), {"wait_for_status": "green", "timeout": "1s"})
    try:
        return bool(cluster.read(request)["status"] == "green")
    except ClusterError as error:
        if error.status != 408:
            raise
        return False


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
