"""What would make a change fail or do harm, found by reading before anything is changed."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from qidf.cluster import administration as admin
from qidf.cluster.client import Cluster
from qidf.cluster.request import Request, path
from qidf.cluster.target import Index
from qidf.errors import ClusterError
from qidf.install.lineage import base_name
from qidf.install.plan import Finding

READ_ONLY_ROUTE = "`qidf search`, which changes nothing"
OTHER_ROUTES = f"--via clone, or {READ_ONLY_ROUTE}"
FOLLOWER = ("index.xpack.ccr.following_index", "index.plugins.replication.follower.leader_index")
METADATA_BLOCKS = ("index.blocks.read_only", "index.blocks.read_only_allow_delete", "index.blocks.metadata")
LIFECYCLE_ENDINGS = ("lifecycle.name", "index_state_management.policy_id", ".rollover_alias")


def _is_set(index: Index, key: str) -> bool:
    return index.settings.get(key) not in (None, "", "false")


def for_any_route(cluster: Cluster, indices: list[Index]) -> Iterator[Finding]:
    for index in indices:
        if any(_is_set(index, key) for key in FOLLOWER):
            yield Finding(message=f"`{index.name}` follows a leader in another cluster. Make the change there.")
        for key in METADATA_BLOCKS:
            if _is_set(index, key):
                yield Finding(message=f"`{index.name}` has {key} set, so its settings cannot change. Lift that first.")
    if not cluster.engine.opensearch:
        names = [name for index in indices for name in (index.name, f"{base_name(index.name)}-qidf-*")]
        body = {"index": [{"names": names, "privileges": ["manage"]}]}
        # Without security turned on, this request fails, and everyone may do everything.
        with suppress(ClusterError):
            rights = cluster.send(Request("POST", "/_security/user/_has_privileges", body=body))
            for name, held in rights.get("index", {}).items():
                if not held["manage"]:
                    yield Finding(message=f"Your role lacks the `manage` privilege on `{name}`. Ask for it.")


def for_scripts(settings: admin.ClusterSettings) -> Iterator[Finding]:
    needs = {"script.allowed_types": {"inline"}, "script.allowed_contexts": {"similarity", "similarity_weight"}}
    for key, needed in needs.items():
        allowed = settings.get(key, "")
        if allowed and not needed <= {entry.strip() for entry in allowed.split(",")}:
            yield Finding(
                message=f"The nodes forbid the scripts that qidf needs ({key}: {allowed}). Use {READ_ONLY_ROUTE}."
            )


def _held_searches(cluster: Cluster, index: str) -> int:
    """Open scrolls and points in time."""
    fewest = None
    # Elasticsearch counts points in time only among open contexts, as it does each search while it runs.
    for _ in range(5):
        statistics = admin.index_statistics(cluster, index, "search", required=not cluster.engine.serverless)
        counts = statistics["total"].get("search", {}) if statistics else {}
        held: int = counts.get("scroll_current", 0) + counts.get("point_in_time_current", 0)
        if cluster.engine.opensearch or held or not counts.get("open_contexts"):
            return held
        fewest = min(counts["open_contexts"], fewest or counts["open_contexts"])
        time.sleep(0.1)
    return fewest or 0


def for_closing(cluster: Cluster, settings: admin.ClusterSettings, advice: str) -> Iterator[Finding]:
    if not cluster.engine.reopens and settings.get("cluster.indices.close.enable", "true") == "false":
        yield Finding(message=f"This cluster forbids closing indices (cluster.indices.close.enable). {advice}.")


def for_in_place(cluster: Cluster, indices: list[Index], settings: admin.ClusterSettings) -> Iterator[Finding]:
    yield from for_closing(cluster, settings, f"Use {OTHER_ROUTES}")
    running = cluster.read_if_allowed(Request("GET", "/_snapshot/_status")) or {}
    for index in indices:
        if any(index.name in snapshot.get("indices", ()) for snapshot in running.get("snapshots", ())):
            yield Finding(message=f"A snapshot of `{index.name}` is running. Wait for it, or use {OTHER_ROUTES}.")
        if held := _held_searches(cluster, index.name):
            message = f"`{index.name}` has open scrolls or points in time ({held} on its shards), which would die."
            yield Finding(message=f"{message} Wait for them, or use --via clone.", risk="open-searches")


def _is_managed(cluster: Cluster, index: Index) -> bool:
    about = dict(index.settings)
    if cluster.engine.opensearch:
        explained = cluster.read_if_allowed(Request("GET", path("_plugins", "_ism", "explain", index.name))) or {}
        about |= explained.get(index.name, {})
    return any(key.endswith(LIFECYCLE_ENDINGS) and value for key, value in about.items())


def _short_of_disk(cluster: Cluster, indices: list[Index], settings: admin.ClusterSettings) -> Iterator[Finding]:
    needed: Counter[str] = Counter()
    for index in indices:
        statistics = admin.index_statistics(cluster, index.name, "store", required=True) or {}
        for copy in (copy for copies in statistics.get("shards", {}).values() for copy in copies):
            needed[copy["routing"]["node"]] += copy["store"]["size_in_bytes"]
    watermarks = settings.get("cluster.routing.allocation.disk.threshold_enabled", "true") == "true"
    for key, node in cluster.read(Request("GET", "/_nodes/stats/fs"))["nodes"].items():
        disk = node["fs"]["total"]
        # Past the default high watermark, the engines place no new shard on a node.
        spare = disk["available_in_bytes"] - watermarks * min(disk["total_in_bytes"] // 10, 150 * 2**30)
        if key in needed and needed[key] > spare:
            sizes = f"{needed[key] / 2**20:,.0f} MiB, and {max(spare, 0) / 2**20:,.0f} MiB are spare"
            yield Finding(
                message=f"On node {node['name']} the clone may need {sizes}. Free disk, or use --via in-place."
            )


def for_clone(cluster: Cluster, name: str, indices: list[Index], settings: admin.ClusterSettings) -> Iterator[Finding]:
    for index in indices:
        if not index.aliases.keys() & set(name.split(",")):
            yield Finding(
                message=f"The clone route moves an alias, and `{name}` is not an alias of `{index.name}`. "
                "Name the alias that your applications use, or use --via in-place."
            )
        if _is_managed(cluster, index):
            yield Finding(
                message=f"A lifecycle policy manages `{index.name}`, and would act on its clone. Use --via in-place."
            )
        if (colour := admin.health(cluster, index.name)) != "green":
            yield Finding(
                message=f"`{index.name}` is {colour}, so its clone's shards could not all be placed. "
                "Add a node or lower index.number_of_replicas, or use --via in-place."
            )
    if (allocation := settings.get("cluster.routing.allocation.enable", "all")) != "all":
        yield Finding(message=f"cluster.routing.allocation.enable is `{allocation}`. A clone needs `all`.")
    yield from _short_of_disk(cluster, indices, settings)
