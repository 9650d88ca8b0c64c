import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from qidf.throwaway.conda import environment

SOURCE = Path(sysconfig.get_path("stdlib")) / "asyncio"
ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_demo_measures_three_stages_and_writes_the_report(qidf, tmp_path):
    demo = json.loads(qidf("demo", "--source", SOURCE, "--json", cwd=tmp_path).stdout)
    bm25, _, lexicon = (stage["ndcg"] for stage in demo["stages"])
    assert 0 < bm25 < lexicon
    assert "with the lexicon" in (tmp_path / "qidf-demo.html").read_text()


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_no_folder(tmp_path):
    command = [sys.executable, "-m", "qidf", "demo", "--source", SOURCE, "--report", tmp_path / "r.html"]
    # An engine that does not answer makes the demo start a process, as it does on a machine without Docker.
    no_docker = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    demo = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=no_docker)
    while "Starting OpenSearch" not in demo.stderr.readline():
        assert demo.poll() is None
    time.sleep(2)
    node = demo.children()[0]
    folder = Path(node.environ()["OPENSEARCH_TMPDIR"])
    demo.send_signal(signal.SIGINT)
    assert demo.communicate(timeout=30)[1].endswith("Interrupted.\n")
    assert (demo.returncode, node.is_running(), folder.exists()) == (1, False, False)


def test_a_folder_without_documented_functions_is_refused_before_anything_starts(qidf, tmp_path):
    assert "no function with a doc comment" in qidf("demo", "--source", tmp_path, status=1).stderr


@pytest.mark.slow
def test_the_compose_file_and_the_workflow_pass_their_linters():
    tools = environment("linters", ["actionlint", "docker-compose"])
    subprocess.run([tools / "bin/actionlint", ROOT / ".github/workflows/test.yml"], check=True)
    compose = [
        next(tools.glob("**/docker-compose")),
        "--file",
        ROOT / "docker-compose.yml",
        "--profile=gateway",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(subprocess.check_output(compose))["services"]
    assert len(services) == 5
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
