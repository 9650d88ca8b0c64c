"""A git history as messages, each with the files that it changed, under the names that they have now."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qidf.errors import QidfError

#: Older commits describe code that has mostly been rewritten since.
NEWEST_COMMITS = 20_000
#: A commit that touches more is a reformat, an import or an upgrade: its message describes no one file.
MOST_FILES_IN_A_COMMIT = 10

#: Messages that git or a bot wrote.
AUTOMATIC = re.compile(r'Merge (branch|pull request|remote|tag) |Revert "|(fixup|squash|amend)! |Bump \S+ from ')
#: These are dropped wherever they stand, since a squashed commit has them after each of its parts.
KNOWN_TRAILER = re.compile(r"\s*([\w-]+-(by|id|on|to)|cc): |\s*\(cherry picked from commit ", re.I)
TRAILER = re.compile(r"[\w-]+-[\w-]+: |\w+: +\S+$|(fixes|closes|resolves|refs?|bug|link):? +(#|\S*\d)", re.I)


@dataclass(frozen=True)
class Commit:
    hash: str
    message: str
    paths: tuple[str, ...]


def _git(repo: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", "-C", repo, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise QidfError("This needs git, which is not on the PATH. Install it.") from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ").rstrip(".")
        raise QidfError(f"git cannot read {repo}: {reason}. Name a git repository that has commits.")
    return done.stdout.decode(errors="replace")


def names_of(folder: Path) -> set[str]:
    """What an index may call the repository in `folder`: the folder's name and, in a clone, the origin's."""
    names = {folder.resolve().name}
    with suppress(QidfError):
        origin = _git(folder, "config", "--get", "remote.origin.url")
        names.add(re.split("[/:]", origin.strip().rstrip("/"))[-1].removesuffix(".git"))
    return names - {""}


def tracked_files(repo: Path) -> list[str]:
    """The files at HEAD, from the repository's top. Where `repo` is a subfolder, only those inside it."""
    return _git(repo, "ls-tree", "-r", "-z", "--name-only", "--full-name", "HEAD").split("\0")[:-1]


def folder_prefix(repo: Path) -> str:
    """What stands before the paths of the files in `repo`: "" at the repository's top, else such as "src/"."""
    return _git(repo, "rev-parse", "--show-prefix").removesuffix("\n")


def commits_in(repo: Path) -> Iterator[Commit]:
    """The commits that describe a few files, newest first."""
    #: From a file's name in the older commits that are yet to be read, to its name at HEAD, or None if it is gone.
    now: dict[str, str | None] = {}
    for name, message, changes in _log(repo):
        # A file that only moved is not what the message is about.
        edited = [now.get(paths[-1], paths[-1]) for status, paths in changes if status not in ("D", "R100")]
        moved = {paths[0]: now.get(paths[1], paths[1]) for status, paths in changes if status[0] == "R"}
        now |= {paths[-1]: None for status, paths in changes if status[0] in "ADR"}
        now |= moved
        if len(changes) <= MOST_FILES_IN_A_COMMIT and not AUTOMATIC.match(message) and any(edited):
            yield Commit(name, without_trailers(message), tuple(filter(None, edited)))


def _log(repo: Path) -> Iterator[tuple[str, str, list[tuple[str, list[str]]]]]:
    # Each of the second group overrides something that a user's git configuration can change.
    wanted = ("-z", "--name-status", "--no-merges", "--topo-order", f"-n{NEWEST_COMMITS}", "--format=%x00%H%x00%B")
    fixed = ("-M", "--root", "--no-relative", "--no-show-signature", "--no-color", "--encoding=UTF-8")
    tokens = iter(_git(repo, "log", *wanted, *fixed, "HEAD", "--").split("\0")[1:])
    # No status or path is empty, so an empty token ends a commit.
    for name in tokens:
        message, changes = next(tokens), []
        while status := next(tokens, "").strip():
            changes.append((status, [next(tokens) for _ in range(2 if status[0] in "RC" else 1)]))
        yield name, message, changes


def without_trailers(message: str) -> str:
    """A commit message on one line, less its sign-offs and references."""
    subject, *lines = message.strip().split("\n")
    lines = [line.rstrip() for line in lines if not KNOWN_TRAILER.match(line)]
    while lines and (not lines[-1] or TRAILER.match(lines[-1])):
        lines.pop()
    return " ".join(" ".join([re.sub(r"\(#\d+\)\s*$", "", subject), *lines]).split())
