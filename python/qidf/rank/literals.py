"""The features that compare the query with a candidate letter by letter: its path, its declarations and its text."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qidf.rank.document import Fetched, ParsedText
from qidf.rank.model import Columns
from qidf.rank.query import FUNCTION_WORDS, GUESS, ParsedQuery
from qidf.text.parts import split_identifier
from qidf.text.paths import FOLDER_FILES, FilePath

#: How many of the query's identifiers are looked for with their case, and of its words in a file's name.
SPELLED_NAMES, PATH_WORDS = 4, 40


class PathFeatures(NamedTuple):
    name_is_spelled: float = 0.0
    name_is_in_the_query: float = 0.0
    name_with_its_ending: float = 0.0
    name_is_the_query: float = 0.0
    is_the_query: float = 0.0
    mentioned_folders: float = 0.0
    in_a_stack_frame: float = 0.0
    in_an_inner_frame: float = 0.0
    ending_is_named: float = 0.0
    depth: float = 0.0
    stands_for_its_folder: float = 0.0
    is_a_header: float = 0.0


class DeclarationFeatures(NamedTuple):
    declarations: float
    declares_nothing: float
    declares_the_query: float = 0.0
    declares_it_as_a_type: float = 0.0
    declares_a_type_as_spelled: float = 0.0
    declares_a_name_as_spelled: float = 0.0
    declares_the_member: float = 0.0
    declares_a_frames_function: float = 0.0


class TextFeatures(NamedTuple):
    holds_the_query: float = 0.0
    holds_the_query_with_its_case: float = 0.0
    holds_the_query_as_code: float = 0.0
    holds_a_quote: float = 0.0
    holds_names_as_spelled: float = 0.0


_HOLDS_NOTHING = TextFeatures()
_GROUPS = {"path": PathFeatures._fields, "declarations": DeclarationFeatures._fields, "literals": TextFeatures._fields}
_NAMES = [f"{group}: {name.replace('_', ' ')}" for group, names in _GROUPS.items() for name in names]


def holds(text: str, literal: str) -> bool:
    """Whether `text` has `literal`, and not only as a piece of a longer word."""
    opens, closes, at = _is_word(literal[0]), _is_word(literal[-1]), text.find(literal)
    while at >= 0:
        end = at + len(literal)
        if not ((opens and _is_word(text[at - 1 : at])) or (closes and _is_word(text[end : end + 1]))):
            return True
        at = text.find(literal, at + 1)
    return False


def _is_word(character: str) -> bool:
    return character == "_" or (character.isascii() and character.isalnum())


class _PathFacts(NamedTuple):
    """What the features need of a path, whatever the query."""

    #: The last piece of its module, as it is spelled.
    spelled: str
    #: In lower case: its module's pieces; its path's pieces with the ending last; its module's name run together; and
    #: its whole path after a slash.
    module: tuple[str, ...]
    pieces: tuple[str, ...]
    name: str
    path: str
    depth: float
    is_a_header: bool


@lru_cache(20_000)
def _facts_of(file: FilePath) -> _PathFacts:
    return _PathFacts(
        spelled=file.module[-1],
        module=tuple("/".join(file.module).lower().replace(".", "/").split("/")),
        pieces=(*map(str.lower, file.folders), *file.name.lower().split(".")),
        name="".join(split_identifier(file.module[-1])),
        path="/".join(("", *file.folders, file.name)).lower(),
        depth=math.log1p(len(file.folders)),
        is_a_header=file.ending in ("h", "pyi") or file.name.endswith(".d.ts"),
    )


def _common_end(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second)))


class LiteralReader:
    def __init__(self, query: ParsedQuery) -> None:
        self._mentions = mentions = query.mentions
        typed = (word for word, marks in zip(query.words, query.marks.tolist(), strict=True) if not marks & GUESS)
        self._words = list(dict.fromkeys(typed))
        pieces = (piece for word in self._words[:PATH_WORDS] for piece in split_identifier(word))
        #: With the first three letters of each.
        self._pieces = [(one[:3], one) for one in dict.fromkeys(pieces) if len(one) > 2 and one not in FUNCTION_WORDS]
        self._lowered_words = {word.lower() for word in mentions.words}
        self._identifiers = frozenset(mentions.identifiers)
        self._names = [word for word in self._words if word in self._identifiers][:SPELLED_NAMES]
        #: By each piece of a path or a qualified name: the pieces up to it.
        self._chains = defaultdict(list)
        for chain in mentions.chains:
            for at, piece in enumerate(chain):
                self._chains[piece].append(chain[: at + 1])
        self._frames = defaultdict(list)
        for depth, frame in enumerate(mentions.frames):
            self._frames[frame.pieces[-2:]].append((depth, frame))
        self._literal, self._lowered_literal = mentions.literal, mentions.literal.lower()
        self._as_path = "/" + self._lowered_literal.replace("\\", "/").lstrip("./")
        #: The name that the query is, less what qualifies it.
        self._symbol = re.split(r"\.|::|#|->", self._literal)[-1] if " " not in self._literal else ""
        self._owners = defaultdict(list)
        for owner, member in mentions.members:
            self._owners[member].append(owner)

    def read(
        self, fetched: Sequence[Fetched], parsed: Sequence[ParsedText], files: Sequence[FilePath], has_all: list[bool]
    ) -> Columns:
        """`has_all` is false for a text that is known to lack one of the query's words."""
        of_paths = {file: self.of_path(file) if file.name else PathFeatures() for file in set(files)}
        values: list[float] = []
        for one, text, file, may_hold_all in zip(fetched, parsed, files, has_all, strict=True):
            values += (*of_paths[file], *self.of_declarations(text, file), *self.of_text(one.texts[0], may_hold_all))
        return dict(zip(_NAMES, np.fromiter(values, float).reshape(len(files), -1).T, strict=True))

    def _frames_in(self, pieces: tuple[str, ...]) -> list[tuple[int, str]]:
        """The depth and the function of each stack frame that lies in the file whose path has these pieces."""
        frames = self._frames.get(pieces[-2:], ())
        return [
            (at, f.function) for at, f in frames if _common_end(f.pieces, pieces) >= min(len(f.pieces), len(pieces), 4)
        ]

    def _shared_end(self, pieces: tuple[str, ...]) -> int:
        """The most of these last pieces that a path or a qualified name in the query spells out."""
        chains = self._chains.get(pieces[-1])
        return max(_common_end(chain, pieces) for chain in chains) if chains else 0

    def _spelled_share(self, name: str) -> float:
        """The share of a file's name that the beginnings of the query's words spell."""
        letters = 0
        for start, piece in self._pieces:
            if start in name:
                length = len(piece)
                while (at := name.find(piece[:length])) < 0:
                    length -= 1
                if length > 3 or length == len(piece) or at + length == len(name):
                    letters |= (1 << length) - 1 << at
        return letters.bit_count() / max(len(name), 1)

    def of_path(self, file: FilePath) -> PathFeatures:
        spelled, module, pieces, name, path, depth, is_a_header = _facts_of(file)
        folders, with_ending = (self._shared_end(module), self._shared_end(pieces)) if self._chains else (0, 0)
        depths = [at for at, _ in self._frames_in(pieces)] if self._frames else ()
        return PathFeatures(
            name_is_spelled=self._spelled_share(name) ** 2,
            name_is_in_the_query=spelled in self._mentions.words,
            name_with_its_ending=with_ending >= min(len(pieces), 2) and not depths,
            name_is_the_query=spelled.lower() == self._lowered_literal,
            is_the_query=path.endswith(self._as_path),
            mentioned_folders=math.log(min(max(folders, with_ending - 1, 1), 4)),
            in_a_stack_frame=bool(depths),
            in_an_inner_frame=1 / (1 + min(depths) / 2) if depths else 0,
            ending_is_named=bool(file.role) and file.ending in self._lowered_words,
            depth=depth,
            stands_for_its_folder=file.stem in FOLDER_FILES,
            is_a_header=is_a_header,
        )

    def of_declarations(self, text: ParsedText, file: FilePath) -> DeclarationFeatures:
        count = math.log1p(len(text.kinds)) / 3
        if not (named := self._mentions.words.intersection(text.is_type)):
            return DeclarationFeatures(count, not count)
        facts, types = _facts_of(file), {name for name in named if text.is_type[name]}
        owners = {facts.module[-1], *map(str.lower, types)}
        return DeclarationFeatures(
            declarations=count,
            declares_nothing=False,
            declares_the_query=self._symbol in named,
            declares_it_as_a_type=self._symbol in types,
            declares_a_type_as_spelled=math.log1p(len(types)),
            declares_a_name_as_spelled=math.log1p(len(named & self._identifiers)),
            declares_the_member=any(
                owner in owners or (owner, name) in text.members
                for name in named
                for owner in self._owners.get(name.lower(), ())
            ),
            declares_a_frames_function=any(function in named for _, function in self._frames_in(facts.pieces)),
        )

    def of_text(self, text: str, may_hold_all: bool) -> TextFeatures:
        exactly = loosely = False
        if self._literal and may_hold_all:
            exactly = holds(text, self._literal)
            loosely = exactly or holds(text.lower(), self._lowered_literal)
        if not (loosely or self._mentions.quotes or self._names):
            return _HOLDS_NOTHING
        return TextFeatures(
            holds_the_query=loosely,
            holds_the_query_with_its_case=exactly,
            holds_the_query_as_code=loosely and self._mentions.is_code,
            holds_a_quote=any(quote in text for quote in self._mentions.quotes),
            holds_names_as_spelled=sum(holds(text, name) for name in self._names) / max(len(self._names), 1),
        )
