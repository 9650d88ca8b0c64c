"""What a tool gives the model: passages of code and notes, within a budget. Pure.

Some hosts show the model a result's text, and others its structured content as JSON. The budget holds for each.
"""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from qidf.cluster.request import Json
from qidf.search.budget import CHARACTERS_PER_TOKEN

_PLAIN_NAME = re.compile(r"[\w./@][^\s`\"]*")
_BACKTICKS = re.compile(r"`{3,}")
_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_HIT = {
    "repo": {"type": ["string", "null"]},
    "path": _STRING,
    "start_line": _INTEGER,
    "end_line": _INTEGER,
    "text": _STRING,
}
SEARCH_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "hits": {
            "type": "array",
            "items": {"type": "object", "properties": _HIT | {"estimated": {"type": "boolean"}}, "required": [*_HIT]},
        },
        "notes": {"type": "array", "items": _STRING},
    },
    "required": ["hits", "notes"],
}


def quoted(name: str) -> str:
    """A repository or a path, as a JSON string if it could otherwise end a line, open a fence or pass for two names."""
    if name.isprintable() and _PLAIN_NAME.fullmatch(name):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())


class FileName(NamedTuple):
    repo: str | None
    path: str

    def __str__(self) -> str:
        return f"{quoted(self.repo)} {quoted(self.path)}" if self.repo else quoted(self.path)


class Excerpt(NamedTuple):
    file: FileName
    start_line: int
    end_line: int
    text: str
    #: True where the index does not say which lines of the file these are.
    estimated: bool = False

    def as_text(self) -> str:
        # Only a fence at least as long as the opening one closes it.
        fence = "`" * (max(map(len, _BACKTICKS.findall(self.text)), default=2) + 1)
        place = f"{self.file}:{self.start_line}-{self.end_line}{' (estimated lines)' if self.estimated else ''}"
        return f"{place}\n{fence}\n{self.text}\n{fence}"

    def as_json(self) -> Json:
        values = (*self.file, self.start_line, self.end_line, self.text)
        return dict(zip(_HIT, values, strict=True)) | ({"estimated": True} if self.estimated else {})


@dataclass
class ToolReply:
    max_tokens: int
    #: Whether it is also sent as structured content.
    structured: bool = False
    #: Excerpts, and the notes between and after them.
    parts: list[Excerpt | str] = field(default_factory=list)

    def __post_init__(self) -> None:
        #: In characters.
        self.room = self.max_tokens * CHARACTERS_PER_TOKEN - (len(orjson.dumps(self.as_json())) * self.structured)

    def cost(self, part: Excerpt | str) -> int:
        """The characters that it takes in the longer of the two forms, with its separator."""
        text, value = (part, part) if isinstance(part, str) else (part.as_text(), self.structured and part.as_json())
        return max(len(text), len(orjson.dumps(value).decode()) if self.structured else 0) + 1

    def add(self, *parts: Excerpt | str, spare: int = 0) -> bool:
        """Add them all if they leave `spare` characters, and else none."""
        if (cost := sum(map(self.cost, parts))) > self.room - spare:
            return False
        self.parts += parts
        self.room -= cost
        return True

    @property
    def excerpts(self) -> list[Excerpt]:
        return [part for part in self.parts if isinstance(part, Excerpt)]

    def as_text(self) -> str:
        return "\n".join(part if isinstance(part, str) else part.as_text() for part in self.parts)

    def as_json(self) -> Json:
        notes = [part for part in self.parts if isinstance(part, str)]
        return {"hits": [excerpt.as_json() for excerpt in self.excerpts], "notes": notes}
