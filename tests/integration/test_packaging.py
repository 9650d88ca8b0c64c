"""qidf as users get it: from a wheel or a git URL, with no extras, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_bare_install_does_the_main_job_and_names_missing_extras(url, lab, index, tmp_path, origin):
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
    run(tmp_path / "env/bin/pip", "install", "--quiet", package)
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {"QIDF_URL": url}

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
