"""The manual's examples run as written, on an index of this repository's own source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qidf import judgments_from_comments
from qidf.cluster.client import Cluster
from support.lab import Lab

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    blocks = ((page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)) for page in PAGES)
    # `make test` is what runs this, and the routes page has a test of its own.
    kept = ((page, [text for text in found if not text.startswith("make ")]) for page, found in blocks)
    return [pytest.param("".join(found), id=page.name) for page, found in kept if found and page.name != "routes.md"]


@pytest.fixture(scope="module")
def run(url, tmp_path_factory):
    folder = shutil.copytree(ROOT / "python/qidf", tmp_path_factory.mktemp("docs") / "project", symlinks=True)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for arguments in (["init"], ["add", "weighting.py"], ["commit", "-m", "Add the formulas for the weights"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    with Lab(url, "qidf-test-docs") as lab:
        index = lab.index({file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*.py")})
        judgments_from_comments(Cluster(url), index, folder, folder, limit=40)
        environment = os.environ | {"QIDF_URL": url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

        def run(program, text):
            named = re.sub(r'(?<=[ "])code(?=[" \n])', index, text)
            done = subprocess.run([*program, named], cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

        yield run


@pytest.mark.slow
@pytest.mark.parametrize("text", examples("sh"))
def test_shell_examples_run(run, text):
    run(["bash", "-ec"], text)


@pytest.mark.parametrize("text", examples("python"))
def test_python_examples_run(run, url, text):
    run([sys.executable, "-P", "-c"], f"client = {url!r}\n{text}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor
