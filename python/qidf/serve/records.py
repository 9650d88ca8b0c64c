"""What the gateway tells its operator: Prometheus metrics, the query log, and warnings."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

import orjson
import prometheus_client as prometheus
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from qidf.cluster.request import Json
from qidf.errors import QidfError
from qidf.outputs import FileKind, check_output
from qidf.serve.upkeep import Upkeep

log = logging.getLogger(__name__)
QUERY_LOG = FileKind("a query log", lambda head: head.startswith(b'{"qidf_query_log":'), private=True)
QUERY_LOG_VERSION = 1
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
SHARES = tuple(tenths / 10 for tenths in range(11))
#: Each kind of warning is logged at most this often, by each worker.
WARNING_SECONDS = 60


class Metrics:
    """Each worker counts in files of its own, in `PROMETHEUS_MULTIPROC_DIR`, and any of them can report the sums."""

    def __init__(self, upkeeps: Mapping[str, Upkeep]) -> None:
        self._upkeeps = upkeeps
        self._requests = prometheus.Histogram(
            "qidf_request_seconds", "From a request to its reply.", ["outcome"], buckets=SECONDS
        )
        self._searches = prometheus.Counter(
            "qidf_searches", "Search requests, by what was done with them.", ["outcome", "reason"]
        )
        self.unreachable = prometheus.Counter("qidf_unreachable", "Requests that the cluster did not answer.")
        self.shadow_overlap = prometheus.Histogram(
            "qidf_shadow_overlap", "The share of a page's hits that ranking would keep.", ["index"], buckets=SHARES
        )
        self.shadow_first_changed = prometheus.Counter(
            "qidf_shadow_first_hit_changed", "Searches whose first hit ranking would change.", ["index"]
        )

    def time_request(self, outcome: str, seconds: float) -> None:
        self._requests.labels(outcome).observe(seconds)

    def count_search(self, outcome: str, reason: str) -> None:
        self._searches.labels(outcome, reason).inc()

    def collect(self) -> Iterator[prometheus.Metric]:
        yield from MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        ages = GaugeMetricFamily("qidf_lexicon_age_seconds", "Since it was last known to be fresh.", labels=["index"])
        for name, upkeep in self._upkeeps.items():
            if (age := upkeep.age) is not None:
                ages.add_metric([name], age)
        yield ages

    def exposition(self) -> bytes:
        return prometheus.generate_latest(self)


class Warnings:
    """A fault under load would otherwise fill the log."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def warn(self, message: str) -> None:
        """The message must hold nothing that a caller sent."""
        if time.monotonic() - self._last.get(message, -WARNING_SECONDS) >= WARNING_SECONDS:
            self._last[message] = time.monotonic()
            log.warning(message)


class QueryLog:
    """One JSON object a line. The file is opened for each, so it can be rotated with no signal."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def check(self) -> None:
        if not self._path.is_char_device() and not self._path.is_fifo():
            check_output(self._path, QUERY_LOG)

    def write(self, record: Json) -> None:
        stamp = {"qidf_query_log": QUERY_LOG_VERSION, "time": datetime.now(UTC).isoformat(timespec="milliseconds")}
        try:
            # One write in append mode, so that the workers' lines never mix. A full pipe must not stall the worker.
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
            with os.fdopen(os.open(self._path, flags, 0o600), "ab", buffering=0) as file:
                file.write(orjson.dumps(stamp | record, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            raise QidfError(f"Cannot write the query log {self._path}: {error.strerror}.") from None
