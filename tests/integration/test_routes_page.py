import re
from pathlib import Path

import pytest
from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch

from support.relay import Relay

PAGE = Path(__file__).parents[2] / "docs" / "routes.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
#: BM25 prefers the document with three of the query's words, and q-log the one with its rarest.
DOCUMENTS = {"rare": "parse x y", "common": "the config file"} | {
    f"d{n}": f"{('the', 'config', 'file')[n % 3] if n < 90 else 'w'} x y" for n in range(400)
}


def test_the_page_has_an_example_of_each_route():
    assert all(any(mark in example for example in EXAMPLES) for mark in ("q=0.5)\n\nreply", '"clone"', "Searcher"))


@pytest.mark.parametrize("make_client", [Elasticsearch, OpenSearch])
@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_ranks_by_q_log_through_either_client(lab, example, make_client):
    alias = f"{lab.prefix}-code"
    lab.index(DOCUMENTS, aliases={alias: {}})
    assert next(iter(lab.scores(alias, "parse the config file"))) == "common"
    # The `elasticsearch` client refuses a reply without this header.
    with Relay(lab.url, headers={"x-elastic-product": "Elasticsearch"}) as relay:
        names = {"client": make_client(relay.url)}
        exec(example.replace('"code"', repr(alias)), names)
    assert names["ids"][:2] == ["rare", "common"]
