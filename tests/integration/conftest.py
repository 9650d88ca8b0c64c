import os
import subprocess
import sys

import pytest

from qidf import throwaway
from support import corpus
from support.lab import Lab


@pytest.fixture(scope="session")
def url():
    if given := os.environ.get("QIDF_TEST_URL"):
        yield given.rstrip("/")
    else:
        version = os.environ.get("QIDF_TEST_VERSION", throwaway.VERSION)
        with throwaway.opensearch(version, {"script.max_compilations_rate": "10000/1m"}) as started:
            yield started


@pytest.fixture
def lab(url, request):
    with Lab.named_for(url, request.node.nodeid) as made:
        yield made


@pytest.fixture(scope="session")
def code():
    return corpus.make()


@pytest.fixture
def index(lab, code):
    return lab.index(code[0])


@pytest.fixture
def qidf(url):
    """Run the command line as a user would, and check its exit status."""

    def run(*arguments, status=0, url=url, **options):
        environment = os.environ | {"QIDF_URL": url} | options.pop("env", {})
        command = [sys.executable, "-m", "qidf", *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, input="", **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def pytest_collection_modifyitems(config, items):
    """Leave out the tests of features that Elasticsearch lacks, when told that the cluster is one."""
    if os.environ.get("QIDF_TEST_ENGINE") == "elasticsearch":
        items[:] = [item for item in items if not item.get_closest_marker("opensearch")]
