"""Real clients, given the gateway's URL and nothing else, make an index, write to it and search it."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from elasticsearch import Elasticsearch
from elasticsearch import helpers as elastic_helpers
from opensearchpy import AsyncOpenSearch, OpenSearch
from opensearchpy import helpers as opensearch_helpers

from support.elastic import Elastic
from support.gateway import BY_PARTS, Gateway, documents, ids, match, until
from support.lab import Lab

pytestmark = pytest.mark.slow
TEXTS = {key: source["content"] for key, source in documents(30).items()}
NAMES = ("opensearch", "elastic", "haystack", "langchain")


@pytest.fixture(scope="module")
def gateway(url, tmp_path_factory):
    """It starts before any of its indices exists. The relay adds the header that Elastic's clients demand."""
    with Lab.named_for(url, __name__) as lab, Elastic(url) as relay:
        names = {name: f"{lab.prefix}-{name}" for name in NAMES}
        fields = [word for name in NAMES for word in ("--field", "text" if name == "langchain" else "content")]
        folder = tmp_path_factory.mktemp("gateway")
        with Gateway(folder, relay.url, *names.values(), *fields, "--refresh", 1, ready=False) as started:
            started.names = names
            yield started


def actions(index):
    return ({"_index": index, "_id": key, "content": text} for key, text in TEXTS.items())


@pytest.fixture(scope="module")
def written(gateway):
    """An index that `opensearch-py` wrote, once its lexicon is in use."""
    index = gateway.names["opensearch"]
    with OpenSearch(gateway.url, http_compress=True) as client:
        opensearch_helpers.bulk(client, actions(index), refresh=True)
        until(lambda: ids(client.search(index=index, body=match(BY_PARTS))))
    return index


def test_opensearch_py(gateway, written):
    with OpenSearch(gateway.url, sniff_on_start=True, http_compress=True) as client:
        assert {connection.host for connection in client.transport.connection_pool.connections} == {gateway.url}
        assert client.indices.exists(index=written)
        assert ids(client.search(index=written, body=match(BY_PARTS)))[0] == "proxies"
        assert ids(client.msearch(body=[{"index": written}, match(BY_PARTS)])["responses"][0])[0] == "proxies"
        assert {hit["_id"] for hit in opensearch_helpers.scan(client, index=written, size=7)} >= set(TEXTS)


def test_async_opensearch_py(gateway, written):
    async def use():
        async with AsyncOpenSearch(gateway.url, sniff_on_start=True) as client:
            await client.index(index=written, id="async", body={"content": "awaited"}, refresh=True)
            return await asyncio.gather(*(client.search(index=written, body=match(t)) for t in (BY_PARTS, "awaited")))

    assert [ids(reply)[0] for reply in asyncio.run(use())] == ["proxies", "async"]


def test_the_elasticsearch_client(gateway):
    index = gateway.names["elastic"]
    with Elasticsearch(gateway.url, sniff_on_start=True, http_compress=True) as client:
        assert {node.base_url for node in client.transport.node_pool.all()} == {gateway.url}
        elastic_helpers.bulk(client, actions(index), refresh=True)
        assert until(lambda: ids(client.search(index=index, **match(BY_PARTS))))[0] == "proxies"
        assert ids(client.msearch(index=index, searches=[{}, match(BY_PARTS)])["responses"][0])[0] == "proxies"


@pytest.mark.parametrize("engine", ["elasticsearch", "opensearch"])
def test_the_javascript_clients(gateway, written, engine):
    script = Path(__file__).parents[1] / "clients" / "search.mjs"
    done = subprocess.run(["node", script, engine, gateway.url, written], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (set(found["nodes"]), found["byParts"][0]) == ({gateway.url}, "proxies")
    assert f"js-{engine}" in found["written"]


def test_haystacks_bm25_retriever(gateway):
    from haystack import Document
    from haystack_integrations.components.retrievers.opensearch import OpenSearchBM25Retriever
    from haystack_integrations.document_stores.opensearch import OpenSearchDocumentStore

    # Its usual mapping, less the vector field, which needs a plugin.
    keywords = [{"strings": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}]
    mappings = {"properties": {"content": {"type": "text"}}, "dynamic_templates": keywords}
    store = OpenSearchDocumentStore(hosts=gateway.url, index=gateway.names["haystack"], mappings=mappings, settings={})
    store.write_documents([Document(id=k, content=text, meta={"file_path": f"{k}.go"}) for k, text in TEXTS.items()])
    retriever = OpenSearchBM25Retriever(document_store=store)
    assert until(lambda: retriever.run(BY_PARTS)["documents"])[0].id == "proxies"
    elsewhere = {"field": "meta.file_path", "operator": "!=", "value": "proxies.go"}
    assert retriever.run(BY_PARTS, filters=elsewhere)["documents"] == []


def test_langchains_store(gateway):
    from langchain_elasticsearch import BM25Strategy, ElasticsearchStore

    store = ElasticsearchStore(gateway.names["langchain"], es_url=gateway.url, strategy=BM25Strategy())
    store.add_texts(list(TEXTS.values()), [{"source": f"{key}.go"} for key in TEXTS])
    assert until(lambda: store.similarity_search(BY_PARTS))[0].metadata["source"] == "proxies.go"
