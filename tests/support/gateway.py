"""A `qidf serve` process for a test, and an index of code for it to serve."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import urllib3

from . import corpus

REPOS, LANGUAGES = ("api", "web", "ops"), ("go", "python", "rust", "java")
KEYWORD = {"type": "keyword"}
MAPPINGS = {
    "properties": {
        "content": {"type": "text", "term_vector": "with_positions_offsets"},
        "filename": {"type": "text"},
        **dict.fromkeys(("repo", "path", "language", "key"), KEYWORD),
        **dict.fromkeys(("stars", "repo_id"), {"type": "integer"}),  # noqa: RUF024
    }
}
#: No word of this is a term of the index, so only ranking finds the document `proxies`.
BY_PARTS = "trusted proxies"
SECRET = "stripeKey_sk_live_4eC39"


def documents(size=240):
    texts = corpus.make(size)[0] | {
        "proxies": "func SetTrustedProxies(list) { return list }",
        "secret": f"var {SECRET} = load(token)",
    }
    made = {}
    for number, (key, text) in enumerate(texts.items()):
        name = f"{corpus.WORDS[number % len(corpus.WORDS)]}_{number}.py"
        repo = "private" if key == "secret" else REPOS[number % 3]
        place = {"repo": repo, "repo_id": number % 3, "path": f"src/{name}", "filename": name.replace("_", " ")}
        made[key] = {"content": text, "key": key, "language": LANGUAGES[number % 4], "stars": number % 17, **place}
    return made


def match(text, **more):
    return {"query": {"match": {"content": text}}, **more}


def ids(reply):
    return [hit["_id"] for hit in reply["hits"]["hits"]]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the time ran out"
        time.sleep(0.05)
    return result


class Gateway:
    """Its deadline is long unless a test gives another, so that a busy machine changes no outcome."""

    def __init__(self, folder, url, *arguments, env=None, ready=True, headers=None, python=sys.executable, **pool):
        self._log, self._awaits_ready = folder / f"gateway-{time.monotonic_ns()}.log", ready
        command = [python, "-m", "qidf", "serve", "--listen", "0", "--deadline", "30", *map(str, arguments)]
        environment = os.environ | {"QIDF_URL": url, "QIDF_CACHE": str(folder)} | (env or {})
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.headers, self.http = headers or {}, urllib3.PoolManager(maxsize=8, retries=False, timeout=60, **pool)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def workers(self):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] if "--multiprocessing-fork" in child.cmdline() else []
        return found

    def request(self, method, target, body=None, headers=None, **options):
        """A dict is sent as JSON, and a list as NDJSON."""
        if isinstance(body, dict | list):
            body = json.dumps(body) if isinstance(body, dict) else "".join(json.dumps(line) + "\n" for line in body)
        headers = {"content-type": "application/json"} | self.headers | (headers or {})
        return self.http.request(method, self.url + target, body=body, headers=headers, redirect=False, **options)

    def search(self, index, body, outcome="ranked", options="", headers=None):
        reply = self.request("POST", f"/{index}/_search{options}", body, headers)
        assert (reply.status, reply.headers["x-qidf"]) == (200, outcome), reply.data.decode()[:600] + self.log
        return reply.json()

    def original(self, index, body):
        return self.search(index, body, "passed", headers={"X-Qidf": "off"})

    def metric(self, sample):
        found = re.search(rf"^{re.escape(sample)} (\S+)$", self.request("GET", "/_qidf/metrics").data.decode(), re.M)
        return float(found[1]) if found else 0.0

    def wait_until_ready(self):
        until(lambda: self.request("GET", "/_qidf/ready").status == 200)

    def __enter__(self):
        try:
            until(lambda: " on http" in self.log or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
            self.url = re.search(r" on (http\S+)", self.log)[1]
            if self._awaits_ready:
                self.wait_until_ready()
        except BaseException as error:
            self.process.kill()
            error.add_note(self.log)
            raise
        return self

    def __exit__(self, failure, *details):
        self.http.clear()
        self.process.terminate()
        status = self.process.wait(60)
        assert failure or (status == 0 and "Traceback" not in self.log), self.log
