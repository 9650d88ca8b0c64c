"""What a search returns."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Line(BaseModel):
    number: int
    text: str


class Passage(BaseModel):
    """Whole lines of a hit, from `start_line` to `end_line`. A single line that is too long is clipped."""

    start_line: int
    end_line: int
    text: str


class Hit(BaseModel):
    id: str
    index: str
    score: float
    #: Where the text comes from, as far as the document says and its source was fetched.
    repo: str | None = None
    path: str | None = None
    start_line: int | None = None
    #: What the numbers in `lines` and `passages` count from: `chunk` where a chunk's place in its file is unknown.
    numbering: Literal["file", "chunk"] = "file"
    #: The searched field's text (of several, the longest), if it was fetched, and about how many tokens it takes.
    text: str | None = None
    tokens: int | None = None
    #: True where the budget had room for only some of the text. `text` is then the passages, joined.
    excerpt: bool = False
    passages: list[Passage]
    source: dict[str, Any]
    highlight: dict[str, list[str]]
    lines: list[Line]
    #: With `explain` and a lexicon, what each of the ranker's signals added to the score.
    reasons: dict[str, float]


class TermWeight(BaseModel):
    field: str
    term: str
    df: int
    weight: float
    #: False for a term that was pruned, or past the clause limit.
    searched: bool
    #: With a lexicon, the identifiers in the returned hits that this word reached.
    identifiers: list[str]


class SearchResult(BaseModel):
    hits: list[Hit]
    #: Filled with `total`: how many documents match, on all pages.
    total: int | None = None
    q: float
    #: Filled with `explain`.
    terms: list[TermWeight]
    notes: list[str]
    #: The query's weighted words, with which a `LineFinder` finds passages of another size. Not part of the JSON.
    words: dict[str, float] = Field(default_factory=dict, exclude=True, repr=False)
