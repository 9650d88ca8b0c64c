"""A file of queries is ranked on several processes, and nothing but the time may show it."""

from contextlib import closing

import pytest

from qidf import ClusterError, Searcher, build_lexicon
from qidf.cluster.client import CONCURRENT_REQUESTS
from qidf.processes import start_module
from qidf.search.bulk import WORTH_PROCESSES, BulkSearcher
from qidf.search.options import HitOptions, Search
from support.relay import Relay, error

OPTIONS = HitOptions(5, lines=1)


@pytest.fixture
def children(monkeypatch):
    """Those that are started, on a machine of many cores."""
    started = []

    def start(name):
        started.append(start_module(name))
        return started[-1]

    monkeypatch.setattr("os.cpu_count", lambda: 16)
    monkeypatch.setattr("qidf.processes.start_module", start)
    return started


@pytest.fixture
def lexicon(url, index, tmp_path):
    build_lexicon(url, index, tmp_path / "lexicon")
    return tmp_path / "lexicon"


@pytest.fixture
def searches(code):
    hidden = [{"bool": {"must_not": {"ids": {"values": ["d0", "d3"]}}}}]
    return [
        Search(text, hidden if at % 3 == 0 else [], {key: code[0][key]} if at % 2 else {})
        for at, (key, text) in enumerate(list(code[1].items())[:60])
    ]


@pytest.mark.parametrize("killed", [False, True], ids=["alive", "killed"])
def test_the_results_are_the_searchers_own_and_no_process_is_left(
    url, index, lexicon, searches, children, killed, monkeypatch
):
    searcher = Searcher(url, index, lexicon=lexicon)
    expected = list(searcher.stream(searches, OPTIONS))
    with closing(BulkSearcher(searcher, WORTH_PROCESSES)) as bulk:
        if killed:
            for child in children:
                child.kill()
        else:
            monkeypatch.setattr(searcher, "stream", None)
        assert list(bulk.stream(searches, OPTIONS)) == expected
    assert [child.poll() is not None for child in children] == [True] * CONCURRENT_REQUESTS


def test_few_searches_start_no_process(url, index, lexicon, searches, children):
    with closing(BulkSearcher(Searcher(url, index, lexicon=lexicon), len(searches))) as bulk:
        assert all(result.hits for result in bulk.stream(searches, OPTIONS))
    assert children == []


def test_an_error_in_a_child_reaches_the_caller_as_itself(url, index, lexicon, searches, children):
    def refuse(call, forward):
        return error(400, reason="not today") if call.path.endswith("_msearch") else forward(call)

    with Relay(url) as relay:
        searcher = Searcher(relay.url, index, lexicon=lexicon)
        relay.rule = refuse
        with closing(BulkSearcher(searcher, WORTH_PROCESSES)) as bulk, pytest.raises(ClusterError, match="not today"):
            list(bulk.stream(searches, OPTIONS))
    assert children
