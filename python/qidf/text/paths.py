"""What a file's path says: its name, its folders, and its role in the project."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Role(IntEnum):
    """Lexicons store these numbers."""

    SOURCE = 0
    TEST = 1
    DOCUMENTATION = 2
    EXAMPLE = 3
    #: Vendored, generated or bundled code.
    COPIED = 4
    CONFIGURATION = 5
    #: Data, translations, markup and all else that is not code.
    DATA = 6
    #: The project's own tooling: build scripts, benchmarks.
    TOOLING = 7


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DOCUMENT_ENDINGS = _words("md mdx markdown rst txt adoc asciidoc org rdoc pod tex texi aml ipynb man 1 3 5 7")
CONFIGURATION_ENDINGS = _words(
    "yml yaml toml ini cfg conf config json jsonc json5 xml properties env gradle kts sbt cmake mk am ac m4 in csproj "
    "sln props targets gemspec cabal nix tf tfvars bazel bzl plist mod neon dist rockspec pro"
)
DATA_ENDINGS = _words(
    "po pot mo csv tsv svg html htm xhtml css scss less sass lock sum map snap dat log out output stderr stdout pem "
    "crt key patch diff api afm geojson ndjson jsonl resx xsd eps ps meta asset"
)
DOCUMENT_NAMES = _words(
    "readme license licence copying changelog changes news history authors notice todo contributing"
)
CONFIGURATION_NAMES = _words(
    "makefile dockerfile gemfile rakefile procfile jenkinsfile vagrantfile justfile cmakelists requirements codeowners"
)
#: These stand for their folder.
FOLDER_FILES = _words("__init__ index mod init")
_FOLDERS = {
    Role.COPIED: r"vendor(?:ed)?|_vendor|third[-_]?party|3rdparty|node_modules|extern(?:al)?|cextern|deps|dist"
    r"|generated|__generated__|single_include|site-packages|bower_components|pods",
    Role.TEST: r"(?:.*[-_.])?(?:tests|specs?|e2e)|(?:.+[-_.])?test(?:ing)?|tests?[-_].*"
    r"|__\w*(?:tests?|mocks|snapshots)__|testdata|testsuite|fixtures|cypress|unittests?|fuzz(?:ing)?",
    Role.EXAMPLE: r"(?:.*[-_.])?(?:examples?|samples?|demos?)|tutorials?|stories|galleries|docs_src|sandbox|playground",
    Role.DOCUMENTATION: r"docs?|documentation|guides?|www|website|site|man|changelogs?",
    Role.TOOLING: r"\.[\w-]+|scripts|tools|(?:.*[-_.])?bench(?:es|marks?)?|ci|tasks|buildsrc|build-logic|gulpfile\.js",
}
_ROLE_OF_FOLDER = re.compile("|".join(f"(?P<{role.name}>{names})" for role, names in _FOLDERS.items()))
_TEST_FOLDER = re.compile(r"[a-z]Tests?$")
_TEST_NAME = re.compile(
    r"^tests?[_.]|^conftest\.|[-_.](?:tests?|spec|unittest)\.|[a-z0-9](?:Tests?|Spec|Suite)\.|\.bats$"
)
_COPIED_NAME = re.compile(r"[.-](?:min|bundle|generated|pb|g|designer)\.\w+$|_pb2(?:_grpc)?\.py$")
_CONFIGURATION_NAME = re.compile(r"^\.|\.(?:config|conf)\.\w+$|^setup\.py$")
_SECOND_ENDING = re.compile(r"\.(?:d|min|esm|umd|bundle)$")
#: Below one of these, folders are named for packages, as in `src/main/java/com/example`.
_PACKAGE_ROOTS = _words("java kotlin scala")


class FilePath(NamedTuple):
    folders: tuple[str, ...]
    #: The file's name, and that name without its ending. `core.ticks.js` has the stem `core.ticks`.
    name: str
    stem: str
    #: In lower case, without the dot.
    ending: str
    role: Role

    @property
    def module(self) -> tuple[str, ...]:
        """The folders and the stem, as an import would name them."""
        return self.folders if self.stem in FOLDER_FILES and self.folders else (*self.folders, self.stem)


@lru_cache(20_000)
def _role_of_folder(folder: str) -> Role:
    if _TEST_FOLDER.search(folder):
        return Role.TEST
    match = _ROLE_OF_FOLDER.fullmatch(folder.lower())
    return Role[match.lastgroup or ""] if match else Role.SOURCE


def _role(folders: tuple[str, ...], name: str, stem: str, ending: str) -> Role:
    end = next((at for at, folder in enumerate(folders) if folder in _PACKAGE_ROOTS and "src" in folders[:at]), None)
    roles = set(map(_role_of_folder, folders[:end]))
    if Role.COPIED in roles or _COPIED_NAME.search(name):
        return Role.COPIED
    if stem.lower() in CONFIGURATION_NAMES and ending in ("", "txt"):
        return Role.CONFIGURATION
    if Role.TEST not in roles and (ending in DOCUMENT_ENDINGS or (not ending and stem.lower() in DOCUMENT_NAMES)):
        return Role.DOCUMENTATION
    if Role.TEST in roles or _TEST_NAME.search(name):
        return Role.TEST
    if Role.EXAMPLE in roles or ".stories." in name:
        return Role.EXAMPLE
    if Role.DOCUMENTATION in roles:
        return Role.DOCUMENTATION
    if ending in CONFIGURATION_ENDINGS or _CONFIGURATION_NAME.search(name):
        return Role.CONFIGURATION
    if ending in DATA_ENDINGS:
        return Role.DATA
    return Role.TOOLING if Role.TOOLING in roles else Role.SOURCE


@lru_cache(20_000)
def read_path(path: str) -> FilePath:
    """Takes either kind of slash. An empty path gives a source file with no name."""
    *folders, name = [piece for piece in re.split(r"[/\\]", path[-1000:]) if piece.strip(".")] or [""]
    stem, dot, ending = name.lstrip(".").rpartition(".")
    stem, ending = (_SECOND_ENDING.sub("", stem), ending.lower()) if dot else (ending, "")
    return FilePath(tuple(folders), name, stem, ending, _role(tuple(folders), name, stem, ending))
