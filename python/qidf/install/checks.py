"""What would make a change fail or do harm, found by reading before anything is changed."""

import time
from collections import Counter
from collections.abc import Iterator

from qidf.cluster import administration as admin
from qidf.cluster.client import TRANSIENT_STATUSES, Cluster, retrying
from qidf.cluster.dsl import any_of
from qidf.cluster.request import Request, path
from qidf.cluster.searching import search
from qidf.cluster.target import Index
from qidf.errors import ClusterError, QidfError
from qidf.install.names import base_name
from qidf.install.plan import Finding

READ_ONLY_ROUTE = "`qidf search` or `qidf serve`, which change nothing"
FOLLOWER = ("index.xpack.ccr.following_index", "index.plugins.replication.follower.leader_index")
METADATA_BLOCKS = ("index.blocks.read_only", "index.blocks.read_only_allow_delete", "index.blocks.metadata")
LIFECYCLE_ENDINGS = ("lifecycle.name", "index_state_management.policy_id", ".rollover_alias")


def _is_set(index: Index, key: str) -> bool:
    return index.settings.get(key) not in (None, "", "false")


def skipped_check(cluster: Cluster, question: str, elastic: str, opensearch: str = "") -> Finding:
    """The finding for a check that could not run, with each engine's name for the privilege that it needs."""
    privilege = opensearch if cluster.engine.opensearch else elastic
    return Finding(message=f"qidf could not check {question}. Your role needs {privilege}.", risk="skipped-checks")


def refuse_unsupported_host(cluster: Cluster) -> None:
    if cluster.engine.serverless:
        raise QidfError(
            "qidf changes no index on a serverless host: the journal that makes a change safe is kept in an alias's "
            f"routing, and such hosts have no custom routing. Use {READ_ONLY_ROUTE}."
        )


def names_lacking(cluster: Cluster, privilege: str, names: list[str]) -> list[str]:
    """The names on which Elasticsearch does not confirm that the role has an index privilege."""
    body = {"index": [{"names": names, "privileges": [privilege]}]}
    try:
        rights = retrying(lambda: cluster.send(Request("POST", "/_security/user/_has_privileges", body=body)))
    except ClusterError as error:
        if error.status in TRANSIENT_STATUSES:
            raise
        # Without security turned on, this request fails, though not with 403, and everyone may do everything.
        return names if error.status == 403 else []
    return [name for name, held in rights.get("index", {}).items() if not held.get(privilege, True)]


def for_any_route(cluster: Cluster, indices: list[Index]) -> Iterator[Finding]:
    for index in indices:
        if any(_is_set(index, key) for key in FOLLOWER):
            yield Finding(message=f"`{index.name}` follows a leader in another cluster. Make the change there.")
        for key in METADATA_BLOCKS:
            if _is_set(index, key):
                yield Finding(message=f"`{index.name}` has {key} set, so its settings cannot change. Lift that first.")
    if not cluster.engine.opensearch:
        names = [name for index in indices for name in (index.name, f"{base_name(index.name)}-qidf-*")]
        for name in names_lacking(cluster, "manage", names):
            yield Finding(message=f"Your role lacks the `manage` privilege on `{name}`. Ask for it.")


def _hides_documents(cluster: Cluster, index: str) -> bool:
    """Whether document-level security applies to the role. Both engines then refuse to profile a search."""
    try:
        search(cluster, index, {"query": any_of([]), "size": 0, "profile": True})
    except ClusterError as error:
        if any(words in str(error) for words in ("DLS", "document level security")):
            return True
        # A 503 comes from the shards, so security let the search by. It must not stop a rollback, which may cure it.
        if error.status != 503:
            raise
    return False


def for_document_security(cluster: Cluster, indices: list[Index], by_clone: bool) -> Iterator[Finding]:
    if cluster.engine.opensearch and not by_clone:
        return
    refused = "OpenSearch refuses to clone" if cluster.engine.opensearch else "Elasticsearch refuses qidf's lock on"
    way = ", or --via in-place" if cluster.engine.opensearch else ""
    for index in indices:
        if _hides_documents(cluster, index.name):
            yield Finding(
                message=f"Your role has document-level security, under which {refused} `{index.name}`. "
                f"Use a role that sees every document{way}."
            )


def for_scripts(settings: admin.ClusterSettings) -> Iterator[Finding]:
    needs = {"script.allowed_types": {"inline"}, "script.allowed_contexts": {"similarity", "similarity_weight"}}
    for key, needed in needs.items():
        allowed = settings.get(key, "")
        if allowed and not needed <= {entry.strip() for entry in allowed.split(",")}:
            yield Finding(
                message=f"The nodes forbid the scripts that qidf needs ({key}: {allowed}). Use {READ_ONLY_ROUTE}."
            )


def _open_scrolls(cluster: Cluster, index: str) -> int:
    """Open scrolls and points in time."""
    fewest = None
    # Elasticsearch counts points in time only in `open_contexts`, with the running searches. So take the lowest of
    # several readings.
    for _ in range(5):
        statistics = admin.index_statistics(cluster, index, "search", required=True)
        counts = statistics["total"].get("search", {}) if statistics else {}
        held: int = counts.get("scroll_current", 0) + counts.get("point_in_time_current", 0)
        if cluster.engine.opensearch or held or not counts.get("open_contexts"):
            return held
        fewest = min(counts["open_contexts"], fewest or counts["open_contexts"])
        time.sleep(0.1)
    return fewest or 0


def for_restarting(cluster: Cluster, indices: list[Index], settings: admin.ClusterSettings) -> Iterator[Finding]:
    """Both routes close the index for a moment, or restart its shards."""
    if not settings.scopes:
        question = "whether the cluster's settings allow the change"
        yield skipped_check(cluster, question, "the cluster privilege `monitor`", "`cluster:monitor/state`")
    if not cluster.engine.reopens and settings.get("cluster.indices.close.enable", "true") == "false":
        yield Finding(
            message="This cluster forbids closing indices (cluster.indices.close.enable). "
            f"Allow that for a moment, or use {READ_ONLY_ROUTE}."
        )
    running = cluster.read_if_allowed(Request("GET", "/_snapshot/_status"))
    if running is None:
        question = "for a running snapshot, which the change could damage"
        yield skipped_check(
            cluster, question, "the cluster privilege `monitor_snapshot`", "`cluster:admin/snapshot/status`"
        )
    for index in indices:
        if running and any(index.name in snapshot.get("indices", ()) for snapshot in running.get("snapshots", ())):
            yield Finding(message=f"A snapshot of `{index.name}` is running. Wait for it, or use {READ_ONLY_ROUTE}.")
        if held := _open_scrolls(cluster, index.name):
            message = f"`{index.name}` has open scrolls or points in time ({held} on its shards), which would die."
            yield Finding(message=f"{message} Wait for them.", risk="open-searches")


def _lifecycle(cluster: Cluster, index: Index) -> Iterator[Finding]:
    about = dict(index.settings)
    if cluster.engine.opensearch:
        try:
            about |= cluster.read(Request("GET", path("_plugins", "_ism", "explain", index.name))).get(index.name, {})
        except ClusterError as error:
            if not error.unavailable:
                raise
            # Any other refusal says that the plugin is not there.
            if error.status == 403:
                permission = "`cluster:admin/opendistro/ism/managedindex/explain`"
                yield skipped_check(cluster, f"whether a lifecycle policy manages `{index.name}`", "", permission)
    if any(key.endswith(LIFECYCLE_ENDINGS) and value for key, value in about.items()):
        yield Finding(
            message=f"A lifecycle policy manages `{index.name}`, and would act on its clone. Use --via in-place."
        )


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
    if not admin.has_must_exist(cluster.engine):
        yield Finding(
            message=f"On {cluster.engine}, a move of aliases cannot be called off once it is sent. The clone route "
            "needs OpenSearch 2.12 or Elasticsearch 7.11. Use --via in-place."
        )
    for index in indices:
        if not index.aliases.keys() & set(name.split(",")):
            yield Finding(
                message=f"The clone route moves an alias, and `{name}` is not an alias of `{index.name}`. "
                "Name the alias that your applications use, or use --via in-place."
            )
        yield from _lifecycle(cluster, index)
        if (colour := admin.health(cluster, index.name)) != "green":
            yield Finding(
                message=f"`{index.name}` is {colour}, so its clone's shards could not all be placed. "
                "Add a node or lower index.number_of_replicas, or use --via in-place."
            )
    if (allocation := settings.get("cluster.routing.allocation.enable", "all")) != "all":
        yield Finding(message=f"cluster.routing.allocation.enable is `{allocation}`. A clone needs `all`.")
    yield from _short_of_disk(cluster, indices, settings)
