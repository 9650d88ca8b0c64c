"""Keeping a scripted similarity away from concurrent search.

The engines write each document's frequency and length into one object that all of a search's threads share, so a
script that runs on several threads gives wrong scores. OpenSearch has a switch for each index. Elasticsearch has
one for the whole cluster.
"""

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.dsl import counting, everything
from qidf.cluster.engine import PARALLEL_COLLECTION, PARALLEL_FROM_DOCUMENTS
from qidf.cluster.request import Request, path
from qidf.cluster.searching import search, total_of
from qidf.cluster.target import Index
from qidf.install.checks import READ_ONLY_ROUTE, names_lacking, skipped_check
from qidf.install.plan import Finding
from qidf.install.steps import AdjustCluster
from qidf.similarity.record import Settings, records_of


def is_off(settings: admin.ClusterSettings) -> bool:
    """Whether Elasticsearch's parallel collection is turned off for the whole cluster."""
    return settings.get(PARALLEL_COLLECTION, "true") == "false"


def would_use_threads(cluster: Cluster, indices: list[Index], settings: admin.ClusterSettings) -> bool:
    """Whether Elasticsearch would search one of these indices' shards on several threads."""
    if not cluster.engine.collects_in_parallel or is_off(settings):
        return False
    for index in indices:
        statistics = admin.index_statistics(cluster, index.name, "docs")
        if statistics is None:
            reply = search(cluster, index.name, counting(everything()))
            sizes = [total_of(reply) / reply["_shards"]["total"]]
        else:
            sizes = [c["docs"]["count"] + c["docs"]["deleted"] for cs in statistics["shards"].values() for c in cs]
        if max(sizes, default=0) >= PARALLEL_FROM_DOCUMENTS:
            return True
    return False


THREADED_SHARD = Finding(
    message="Elasticsearch searches a shard of this size on several threads, where a scripted similarity can give "
    f"wrong scores. Either use {READ_ONLY_ROUTE}, or let qidf turn {PARALLEL_COLLECTION} off for the whole cluster; "
    "that is recorded, and rollback restores it.",
    risk="cluster-setting",
)


def switch(settings: admin.ClusterSettings, new: dict[str, Settings] | None = None) -> AdjustCluster:
    """The step that turns parallel collection off, or sets it to `new`."""
    # A transient value overrides a persistent one.
    scope = "transient" if PARALLEL_COLLECTION in settings.scopes.get("transient", {}) else "persistent"
    new = new or {scope: {PARALLEL_COLLECTION: "false"}}
    old = {at: {key: settings.scopes.get(at, {}).get(key) for key in keys} for at, keys in new.items()}
    return AdjustCluster(new=new, old=old)


def relying_on_switch(cluster: Cluster) -> tuple[dict[str, dict[str, Settings]], list[Finding]]:
    """The open indices whose installs rely on the cluster-wide switch, with its value before qidf.

    There is a finding too if the role may not see them all.
    """
    if not cluster.engine.collects_in_parallel:
        return {}, []
    request = Request("GET", path("*", "_settings", "index.similarity.*"), {"flat_settings": True})
    reply = cluster.read_if_allowed(request)
    indices = (Index(name, about["settings"], {}) for name, about in (reply or {}).items())
    found = {i.name: r.previous_cluster for i in indices for r in records_of(i).values() if r.previous_cluster}
    # A wildcard leaves out the indices that the role may not see, and says nothing of them.
    return found, [unseen_installs(cluster)] if reply is None or names_lacking(
        cluster, "view_index_metadata", ["*"]
    ) else []


def unseen_installs(cluster: Cluster) -> Finding:
    return skipped_check(
        cluster, f"which installs rely on {PARALLEL_COLLECTION} being off", "`view_index_metadata` on `*`"
    )
