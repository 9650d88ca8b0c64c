import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qidf.text.declarations import Kind, declarations_in
from qidf.text.labels import Place, Traits, labelled, labels_of, name_keys
from qidf.text.paths import Role, read_path

T, F, C = Kind.TYPE, Kind.FUNCTION, Kind.CONSTANT
DECLARING = [
    ("a.py", "    async def retry_budget(self):", "retry_budget", F),
    ("a.py", "class Manifest(Base):", "Manifest", T),
    ("a.py", "BERTH_LIMIT = 4", "BERTH_LIMIT", C),
    ("a.c", "int retry_budget(int x) {", "retry_budget", F),
    ("a.c", "static char *\nretry_budget(int x,\n    int y)\n{", "retry_budget", F),
    ("a.c", "struct berth *find_berth(void) {", "find_berth", F),
    ("a.h", "#define IRQ_FATAL (1 << 31)", "IRQ_FATAL", C),
    ("a.h", "} berth_t;", "berth_t", T),
    ("a.cpp", "void Manifest::load(const Path& path) const {", "load", F),
    ("a.java", "  public static <T> List<T> listUsers(int page) throws IOException {", "listUsers", F),
    ("a.cs", "public sealed partial class Manifest : IDisposable", "Manifest", T),
    ("a.go", "func (m *Manifest) Load(path string) error {", "Load", F),
    ("a.go", "type Manifest struct {", "Manifest", T),
    ("a.rs", "pub(crate) async fn load<'a>(path: &'a str) {", "load", F),
    ("a.js", "export const listUsers = async (page) => {", "listUsers", F),
    ("a.js", "Manifest.prototype.load = function (path) {", "load", F),
    ("a.ts", "  private listUsers(page: number): User[] {", "listUsers", F),
    ("a.ts", "export interface Manifest extends Base {", "Manifest", T),
    ("a.kt", "public suspend fun <T> Flow<T>.collectAll(): List<T> {", "collectAll", F),
    ("a.scala", "final case class Manifest(lines: Int)", "Manifest", T),
    ("a.rb", "  def self.from_waybill(waybill)", "from_waybill", F),
    ("a.php", "    public static function listUsers($page)", "listUsers", F),
    ("a.ex", "defmodule Quay.Manifest do", "Manifest", T),
    ("a.hs", "listUsers :: Int -> IO [User]", "listUsers", F),
    ("a.hs", "newtype Manifest a = Manifest [a]", "Manifest", T),
    ("a.lua", "function M.list_users(page)", "list_users", F),
    ("a.sh", "list_users() {", "list_users", F),
    ("a.zig", "pub fn listUsers(page: u32) void {", "listUsers", F),
    ("a.swift", "func listUsers(page: Int) -> [User] {", "listUsers", F),
    ("a.clj", "(defn list-users [page]", "list-users", F),
]
NOT_DECLARING = [
    "type_name = retry_budget(4)",
    "    sub_wait = retry_budget(2);",
    "    if (retry_budget(4)) {",
    "    } else if (late) {",
    "    return retry_budget(4);",
    "int retry_budget(int x);",
    "describe('fees', function () {",
    "    class of the ship that is moored",
    "# def retry_budget(x):",
    "from fees import retry_budget",
]


@pytest.mark.parametrize(("path", "line", "name", "kind"), DECLARING)
def test_a_declaration_is_read_in_each_language(path, line, name, kind):
    text = f"\n{line}\n"
    (found,) = declarations_in(text, path)
    assert (found.name, found.kind) == (name, kind)
    assert text[found.offset :].startswith(name)


@pytest.mark.parametrize("path", [None, "a.c", "a.py", "a.js"])
@pytest.mark.parametrize("line", NOT_DECLARING)
def test_a_use_declares_nothing(line, path):
    assert declarations_in(f"{line}\n", path) == []


def test_a_qualified_declaration_keeps_its_owner():
    text = "func (m *Manifest) Load() {\nvoid Invoice::load() {\nBerth.prototype.load = function () {"
    assert [one.owner for one in declarations_in(text)] == ["Manifest", "Invoice", "Berth"]


def test_code_in_a_manual_declares_nothing():
    assert declarations_in("def retry_budget(x):", "docs/usage.md") == []


@pytest.mark.parametrize("piece", ["a ", "a(", "(", "a.", "static ", "a<", "\n", "\na(\n", "\ntypedef a b "])
def test_repetitive_text_is_read_in_linear_time(piece):
    start = time.process_time()
    assert declarations_in(piece * 100_000) == []
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("src/fees.py", Role.SOURCE),
        ("src/contest.py", Role.SOURCE),
        ("src/main/java/com/example/Fees.java", Role.SOURCE),
        ("tests/fees.py", Role.TEST),
        ("quay\\fees_test.go", Role.TEST),
        ("Quay.Tests/Fees.cs", Role.TEST),
        ("src/FeesSpec.scala", Role.TEST),
        ("README", Role.DOCUMENTATION),
        ("guide/fees.rst", Role.DOCUMENTATION),
        ("examples/fees.py", Role.EXAMPLE),
        ("vendor/quay/fees.go", Role.COPIED),
        ("static/fees.min.js", Role.COPIED),
        ("deploy/values.yaml", Role.CONFIGURATION),
        ("CMakeLists.txt", Role.CONFIGURATION),
        ("locale/de/quay.po", Role.DATA),
        ("scripts/release.sh", Role.TOOLING),
        ("", Role.SOURCE),
    ],
)
def test_a_path_tells_the_files_role(path, role):
    assert read_path(path).role is role


def test_a_document_is_labelled_by_its_path_and_its_declarations():
    labels, _ = labels_of("def settle_demurrage(stay):\n    return berth_fee(stay)", "quay/tide-table/__init__.py")
    for name, place in (("settleDemurrage", Place.DECLARED), ("tide_table", Place.FILE), ("quay", Place.FOLDER_PART)):
        assert labelled(np.frombuffer(name_keys(name), np.uint32), place)[-1] in labels
    assert labelled(np.frombuffer(name_keys("berth_fee"), np.uint32), Place.DECLARED)[-1] not in labels


def test_a_file_and_its_test_have_one_subject():
    paths = ("src/berth_fees.py", "tests/test_berth_fees.py", "BerthFeesTest.java", "src/tides.py")
    traits = Traits.unpacked(np.array([labels_of("", path)[1] for path in paths]))
    assert traits.subject[0] == traits.subject[1] == traits.subject[2] != traits.subject[3]
    assert traits.role.tolist() == [Role.SOURCE, Role.TEST, Role.TEST, Role.SOURCE]


@given(st.text(st.sampled_from("def clas(){}:.=>\n\t_aB1é数$-"), max_size=80), st.text(max_size=30))
def test_any_text_and_path_have_sorted_labels(text, path):
    labels, traits = labels_of(f"def {text}", path)
    assert labels.tolist() == sorted(set(labels.tolist())) and 0 <= traits < 2**16
