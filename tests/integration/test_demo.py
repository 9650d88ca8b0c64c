import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean

import psutil
import pytest
import urllib3
from mcp import StdioServerParameters

from qidf.demo.corpus import FEWEST_COMMITS, read_corpus
from qidf.demo.walkthrough import demo_on, request_body
from qidf.metrics.ranking import ndcg
from qidf.throwaway.conda import environment
from support.agent import search_code

SOURCE = Path(sysconfig.get_path("stdlib")) / "asyncio"
ROOT = Path(__file__).parents[2]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, message, files):
    write(folder, files)
    for arguments in (["init"], ["add", *files], ["commit", "-m", message]):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@t.test"]
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)


DOOR = 'def open_door():\r\n    """Swings the door open.\r\n\r\n    It may creak."""\r\n    return hinge\r\n'


def test_a_comment_that_is_a_query_is_cut_from_its_file_and_tests_are_indexed(tmp_path):
    repeated = '"""Shuts the gate again, and locks it."""\ndef shut():\n    """Shuts the gate again."""\n'
    kept = {"gate.py": repeated, "tests/test_door.py": "open_door()\n", "README.md": "Doors.\n"}
    passed_over = {".env": "SECRET=1", "node_modules/a.js": "a()", "door.png": b"\x89PNG\0", "empty.py": ""}
    write(tmp_path, {"door.py": DOOR} | kept | passed_over)
    corpus = read_corpus(tmp_path)
    assert corpus.query_source == "doc comments"
    assert corpus.queries == [("door.py:1:open_door", "Swings the door open.", ["door.py"])]
    assert corpus.files == {"door.py": "def open_door():\r\n    \r\n    return hinge\r\n"} | kept


def test_queries_come_from_a_history_that_is_long_enough_also_in_a_subfolder(tmp_path):
    commit(tmp_path, "Add the door and the notes", {"src/door.py": DOOR, "notes.md": "Notes."})
    write(tmp_path, {"src/untracked.py": "password = 1"})
    assert read_corpus(tmp_path).query_source == "doc comments"
    for number in range(FEWEST_COMMITS):
        commit(tmp_path, f"Oil hinge number {number}", {"src/hinge.py": f"oil = {number}"})
    commit(tmp_path, "Rewrite all the notes", {"notes.md": "Other notes."})
    corpus = read_corpus(tmp_path / "src")
    assert (corpus.query_source, len(corpus.queries)) == ("git history", FEWEST_COMMITS + 1)
    assert ("Add the door and the notes", ["door.py"]) in [query[1:] for query in corpus.queries]
    assert corpus.files == {"door.py": DOOR, "hinge.py": f"oil = {FEWEST_COMMITS - 1}"}


def test_the_figures_are_those_of_real_requests_and_the_users_own_settings_are_ignored(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("QIDF_TOKEN", "the token of the user's own gateway")
    corpus, index = read_corpus(SOURCE), f"{lab.prefix}-demo"
    corpus = replace(corpus, queries=corpus.queries[:40])

    def measured(url):
        bodies = (request_body(query.text) for query in corpus.queries)
        replies = (urllib3.request("POST", f"{url}/{index}/_search", json=body).json() for body in bodies)
        found = ([hit["_source"]["path"] for hit in reply["hits"]["hits"]] for reply in replies)
        return pytest.approx(fmean(map(ndcg, found, ({query.answers[0]: 1} for query in corpus.queries))))

    with demo_on(lab.url, index, corpus, tmp_path / "report.html") as demo:
        bm25, _, gateway = (stage.ndcg for stage in demo.stages)
        assert 0 < bm25 < gateway
        assert (bm25, gateway) == (measured(demo.cluster_url), measured(demo.gateway_url))
    assert all(words in (tmp_path / "report.html").read_text() for words in ("with the lexicon", "doc comments"))
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.request("GET", demo.gateway_url, retries=False)


@pytest.mark.slow
def test_what_keep_prints_works_until_ctrl_c_which_leaves_nothing(tmp_path):
    # Enough files for an install.
    for folder in ("asyncio", "email", "importlib", "xml"):
        shutil.copytree(SOURCE.parent / folder, tmp_path / "source" / folder)
    command = [sys.executable, "-m", "qidf", "demo", "--source", "source", "--keep"]
    demo = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=tmp_path)
    try:
        printed = "".join(takewhile(lambda line: "Press Ctrl-C" not in line, demo.stdout))
        assert re.search(r"the install chose q = .*after install-similarity +0\.\d+ +[+-]0", printed, re.S), printed
        query, answer = json.loads(re.search(r"_search (\{.*)", printed)[1]), re.search(r"find (\S+):", printed)[1]
        _, url, *_, body = shlex.split(re.search(r"curl .*", printed)[0])
        assert json.loads(body) == query
        assert urllib3.request("POST", url, json=query).json()["hits"]["hits"][0]["_source"]["path"] == answer
        server = StdioServerParameters(**json.loads(re.search(r'\{"mcpServers.*', printed)[0])["mcpServers"]["qidf"])
        server.env = dict(os.environ)
        assert answer in [hit["path"] for hit in search_code(server, query["query"]["match"]["content"])]
        children, lexicon = demo.children(recursive=True), Path(server.args[-1])
    finally:
        demo.send_signal(signal.SIGINT)
        demo.communicate(timeout=60)
    assert (demo.returncode, lexicon.parent.exists()) == (0, False)
    assert not [one for one in psutil.wait_procs(children, 10)[1] if one.status() != psutil.STATUS_ZOMBIE]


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
