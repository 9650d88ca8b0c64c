"""Matching the names that an agent gives: globs, and the nearest to a mistaken one. Pure."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

import regex

from qidf.errors import QidfError

SUGGESTIONS = 5
#: Unlike Lucene, Python backtracks, which a glob of very many wildcards makes endless.
MATCHING_SECONDS = 0.25
_GLOB_PART = re.compile(r"\*\*/|\*+|\[!?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)


class Glob(NamedTuple):
    """A pattern of paths, as `rg --glob` reads one. A folder stands for all that is in it."""

    #: In the syntax that Lucene and Python share.
    pattern: str
    excludes: bool

    @classmethod
    def parse(cls, text: str) -> "Glob":
        pattern = text.removeprefix("!").rstrip("/")
        # An index may hold absolute paths, whose first folders an agent cannot know.
        start = "(/|/.*/)?" if "/" in pattern else "(.*/)?"
        pattern = pattern.removeprefix("./").lstrip("/")
        return cls(f"{start}{_translated(pattern)}(/.*)?" if pattern not in ("", ".") else ".*", text.startswith("!"))

    def keeps(self, path: str) -> bool:
        try:
            return bool(regex.fullmatch(self.pattern, path, regex.DOTALL, timeout=MATCHING_SECONDS)) != self.excludes
        except TimeoutError:
            raise QidfError("That `path` takes too long to match. Give one with fewer wildcards.") from None


def escaped(text: str) -> str:
    return re.sub(r"[^\w/]", r"\\\g<0>", text)


def _translated(pattern: str) -> str:
    def regex_of(part: str) -> str:
        # Braces and brackets also stand for themselves, as in `app/[id]/page.tsx`.
        if len(part) > 1 and part[0] == "{":
            return f"({'|'.join([*map(_translated, part[1:-1].split(',')), escaped(part)])})"
        if part[0] == "[" and (members := part[1:-1].removeprefix("!")):
            ranges = re.findall(r"(.)(?:-(.))?", members, re.DOTALL)
            listed = "".join(f"{escaped(low)}-{escaped(max(low, high))}" for low, high in ranges)
            return f"([{'^/' if part[1] == '!' else ''}{listed}]|{escaped(part)})"
        return {"**/": "(.*/)?", "*": "[^/]*", "?": "[^/]"}.get(part) or (".*" if "**" in part else escaped(part))

    return "".join(map(regex_of, _GLOB_PART.findall(pattern)))


def nearest(wanted: str, names: Iterable[str]) -> list[str]:
    """The likeliest meanings of a mistaken name, best first. Its last part counts as much as all of it."""

    def likeness(name: str) -> float:
        given, known = wanted.lower(), name.lower()
        compared = (given, known), (given.rpartition("/")[2], known.rpartition("/")[2])
        return sum(difflib.SequenceMatcher(None, one, other).ratio() for one, other in compared)

    # Counting shared pairs of letters is much quicker, and leaves few names to compare properly.
    pairs = {wanted[at : at + 2].lower() for at in range(len(wanted))}
    likely = sorted(names, key=lambda name: (-sum(map(name.lower().__contains__, pairs)), len(name)))[:100]
    return sorted(likely, key=likeness, reverse=True)[:SUGGESTIONS]
