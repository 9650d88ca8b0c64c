import json
import os
import subprocess
from functools import partial

import pytest

from qidf import evaluate_q
from qidf.errors import QidfError
from qidf.judgments import path_matching
from qidf.judgments.from_comments import judgments_from_comments
from qidf.judgments.from_git import judgments_from_git
from qidf.judgments.loading import read_qrels, read_queries
from support.relay import Relay, error

ODD = 'src/naïve "x"\t-y.py'
MAPPINGS = {"properties": {"text": {"type": "text"}, "path": {"type": "text"}}}
OPEN = 'def open_door(key):\n    """Swing the door wide."""\n    return turn(key)\n'
SHUT = 'def shut_door(key):\n    """Push it until it clicks."""\n    return open_door(key).undo()\n'
UNFIT = "".join(
    f'def f{at}():\n    """{text}"""\n' for at, text in enumerate(["Short.", "The very same.", "the very same"])
)


def judged(folder):
    qrels = read_qrels(folder / "qrels.tsv")
    return {query.text: set(qrels[key]) for key, query in read_queries(folder / "queries.jsonl").items()}


def left_out(folder):
    return {query.text: query.leave_out for query in read_queries(folder / "queries.jsonl").values()}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    root = tmp_path_factory.mktemp("git") / "shop"
    (root / "src").mkdir(parents=True)
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True, capture_output=True)

    def commit(message, *names):
        for name in names:
            with (root / name).open("a") as file:
                file.write(f"{name} {message}\n")
        git("add", "--all")
        git("commit", "--allow-empty", "--allow-empty-message", "-m", message)

    git("init", "-b", "main")
    commit("Import the whole project", *(f"src/f{number}.py" for number in range(11)))
    commit("Add up the basket (#12)\n\nWith tax.\n\nFixes #3\nSigned-off-by: A <a@example.com>", "src/old.py")
    git("mv", "src/old.py", "src/basket.py")
    commit("Give the basket its name")
    commit("Reuse a name for refunds", "src/old.py")
    commit("")
    commit("wip", "src/f1.py")
    git("checkout", "-b", "side")
    commit("Handle names that need quotes", ODD, "src/f2.py")
    git("checkout", "main")
    commit("Describe the shop to newcomers", "README")
    git("merge", "side", "-m", "Bring in the side branch")
    return root


NAMES = ["src/basket.py", "src/old.py", "src/f0.py", "src/f1.py", "src/f2.py", ODD]
FROM_GIT = {
    "Add up the basket With tax.": {"src/basket.py"},
    "Reuse a name for refunds": {"src/old.py"},
    "Handle names that need quotes": {ODD, "src/f2.py"},
}


def test_commit_messages_become_queries_for_their_files_as_named_now(lab, qidf, repo, tmp_path):
    index = lab.index(dict.fromkeys(NAMES, "code"))
    result = json.loads(qidf("judgments", "from-git", repo, index, "--output", tmp_path, "--json").stdout)
    assert judged(tmp_path) == FROM_GIT
    assert [result[key] for key in ("path_field", "matched_files", "candidates", "matched")] == ["_id", 6, 4, 3]


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: f"/home/ci/shop/{name}",
        lambda name: f"shop:{name}#L1-L20",
        lambda name: "C:\\shop\\" + name.replace("/", "\\"),
        lambda name: name.removeprefix("src/"),
    ],
)
def test_paths_match_however_the_index_spells_them(lab, repo, tmp_path, spell):
    index = lab.index({name[::-1]: {"text": "code", "path": spell(name)} for name in NAMES}, mappings=MAPPINGS)
    assert judgments_from_git(lab.url, index, repo, tmp_path).path_field == "path"
    assert judged(tmp_path) == {text: {name[::-1] for name in names} for text, names in FROM_GIT.items()}


def test_every_chunk_of_a_file_is_relevant_and_no_namesake_in_another_project(lab, repo, tmp_path):
    keys = [f"{project}/{name}_{chunk}" for project in ("shop", "app") for name in NAMES for chunk in (0, 1)]
    judgments_from_git(lab.url, lab.index(dict.fromkeys(keys, "code"), shards=2), repo, tmp_path)
    assert judged(tmp_path)["Reuse a name for refunds"] == {"shop/src/old.py_0", "shop/src/old.py_1"}


def test_a_limit_chooses_the_same_queries_each_time(lab, repo, tmp_path):
    index = lab.index(dict.fromkeys(NAMES, "code"))
    for name in "ab":
        judgments_from_git(lab.url, index, repo, tmp_path / name, limit=2)
    assert len(judged(tmp_path / "a")) == 2
    assert judged(tmp_path / "a") == judged(tmp_path / "b")


def test_no_match_is_an_error_with_an_example_from_each_side(lab, qidf, repo, tmp_path):
    index = lab.index({"7": {"text": "code", "path": "other/thing.c"}}, mappings=MAPPINGS)
    done = qidf("judgments", "from-git", repo, "--index", index, "--output", tmp_path / "out", status=1)
    assert "'README'" in done.stderr and "other/thing.c" in done.stderr and "--path-field" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_wrong_path_field_or_repository_is_named(lab, repo, tmp_path):
    index = lab.index({"7": {"text": "code", "path": "a"}}, mappings=MAPPINGS)
    with pytest.raises(QidfError, match=r"No field `pth`.*`path`"):
        judgments_from_git(lab.url, index, repo, tmp_path, path_field="pth")
    with pytest.raises(QidfError, match="git cannot read"):
        judgments_from_git(lab.url, index, tmp_path / "nowhere", tmp_path)


def test_a_large_index_is_sampled_without_sequence_numbers_and_within_its_window(lab, repo, tmp_path, monkeypatch):
    def rule(call, forward):
        return error(400, "illegal_argument_exception") if b'"_seq_no"' in call.body else forward(call)

    monkeypatch.setattr(path_matching, "MOST_SCANNED", 1)
    index = lab.index(dict.fromkeys(NAMES, "code"), settings={"max_result_window": 1000})
    with Relay(lab.url, rule) as relay:
        judgments_from_git(relay.url, index, repo, tmp_path)
    assert judged(tmp_path) == FROM_GIT


@pytest.mark.parametrize("has_repo_field", [True, False])
def test_an_id_that_another_index_also_uses_is_judged_only_within_a_filter(lab, tmp_path, has_repo_field):
    (source := tmp_path / "shop").mkdir()
    (source / "door.py").write_text(OPEN)
    mappings = {"properties": MAPPINGS["properties"] | {"repo": {"type": "keyword"}} if has_repo_field else {}}
    indices = [
        lab.index({"1": {"text": text, "path": path} | ({"repo": name} if has_repo_field else {})}, mappings=mappings)
        for name, path, text in (("shop", "door.py", OPEN), ("web", "page.py", "print(page)"))
    ]
    judge = partial(judgments_from_comments, lab.url, f"{lab.prefix}-*", source, tmp_path / "out", field="text")
    if not has_repo_field:
        with pytest.raises(QidfError, match=r"same ids.*`_index`"):
            judge()
    judge(filters=None if has_repo_field else {"term": {"_index": indices[0]}})
    assert judged(tmp_path / "out") == {"Swing the door wide.": {"1"}}


def test_a_scan_that_fails_is_released(lab, repo, tmp_path):
    def rule(call, forward):
        return error(500) if (call.method, call.path) == ("POST", "/_search/scroll") else forward(call)

    index = lab.index(dict.fromkeys(NAMES, "code"))
    with Relay(lab.url, rule) as relay, pytest.raises(QidfError, match="injected"):
        judgments_from_git(relay.url, index, repo, tmp_path)
    assert (relay.calls[-1].method, relay.calls[-1].path) == ("DELETE", "/_search/scroll")


OTHERS = {"app": ["README", "src/f2.py", "app.py", "ui.py", "db.py"], "web": ["README", "a.js", "b.js", "c.js"]}
OWN = {text: {f"shop {name}"[::-1] for name in names} for text, names in FROM_GIT.items()}
OWN["Describe the shop to newcomers"] = {"shop README"[::-1]}


def several(lab, place, own=(*NAMES, "README"), others=OTHERS):
    """An index of the shop and other projects, with ids that say nothing. `place` gives a document's fields."""
    files = [(project, name) for project, names in (others | {"shop": own}).items() for name in names]
    return lab.index({f"{project} {name}"[::-1]: {"text": "shop"} | place(project, name) for project, name in files})


@pytest.fixture(params=["scanned", "looked up"])
def either_way(request, monkeypatch):
    if request.param == "looked up":
        monkeypatch.setattr(path_matching, "MOST_SCANNED", 0)


@pytest.mark.parametrize(
    "place",
    [
        lambda project, name: {"path": name, "repo": project},
        lambda project, name: {"path": name, "project_id": ["app", "web", "shop"].index(project)},
        lambda project, name: {"metadata": {"source": f"/srv/{name}", "repository": f"acme/{project}"}},
        lambda project, name: {"path": f"/srv/{project}/{name}"},
    ],
)
def test_queries_get_only_their_own_repositorys_files_and_are_searched_in_it(lab, repo, tmp_path, place, either_way):
    index = several(lab, place)
    made = judgments_from_git(lab.url, index, repo, tmp_path)
    assert judged(tmp_path) == OWN
    result = evaluate_q(lab.url, index, queries=made.queries_file, qrels=made.qrels_file, q=[0.5], sweep_only=True)
    # The one query with a word in the index ties on every document, and the shop's seven come last of sixteen.
    assert result.runs[0].mrr == pytest.approx(1 / 7 / 4)


def test_a_large_index_is_asked_for_the_paths_and_not_scanned(lab, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(path_matching, "MOST_SCANNED", 100)
    monkeypatch.setattr(path_matching, "DOCUMENTS_SAMPLED", 10)
    others = {"big": [f"file{number}" for number in range(500)]}
    index, scanned = several(lab, lambda project, name: {"path": name, "repo": project}, others=others), []
    add = path_matching._Matches.add
    monkeypatch.setattr(path_matching._Matches, "add", lambda self, hits: add(self, scanned.extend(hits) or hits))
    judgments_from_git(lab.url, index, repo, tmp_path)
    assert (judged(tmp_path), len(scanned)) == (OWN, 10 + 7)


def test_ids_tell_repositories_apart_where_no_field_does(lab, repo, tmp_path):
    files = [(project, name) for project, names in (OTHERS | {"store": NAMES}).items() for name in names]
    index = lab.index({f"{project}/{name}": {"text": "code", "path": name} for project, name in files})
    judgments_from_git(lab.url, index, repo, tmp_path)
    assert judged(tmp_path) == {text: {f"store/{name}" for name in names} for text, names in FROM_GIT.items()}


@pytest.mark.parametrize(
    ("field", "others", "cause"),
    [
        ("home", OTHERS, "several files at 'README', whose `home` is 'app', 'shop', 'web'"),
        ("branch", {"next": [*NAMES, "README"]}, "whose `branch` is 'next', 'shop'"),
    ],
)
def test_another_field_that_separates_namesakes_is_asked_for(lab, qidf, repo, tmp_path, field, others, cause):
    index = several(lab, lambda project, name: {"path": name, field: project}, others=others)
    command = ["judgments", "from-git", repo, index, "--output", tmp_path]
    refusal = qidf(*command, status=1).stderr
    assert cause in refusal and f"--filter on `{field}`" in refusal
    qidf(*command, "--filter", f"{field}=shop")
    assert judged(tmp_path) == OWN
    written = {str(query.filters) for query in read_queries(tmp_path / "queries.jsonl").values()}
    assert written == {str(({"match_phrase": {field: "shop"}},))}
    assert judgments_from_git(lab.url, index, repo, tmp_path, repo_field=field).repo == "shop"


def test_two_indices_with_the_same_paths_are_told_apart_by_a_filter(lab, repo, tmp_path):
    new, old = (lab.index({f"{age}{name}": {"text": "code", "path": name} for name in NAMES}) for age in "ab")
    with pytest.raises(QidfError, match="`filters=` on `_index`"):
        judgments_from_git(lab.url, f"{new},{old}", repo, tmp_path)
    judgments_from_git(lab.url, f"{new},{old}", repo, tmp_path, filters={"match_phrase": {"_index": new}})
    assert judged(tmp_path)["Reuse a name for refunds"] == {"asrc/old.py"}


def test_chunks_that_differ_in_kind_and_name_are_one_file(lab, repo, tmp_path):
    parts = [("function", "main"), ("class", "Basket"), ("function", "close")]
    files = [*NAMES, "src/gone.py"]
    documents = {
        f"{at}{name}"[::-1]: {"text": "code", "path": name, "kind": kind, "name": symbol}
        for name in files
        for at, (kind, symbol) in enumerate(parts)
    }
    assert judgments_from_git(lab.url, lab.index(documents), repo, tmp_path).judgments == 3 * 4


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ({"one": NAMES, "two": NAMES}, "'one' has 6 of the source's files, and 'two' has 6"),
        (OTHERS, "The closest, 'app', has only 2 of"),
    ],
)
def test_a_fork_or_a_repository_that_only_shares_a_readme_is_not_guessed_at(lab, repo, tmp_path, others, cause):
    index = several(lab, lambda project, name: {"path": name, "repo": project}, own=(), others=others)
    with pytest.raises(QidfError, match=f"{cause}.*`filters=` on `repo`"):
        judgments_from_git(lab.url, index, repo, tmp_path)


def test_a_comment_is_judged_in_its_own_repository_and_not_in_a_fork(lab, source, tmp_path):
    index = lab.index({name: {"text": OPEN, "path": "door.py", "repo": name} for name in ("fork", "source")})
    judgments_from_comments(lab.url, index, source, tmp_path)
    assert judged(tmp_path) == {"Swing the door wide.": {"source"}}
    assert [query.repo for query in read_queries(tmp_path / "queries.jsonl").values()] == ["source"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "door.py").write_text(OPEN + SHUT + UNFIT)
    return tmp_path / "source"


def test_an_indexed_comment_is_recorded_to_be_left_out(lab, qidf, source, tmp_path):
    index = lab.index({"house/door.py": OPEN + SHUT + UNFIT})
    done = qidf("judgments", "from-comments", source, index, "--output", tmp_path)
    assert left_out(tmp_path) == {
        "Swing the door wide.": {"house/door.py": '"""Swing the door wide."""'},
        "Push it until it clicks.": {"house/door.py": '"""Push it until it clicks."""'},
    }
    assert "Matched 1 of 1 files" in done.stdout and "holds the comments of 2 queries" in done.stdout


def test_a_comments_document_is_the_one_that_holds_its_function(lab, source, tmp_path):
    bare = {key: "".join(code.splitlines(keepends=True)[::2]) for key, code in {"1": OPEN, "2": SHUT}.items()}
    index = lab.index({key: {"text": code, "where": {"at": "door.py"}} for key, code in bare.items()})
    result = judgments_from_comments(lab.url, index, source, tmp_path, path_field="where.at.keyword", field="text")
    assert judged(tmp_path) == {"Swing the door wide.": {"1"}, "Push it until it clicks.": {"2"}}
    assert result.left_out == 0


def test_a_comment_in_the_chunk_before_its_function_is_left_out_there(lab, source, tmp_path):
    (source / "a.go").write_text("package a\n// Ring rings the bell.\nfunc Ring() {}\n")
    index = lab.index({"a.go#0": "package a\n// Ring rings the bell.", "a.go#1": "func Ring() {}"})
    judgments_from_comments(lab.url, index, source, tmp_path)
    assert judged(tmp_path) == {"Ring rings the bell.": {"a.go#1"}}
    assert left_out(tmp_path) == {"Ring rings the bell.": {"a.go#0": "// Ring rings the bell."}}


def test_a_function_that_the_index_lacks_is_counted(lab, source, tmp_path):
    result = judgments_from_comments(lab.url, lab.index({"door.py": OPEN}), source, tmp_path)
    assert (result.matched, result.not_found, result.queries) == (2, 1, 1)


def test_an_index_of_other_code_under_the_same_paths_is_an_error(lab, source, tmp_path):
    with pytest.raises(QidfError, match=r"_door` in 'door\.py'.*begins 'rewritten'"):
        judgments_from_comments(lab.url, lab.index({"door.py": "rewritten"}), source, tmp_path)
