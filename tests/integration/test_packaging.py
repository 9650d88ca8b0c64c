"""qidf as users get it: from a wheel or a git URL, with and without extras, away from the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from support.agent import search_code
from support.gateway import Gateway, ids

ROOT = Path(__file__).parents[2]
MOST_MEBIBYTES = 160


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def mebibytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file() and not file.is_symlink()) / 2**20


@pytest.mark.slow
@pytest.mark.parametrize(("origin", "extras"), [("wheel", ["serve", "mcp"]), ("git", ["mcp", "serve"])])
def test_a_bare_install_is_light_does_the_main_job_and_tells_how_to_add_extras(
    url, lab, index, tmp_path, monkeypatch, origin, extras
):
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        copy = tmp_path / "repository"
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        for arguments in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@t.test", "commit", "-m", "t"],
        ):
            run("git", *arguments, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", tmp_path / "env")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    empty = mebibytes_in(tmp_path / "env/lib")
    run(tmp_path / "env/bin/pip", "install", "--quiet", package)
    assert mebibytes_in(tmp_path / "env/lib") - empty <= MOST_MEBIBYTES
    assert any((tmp_path / "env/lib").glob("*/site-packages/qidf/rank/weights.json"))
    environment = os.environ | {"QIDF_URL": url, "QIDF_CACHE": str(tmp_path)}

    def qidf(*arguments, status=0):
        return run(tmp_path / "env/bin/qidf", *arguments, status=status, cwd=tmp_path, env=environment)

    state = lab.state(index)
    assert "h_tok" in qidf("recommend-q", index)
    assert "Installed and verified" in qidf("install-similarity", index, "--q", 0.5, "--yes")
    qidf("rollback", index, "--yes")
    assert lab.state(index) == state
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a.py").write_text('def f():\n    """Says what it does."""\n')
    assert "`demo` extra" in qidf("demo", "--source", "source", status=1)
    assert "`comments` extra" in qidf("judgments", "from-comments", "source", index, "--output", "out", status=1)
    assert "`aws` extra" in qidf("status", index, "--aws-region", "eu-west-1", status=1)

    small = lab.index({"proxies": "func SetTrustedProxies(list)", "other": "func Listen(address)"})
    for extra in extras:
        refusal, _, command = qidf(extra, small, status=1).partition("Run: ")
        assert f"`{extra}` extra" in refusal
        run(*shlex.split(command))
        if extra == "serve":
            with Gateway(tmp_path, url, small, python=tmp_path / "env/bin/python") as gateway:
                assert ids(gateway.search(small, {"query": {"match": {"text": "trusted proxies"}}})) == ["proxies"]
        else:
            server = StdioServerParameters(command=str(tmp_path / "env/bin/qidf"), args=["mcp", small], env=environment)
            assert search_code(server, "SetTrustedProxies")[0]["path"] == "proxies"


def imported_by(*arguments):
    log = run(sys.executable, "-X", "importtime", "-m", "qidf", *arguments)
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_commands_import_no_more_than_they_use(url, index):
    assert "click" in (modules := imported_by("--help"))
    assert not modules & {"numpy", "pydantic", "rich", "elastic_transport"}
    for arguments in (["recommend-q", index], ["install-similarity", index, "--dry-run"], ["search", index, "parse"]):
        assert "elastic_transport._transport" in (modules := imported_by(*arguments, "--url", url))
        assert not modules & {"elasticsearch", "opensearchpy", "scipy", "botocore", "aiohttp.client"}


@pytest.mark.parametrize(
    ("typed", "offered"), [("qidf ro", "rollback"), ("qidf install-similarity x --via c", "clone")]
)
def test_the_shell_completes_commands_and_choices(typed, offered):
    completing = {"_QIDF_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert run(sys.executable, "-m", "qidf", env=os.environ | completing).split() == [f"plain,{offered}"]
