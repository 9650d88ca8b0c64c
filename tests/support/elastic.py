"""A relay that makes a real OpenSearch pass for Elasticsearch, and Elasticsearch's API as its client states it."""

import inspect
import json
import re
from dataclasses import replace

from elasticsearch import Elasticsearch

from support.relay import Relay, error

SWITCH = "search.query_phase_parallel_collection_enabled"


class Elastic(Relay):
    """Plays the parts that OpenSearch lacks: the banner, `reopen`, and the cluster-wide switch."""

    def __init__(self, upstream, version="8.19.0", shard_documents=None):
        super().__init__(upstream, self.answer, headers={"x-elastic-product": "Elasticsearch"})
        self.version, self.shard_documents = version, shard_documents
        self.scopes = {"persistent": {}, "transient": {}, "defaults": {SWITCH: "true"}}

    def answer(self, call, forward):
        if call.path == "/":
            return 200, {"version": {"number": self.version, "build_flavor": "default"}}
        if call.path.startswith("/_security"):
            return error(500, "exception", "Security must be explicitly enabled")
        if call.path == "/_cluster/settings":
            for scope, values in (call.json if call.body else {}).items():
                self.scopes[scope] = {k: v for k, v in (self.scopes[scope] | values).items() if v is not None}
            return 200, self.scopes | {"acknowledged": True}
        if call.params.get("reopen") == "true":
            index = call.path.removesuffix("/_settings")
            forward(replace(call, method="POST", target=f"{index}/_close", body=b""))
            answer = forward(replace(call, target=call.path))
            forward(replace(call, method="POST", target=f"{index}/_open", body=b""))
            return answer
        status, reply = forward(call)
        if self.shard_documents and call.path.endswith("_stats/docs"):
            return status, json.loads(re.sub(rb'"count":\d+', b'"count":%d' % self.shard_documents, reply))
        return status, reply


#: Each path that qidf may use, and the method of the generated client that makes it.
ENDPOINTS = {
    r"/": "info",
    r"/_aliases": "indices.update_aliases",
    r"/(?P<index>[^/]+)/_mget": "mget",
    r"/(?P<index>[^/]+)/_mtermvectors": "mtermvectors",
    r"/_search/scroll": "scroll clear_scroll",
    r"/_cluster/settings": "cluster.get_settings cluster.put_settings",
    r"/_cluster/health/(?P<index>[^/]+)": "cluster.health",
    r"/_nodes/stats/(?P<metric>[^/]+)": "nodes.stats",
    r"/_resolve/index/(?P<name>[^/]+)": "indices.resolve_index",
    r"/_security/user/_has_privileges": "security.has_privileges",
    r"/_snapshot/_status": "snapshot.status",
    r"/_tasks": "tasks.list",
    r"/(?P<index>[^/]+)": "indices.get indices.delete",
    r"/(?P<index>[^/]+)/_search": "search",
    r"/(?P<index>[^/]+)/_msearch": "msearch",
    r"/(?P<index>[^/]+)/_field_caps": "field_caps",
    r"/(?P<index>[^/]+)/_termvectors": "termvectors",
    r"/(?P<index>[^/]+)/_stats/(?P<metric>[^/]+)": "indices.stats",
    r"/(?P<index>[^/]+)/_settings": "indices.put_settings",
    r"/(?P<index>[^/]+)/_settings/(?P<name>[^/]+)": "indices.get_settings",
    r"/(?P<index>[^/]+)/_close": "indices.close",
    r"/(?P<index>[^/]+)/_open": "indices.open",
    r"/(?P<index>[^/]+)/_block/(?P<block>[^/]+)": "indices.add_block",
    r"/(?P<index>[^/]+)/_clone/(?P<target>[^/]+)": "indices.clone",
}


class Recorder(Elasticsearch):
    def perform_request(self, method, path, *, params=None, body=None, **rest):
        return method, path, set(params or ()), body


def as_the_client_would_send(call):
    """What the generated client makes of the same arguments. It raises on any that the API does not have."""
    pattern, names = next((p, names) for p, names in ENDPOINTS.items() if re.fullmatch(p, call.path))
    method = Recorder("http://127.0.0.1:1")
    for name in names.split()[-1 if call.method in ("PUT", "DELETE") else 0].split("."):
        method = getattr(method, name)
    arguments = re.fullmatch(pattern, call.path).groupdict() | call.params
    if call.path.endswith("_msearch"):
        arguments["searches"] = [json.loads(line) for line in call.body.splitlines()]
    elif call.path.endswith("/_settings") and call.body and "cluster" not in call.path:
        arguments["settings"] = call.json
    elif call.body:
        arguments |= {"from_" if key == "from" else key.removeprefix("_"): value for key, value in call.json.items()}
    assert arguments.keys() <= inspect.signature(method).parameters.keys(), call.target
    return method(**arguments)
