"""Training queries that the judged sets lack, made by script from the same repositories.

The judged sets never ask for a test, a manual or a configuration file, and seldom for a file's name, a message or a
half-remembered name. `made_up` writes such queries from the files. `from_history` takes the subjects of commits.
"""

import random
import re
import subprocess
from collections import defaultdict
from functools import cached_property

from benchmarks.repositories import Search
from qidf.text.declarations import Kind, declarations_in
from qidf.text.parts import split_identifier
from qidf.text.paths import Role, read_path

NAME = re.compile(r"[A-Za-z_]\w{5,40}", re.ASCII)
MESSAGE = re.compile(r"""["']([A-Za-z][\w ,.:-]{15,70} [\w ,.:-]+)["']""")
EXPRESSION = re.compile(r"\b\w+ (?:<<|>>|==|!=|<=|>=|&&|\|\||\+=|[%*&|]) \w+")
HEADING = re.compile(r"^#+ ([A-Z]\w+(?: \w+){2,6})$|^([A-Z]\w+(?: \w+){2,6})\n[=~-]{4,}$", re.MULTILINE)
ASKING = {
    Role.TEST: ("test for {}", "tests for {}", "{} tests", "{} test", "unit tests of {}", "where is {} tested"),
    Role.DOCUMENTATION: ("{} docs", "documentation for {}", "docs for {}", "{} documentation", "guide to {}"),
    Role.EXAMPLE: ("{} example", "example of {}", "examples using {}", "sample code for {}"),
    Role.CONFIGURATION: ("{} in the config file", "configuration file that sets {}", "{} {ending}"),
}
#: What a commit's subject must say for its tests or manuals to count as the answer.
SUBJECT_ASKS = {Role.TEST: r"\btests?\b", Role.DOCUMENTATION: r"\b(?:docs|documentation|readme)\b"}
MOST_ANSWERS = 3


class Repository:
    """Each method that is named in `KINDS` tries to make one (query, right paths) pair."""

    KINDS = (
        *("symbol", "method", "file_name", "message", "expression", "exact_case", "used_name", "typo", "prefix"),
        *("asks_role", "asks_role", "asks_role", "asks_by_topic", "only_elsewhere", "only_elsewhere", "heading"),
    )

    def __init__(self, files, seed):
        self.files, self.chance = files, random.Random(seed)
        self.by_role = defaultdict(list)
        for path in files:
            self.by_role[read_path(path).role].append(path)

    @cached_property
    def holders(self):
        found = defaultdict(set)
        for path, text in self.files.items():
            for name in set(NAME.findall(text)):
                found[name].add(path)
        return found

    @cached_property
    def declarers(self):
        found = defaultdict(set)
        for path in self.by_role[Role.SOURCE]:
            for one in declarations_in(self.files[path], path):
                found[one.name].add(path)
        return found

    def pick(self, choices):
        return self.chance.choice(list(choices))

    def path_of(self, *roles):
        return self.pick(self.by_role[self.pick(roles)])

    def compound_in(self, path):
        return self.pick(name for name in NAME.findall(self.files[path]) if len(split_identifier(name)) > 1)

    def holding(self, literal):
        return literal, [path for path, text in self.files.items() if literal in text]

    def symbol(self):
        path = self.path_of(Role.SOURCE)
        name = self.pick(one.name for one in declarations_in(self.files[path], path) if len(one.name) > 5)
        return name, self.declarers[name]

    def method(self):
        path = self.path_of(Role.SOURCE)
        declared = declarations_in(self.files[path], path)
        method = self.pick(one for one in declared if one.kind is Kind.FUNCTION and len(one.name) > 3)
        owner = method.owner or [t.name for t in declared if t.kind is Kind.TYPE and t.offset < method.offset][-1]
        return f"{owner}{self.pick(('.', '.', '::', '#'))}{method.name}", [path]

    def file_name(self):
        path = self.path_of(Role.SOURCE, *Role)
        end = "/".join(path.split("/")[-self.pick((1, 1, 2, 3)) :])
        return end, [other for other in self.files if f"/{other}".endswith(f"/{end}") and re.search(r"\w[./]", end)]

    def message(self):
        text, paths = self.holding(self.pick(MESSAGE.findall(self.files[self.path_of(Role.SOURCE)])))
        return text, [path for path in paths if read_path(path).role is Role.SOURCE]

    def expression(self):
        return self.holding(self.pick(EXPRESSION.findall(self.files[self.path_of(Role.SOURCE)])))

    def exact_case(self):
        name = self.pick(n for n in NAME.findall(self.files[self.path_of(Role.SOURCE)]) if n.isupper() and "_" in n)
        return name, (self.declarers[name] or self.holders[name]) if name.lower() in self.holders else []

    def used_name(self):
        name = self.compound_in(self.path_of(Role.SOURCE))
        return name, self.declarers[name] or [p for p in self.holders[name] if read_path(p).role is Role.SOURCE]

    def typo(self):
        name, paths = self.symbol()
        at = self.pick(at for at in range(2, len(name) - 1) if name[at - 1 : at + 2].islower())
        slip = self.pick((name[at + 1] + name[at], name[at + 1], self.pick("aeiournst") + name[at + 1]))
        wrong = name[:at] + slip + name[at + 2 :]
        return wrong, paths if wrong not in self.holders and len(name) > 8 else []

    def prefix(self):
        name, paths = self.symbol()
        start = name[: -self.pick((2, 3))]
        alone = sum(other.startswith(start) for other in self.declarers) == 1
        return start, paths if alone and start[-3:].isalpha() and len(start) > 5 else []

    def _asking(self, role, topic, path):
        return self.pick(ASKING[role]).format(topic, ending=read_path(path).ending)

    def asks_role(self):
        role = self.pick(ASKING)
        name = self.compound_in(path := self.path_of(role))
        roles = {other: read_path(other).role for other in self.holders[name]}
        right = [other for other in roles if roles[other] is role]
        return self._asking(role, name, path), right if Role.SOURCE in roles.values() else []

    def asks_by_topic(self):
        role = self.pick((Role.TEST, Role.DOCUMENTATION, Role.EXAMPLE))
        stem = read_path(path := self.path_of(role)).module[-1]
        topic = " ".join(word for word in split_identifier(stem) if word not in ("test", "tests", "spec", "example"))
        right = [other for other in self.by_role[role] if read_path(other).module[-1] == stem]
        return self._asking(role, topic, path), right if len(topic) > 5 else []

    def only_elsewhere(self):
        name = self.compound_in(self.path_of(Role.CONFIGURATION, *list(Role)[1:]))
        paths = self.holders[name]
        return name, paths if all(read_path(path).role is not Role.SOURCE for path in paths) else []

    def heading(self):
        found = self.pick(HEADING.findall(self.files[self.path_of(Role.DOCUMENTATION)]))
        return self.holding("".join(found))

    def one(self, kind):
        for _ in range(30):
            try:
                text, paths = getattr(self, kind)()
            except IndexError:
                continue
            if 0 < len(paths) <= MOST_ANSWERS:
                return text, paths
        return None


def files_by_repo(real_set):
    files = defaultdict(dict)
    for _, source in real_set.documents("files"):
        files[source["repo"]][source["path"]] = source["content"]
    return files


def made_up(files, rounds):
    for repo, own in files.items():
        repository = Repository(own, repo)
        for number, kind in enumerate(Repository.KINDS * rounds):
            if found := repository.one(kind):
                yield Search(f"{repo} {number}", found[0], repo, dict.fromkeys(sorted(found[1]), 1), {"kind": kind})


def clone_with(clones, commit):
    for folder in sorted(clones.iterdir()):
        clone = folder / "repo" if (folder / "repo").exists() else folder
        if not subprocess.run(["git", "-C", clone, "cat-file", "-e", commit], capture_output=True).returncode:
            return clone
    raise SystemExit(f"No clone in {clones} has the commit {commit}.")


def from_history(repo, files, clone, commit, most):
    """Of the commits before `commit`, those with a telling subject that changed few files."""
    command = ["git", "-C", clone, "log", "-n", "1500", "--no-merges", "--no-renames", "--name-only"]
    log = subprocess.check_output([*command, "--format=%x00%s%x01%b%x01", commit]).decode(errors="replace")
    found = []
    for entry in log.split("\0")[1:]:
        subject, body, changed = entry.split("\x01")[:3]
        subject = re.sub(r"^(?:Fixed|Refs) #\d+.*? -- |^\w+(?:\(.*?\))?: | ?\(?#\d+\)?", "", subject)
        by_role = defaultdict(list)
        for path in filter(files.__contains__, changed.split("\n")):
            by_role[read_path(path).role].append(path)
        asked = [role for role, words in SUBJECT_ASKS.items() if re.search(words, subject, re.IGNORECASE)]
        paths = by_role[Role.SOURCE] or (by_role[asked[0]] if asked else [])
        is_chore = re.search(r"(?i)\b(?:typos?|bump|release|version|lint|cleanup|revert|warnings?)\b", subject)
        if 0 < len(paths) <= MOST_ANSWERS and len(subject.split()) >= 5 and not is_chore:
            body = re.sub(r"(?m)^[\w-]+(?:-by|-id|ses|xes):? .*$", "", body).strip()[:3000]
            found.append((f"{subject}\n{body}" if len(body) > 150 else subject, paths))
    for number, (text, paths) in enumerate(random.Random(repo).sample(found, min(most, len(found)))):
        yield Search(f"{repo} commit {number}", text, repo, dict.fromkeys(paths, 1), {"kind": "commit"})
