"""The ranker with no cluster: a real lexicon file, and the engine's hits played by a count of shared words."""

import re
import time
from fnmatch import fnmatchcase

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qidf.lexicon.counting import Document
from qidf.lexicon.draft import drafting
from qidf.lexicon.file import Lexicon
from qidf.lexicon.layout import Checkpoint, Origin
from qidf.rank.document import Fetched, ParsedTexts
from qidf.rank.mentions import read_mentions
from qidf.rank.model import fitted_model
from qidf.rank.ranker import Ranker, Ranking
from qidf.rank.shortlist import label_features
from qidf.text.paths import Role
from qidf.text.tokenizer import Tokenizer
from support import corpus

BACKGROUND = {f"lib/m{key}.py": text for key, text in corpus.make(60)[0].items()}
FILLER = "x = y\n" * 150


class Project:
    """Files by path. `fees.py#51` is the chunk of that file which starts at line 51."""

    def __init__(self, folder, files, unread=()):
        self.files = BACKGROUND | files
        origin = Origin(index="code", field="text", tokenizer=Tokenizer(), path_field="path")
        read = [self.fetched(key) for key in self.files if key not in unread]
        with drafting(folder / "lexicon", origin, [Checkpoint(index="code", uuid="u", shard=0)], None) as draft:
            page = [Document(d.handle, d.texts[0], path=d.path, start_line=d.start_line) for d in read]
            list(draft.add([(page, Tokenizer())]))
        self.ranker = Ranker(Lexicon(folder / "lexicon"), ParsedTexts(2**20))

    def fetched(self, key):
        path, _, line = key.partition("#")
        return Fetched(key, (self.files[key],), None, path, int(line or 1))

    def shortlisted(self, text):
        ranking = Ranking(self.ranker, text, None)
        terms = {key: set(Tokenizer().tokens(own.lower())) for key, own in self.files.items()}
        weights = {one.spelling.lower().encode(): one.weight for one in ranking.expansions}
        scores = {key: sum(weights[term] for term in own & weights.keys()) for key, own in terms.items()}
        hits = sorted(((key, score) for key, score in scores.items() if score), key=lambda hit: -hit[1])
        return ranking, ranking.shortlist(hits)[:40]

    def ranked(self, text, **options):
        ranking, ids = self.shortlisted(text)
        return [(ids[one.place], one) for one in ranking.order(list(map(self.fetched, ids)), **options)]

    def order(self, text, **options):
        return [key for key, _ in self.ranked(text, **options)]

    def features(self, text, keys):
        ranking, fetched = self.shortlisted(text)[0], list(map(self.fetched, keys))
        return ranking.features(fetched, ranking.candidates(fetched), [1.0], {})[0]


TRACE = (
    'It fails\n  File "/srv/quay/cli.py", line 3, in main\n  File "/srv/quay/fees.py", line 9, in settle\nKeyError: 1'
)
#: A query; files, of which the first must beat the second; and the features that must say so.
SCENES = [
    (
        "berth fee",
        {"a.py": "berth fee berth fee\n", "b.py": f"{FILLER}fee"},
        "engine: score, engine: rank, engine: scores in the file, text: BM25*, text: repeats, "
        "text: repeats of the title, text: present*, text: density, text: rare words, passages: head, "
        "passages: first line*, passages: 2 parts*",
    ),
    ("berth", {"a.py": "berth", "berth.py": "x"}, "engine: found it"),
    (
        "berth",
        {"fees.py": "berth", "tides.py": "berth", "tests/test_fees.py": "berth", "docs/fees.md": "berth"},
        "engine: found a test of it, engine: found a manual on it",
    ),
    (
        "the moored vessel pays its berth fee",
        {"a.py": "moored vessel pays its berth fee", "b.py": FILLER.join(["fee\n", "vessel\n", "berth\n", "moored"])},
        "passages: best*, passages: good*, passages: ? parts in order*",
    ),
    (
        "where is TideTable",
        {"quay/TideTable.py": "tide tide table TideTable", "quay/other.py": "tide"},
        "path: parts in the name*, path: name*, path: few files have the name, path: parts of*, path: anywhere*, "
        "text: repeats of names",
        "path: name with its ending, path: name is the query",
    ),
    ("tide_table", {"tide_table.py": "x", "b.py": "tide_table"}, "path: name is the query"),
    ("tide", {"tide/a.py": "tide", "b.py": "tide"}, "path: parts in the folders*, path: folders' parts, path: depth"),
    ("tide", {"q/a.py": "tide", "r/b.py": "tide", "q/c.py": "tide"}, "path: BM25 of the folder's other files"),
    (
        "quay/fees.py",
        {"src/quay/fees.py": "x", "src/fees.rb": "x"},
        "path: is mentioned, path: is the query, path: name with its ending, path: mentioned folders",
    ),
    ("see quay.rates.fees", {"quay/rates/fees.py": "x", "other/fees.py": "x"}, "path: mentioned folders"),
    (
        TRACE,
        {"quay/fees.py": "def settle(): pass", "other/fees.py": "def settle(): pass"},
        "path: in a stack frame, declarations: declares a frames function",
    ),
    (TRACE, {"quay/fees.py": "x", "quay/cli.py": "x"}, "path: in an inner frame"),
    ("berth yaml", {"a.yaml": "berth", "a.json": "berth"}, "path: ending is named"),
    ("berth", {"a/index.js": "berth", "a/b.js": "berth"}, "path: stands for its folder"),
    ("berth", {"a.h": "berth", "a.c": "berth"}, "path: is a header"),
    (
        "BerthPlanner",
        {"a.py": "class BerthPlanner:\n    pass", "b.py": "x = BerthPlanner()"},
        "declarations: names*, declarations: types*, declarations: parts*, declarations: few*, declarations: in this "
        "chunk, declarations: best type*, declarations: best covered*, declarations: first name*, declarations: named "
        "type, declarations: good names, declarations: declares the query, declarations: declares * type*, "
        "declarations: declares a name*, declarations: declarations, size: use of its declared names",
        "declarations: parts of names",
    ),
    (
        "berth_fee",
        {"a.py": "def berth_fee(): pass", "b.py": "type_name = berth_fee()"},
        "declarations: best function*, declarations: named function",
    ),
    ("the Berth", {"a.py": "def find_berth(): pass", "b.py": "berth"}, "declarations: parts of names"),
    ("BERTH_LIMIT", {"a.py": "BERTH_LIMIT = 4", "b.py": "x(BERTH_LIMIT)"}, "declarations: named constant"),
    ("berth", {"a.py": "berth()", "b.py": "def berth(): pass"}, "declarations: declares nothing"),
    (
        "Manifest.load",
        {"a.py": "class Manifest:\n  def load(): pass", "b.py": "class Invoice:\n  def load(): Manifest"},
        "declarations: declares the member",
    ),
    ("1 << 31", {"a.c": "x = 1 << 31", "b.c": "f(1, 31); x = 1 << 310"}, "literals: holds the query*"),
    (
        "BERTH_LIMIT",
        {"a.py": "x(BERTH_LIMIT)", "b.py": "x(berth_limit)"},
        "literals: holds the query with its case, literals: holds names as spelled",
    ),
    ("berthLimit", {"a.py": "berthLimit", "b.py": "limit berth"}, "text: whole identifiers"),
    (
        'It says\n"no berth is free"',
        {"a.py": "'no berth is free'", "b.py": "is no berth free"},
        "literals: holds a quote",
    ),
    ("berth", {"a.py": "import berth", "b.py": "x = berth"}, "text: imported, role: imports"),
    ("berth", {"a.py": "# DO NOT EDIT\nberth", "b.py": "berth"}, "role: says it is generated"),
    ("berth", {"a.py": f"berth {FILLER}", "b.py": "berth"}, "size: words*"),
    ("berth", {"a.py": "berth", "a.py#51": "berth"}, "size: first chunk"),
    ("berth", {"tide.py": "berth", "zzz.py": "berth tide"}, "size: use of the file's name"),
    (
        "test for berth",
        {"tests/a.py": "berth", "a.py": "berth"},
        "role: test, role: is asked for, role: is spoken of",
    ),
    (
        "max_vessels",
        {"a.yaml": "max_vessels: 3", "a.py": "max(vessels)"},
        "role: configuration, role: holds words that no source does, role: holds the query, as no source does",
    ),
    *(
        ("berth", {path: "berth", "a.py": "berth"}, f"role: {role}")
        for path, role in {
            "a.md": "documentation",
            "examples/a.py": "example",
            "vendor/a.py": "copied",
            "a.csv": "data",
            "scripts/a.py": "tooling",
        }.items()
    ),
]


def named(patterns):
    """The model's features that the patterns name. A comma inside a feature's name is no separator."""
    groups = "|".join({name.partition(":")[0] for name in fitted_model().order.features})
    each = re.split(rf", (?=(?:{groups}):)", patterns)
    return {name for name in fitted_model().order.features if any(fnmatchcase(name, pattern) for pattern in each)}


@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene[2][:40])
def test_each_feature_tells_two_files_apart(tmp_path, scene):
    text, files, patterns, *excepted = scene
    columns, names = Project(tmp_path, files).features(text, list(files)), named(patterns) - named("".join(excepted))
    assert names
    assert [name for name in names if not columns[name][0] > columns[name][1]] == []


def test_every_feature_has_a_weight_and_a_scene(tmp_path):
    project, model = Project(tmp_path, {"a.py": "berth"}), fitted_model()
    ranking = project.shortlisted("berth")[0]
    assert set(project.features("berth", ["a.py"])) == set(model.order.features)
    assert set(label_features(ranking.query, ranking.pool)) == set(model.shortlist.features)
    assert set(ranking.query.traits) == set(model.parts.features)
    assert set().union(*(named(scene[2]) - named("".join(scene[3:])) for scene in SCENES)) == set(model.order.features)


@pytest.mark.parametrize(
    "unread", [(), ("quay/fees.py", "tests/test_fees.py")], ids=["in the lexicon", "newer than it"]
)
def test_a_definition_comes_before_its_callers_and_tests_unless_a_test_is_asked_for(tmp_path, unread):
    callers = {f"bill/b{n}.py": f"def bill{n}(stay):\n    return settle_berth(stay)" for n in range(30)}
    files = {"quay/fees.py": f"{FILLER}def settle_berth(stay):\n", "tests/test_fees.py": "assert settle_berth(1)"}
    project = Project(tmp_path, callers | files, unread)
    assert project.order("settle_berth")[0] == "quay/fees.py"
    assert project.order("tests for settle_berth")[0] == "tests/test_fees.py"


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("moorin", "def nextMooring(): pass"),
        ("nextMoor", "def nextMooring(): pass"),
        ("pilotage", "def getpilotagerate(): pass"),
        ("nextMoornig", "def nextMooring(): pass"),
        ("next_moring", "def next_mooring(): pass"),
        ("demurage", "def settle(demurrage): pass"),
        ("tugboatcrew", "def hire(tugboat, crew): pass"),
        ("サーバー", "# キャッシュサーバーを止める"),
        ("서버", "# 캐시서버를 멈춘다"),
    ],
)
def test_a_half_remembered_name_is_found(tmp_path, text, source):
    assert Project(tmp_path, {"a.py": source, "b.py": "def nextTide(): pass"}).order(text)[0] == "a.py"


def test_further_chunks_and_copies_give_way_and_stay_reachable(tmp_path):
    text = "def renew_lease(lease):\n" + "".join(f"    lease.{word} += 1\n" for word in corpus.WORDS)
    files = {"v1/lease.py": text, "v2/lease.py": text + "edited", "v3/copy.py": text, "v1/lease.py#51": text + "more"}
    project = Project(tmp_path, files | {"cron.py": "renew_lease(x)"})
    assert project.order("renew_lease").index("cron.py") == 1
    assert set(project.order("renew_lease")[:5]) == {*files, "cron.py"}
    assert project.order("renew_lease", diverse=False).index("cron.py") == 4


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("unit tests of the parser", {Role.TEST}),
        ("retry docs", {Role.DOCUMENTATION}),
        ("how test discovery works", set()),
        ("the latest contest", set()),
    ],
)
def test_a_query_asks_for_a_kind_of_file_or_only_speaks_of_it(text, asked):
    assert read_mentions(text).asks_for == asked


def test_a_name_that_an_issue_only_mentions_is_no_exact_match(tmp_path):
    project = Project(tmp_path, {"a.py": "class Manifest:\n  def load(): pass", "b.py": "berth fee"})
    assert "exact match" in project.ranked("Manifest.load")[0][1].reasons
    assert not any("exact match" in one.reasons for _, one in project.ranked("Wrong berth fee\nAfter Manifest.load"))


def test_the_engines_score_decides_between_texts_that_the_ranker_cannot_tell_apart(tmp_path):
    """Only the engine knows its synonyms."""
    project = Project(tmp_path, {"a.py": "the harbour", "b.py": "the lantern"})
    for hits in ([("a.py", 9.0), ("b.py", 1.0)], [("b.py", 9.0), ("a.py", 1.0)]):
        ranking = Ranking(project.ranker, "the port", None)
        ranking.shortlist(hits)
        assert ("a.py", "b.py")[ranking.order([project.fetched("a.py"), project.fetched("b.py")])[0].place] == hits[0][
            0
        ]


def test_frames_are_read_innermost_first_in_either_order():
    script = "TypeError: x\n    at Object.settle (/srv/quay/fees.js:9:2)\n    at main (/srv/quay/cli.js:3:1)"
    java = "at com.quay.Fees.settle(Fees.java:9)\nat com.quay.Cli.main(Cli.java:3)"
    for trace in (TRACE, script, java):
        assert [(f.pieces[-2], f.function) for f in read_mentions(trace).frames] == [
            ("fees", "settle"),
            ("cli", "main"),
        ]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"), {"tests/test_a.py": "parse(1 << 31)", "README.md": "", "_": "é"})


@pytest.mark.parametrize(
    "piece", ["parse.", "a/", "at a", "at a.", "<!--", "`", '"', "test ", "File ", "Error: ", "\n ", "aB"]
)
def test_a_long_repetitive_query_is_read_in_linear_time(project, piece):
    start = time.process_time()
    assert project.ranked("parse\n" + piece * 50_000)
    assert time.process_time() - start < 3


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*corpus.WORDS[:9], *'\n`"(.:/_1é数 ', "<<", "test", "```", "md1.py", "Parse"])))
def test_any_query_gives_falling_scores_that_its_reasons_add_up_to(project, pieces):
    for text in ("".join(pieces), " ".join(pieces)):
        ranked = [one for _, one in project.ranked(text)]
        scores = [one.score for one in ranked]
        assert np.all(np.diff(scores) <= 1e-9) and np.all(np.array(scores) >= 1)
        assert scores == pytest.approx([1 + sum(one.reasons.values()) for one in ranked])


def test_long_texts_must_earn_their_place_only_where_the_window_would_be_heavy(tmp_path, monkeypatch):
    files = {f"big{n}.py": "berth fee tide\n" + "x = y\n" * 10_000 for n in range(30)}
    project = Project(tmp_path, files | {f"small{n}.py": "berth fee tide\n" + FILLER for n in range(30)})

    def long_ones():
        return sum(key in files for key in project.shortlisted("berth fee tide")[1][: project.ranker.window])

    bounded = long_ones()
    monkeypatch.setattr("qidf.rank.ranker.HEAVY_WINDOW", 10**9)
    assert bounded < long_ones()
