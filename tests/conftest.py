import os

from hypothesis import HealthCheck, settings

# Tests talk to loopback only, with no credentials of the person who runs them.
for name in list(os.environ):
    if name.startswith(("AWS_", "ELASTIC", "ES_", "OPENSEARCH_", "QIDF_")) and not name.startswith(
        ("QIDF_TEST_", "QIDF_CACHE")
    ):
        del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["LANGSMITH_TRACING_V2"] = "false"

settings.register_profile(
    "qidf", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("qidf")
