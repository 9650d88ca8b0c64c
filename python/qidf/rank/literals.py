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
from qidf.text.declarations import Kind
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
    declares_the_query: float
    declares_it_as_a_type: float
    declares_a_type_as_spelled: float
    declares_a_name_as_spelled: float
    declares_the_member: float
    declares_a_frames_function: float
    declarations: float
    declares_nothing: float


class TextFeatures(NamedTuple):
    holds_the_query: float
    holds_the_query_with_its_case: float
    holds_the_query_as_code: float
    holds_a_quote: float
    holds_names_as_spelled: float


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


@lru_cache(20_000)
def _lowered(file: FilePath) -> tuple[tuple[str, ...], tuple[str, ...], str, str]:
    """Its module's pieces; its path's pieces with the ending last; its module's name run together; its path."""
    module = tuple("/".join(file.module).lower().replace(".", "/").split("/"))
    pieces = (*map(str.lower, file.folders), *file.name.lower().split("."))
    return module, pieces, "".join(split_identifier(file.module[-1])), "/".join(("", *file.folders, file.name)).lower()


def _common_end(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if one != other), min(len(first), len(second)))


class LiteralReader:
    def __init__(self, query: ParsedQuery) -> None:
        self._mentions = mentions = query.mentions
        typed = (word for word, marks in zip(query.words, query.marks.tolist(), strict=True) if not marks & GUESS)
        self._words = list(dict.fromkeys(typed))
        pieces = (piece for word in self._words[:PATH_WORDS] for piece in split_identifier(word))
        self._pieces = [piece for piece in dict.fromkeys(pieces) if len(piece) > 2 and piece not in FUNCTION_WORDS]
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
        self._members = {member for _, member in mentions.members}
        self._paths: dict[FilePath, PathFeatures] = {}

    def read(
        self, fetched: Sequence[Fetched], parsed: Sequence[ParsedText], files: Sequence[FilePath], has_all: list[bool]
    ) -> Columns:
        """`has_all` is false for a text that is known to lack one of the query's words."""
        tables: dict[str, Sequence[PathFeatures | DeclarationFeatures | TextFeatures]] = {
            "path": list(map(self.of_path, files)),
            "declarations": list(map(self.of_declarations, parsed, files)),
            "literals": list(map(self.of_text, (one.texts[0] for one in fetched), has_all)),
        }
        return {
            f"{group}: {name.replace('_', ' ')}": column
            for group, table in tables.items()
            for name, column in zip(table[0]._fields, np.array(table, float).T, strict=True)
        }

    def _frames_in(self, file: FilePath) -> list[tuple[int, str]]:
        """The depth and the function of each stack frame that lies in this file."""
        pieces = _lowered(file)[1]
        frames = self._frames.get(pieces[-2:], ())
        return [
            (at, f.function) for at, f in frames if _common_end(f.pieces, pieces) >= min(len(f.pieces), len(pieces), 4)
        ]

    def of_path(self, file: FilePath) -> PathFeatures:
        if file not in self._paths:
            self._paths[file] = self._of_path(file) if file.name else PathFeatures()
        return self._paths[file]

    def _of_path(self, file: FilePath) -> PathFeatures:
        module, pieces, name, path = _lowered(file)
        spelled = 0
        for piece in self._pieces:
            if (at := name.find(piece[:3])) >= 0:
                length = next((n for n in range(len(piece), 3, -1) if piece[:n] in name), 3)
                at = name.find(piece[:length])
                if length > 3 or length == len(piece) or at + length == len(name):
                    spelled |= (1 << length) - 1 << at
        folders = max((_common_end(chain, module) for chain in self._chains.get(module[-1], ())), default=0)
        with_ending = max((_common_end(chain, pieces) for chain in self._chains.get(pieces[-1], ())), default=0)
        depths = [depth for depth, _ in self._frames_in(file)]
        return PathFeatures(
            name_is_spelled=(spelled.bit_count() / max(len(name), 1)) ** 2,
            name_is_in_the_query=file.module[-1] in self._mentions.words,
            name_with_its_ending=with_ending >= min(len(pieces), 2) and not depths,
            name_is_the_query=file.module[-1].lower() == self._lowered_literal,
            is_the_query=path.endswith(self._as_path),
            mentioned_folders=math.log(min(max(folders, with_ending - 1, 1), 4)),
            in_a_stack_frame=bool(depths),
            in_an_inner_frame=1 / (1 + min(depths) / 2) if depths else 0,
            ending_is_named=bool(file.role) and file.ending in self._lowered_words,
            depth=math.log1p(len(file.folders)),
            stands_for_its_folder=file.stem in FOLDER_FILES,
            is_a_header=file.ending in ("h", "pyi") or file.name.endswith(".d.ts"),
        )

    def of_declarations(self, text: ParsedText, file: FilePath) -> DeclarationFeatures:
        words, mentions = self._mentions.words, self._mentions
        named = [one for one in text.declarations if one.name in words]
        owners = {_lowered(file)[0][-1], *(one.name.lower() for one in named if one.kind is Kind.TYPE)}
        functions = {function for _, function in self._frames_in(file)} if self._frames else ()
        return DeclarationFeatures(
            declares_the_query=any(one.name == self._symbol for one in named),
            declares_it_as_a_type=any(one.name == self._symbol and one.kind is Kind.TYPE for one in named),
            declares_a_type_as_spelled=math.log1p(len({one.name for one in named if one.kind is Kind.TYPE})),
            declares_a_name_as_spelled=math.log1p(len({one.name for one in named} & self._identifiers)),
            declares_the_member=any(
                (owner, one.name.lower()) in mentions.members
                for one in named
                if one.name.lower() in self._members
                for owner in (one.owner.lower(), *owners)
            ),
            declares_a_frames_function=any(one.name in functions for one in named),
            declarations=math.log1p(len(text.declarations)) / 3,
            declares_nothing=not text.declarations,
        )

    def of_text(self, text: str, may_hold_all: bool) -> TextFeatures:
        exactly = loosely = False
        if self._literal and may_hold_all:
            exactly = holds(text, self._literal)
            loosely = exactly or holds(text.lower(), self._lowered_literal)
        return TextFeatures(
            holds_the_query=loosely,
            holds_the_query_with_its_case=exactly,
            holds_the_query_as_code=loosely and self._mentions.is_code,
            holds_a_quote=any(quote in text for quote in self._mentions.quotes),
            holds_names_as_spelled=sum(holds(text, name) for name in self._names) / max(len(self._names), 1),
        )
