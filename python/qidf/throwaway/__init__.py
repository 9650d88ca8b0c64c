"""A real, disposable OpenSearch on loopback, for the demo, the tests and the benchmarks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from qidf import progress
from qidf.errors import QidfError, import_extra
from qidf.throwaway.node import launch, wait_until_ready

VERSION = "3.5.0"
SETTINGS = {"discovery.type": "single-node", "cluster.routing.allocation.disk.threshold_enabled": "false"}


def has_docker_engine() -> bool:
    docker = import_extra("docker", "demo")
    try:
        return bool(docker.from_env(timeout=5).ping())
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def in_docker(version: str, settings: dict[str, str], heap: str) -> Iterator[str]:
    containers = import_extra("testcontainers.core.container", "demo")
    container = containers.DockerContainer(f"opensearchproject/opensearch:{version}")
    variables = {
        "DISABLE_SECURITY_PLUGIN": "true",
        "DISABLE_INSTALL_DEMO_CONFIG": "true",
        "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap}",
        "path.repo": "/tmp/snapshots",
    }
    for name, value in (variables | settings).items():
        container.with_env(name, value)
    # The node has no authentication, so its port must not be published beyond loopback.
    container.ports["9200/tcp"] = ("127.0.0.1", None)
    with ExitStack() as stack:
        try:
            stack.enter_context(container)
        except import_extra("docker", "demo").errors.DockerException as error:
            raise QidfError(f"Docker could not start OpenSearch: {error}. Check the engine, or stop it.") from error
        port = container.get_docker_client().port(container.get_wrapped_container().id, 9200)
        url = f"http://127.0.0.1:{port}"
        with progress.task(f"Starting OpenSearch {version} in Docker"):
            if not wait_until_ready(url):
                raise QidfError("OpenSearch did not start in Docker. Give the engine 2 GiB of memory or more.")
        yield url


@contextmanager
def opensearch(version: str = VERSION, settings: dict[str, str] | None = None, heap: str = "1g") -> Iterator[str]:
    """The URL of a new single-node cluster: in Docker where an engine runs, else from conda-forge."""
    chosen = SETTINGS | (settings or {})
    if has_docker_engine():
        with in_docker(version, chosen, heap) as url:
            yield url
    else:
        with launch(version, chosen, heap) as node:
            with progress.task(f"Starting OpenSearch {version}"):
                node.wait()
            yield node.url
