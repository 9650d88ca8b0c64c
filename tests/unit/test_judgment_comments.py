# ruff: noqa: E501
import pytest

from qidf.errors import QidfError
from qidf.judgments.comments import Function, functions_in, summary_of
from qidf.judgments.function_matching import IndexedText, comment_in, holders

SOURCES = {
    "a.go": "package a\n\n// Opens the\n// door.\n//\n// More.\n//go:noinline\nfunc (d D) open() {\n\tturn() // inner\n}",
    "A.java": "class A {\n/**\n * Opens the\n * door.\n * @return More.\n */\n@Override\nint open() { /* inner */ turn(); }}",
    "a.py": 'class A:\n  @cached\n  def open(self):\n    # inner\n    r"""Opens the\n    door.\n\n    More."""\n    turn()',
    "a.rb": "class A\n  # Opens the\n  # door.\n  #\n  # More.\n  private def open\n    turn # inner\n  end\nend",
    "a.php": "<?php\nclass A {\n/** Opens the door.\n *\n * More. */\n#[Pure]\npublic function open() { turn(); # inner\n}}",
    "a.js": "/** Opens the door.\n@param More */\n// eslint-disable-line\nexport const open = () => { turn() /* inner */ }",
    "a.ts": "class A {\n  /** Opens the door.\n\n More */\n  @bound\n  open(): void { /* inner */ turn() }\n}",
    "a.tsx": "// Opens the door.\n//\n// More.\nexport default function open() { /* inner */ return <b>{turn()}</b> }",
    "a.rs": "//! Doors.\n/// Opens the\n/// door.\n///\n/// More.\n#[inline]\npub fn open() { /* inner */ turn() }",
}


def parsed(root, files):
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(source if isinstance(source, bytes) else source.encode())
    return list(functions_in(root))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", SOURCES)
def test_a_function_comes_apart_from_its_comment_in_each_language(tmp_path, name, windows):
    source = "\ufeff" + SOURCES[name].replace("\n", "\r\n") if windows else SOURCES[name]
    (function,) = parsed(tmp_path, {f"src/{name}": source})
    assert (function.path, function.name, function.summary) == (f"src/{name}", "open", "Opens the door.")
    assert "More" in function.comment and function.comment in source
    assert "turn" in function.code and "inner" not in function.code and "Opens" not in function.code
    assert "open" in function.code and function.code.split()[0] in source.splitlines()[function.line - 1]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.go", "package a\n// Copyright somebody.\n\nfunc f() {}"),
        ("a.go", "package a\nvar x = 1 // the x\nfunc f() {}"),
        ("A.java", "/** The class. */\nclass A { void f() {} }"),
        ("a.py", "def f():\n    x = 1\n    'not a docstring'"),
    ],
)
def test_a_comment_on_something_else_is_not_the_functions(tmp_path, name, source):
    assert [(f.name, f.comment, f.summary) for f in parsed(tmp_path, {name: source})] == [("f", "", "")]


def test_an_inner_functions_docstring_is_not_in_the_outer_ones_code(tmp_path):
    outer, inner = parsed(tmp_path, {"a.py": 'def f():\n    def g():\n        "Secret."\n        return 1'})
    assert "Secret" not in outer.code
    assert (inner.line, inner.summary) == (2, "Secret.")


def test_hidden_vendored_and_test_folders_are_passed_over_only_below_the_root(tmp_path):
    names = ["b.py", "a/z.py", "a.py", ".git/a.py", "node_modules/a.py", "a/vendor/a.py", "Tests/a.py", "a.txt"]
    found = parsed(tmp_path / "tests", dict.fromkeys(names, "def f(): pass"))
    assert [function.path for function in found] == ["a.py", "b.py", "a/z.py"]


def test_broken_files_do_not_stop_the_rest(tmp_path):
    (tmp_path / "gone.py").symlink_to("nowhere")
    found = parsed(tmp_path, {"a.py": b"def f():\n  'caf\xe9'\n\ndef (((", "b.go": bytes(range(256)), "c.py": ""})
    assert (found[0].name, found[0].summary) == ("f", "caf\ufffd")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(QidfError, match="nowhere is not a folder"):
        list(functions_in(tmp_path / "nowhere"))


@pytest.mark.parametrize(
    ("comment", "summary"),
    [
        ('"""\n    Add two numbers.\n    Args:\n        a: one\n    """', "Add two numbers."),
        ("/** @param a one */", ""),
        ("/**\n * <p>Adds.\n * <p>Then more.\n */", "Adds."),
        ("##\n# Adds.\n# ----\n# More.", "Adds."),
        ("=begin\nAdds.\n=end", "Adds."),
    ],
)
def test_a_summary_ends_where_the_first_paragraph_does(comment, summary):
    assert summary_of(comment) == summary


CODE = "func open(door Door) {\n\tturn(door.key)\n}"
OPEN = Function("a.go", "open", 3, CODE, "// Opens the door.\n//\n// Needs a key.", "Opens the door.")


def test_a_function_is_held_by_its_definition_and_not_by_a_caller():
    texts = {"caller": "func enter() { open(door) }", "own": CODE.replace("\n\t", " // why\r\n  ")}
    assert holders(OPEN, {key: IndexedText(text) for key, text in texts.items()}) == ["own"]
    assert holders(OPEN, {"caller": IndexedText(texts["caller"])}) == []


@pytest.mark.parametrize(
    ("text", "held"),
    [
        (f"{OPEN.comment}\n{CODE}", OPEN.comment),
        (f"Opens the door. Needs a key.\n{CODE}", "Opens the door. Needs a key"),
        (f"{CODE} Opens the door. And so on", "Opens the door"),
        (f"Opens the door\n{OPEN.comment}\n{CODE}", "Opens the door.\n//\n// Needs a key\nOpens the door"),
        (f"or.\n//\n// Needs a key.\n{CODE}", "Needs a key"),
        ("func close() {}\n// Opens the do", "Opens the"),
        (CODE, ""),
    ],
)
def test_only_the_part_of_a_comment_that_a_document_holds_is_left_out(text, held):
    assert comment_in(IndexedText(text), OPEN, is_holder=True) == held
